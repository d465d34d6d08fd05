#pragma once

#include "abi/ops/node.h"

namespace tenon::abi {

/// A tensor and the context for nodes made from it, so that a gradient can be written as a formula. All of it throws.
class Expression {
public:
    Expression(ggml_context* context, ggml_tensor* tensor) : context_(context), tensor_(tensor) {}

    operator ggml_tensor*() const { return tensor_; }
    ggml_tensor* operator->() const { return tensor_; }
    ir::Shape shape() const { return shape_of(tensor_); }

    /// A node with this as its first source.
    Expression apply(ggml_op op, std::initializer_list<ggml_tensor*> others = {}, const SlotValues& slots = {},
                     const Wanted& wanted = {}) const;
    Expression apply(ggml_unary_op function) const { return apply(GGML_OP_UNARY, {}, {function}); }

    Expression operator+(Expression other) const { return apply(GGML_OP_ADD, {other}); }
    Expression operator-(Expression other) const { return apply(GGML_OP_SUB, {other}); }
    Expression operator*(Expression other) const { return apply(GGML_OP_MUL, {other}); }
    Expression operator/(Expression other) const { return apply(GGML_OP_DIV, {other}); }
    Expression scaled(float factor, float bias = 0) const;
    Expression clamped(float low, float high) const { return apply(GGML_OP_CLAMP, {}, {low, high}); }

    // These add no node where there is nothing to do.
    Expression dense() const;
    Expression with_dense_rows() const;
    Expression floats() const;
    Expression reshaped(const ir::Shape& shape) const;
    Expression sliced(int axis, int64_t first, int64_t count) const;
    Expression repeated(const ir::Shape& shape) const;
    /// The reverse of `repeated`.
    Expression summed_to(const ir::Shape& shape) const;
    /// Makes `count` places along axis 2 or 3 by summing runs of neighbours.
    Expression runs_summed(int axis, int64_t count) const;

    Expression permuted(const std::array<int, ir::max_dims>& axes) const;
    Expression transposed() const { return permuted({1, 0, 2, 3}); }
    Expression viewed(const ir::Layout& layout, size_t offset) const;
    /// F32 zeros that depend on nothing.
    Expression zeros(const ir::Shape& shape) const;

private:
    ggml_context* context_;
    ggml_tensor* tensor_;
};

}  // namespace tenon::abi
