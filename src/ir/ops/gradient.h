#pragma once

#include "ir/ops/convolution.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/image.h"

// Ops of the backward pass. Each takes `gradient`, that of the loss with respect to a forward op's result, and gives
// the gradient with respect to that op's input.
namespace tenon::ir {

/// Sums the copies that Repeat made.
struct RepeatBack {
    static constexpr std::string_view name = "repeat_back";

    Shape shape;

    TensorType result(const Input& gradient) const;
};

/// gradient * f'(x).
struct UnaryBack {
    static constexpr std::string_view name = "unary_back";
    static constexpr bool may_overwrite_input = true;

    Unary forward;

    TensorType result(const Input& gradient, const Input& x) const;
};

/// Of Norm if `centered`, and else of RmsNorm.
struct NormBack {
    static constexpr std::string_view name = "norm_back";
    static constexpr bool may_overwrite_input = true;

    float epsilon;
    bool centered;

    TensorType result(const Input& gradient, const Input& x) const;
    bool operator==(const NormBack&) const = default;
};

/// scale * y * (gradient - gradient . y), for the rows `y` that SoftMax gave.
struct SoftMaxBack {
    static constexpr std::string_view name = "soft_max_back";
    static constexpr bool may_overwrite_input = true;

    float scale;

    TensorType result(const Input& gradient, const Input& y) const;
};

/// With respect to the logits. The gradient is a scalar. The result may lie on labels that have its layout.
struct CrossEntropyBack {
    static constexpr std::string_view name = "cross_entropy_loss_back";

    TensorType result(const Input& gradient, const Input& logits, const Input& labels) const;
};

/// Adds row (i, j, k) of the gradient to row (indices[i, j, k], j, k) of a table of zeros.
struct GetRowsBack {
    static constexpr std::string_view name = "get_rows_back";

    int64_t table_rows;

    TensorType result(const Input& gradient, const Input& indices) const;
};

/// Of MulMatId, with respect to its experts.
struct ExpertsBack {
    static constexpr std::string_view name = "mul_mat_id_back";

    int64_t experts;

    TensorType result(const Input& gradient, const Input& x, const Input& ids) const;
};

/// Adds each element of the patches that Im2Col or Im2Col3d made to the place that it came from. Only the kernel's
/// shape is read.
struct Im2ColBack {
    static constexpr std::string_view name = "im2col_back";

    /// Of the image.
    Shape shape;
    std::array<Slide, 3> slides;
    /// How many axes the kernel moves along.
    int32_t axes;

    TensorType result(const Input& gradient, const Input& kernel) const;
};

/// A window's gradient goes to the first of its largest elements, or is shared as the mean was taken.
struct PoolBack {
    static constexpr std::string_view name = "pool_back";

    Pool forward;

    TensorType result(const Input& gradient, const Input& image) const;
};

/// Of FlashAttention without sinks, a cap or listed rows. It computes the scores again, so none is ever stored.
/// Row (i, head, sequence) of the result is, for i counting through the queries, the keys and then the values, that
/// row's gradient from this head. Rows are as long as the longer of a key and a value, and end in zeros.
/// Masked keys and values must be finite.
struct FlashAttentionBack {
    static constexpr std::string_view name = "flash_attn_ext_back";

    float scale;
    float max_bias;

    TensorType result(const Input& q, const Input& k, const Input& v, const OptionalInput& mask,
                      const Input& gradient) const;
};

/// Of GatedDeltaNet with one snapshot and a state by heads. Row (head, token, sequence) of the result is the gradient
/// from this head of the query, the key, the value, the gate and beta, in that order.
struct GatedDeltaNetBack {
    static constexpr std::string_view name = "gated_delta_net_back";

    TensorType result(const Input& q, const Input& k, const Input& v, const Input& gate, const Input& beta,
                      const Input& state, const Input& gradient) const;
};

}  // namespace tenon::ir
