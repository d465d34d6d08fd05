#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/phase.h"
#include "device/view.h"
#include "ir/ops.h"

// From a step of a Program to the phases that compute it.
namespace tenon::cpu {

/// A step as the compiler asks about it: layouts, but no addresses yet.
struct StepLayout {
    const ir::Program& program;
    ir::Step ops;
    const Kernels& kernels;

    const ir::Op& op() const { return ops.front(); }
    const ir::Layout& layout(ir::TensorId id) const { return program.tensors[id]; }
    const ir::Layout& input_layout(int index) const { return layout(op().inputs[index]); }
    bool has_input(int index) const { return op().inputs[index] != ir::none; }

    /// Whether the tensor has rows of consecutive floats, or is absent.
    bool has_float_rows(ir::TensorId id) const {
        return id == ir::none || (layout(id).type == Type::f32 && layout(id).has_dense_rows());
    }
    bool all_have_float_rows() const {
        return has_float_rows(op().output) &&
               std::ranges::all_of(op().inputs, [this](ir::TensorId id) { return has_float_rows(id); });
    }
};

struct BoundStep : StepLayout {
    device::Addresses addresses;

    device::View view(ir::TensorId id) const { return device::view_of(program, id, addresses); }
    device::View input(int index) const { return view(op().inputs[index]); }
    device::View output() const { return view(op().output); }
    std::byte* scratch() const { return view(op().scratch).data; }
};

/// A row of the back end's kernel table.
struct OpKernel {
    /// Whether it handles the step's types and strides. If not, the reference kernel runs.
    bool (*accepts)(const StepLayout& step);
    void (*add_phases)(const BoundStep& step, Phases& phases);
    /// May be null.
    int64_t (*scratch_bytes)(const StepLayout& step) = nullptr;
};

extern const OpKernel arithmetic_kernel, scale_kernel, clamp_kernel, unary_kernel, glu_kernel, add_id_kernel;
extern const OpKernel sum_kernel, row_sums_kernel, hadamard_kernel, triangular_solve_kernel;
extern const OpKernel norm_kernel, l2_norm_kernel, group_norm_kernel, softmax_kernel, rope_kernel;
extern const OpKernel copy_kernel, concat_kernel, insert_kernel, get_rows_kernel, set_rows_kernel;
extern const OpKernel projection_kernel, expert_product_kernel, attention_kernel, indexer_kernel;
extern const OpKernel mix_streams_kernel, read_streams_kernel, write_streams_kernel, weighted_sum_kernel, col2im_kernel;
extern const OpKernel convolution_kernel, transposed_convolution_kernel, depthwise_kernel, im2col_kernel;
extern const OpKernel pool_kernel, resize_kernel, outer_product_kernel, sort_kernel;
extern const OpKernel ssm_conv_kernel, short_convolution_kernel, delta_net_kernel, delta_net_back_kernel;
extern const OpKernel ssm_scan_kernel, linear_attention_kernel, rwkv7_kernel;
extern const OpKernel repeat_back_kernel, unary_back_kernel, norm_back_kernel, softmax_back_kernel;
extern const OpKernel attention_back_kernel, experts_back_kernel;
extern const OpKernel cross_entropy_kernel, cross_entropy_back_kernel, argmax_kernel, optimizer_kernel;

/// Whether the step runs on a kernel of this back end, rather than on the reference's.
bool has_kernel(const StepLayout& step);
int64_t scratch_bytes(const StepLayout& step);
void add_phases(const BoundStep& step, Phases& phases);

}  // namespace tenon::cpu
