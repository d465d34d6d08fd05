// The loops of linear-attention and state-space layers.

#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/parts.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Vectors of rows in a slab: few enough that its state stays in the first-level cache from token to token.
constexpr int vectors = 2;
constexpr int slab_rows = vectors * width;
/// A float for each row.
using Slice = F32[vectors];

/// Some rows of a state. Each token takes the same steps, however many come with it.
class Slab {
public:
    Slab(const DeltaRule& rule, std::byte* workspace)
        : rule_(rule), decays_(reinterpret_cast<float*>(workspace)), probe_(decays_ + round_up(rule.length, width)) {}

    [[gnu::flatten]] void run() {
        const float* state = rule_.state;
        Slice recalled;
        set_probe(0);
        for_quads(
            [&](const int64_t* offsets, int64_t /*first_row*/, F32(&quads)[1]) {
                F32 sums[4] = {};
                for_parts(rule_.length, [&](auto part) {
                    unroll<4>([&](auto r) {
                        // The state comes from memory, and the next slab follows this one.
                        prefetch<Cache::second>(state + offsets[r] + part.at + slab_rows * rule_.length);
                        sums[r] = fma(part.load(state + offsets[r]), load(probe_ + part.at), sums[r]);
                    });
                });
                quads[0] = fold_within_lanes(sums, Plus{});
            },
            &recalled, Index<1>{});
        for (int64_t token = 0; token < rule_.tokens; ++token) {
            const int64_t age = smaller(rule_.tokens - 1 - token, rule_.snapshots - 1);
            float* const updated = rule_.final_state + age * rule_.snapshot_stride;
            advance(token, state, updated, recalled);
            state = updated;
        }
    }

private:
    static const float* at(const TokenRows& rows, int64_t token) { return rows.data + token * rows.stride; }

    /// Sets `out` to the token's decays, times `factors` unless that is null.
    void set_decayed(int64_t token, const float* factors, float* out) const {
        const float* gate = at(rule_.gates, token);
        const F32 shared = exp2(splat(*gate) * log2_e);
        for_parts(rule_.length, [&](auto part) {
            const F32 decay = rule_.gate_per_element ? exp2(part.load(gate) * log2_e) : shared;
            store(out + part.at, factors != nullptr ? decay * part.load(factors) : decay);
        });
    }

    /// The vector whose product with the state, before the token's decay, is what the token's key recalls.
    void set_probe(int64_t token) { set_decayed(token, at(rule_.keys, token), probe_); }

    /// Calls `body(offsets, first_row, quads)` for each four rows, and adds up the lanes of its `Count` quads into as
    /// many slices. Past the slab's end, the last row is repeated.
    template <class Body, int Count>
    void for_quads(Body body, Slice* slices, Index<Count> /*count*/) const {
        for (int v = 0; v * width < rule_.rows; ++v) {
            F32 quads[lanes][Count] = {};
#pragma GCC unroll 1
            for (int lane = 0; lane < lanes; ++lane) {
                const int64_t first_row = v * width + 4 * lane;
                if (first_row >= rule_.rows) break;
                int64_t offsets[4];
                unroll<4>([&](auto r) { offsets[r] = smaller(first_row + r, rule_.rows - 1) * rule_.length; });
                body(offsets, first_row, quads[lane]);
            }
            unroll<Count>([&](auto i) {
                F32 own[lanes];
                unroll<lanes>([&](auto lane) { own[lane] = quads[lane][i]; });
                slices[i][v] = fold_across_lanes(own, Plus{});
            });
        }
    }

    /// One pass over the state updates it, reads the token's output from it, and recalls for the next token.
    void advance(int64_t token, const float* state, float* updated, Slice& recalled) {
        float changes[slab_rows];
        for_parts(rule_.rows, [&](auto part) {
            store(changes + part.at,
                  (part.load(at(rule_.values, token)) - recalled[part.at / width]) * *at(rule_.rates, token));
        });
        set_decayed(token, nullptr, decays_);
        set_probe(smaller(token + 1, rule_.tokens - 1));
        fetch_ahead(smaller(token + 4, rule_.tokens - 1));

        const float* const key = at(rule_.keys, token);
        const float* const query = at(rule_.queries, token);
        Slice results[2];
        for_quads(
            [&, length = rule_.length, decays = decays_, probe = probe_](const int64_t* offsets, int64_t first_row,
                                                                         F32(&quads)[2]) {
                F32 change[4];
                unroll<4>([&](auto r) { change[r] = splat(changes[smaller(first_row + r, rule_.rows - 1)]); });
                F32 outputs[4] = {};
                F32 recalls[4] = {};
                for_parts(length, [&](auto part) {
                    const F32 k = part.load(key);
                    const F32 decay = load(decays + part.at);
                    F32 rows[4];
                    unroll<4>([&](auto r) { rows[r] = fma(change[r], k, part.load(state + offsets[r]) * decay); });
                    const F32 q = part.load(query);
                    const F32 p = load(probe + part.at);
                    unroll<4>([&](auto r) {
                        part.store(updated + offsets[r], rows[r]);
                        outputs[r] = fma(rows[r], q, outputs[r]);
                        recalls[r] = fma(rows[r], p, recalls[r]);
                    });
                });
                quads[0] = fold_within_lanes(outputs, Plus{});
                quads[1] = fold_within_lanes(recalls, Plus{});
            },
            results, Index<2>{});
        for_parts(rule_.rows, [&](auto part) {
            part.store(rule_.outputs + token * rule_.output_stride, results[0][part.at / width] * rule_.output_scale);
            recalled[part.at / width] = results[1][part.at / width];
        });
    }

    /// A head's rows lie far apart, where the hardware's prefetcher does not follow.
    void fetch_ahead(int64_t token) const {
        for (int64_t i = 0; i < rule_.length; i += 16) {
            prefetch(at(rule_.keys, token) + i);
            prefetch(at(rule_.queries, token) + i);
        }
        for (int64_t i = 0; i < rule_.rows; i += 16) {
            prefetch(at(rule_.values, token) + i);
            prefetch(rule_.outputs + token * rule_.output_stride + i);
        }
    }

    const DeltaRule rule_;
    float* const decays_;
    float* const probe_;
};

int64_t delta_workspace_bytes(int64_t length) {
    return round_up(length, width) * 2 * 4;
}

void delta_rule(const DeltaRule& rule, std::byte* workspace) {
    Slab(rule, workspace).run();
}

[[gnu::flatten]] void filter(const float* x, const float* taps, int64_t tap_count, int64_t stride, float* out,
                             int64_t count) {
    for_parts(count, [&](auto part) {
        F32 sum{};
        for (int64_t tap = 0; tap < tap_count; ++tap)
            sum = fma(part.load(x + tap * stride), part.load(taps + tap * stride), sum);
        part.store(out, sum);
    });
}

}  // namespace

RecurrentKernels recurrent_kernels() {
    return {slab_rows, delta_workspace_bytes, delta_rule, filter};
}

}  // namespace tenon::cpu::TENON_ISA
