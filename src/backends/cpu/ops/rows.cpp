#include "backends/cpu/ops/rows.h"

#include <numeric>

namespace tenon::cpu {

std::optional<int64_t> even_row_stride(const ir::Layout& layout) {
    std::optional<int64_t> stride;
    int64_t rows = 1;
    for (int axis = 1; axis < ir::max_dims; rows *= layout.shape[axis++]) {
        if (layout.shape[axis] == 1) continue;
        if (!stride) stride = layout.strides[axis];
        if (layout.strides[axis] != *stride * rows) return std::nullopt;
    }
    return stride.value_or(0);
}

void regroup_rows(std::initializer_list<View*> views) {
    constexpr int64_t longest = 4096;
    const int64_t elements = (*views.begin())->elements();
    const int64_t present = (*views.begin())->shape[0];
    int64_t length = elements <= longest ? elements : std::gcd(elements, longest);
    int64_t joined = 1;
    for (const int64_t extent : (*views.begin())->shape) {
        joined *= extent;
        if (joined <= longest) length = std::max(length, joined);
    }
    if (length < std::min(present, longest / 16)) return;
    if (!std::ranges::all_of(views,
                             [&](const View* view) { return view->is_dense() && view->elements() == elements; })) {
        return;
    }
    for (View* view : views) *view = {ir::Layout::dense({view->type, {length, elements / length, 1, 1}}), view->data};
}

bool all_suit_float_rows(const StepLayout& step) {
    const auto suits = [&](ir::TensorId id) { return id == ir::none || FloatRows::suit(step.layout(id)); };
    return step.ops.size() == 1 && suits(step.op().output) && std::ranges::all_of(step.op().inputs, suits);
}

Widen widen_for(const Kernels& kernels, Type type) {
    const Widen widen = kernels.rows.widen(type);
    return widen != nullptr || !info(type).quantized ? widen : info(type).decode;
}

}  // namespace tenon::cpu
