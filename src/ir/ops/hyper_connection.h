#pragma once

#include "ir/ops/input.h"

// Hyper-connections (arXiv:2512.24880) widen the residual into several streams, [d, stream, token]. A layer reads a
// mixture of them and writes to each, while they also mix among themselves. All tensors are f32.
namespace tenon::ir {

/// How the streams mix: [to, from, token], brought near to doubly stochastic by Sinkhorn's iteration.
///
/// For n streams, `mixes` is [(2 + n) * n, token] and `base` one such row. The logits are the last n * n elements of
/// mixes * scale[2] + base. A softmax along `to`, plus epsilon, is normalised along `from`, and in each further
/// iteration along `to` and `from` again. To normalise is to divide by the sum plus epsilon.
struct HyperConnectionWeights {
    static constexpr std::string_view name = "dsv4_hc_comb";

    float epsilon;
    int32_t iterations;

    TensorType result(const Input& mixes, const Input& scale, const Input& base) const;
};

/// scale * the sum of the streams, each times its element of `weights` [stream, token], giving [d, token].
/// If `gated`, the weights have the streams' shape, and go through a sigmoid first.
struct HyperConnectionRead {
    static constexpr std::string_view name = "dsv4_hc_pre";

    float scale = 1;
    bool gated = false;

    TensorType result(const Input& streams, const Input& weights) const;
    bool operator==(const HyperConnectionRead&) const = default;
};

/// Stream `to` of the result is x * shares[to] + the sum over `from` of streams[from] * mixing[to, from], for
/// `x` [d, token] and `shares` [stream, token]. Without `mixing`, each stream keeps to itself.
struct HyperConnectionWrite {
    static constexpr std::string_view name = "dsv4_hc_post";

    TensorType result(const Input& x, const Input& streams, const Input& shares, const OptionalInput& mixing) const;
};

}  // namespace tenon::ir
