#include "backends/cpu/ops/ops.h"

#include "backends/reference/kernels.h"
#include "base/error.h"
#include "device/work.h"
#include "ir/fusion.h"

namespace tenon::cpu {
namespace {

constexpr auto kernel_table = [] {
    std::array<const OpKernel*, ir::AllOps::size> table{};
    const auto set = [&]<class... Ops>(const OpKernel& kernel, ir::OpList<Ops...> /*ops*/) {
        ((table[ir::OpIdOf<Ops>::value] = &kernel), ...);
    };
    set(arithmetic_kernel, ir::OpList<ir::Add, ir::Sub, ir::Mul, ir::Div>{});
    set(add_id_kernel, ir::OpList<ir::AddId>{});
    set(sum_kernel, ir::OpList<ir::Sum>{});
    set(row_sums_kernel, ir::OpList<ir::SumRows, ir::Mean>{});
    set(scale_kernel, ir::OpList<ir::Scale>{});
    set(clamp_kernel, ir::OpList<ir::Clamp>{});
    set(unary_kernel, ir::OpList<ir::Unary>{});
    set(glu_kernel, ir::OpList<ir::Glu>{});
    set(norm_kernel, ir::OpList<ir::Norm, ir::RmsNorm>{});
    set(l2_norm_kernel, ir::OpList<ir::L2Norm>{});
    set(group_norm_kernel, ir::OpList<ir::GroupNorm>{});
    set(softmax_kernel, ir::OpList<ir::SoftMax>{});
    set(rope_kernel, ir::OpList<ir::Rope>{});
    set(copy_kernel, ir::OpList<ir::Copy>{});
    set(concat_kernel, ir::OpList<ir::Concat>{});
    set(insert_kernel, ir::OpList<ir::Insert>{});
    set(get_rows_kernel, ir::OpList<ir::GetRows>{});
    set(set_rows_kernel, ir::OpList<ir::SetRows>{});
    set(projection_kernel, ir::OpList<ir::MulMat>{});
    set(expert_product_kernel, ir::OpList<ir::MulMatId>{});
    set(attention_kernel, ir::OpList<ir::FlashAttention>{});
    set(indexer_kernel, ir::OpList<ir::LightningIndexer>{});
    set(mix_streams_kernel, ir::OpList<ir::HyperConnectionWeights>{});
    set(read_streams_kernel, ir::OpList<ir::HyperConnectionRead>{});
    set(write_streams_kernel, ir::OpList<ir::HyperConnectionWrite>{});
    set(convolution_kernel, ir::OpList<ir::Conv2d, ir::Conv3d>{});
    set(transposed_convolution_kernel, ir::OpList<ir::ConvTranspose1d, ir::ConvTranspose2d>{});
    set(im2col_kernel, ir::OpList<ir::Im2Col, ir::Im2Col3d>{});
    set(pool_kernel, ir::OpList<ir::Pool>{});
    set(resize_kernel, ir::OpList<ir::Resize>{});
    set(outer_product_kernel, ir::OpList<ir::OutProd>{});
    set(triangular_solve_kernel, ir::OpList<ir::SolveTriangular>{});
    set(sort_kernel, ir::OpList<ir::Argsort, ir::TopK>{});
    set(depthwise_kernel, ir::OpList<ir::DepthwiseConv2d>{});
    set(col2im_kernel, ir::OpList<ir::Col2Im1d>{});
    set(ssm_conv_kernel, ir::OpList<ir::SsmConv>{});
    set(ssm_scan_kernel, ir::OpList<ir::SsmScan>{});
    set(linear_attention_kernel, ir::OpList<ir::RwkvWkv6, ir::GatedLinearAttention>{});
    set(rwkv7_kernel, ir::OpList<ir::RwkvWkv7>{});
    set(delta_net_kernel, ir::OpList<ir::GatedDeltaNet>{});
    set(delta_net_back_kernel, ir::OpList<ir::GatedDeltaNetBack>{});
    set(repeat_back_kernel, ir::OpList<ir::RepeatBack>{});
    set(unary_back_kernel, ir::OpList<ir::UnaryBack>{});
    set(norm_back_kernel, ir::OpList<ir::NormBack>{});
    set(softmax_back_kernel, ir::OpList<ir::SoftMaxBack>{});
    set(attention_back_kernel, ir::OpList<ir::FlashAttentionBack>{});
    set(experts_back_kernel, ir::OpList<ir::ExpertsBack>{});
    set(cross_entropy_kernel, ir::OpList<ir::CrossEntropy>{});
    set(cross_entropy_back_kernel, ir::OpList<ir::CrossEntropyBack>{});
    set(argmax_kernel, ir::OpList<ir::ArgMax>{});
    set(optimizer_kernel, ir::OpList<ir::Moment, ir::AdamW, ir::Sgd>{});
    return table;
}();

bool is_hadamard(const ir::Op& op) {
    return op.operation.is<ir::MulMat>() && op.operation.as<ir::MulMat>().is_hadamard;
}

const OpKernel* kernel_of_form(const StepLayout& step) {
    const ir::Op& first = step.op();
    if (std::ranges::any_of(step.ops, is_hadamard)) {
        if (step.ops.size() > 1) return nullptr;
        if (hadamard_kernel.accepts(step)) return &hadamard_kernel;
    }
    if (first.fusion == ir::Fusion::head_projection || first.fusion == ir::Fusion::normed_rope) return nullptr;
    if (first.fusion == ir::Fusion::recurrence) return kernel_table[ir::read_recurrence(step.ops).rule->operation.id()];
    if (first.fusion == ir::Fusion::short_convolution) return &short_convolution_kernel;
    if (first.fusion == ir::Fusion::weighted_sum) return &weighted_sum_kernel;
    if (first.fusion == ir::Fusion::attention) return &attention_kernel;
    if (first.fusion == ir::Fusion::projection && !first.operation.is<ir::MulMatId>()) return &projection_kernel;
    return kernel_table[first.operation.id()];
}

const OpKernel* kernel_for(const StepLayout& step) {
    const OpKernel* kernel = kernel_of_form(step);
    if (kernel == nullptr) return nullptr;
    const auto is_empty = [&](ir::TensorId id) { return id != ir::none && step.layout(id).empty(); };
    const bool has_empty_operand = std::ranges::any_of(
        step.ops, [&](const ir::Op& op) { return is_empty(op.output) || std::ranges::any_of(op.inputs, is_empty); });
    return !has_empty_operand && kernel->accepts(step) ? kernel : nullptr;
}

class ReferencePhase final : public Phase {
public:
    ReferencePhase(const ir::Operation& operation, const device::Operands& operands, int64_t items,
                   double multiply_adds)
        : Phase(items, items > 0 ? cost_of(operands, multiply_adds) / items : 0),
          operation_(operation),
          operands_(operands) {}

    void run(int64_t first, int64_t end, Worker& /*worker*/) const override {
        reference::run(operation_, operands_, first, end);
    }

private:
    static int64_t cost_of(const device::Operands& operands, double multiply_adds) {
        // A scalar loop gets through an element in about the time that a vector loop takes for this many bytes.
        constexpr int64_t element_cost = 32;
        int64_t elements = operands.out.elements();
        for (const device::View& input : operands.in) elements += input ? input.elements() : 0;
        constexpr double multiply_add_cost = 8;
        return elements * element_cost + static_cast<int64_t>(std::min(multiply_adds * multiply_add_cost, 1e18));
    }

    ir::Operation operation_;
    device::Operands operands_;
};

/// The client's function is told which part of how many to do, so it gets one item for each thread.
class HostCallPhase final : public Phase {
public:
    explicit HostCallPhase(const ir::HostCall& call) : Phase(1, INT32_MAX), call_(call) {}

    int64_t items(int threads) const override {
        return call_.max_parts > 0 ? std::min(threads, call_.max_parts) : threads;
    }

    void run(int64_t first, int64_t end, Worker& worker) const override {
        const auto parts = static_cast<int>(items(worker.threads));
        for (auto part = static_cast<int>(first); part < end; ++part)
            worker.options->host_call(call_.function, part, parts);
    }

private:
    ir::HostCall call_;
};

}  // namespace

bool has_kernel(const StepLayout& step) {
    return kernel_for(step) != nullptr;
}

int64_t scratch_bytes(const StepLayout& step) {
    const OpKernel* kernel = kernel_for(step);
    return kernel != nullptr && kernel->scratch_bytes != nullptr ? kernel->scratch_bytes(step) : 0;
}

void add_phases(const BoundStep& step, Phases& phases) {
    const ir::Operation& operation = step.op().operation;
    if (const OpKernel* kernel = kernel_for(step)) {
        kernel->add_phases(step, phases);
    } else if (operation.is<ir::HostCall>()) {
        phases.push_back(std::make_unique<HostCallPhase>(operation.as<ir::HostCall>()));
    } else {
        require(step.ops.size() == 1, "CPU: no kernel for this fused step");
        const device::Operands operands = device::operands_of(step.program, step.op(), step.addresses);
        phases.push_back(std::make_unique<ReferencePhase>(operation, operands,
                                                          reference::work_items(operation, operands),
                                                          device::multiply_adds(step.program, step.op())));
    }
}

}  // namespace tenon::cpu
