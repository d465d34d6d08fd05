// The gated delta rule, and the short convolution of recurrent layers.

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/state_rows.h"
#include "backends/cpu/simd/summation.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

constexpr int prepared_tokens = 4;

/// Some rows of a state. Each token takes the same steps, however many come with it.
class Slab {
public:
    Slab(const DeltaRule& rule, std::byte* workspace)
        : rule_(rule),
          padded_length_(round_up(rule.length, width)),
          prepared_(reinterpret_cast<float*>(workspace)),
          columns_(reinterpret_cast<Slice*>(prepared_ + 2 * prepared_tokens * padded_length_)) {}

    [[gnu::flatten]] void run() {
        const float* state = rule_.state;
        Slice recalled;
        prepare(0);
        prepare(1);
        recall(rule_, probe_of(0), recalled);
        int64_t token = 0;
        // Transposing the state and back costs as much as a few tokens.
        if (const int64_t unseen = rule_.tokens - rule_.snapshots + 1;
            unseen >= 8 && rule_.length % width == 0 && rule_.rows == slab_rows) {
            transpose_rows(state, rule_.length, reinterpret_cast<float*>(columns_), slab_rows, rule_.length, slab_rows);
            for (; token < unseen; ++token)
                advance(token, recalled,
                        [&](const float* changes, Slice* results) { sweep_columns(token, changes, results); });
            float* const oldest = rule_.final_state + (rule_.snapshots - 1) * rule_.snapshot_stride;
            transpose_rows(reinterpret_cast<float*>(columns_), slab_rows, oldest, rule_.length, slab_rows,
                           rule_.length);
            state = oldest;
        }
        for (; token < rule_.tokens; ++token) {
            float* const updated = state_after(rule_, token);
            advance(token, recalled,
                    [&](const float* changes, Slice* results) { sweep_rows(token, changes, state, updated, results); });
            state = updated;
        }
    }

private:
    float* decays_of(uint64_t token) const { return prepared_ + token % prepared_tokens * 2 * padded_length_; }
    /// The vector whose product with the state, before the token's decay, is what the token's key recalls.
    float* probe_of(int64_t token) const { return decays_of(smaller(token, rule_.tokens - 1)) + padded_length_; }

    /// Works those out. It is done a sweep ahead, so that none waits for the exponential.
    void prepare(int64_t token) const {
        if (token >= rule_.tokens) return;
        const float* const gate = at(rule_.gates, token);
        const F32 shared = exp2(splat(*gate) * log2_e);
        for_parts(rule_.length,
                  [&, key = at(rule_.keys, token), decays = decays_of(token), probe = probe_of(token)](auto part) {
                      const F32 decay = rule_.gate_per_element ? exp2(part.load(gate) * log2_e) : shared;
                      store(decays + part.at, decay);
                      store(probe + part.at, decay * part.load(key));
                  });
    }

    /// One sweep over the state updates it, and gives two results: the token's output, and what the next token recalls.
    template <class Sweep>
    void advance(int64_t token, Slice& recalled, Sweep sweep) {
        float changes[slab_rows];
        for_parts(rule_.rows, [&](auto part) {
            store(changes + part.at,
                  (part.load(at(rule_.values, token)) - recalled[part.at / width]) * *at(rule_.rates, token));
        });
        prepare(token + 2);
        fetch_ahead(token);

        Slice results[2];
        sweep(changes, results);
        for_parts(rule_.rows, [&](auto part) {
            part.store(rule_.outputs + token * rule_.output_stride, results[0][part.at / width] * rule_.output_scale);
            recalled[part.at / width] = results[1][part.at / width];
        });
    }

    void sweep_rows(int64_t token, const float* changes, const float* state, float* updated, Slice* results) const {
        const float* const key = at(rule_.keys, token);
        const float* const query = at(rule_.queries, token);
        for_quads<2>(rule_.rows, results,
                     [&, length = rule_.length, decays = decays_of(token), probe = probe_of(token + 1)](
                         const int64_t* rows, F32* quads) {
                         F32 change[4];
                         unroll<4>([&](auto r) { change[r] = splat(changes[rows[r]]); });
                         F32 outputs[4] = {};
                         F32 recalls[4] = {};
                         for_parts(length, [&](auto part) {
                             const F32 k = part.load(key);
                             const F32 decay = load(decays + part.at);
                             F32 after[4];
                             unroll<4>([&](auto r) {
                                 after[r] = fma(change[r], k, part.load(state + rows[r] * length) * decay);
                             });
                             const F32 q = part.load(query);
                             const F32 p = load(probe + part.at);
                             unroll<4>([&](auto r) {
                                 part.store(updated + rows[r] * length, after[r]);
                                 outputs[r] = fma(after[r], q, outputs[r]);
                                 recalls[r] = fma(after[r], p, recalls[r]);
                             });
                         });
                         quads[0] = fold_within_lanes(outputs, Plus{});
                         quads[1] = fold_within_lanes(recalls, Plus{});
                     });
    }

    /// The same sums with a row in each element, which need no shuffle to be added up.
    void sweep_columns(int64_t token, const float* changes, Slice* results) const {
        struct Sums {
            F32 each[2 * slab_vectors];

            Sums operator+(Sums other) const {
                unroll<2 * slab_vectors>([&](auto i) { other.each[i] = each[i] + other.each[i]; });
                return other;
            }
        };
        Slice change;
        unroll<slab_vectors>([&](auto v) { change[v] = load(changes + v * width); });
        const Sums totals = add_in_pairs<width>([&, key = at(rule_.keys, token), query = at(rule_.queries, token),
                                                 length = rule_.length, decays = decays_of(token),
                                                 probe = probe_of(token + 1), columns = columns_](int turn) {
            Sums sums{};
            int64_t i = partial_sum_in_turn(turn);
            do {
                const F32 k = splat(key[i]);
                const F32 decay = splat(decays[i]);
                const F32 q = splat(query[i]);
                const F32 p = splat(probe[i]);
                unroll<slab_vectors>([&](auto v) {
                    const F32 column = columns[i][v] = fma(change[v], k, columns[i][v] * decay);
                    sums.each[v] = fma(column, q, sums.each[v]);
                    sums.each[slab_vectors + v] = fma(column, p, sums.each[slab_vectors + v]);
                });
            } while ((i += width) < length);
            return sums;
        });
        unroll<2 * slab_vectors>([&](auto i) { results[i / slab_vectors][i % slab_vectors] = totals.each[i]; });
    }

    void fetch_ahead(int64_t token) const {
        const int64_t soon = smaller(token + 2, rule_.tokens - 1);
        const int64_t later = smaller(token + 4, rule_.tokens - 1);
        fetch_row(at(rule_.keys, later), rule_.length);
        fetch_row(at(rule_.queries, soon), rule_.length);
        fetch_row(at(rule_.values, soon), rule_.rows);
        fetch_row(rule_.outputs + soon * rule_.output_stride, rule_.rows);
    }

    const DeltaRule rule_;
    const int64_t padded_length_;
    /// The decays and the probe of the latest few tokens.
    float* const prepared_;
    /// The state, while it is transposed.
    Slice* const columns_;
};

int64_t delta_workspace_bytes(int64_t length) {
    return round_up(length, width) * (2 * prepared_tokens + slab_rows) * 4;
}

void delta_rule(const DeltaRule& rule, std::byte* workspace) {
    Slab(rule, workspace).run();
}

[[gnu::flatten]] void filter(TokenRows x, TokenRows taps, int64_t tap_count, float* out, int64_t count) {
    for_parts(count, [&](auto part) {
        F32 sum{};
        for (int64_t tap = 0; tap < tap_count; ++tap)
            sum = fma(part.load(x.data + tap * x.stride), part.load(taps.data + tap * taps.stride), sum);
        part.store(out, sum);
    });
}

}  // namespace

RecurrentKernels recurrent_kernels() {
    return {slab_rows, delta_workspace_bytes, delta_rule, selective_scan, linear_attention, rwkv7, filter};
}

}  // namespace tenon::cpu::TENON_ISA
