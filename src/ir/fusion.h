#pragma once

#include <array>
#include <optional>

#include "ir/ops.h"
#include "ir/program.h"

// The forms of fused steps. A step holds the ordinary ops that it stands for, so any back end can run it one op at
// a time; the functions here read it back as the single thing that a fused kernel computes.
namespace tenon::ir {

/// Fusion::scaled_norm: RmsNorm or Norm, then Mul by one row, then perhaps Add of one row.
struct ScaledNorm {
    TensorId input = none;
    /// Whether the row's mean is removed first: Norm rather than RmsNorm.
    bool centered = false;
    float epsilon = 0;
    TensorId weight = none;
    TensorId bias = none;
    TensorId output = none;
};

/// Also reads a lone Norm or RmsNorm.
ScaledNorm read_scaled_norm(Step step);

/// Fusion::projection: perhaps a scaled norm; then MulMats that share its result or an input, each perhaps followed
/// by an Add; then perhaps a Glu of two such results.
struct Projection {
    static constexpr int max_products = 4;

    struct Product {
        TensorId weights = none;
        /// A bias row, or a residual with the result's shape.
        TensorId addend = none;
        TensorId output = none;
    };

    /// Before the norm, if there is one.
    TensorId input = none;
    std::optional<ScaledNorm> norm;
    std::array<Product, max_products> products;
    int product_count = 0;
    /// With this, there are two products, the gate first, and only `gated_output` is stored.
    std::optional<Glu> glu;
    TensorId gated_output = none;
};

/// Also reads a lone MulMat.
Projection read_projection(Step step);

/// The input of a two-input op that is not `known`.
inline TensorId other_input(const Op& op, TensorId known) {
    return op.inputs[op.inputs[0] == known ? 1 : 0];
}

}  // namespace tenon::ir
