#pragma once

#include "backends/vulkan/dispatch.h"
#include "backends/vulkan/multipliers.h"
#include "ir/fusion.h"

// From steps to dispatches. Nothing here calls Vulkan.
namespace tenon::vulkan {

using device::View;

struct BoundStep {
    const ir::Program& program;
    ir::Step ops;
    /// Empty before memory is planned.
    device::Addresses addresses;
    /// With fewer of these than it was planned for, a step needs no more scratch.
    Multipliers multipliers = {};

    const ir::Op& op() const { return ops.front(); }
    const ir::Layout& layout(ir::TensorId id) const { return program.tensors[id]; }
    View view(ir::TensorId id) const { return device::view_of(program, id, addresses); }
    View in(int index) const { return view(op().inputs[index]); }
    View out() const { return view(op().output); }
};

bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output);
bool supports_fused(const BoundStep& step);
int64_t scratch_bytes(const BoundStep& step);
Dispatches dispatches_for(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                          const Multipliers& multipliers = {});

// ---- For the kernels ----

struct Kernel {
    bool (*accepts)(const ir::Operation&, const ir::Inputs&, const ir::Layout& output);
    void (*add)(const BoundStep&, Dispatches&);
    int64_t (*scratch_bytes)(const BoundStep&) = nullptr;
};

extern const Kernel attention_kernel, concat_kernel, delta_net_kernel, elementwise_kernel, move_kernel, norm_kernel,
    product_kernel, rank_kernel, rope_kernel, softmax_kernel, ssm_conv_kernel;

bool accepts_fused_attention(const BoundStep& step);
bool accepts_fused_products(const BoundStep& step);

/// Writes the norm's result to `output`.
void add_scaled_norm(const BoundStep& step, const ir::ScaledNorm& norm, const View& output, Dispatches& dispatches);

/// F32, F16 or BF16.
bool is_float(Type type);
/// A float type, or one with an unpack step in types.glsl.
bool is_readable(Type type);
/// Accepts an op whose output and inputs are floats, but for inputs that are i32.
bool accepts_floats(const ir::Operation&, const ir::Inputs& inputs, const ir::Layout& output);

/// How `load_octet` of types.glsl can read this tensor's rows.
uint32_t format_of(const View& tensor);

/// Hands out the parts of a step's scratch. Without an address it only counts their bytes.
class Scratch {
public:
    explicit Scratch(const BoundStep& step)
        : base_(step.addresses.empty() ? nullptr : step.view(step.op().scratch).data) {}

    View take(const ir::TensorType& tensor);
    int64_t bytes() const { return bytes_; }

private:
    std::byte* base_;
    int64_t bytes_ = 0;
};

}  // namespace tenon::vulkan
