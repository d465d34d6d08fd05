#include "abi/ops/expression.h"

#include <algorithm>
#include <utility>

namespace tenon::abi {

Expression Expression::apply(ggml_op op, std::initializer_list<ggml_tensor*> others, const SlotValues& slots,
                             const Wanted& wanted) const {
    Sources sources{tensor_};
    std::ranges::copy(others, sources.begin() + 1);
    return {context_, new_node(context_, op, sources, slots, wanted)};
}

Expression Expression::scaled(float factor, float bias) const {
    return apply(GGML_OP_SCALE, {}, {factor, bias});
}

Expression Expression::dense() const {
    return layout_of(*tensor_).is_dense() ? *this : Expression(context_, made_dense(context_, tensor_, shape()));
}

Expression Expression::with_dense_rows() const {
    return layout_of(*tensor_).has_dense_rows() ? *this : dense();
}

Expression Expression::floats() const {
    if (tensor_->type == GGML_TYPE_F32) return *this;
    const Expression copy = apply(GGML_OP_CPY, {}, {}, {.type = GGML_TYPE_F32});
    copy->src[1] = copy;
    return copy;
}

Expression Expression::reshaped(const ir::Shape& wanted) const {
    if (shape() == wanted) return *this;
    const bool is_dense = layout_of(*tensor_).is_dense();
    return {context_, is_dense ? abi::reshaped(context_, tensor_, wanted) : made_dense(context_, tensor_, wanted)};
}

Expression Expression::sliced(int axis, int64_t first, int64_t count) const {
    if (count == shape()[axis]) return *this;
    const Expression rows = with_dense_rows();
    ir::Layout part = layout_of(*rows);
    part.shape[axis] = count;
    return rows.viewed(part, first * part.strides[axis]);
}

Expression Expression::repeated(const ir::Shape& whole) const {
    return shape() == whole ? *this : apply(GGML_OP_REPEAT, {}, {}, {.shape = whole});
}

Expression Expression::summed_to(const ir::Shape& part) const {
    return shape() == part ? *this : apply(GGML_OP_REPEAT_BACK, {}, {}, {.shape = part});
}

Expression Expression::runs_summed(int axis, int64_t count) const {
    ir::Shape result = shape();
    if (result[axis] == count) return *this;
    const int64_t run = std::exchange(result[axis], count) / count;
    const int64_t length = result[0] * result[1] * (axis == 3 ? result[2] : 1);
    const int64_t runs = axis == 3 ? count : count * result[3];
    return reshaped({length, run, runs, 1}).summed_to({length, 1, runs, 1}).reshaped(result);
}

Expression Expression::permuted(const std::array<int, ir::max_dims>& axes) const {
    return {context_, abi::permuted(context_, tensor_, axes)};
}

Expression Expression::viewed(const ir::Layout& layout, size_t offset) const {
    return {context_, abi::viewed(context_, tensor_, layout, offset)};
}

Expression Expression::zeros(const ir::Shape& wanted) const {
    const Expression zero(context_, new_node(context_, GGML_OP_ARANGE, {}, {0.0F, 1.0F, 1.0F}));
    return zero.repeated(wanted);
}

}  // namespace tenon::abi
