#include "backends/vulkan/ops/ops.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::vulkan {
namespace {

constexpr auto kernel_table = [] {
    std::array<const Kernel*, ir::AllOps::size> table{};
    const auto set = [&]<class... Ops>(const Kernel& kernel, ir::OpList<Ops...> /*ops*/) {
        ((table[ir::OpIdOf<Ops>::value] = &kernel), ...);
    };
    using namespace ir;
    set(move_kernel, OpList<Copy, Repeat, GetRows, SetRows>{});
    set(concat_kernel, OpList<Concat>{});
    set(elementwise_kernel, OpList<Add, Sub, Mul, Div, AddId, Scale, Clamp, Fill, Unary, Glu>{});
    set(norm_kernel, OpList<Norm, RmsNorm, L2Norm, SumRows, Mean>{});
    set(rank_kernel, OpList<Argsort, TopK>{});
    set(product_kernel, OpList<MulMat, MulMatId>{});
    set(softmax_kernel, OpList<SoftMax>{});
    set(attention_kernel, OpList<FlashAttention>{});
    set(rope_kernel, OpList<Rope>{});
    set(ssm_conv_kernel, OpList<SsmConv>{});
    set(delta_net_kernel, OpList<GatedDeltaNet>{});
    return table;
}();

const Kernel* kernel_for(const ir::Op& first) {
    if (first.fusion == ir::Fusion::attention) return &attention_kernel;
    if (first.fusion == ir::Fusion::projection) return &product_kernel;
    return kernel_table[first.operation.id()];
}

/// Shaders count a tensor's elements and bytes in 32 bits, and make aligned loads.
bool is_addressable(const ir::Layout* tensor) {
    if (tensor == nullptr) return true;
    for (int axis = 0; axis < ir::max_dims; ++axis) {
        const int64_t stride = tensor->strides[axis];
        if (tensor->shape[axis] > 1 && (stride < 0 || stride % alignment_of(tensor->type) != 0)) return false;
    }
    return tensor->extent() <= UINT32_MAX && tensor->elements() <= UINT32_MAX - (1 << 24);
}

}  // namespace

bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) {
    const Kernel* kernel = kernel_table[operation.id()];
    return kernel != nullptr && is_addressable(&output) && std::ranges::all_of(inputs.layouts, is_addressable) &&
           kernel->accepts(operation, inputs, output);
}

bool supports_fused(const BoundStep& step) {
    // Intermediates stay in F32, and each is read once.
    const auto is_plain = [&](const ir::Op& op) {
        const ir::Layout& result = step.layout(op.output);
        return result.type == Type::f32 && !result.empty() && op.inputs[0] != op.inputs[1];
    };
    if (!std::ranges::all_of(step.ops, is_plain)) return false;
    if (step.op().fusion == ir::Fusion::attention) return accepts_fused_attention(step);
    return step.op().fusion == ir::Fusion::scaled_norm ||
           (step.op().fusion == ir::Fusion::projection && accepts_fused_products(step));
}

int64_t scratch_bytes(const BoundStep& step) {
    const Kernel* kernel = kernel_for(step.op());
    const bool needs_any =
        kernel != nullptr && kernel->scratch_bytes != nullptr && !step.layout(step.op().output).empty();
    return needs_any ? kernel->scratch_bytes(step) : 0;
}

Dispatches dispatches_for(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                          const Multipliers& multipliers) {
    Dispatches dispatches;
    for (size_t index = 0; index < ops.size(); index += ops[index].step_size) {
        const BoundStep step{program, ops.subspan(index, ops[index].step_size), addresses, multipliers};
        const ir::Op& first = step.op();
        const ir::Layout& output = step.layout(first.output);
        require(supports(first.operation, program.inputs_of(first), output), "Vulkan cannot compute {} giving {}",
                ir::info(first.operation.id()).name, static_cast<const ir::TensorType&>(output));
        if (!output.empty()) kernel_for(first)->add(step, dispatches);
    }
    return dispatches;
}

bool is_float(Type type) {
    return type == Type::f32 || type == Type::f16 || type == Type::bf16;
}

bool is_readable(Type type) {
    using enum Type;
    constexpr std::array unpacked{q4_0, q4_1, q5_0, q5_1, q8_0, q2_k, q3_k, q4_k, q5_k, q6_k, iq4_nl, iq4_xs, mxfp4};
    return is_float(type) || std::ranges::count(unpacked, type) != 0;
}

bool accepts_floats(const ir::Operation& /*operation*/, const ir::Inputs& inputs, const ir::Layout& output) {
    return is_float(output.type) && is_float(inputs.layouts[0]->type) &&
           std::ranges::all_of(inputs.layouts, [](const ir::Layout* input) {
               return input == nullptr || is_float(input->type) || input->type == Type::i32;
           });
}

uint32_t format_of(const View& tensor) {
    constexpr uint32_t loose = 64;
    auto offsets = reinterpret_cast<uint64_t>(tensor.data);
    for (int axis = 1; axis < ir::max_dims; ++axis) offsets |= tensor.shape[axis] > 1 ? tensor.strides[axis] : 0;
    const bool packed = tensor.has_dense_rows() && tensor.shape[0] % 8 == 0 && offsets % 16 == 0;
    return static_cast<uint32_t>(tensor.type) + (packed || info(tensor.type).quantized ? 0 : loose);
}

View Scratch::take(const ir::TensorType& tensor) {
    const View part{ir::Layout::dense(tensor), base_ != nullptr ? base_ + bytes_ : nullptr};
    bytes_ += round_up<int64_t>(part.extent(), 16);
    return part;
}

}  // namespace tenon::vulkan
