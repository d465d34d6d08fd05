#pragma once

#include "ir/ops/input.h"

// State-space and linear-attention layers. All but SsmConv give two things in one dense result: the output for every
// token, [d, head, token, sequence], and after it the states that the sequences end in.
namespace tenon::ir {

/// A causal convolution of each channel of `x` [taps - 1 + token, channel, sequence] with its row of
/// `kernel` [taps, channel], giving [channel, token, sequence].
struct SsmConv {
    static constexpr std::string_view name = "ssm_conv";

    TensorType result(const Input& x, const Input& kernel) const;
};

/// Mamba's selective scan. With t = softplus(dt), each element of `x` updates its row of the state,
/// s = s * exp(t * a) + t * x * b, and gives s . c. Sequence i starts from state ids[i].
///   states [n, d, head, any]    x [d, head, token, sequence]    dt [head, token, sequence]
///   a [1 or n, head]            b and c [n, group, token, sequence], a group serving neighbouring heads
/// The result ends with [n, d, head, sequence, snapshot]: the states after each of the last tokens, the final state
/// first. With fewer tokens than snapshots, the rest are not written.
struct SsmScan {
    static constexpr std::string_view name = "ssm_scan";

    int32_t snapshots = 1;

    TensorType result(const Input& states, const Input& x, const Input& dt, const Input& a, const Input& b,
                      const Input& c, const Input& ids) const;
};

// In the next three, the per-token inputs are [d, head, token], the tokens of equally long sequences following one
// another, and `state` holds a d by d matrix S for each head, in a row for each sequence.

/// RWKV-6. y[j] = sum over i of r[i] * (S[i][j] + bonus[i] * k[i] * v[j]); then S[i][j] = S[i][j] * decay[i] +
/// k[i] * v[j]. `bonus` is [d, head].
struct RwkvWkv6 {
    static constexpr std::string_view name = "rwkv_wkv6";

    TensorType result(const Input& k, const Input& v, const Input& r, const Input& bonus, const Input& decay,
                      const Input& state) const;
};

/// S[i][j] = S[i][j] * decay[i] + k[i] * v[j]; then y[j] = scale * sum over i of q[i] * S[i][j].
struct GatedLinearAttention {
    static constexpr std::string_view name = "gated_linear_attn";

    float scale;

    TensorType result(const Input& k, const Input& v, const Input& q, const Input& decay, const Input& state) const;
};

/// RWKV-7. S[i][j] = S[i][j] * decay[j] + v[i] * k[j] + (S[i] . a) * b[j]; then y[i] = S[i] . r.
struct RwkvWkv7 {
    static constexpr std::string_view name = "rwkv_wkv7";

    TensorType result(const Input& r, const Input& decay, const Input& k, const Input& v, const Input& a,
                      const Input& b, const Input& state) const;
};

/// The gated delta rule. For each token, row j of a head's d by d state does
///   S[j] *= exp(gate);  S[j] += beta * (v[j] - S[j] . k) * k;  y[j] = S[j] . q / sqrt(d)
/// `v` is [d, head, token, sequence]; `gate` and `beta` are alike but for rows of 1 (or, for the gate, d).
/// Head h uses head h % heads of `q` and `k`, whose sequences each serve a run of neighbours.
/// The result ends with [d, d, head, sequence, snapshot]: the states after each of the last tokens. Snapshots from
/// before the first token are not written.
struct GatedDeltaNet {
    static constexpr std::string_view name = "gated_delta_net";

    int32_t snapshots = 1;
    bool newest_first = false;
    /// Whether `state` is [d, d, head, sequence]. If not, it is [d * d * head, any, sequence], and row 0 is read.
    bool state_by_heads = false;

    TensorType result(const Input& q, const Input& k, const Input& v, const Input& gate, const Input& beta,
                      const Input& state) const;
    bool operator==(const GatedDeltaNet&) const = default;

    /// Which snapshot holds the state from `age` tokens before the last.
    constexpr int64_t snapshot_of(int64_t age) const { return newest_first ? age : snapshots - 1 - age; }

    /// The state in the second of its two forms, if its strides allow.
    std::optional<Layout> state_as_rows(const Layout& state) const;
};

}  // namespace tenon::ir
