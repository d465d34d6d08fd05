#pragma once

#include <array>
#include <bit>
#include <optional>
#include <vector>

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

/// Fusion::normed_rope: a scaled norm; a Rope; perhaps a SetRows. Each of those two reads the dense result before it,
/// whole, but perhaps in another shape.
struct NormedRope {
    ScaledNorm norm;
    /// Ops of the step. The second may be null.
    const Op* rope = nullptr;
    const Op* set_rows = nullptr;
};

NormedRope read_normed_rope(Step step);

/// Fusion::projection: perhaps a scaled norm; then MulMats that share its result or an input, each perhaps followed
/// by an Add; then perhaps a Glu of two such results, or an activation of one and a Mul by the other. The products
/// may instead be MulMatIds with the same choices.
///
/// Fusion::head_projection: the same without a gated unit, where some products go on through a Rope, a SetRows or
/// both, which read them as they do in a normed rope.
struct Projection {
    static constexpr int max_products = 4;

    struct Product {
        TensorId weights = none;
        /// A bias row, or a residual with the result's shape.
        TensorId addend = none;
        /// With the addend, and before the two ops below.
        TensorId output = none;
        /// Null, or ops of the step.
        const Op* rope = nullptr;
        const Op* set_rows = nullptr;
    };

    /// Before the norm, if there is one.
    TensorId input = none;
    std::optional<ScaledNorm> norm;
    /// The experts chosen, for MulMatIds.
    TensorId choices = none;
    std::array<Product, max_products> products;
    int product_count = 0;
    /// With this, there are two products, the gate first, and only `gated_output` is stored.
    std::optional<Glu> glu;
    TensorId gated_output = none;
};

/// Also reads a lone MulMat or MulMatId.
Projection read_projection(Step step);

/// The gated unit that multiplies this activation by its value, if there is one.
std::optional<Glu> glu_with(const Unary& activation);

/// Fusion::attention: a MulMat of keys and queries; perhaps Scales and a tanh; perhaps an Add of a mask; a
/// SoftMax; and a MulMat of the values with that.
struct Attention {
    TensorId queries = none;
    TensorId keys = none;
    TensorId values = none;
    TensorId mask = none;
    TensorId sinks = none;
    TensorId output = none;
    FlashAttention parameters{1, 0, 0};
    /// What the mask is multiplied by, besides ALiBi's slope.
    float mask_scale = 1;
    /// Whether `values` is [key, dv, head, sequence] and `output` [dv, query, head, sequence], as products have them.
    bool from_products = false;
    /// As in FlashAttention.
    TensorId key_rows = none;

    /// How many each query attends to.
    int64_t key_count(const Program& program) const {
        return key_rows != none ? program.tensors[key_rows].shape[0] : program.tensors[keys].shape[1];
    }
    /// Kernels divide by the sum of the weights last. If they first divide each weight by 2^headroom, which is exact,
    /// no weighted sum of values is larger than the largest value.
    int headroom(const Program& program) const {
        return static_cast<int>(std::bit_width(static_cast<uint64_t>(key_count(program))));
    }
};

/// Also reads a lone FlashAttention. Empty if the ops between the products have no such meaning.
std::optional<Attention> read_attention(Step step);

/// Which inputs of a recurrent op are its old states, and the values, of which its outputs have the size.
struct RecurrentInputs {
    int states;
    int values;
};

/// Empty for an op whose result does not end with new states.
std::optional<RecurrentInputs> recurrent_inputs(const Operation& operation);

/// Fusion::recurrence: in any order, perhaps a GetRows of the old states as one row, and perhaps for a GatedDeltaNet's
/// queries and keys an RmsNorm or L2Norm that may be followed by a Scale; a recurrent op with one snapshot; a Copy of
/// the new states, which nothing else reads from the result, to dense floats. A new state may lie exactly on its old
/// one.
struct Recurrence {
    struct Norm {
        const Op* norm = nullptr;
        const Op* scale = nullptr;
    };

    /// Ops of the step. All but the rule may be null.
    const Op* gather = nullptr;
    /// Of the queries, and of the keys.
    std::array<Norm, 2> norms;
    const Op* rule = nullptr;
    const Op* store = nullptr;
};

/// Also reads a lone recurrent op.
Recurrence read_recurrence(Step step);

/// Fusion::short_convolution: a Concat, along the rows, of earlier tokens and new ones; then, in any order, Copies of
/// runs of those tokens, and an SsmConv of them all that is perhaps followed by an Add of a row and by a Unary.
/// The result may replace the new tokens.
struct ShortConvolution {
    /// Both are [token, channel, sequence].
    TensorId earlier = none;
    TensorId fresh = none;
    TensorId taps = none;
    TensorId bias = none;
    std::optional<Unary> activation;
    TensorId output = none;
    /// Ops of the step. The offset of each one's input gives its first token.
    std::vector<const Op*> copies;
};

ShortConvolution read_short_convolution(Step step);

/// Fusion::weighted_sum: a Mul of rows by a number for each, as of experts' results by their weights; Adds of all that
/// product's slices along axis 1, in order; perhaps one more Add.
struct WeightedSum {
    /// [element, term, token], and [1, term, token].
    TensorId terms = none;
    TensorId weights = none;
    /// Both are [element, token].
    TensorId addend = none;
    TensorId output = none;
};

WeightedSum read_weighted_sum(const Program& program, Step step);

/// A result of a step, and the input whose place it would take. Both are `none` for a step that cannot work in place.
struct InPlace {
    TensorId input = none;
    TensorId result = none;
};

InPlace read_in_place(Step step);

/// Whether that result can take the place of `input`, if the two start at the same byte.
bool can_overwrite(const Program& program, Step step, TensorId input);

/// The input of a two-input op that is not `known`.
inline TensorId other_input(const Op& op, TensorId known) {
    return op.inputs[op.inputs[0] == known ? 1 : 0];
}

}  // namespace tenon::ir
