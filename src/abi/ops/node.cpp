#include "abi/ops/node.h"

#include <algorithm>
#include <cstring>

#include "abi/ops/lower_op.h"

namespace tenon::abi {
namespace {

void fill_in(ggml_tensor& node, ggml_op op, const Sources& sources, const SlotValues& slots) {
    static_assert(sizeof node.op_params == sizeof slots);
    set_op(node, op);
    std::copy(sources.begin(), sources.end(), node.src);
    std::memcpy(node.op_params, slots.data(), sizeof node.op_params);
}

ir::TensorType result_of(const LoweredOp& lowered) {
    std::array<ir::Layout, ir::max_inputs> layouts;
    ir::Inputs inputs;
    for (int i = 0; i < ir::max_inputs; ++i) {
        if (lowered.inputs[i] == nullptr) continue;
        layouts[i] = layout_of(*lowered.inputs[i]);
        inputs.layouts[i] = &layouts[i];
        inputs.names[i] = lowered.inputs[i]->name;
    }
    return ir::info(lowered.operation.id()).result(lowered.operation, inputs);
}

}  // namespace

ir::TensorType checked_result(const ggml_tensor& node) {
    for (const LoweredOp& update : lower_side_effects(node)) result_of(update);
    return result_of(lower_op(node));
}

ggml_tensor* new_node(ggml_context* context, ggml_op op, const Sources& sources, const SlotValues& slots,
                      const Wanted& wanted) {
    // Only the fields that lowering reads are set.
    ggml_tensor draft;
    fill_in(draft, op, sources, slots);
    const ggml_tensor* first = sources[0];
    draft.type = wanted.type.value_or(first != nullptr ? first->type : GGML_TYPE_F32);
    const ir::Shape shape = wanted.shape.value_or(first != nullptr ? shape_of(first) : ir::Shape{});
    std::copy(shape.begin(), shape.end(), draft.ne);

    const ir::TensorType result = checked_result(draft);
    ggml_tensor* node = wanted.over != nullptr ? new_alias(context, wanted.over) : new_tensor(context, result);
    fill_in(*node, op, sources, slots);
    return node;
}

ggml_tensor* build(ggml_context* context, ggml_op op, const Sources& sources, const SlotValues& slots,
                   const Wanted& wanted) {
    return guard([&] { return new_node(context, op, sources, slots, wanted); });
}

ggml_tensor* build_in_place(ggml_context* context, ggml_op op, const Sources& sources, const SlotValues& slots) {
    return build(context, op, sources, slots, {.over = sources[0]});
}

void require_op(const ggml_tensor* node, ggml_op op, const char* function) {
    if (op_of(deref(node, function)) == op) return;
    fail("{} is for the result of {}, but {} comes from {}", function, mapping_of(op).name, label(*node),
         mapping_of(op_of(*node)).name);
}

Slot narrowed(int64_t value, const char* what) {
    require(value >= 0 && value <= INT32_MAX, "{} is {}, but must be from 0 to {}", what, value, INT32_MAX);
    return static_cast<int32_t>(value);
}

}  // namespace tenon::abi
