#pragma once

#include "ir/ops/input.h"

namespace tenon::ir {

/// The dot product of each row of `weights` [k, m] with each row of `x` [k, n], giving [m, n].
/// Along axes 2 and 3, each matrix of `weights` serves a run of neighbouring matrices of `x`.
struct MulMat {
    static constexpr std::string_view name = "mul_mat";

    /// A promise that `weights` is Sylvester's Hadamard matrix over the root of its size, so that it need not be read.
    bool is_hadamard = false;

    TensorType result(const Input& weights, const Input& x) const;
};

/// A product with chosen experts. From `experts` [k, m, expert], `x` [k, s, token] and `ids` [slot, token],
/// row (slot, token) of the result is matrix ids[slot, token] times row (slot % s, token) of `x`; zeros for an id of
/// `no_expert`.
struct MulMatId {
    static constexpr std::string_view name = "mul_mat_id";

    TensorType result(const Input& experts, const Input& x, const Input& ids) const;
};

/// The sum of the outer products of matching rows of `a` [m, k] and `b` [n, k], giving [m, n]. Batched as MulMat is.
struct OutProd {
    static constexpr std::string_view name = "out_prod";

    TensorType result(const Input& a, const Input& b) const;
};

/// Solves A X = B for a lower-triangular `a` [n, n] and `b` [columns, n]. What is above the diagonal is ignored.
struct SolveTriangular {
    static constexpr std::string_view name = "solve_tri";

    TensorType result(const Input& a, const Input& b) const;
};

/// Makes each row [n, 1] the diagonal of a matrix [n, n].
struct Diagonal {
    static constexpr std::string_view name = "diag";

    TensorType result(const Input& x) const;
};

/// Keeps a triangle of each matrix, and sets the rest to `fill`.
struct Triangle {
    static constexpr std::string_view name = "tri";
    static constexpr bool may_overwrite_input = true;

    /// Keeps column >= row + offset if set, and column <= row + offset if not.
    bool upper;
    int32_t offset;
    float fill;

    TensorType result(const Input& x) const { return x; }
    bool operator==(const Triangle&) const = default;
};

}  // namespace tenon::ir
