#pragma once

#include "ir/ops/input.h"

namespace tenon::ir {

/// What ALiBi multiplies the mask by for one head; 1 if `max_bias` is not positive.
float alibi_slope(float max_bias, int64_t head, int64_t heads);

/// The softmax of each row of scale * x + alibi_slope * mask, for `x` [key, query, head, sequence].
/// The mask, f16 or f32, may have spare rows and is repeated along axes 2 and 3. `sinks` gives each head one more
/// logit, which takes its share and is dropped. A row that is all -infinity gives zeros.
struct SoftMax {
    static constexpr std::string_view name = "soft_max";
    static constexpr bool may_overwrite_input = true;

    float scale;
    float max_bias;

    TensorType result(const Input& x, const OptionalInput& mask, const OptionalInput& sinks) const;
};

/// SoftMax(q . k) times v, from `q` [d, query, head, sequence], `k` [d, key, k_head, sequence] and
/// `v` [dv, key, v_head, sequence], giving [dv, head, query, sequence]. A head of `k` or `v` serves a run of
/// neighbouring heads of `q`. The mask is f16. Where it is -infinity, the key and value count for nothing, even NaNs.
///
/// With `key_rows` [key, sequence], the sequences share one `k` and `v`, and each lists the rows that are its keys. A
/// negative entry is padding, which the mask must hide.
struct FlashAttention {
    static constexpr std::string_view name = "flash_attn_ext";

    float scale;
    float max_bias;
    /// Unless 0, each scaled score s becomes softcap * tanh(s / softcap) before the mask is added.
    float softcap;

    TensorType result(const Input& q, const Input& k, const Input& v, const OptionalInput& mask,
                      const OptionalInput& sinks, const OptionalInput& key_rows) const;
};

}  // namespace tenon::ir
