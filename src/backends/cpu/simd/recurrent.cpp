// The loops of linear-attention and state-space layers.

#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/parts.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

constexpr int vectors = 4;
constexpr int slab_rows = vectors * width;
using Slice = F32[vectors];

float exp(float x) {
    return exp2(splat(x * log2_e))[0];
}

/// Some rows of a state, transposed so that each vector element is a row. Rows never mix, so there are no horizontal
/// sums. The true state is `scale_` times what is stored, which spares most tokens the multiplication by their decay.
class Slab {
public:
    Slab(const DeltaRule& rule, std::byte* workspace)
        : rule_(rule),
          padded_(round_up(rule.length, width)),
          state_(reinterpret_cast<Slice*>(workspace)),
          decays_(reinterpret_cast<float*>(state_ + padded_)),
          probe_(decays_ + padded_) {}

    [[gnu::flatten]] void run() {
        for (int64_t i = 0; i < padded_ && rule_.rows < slab_rows; ++i) {
            for (F32& rows : state_[i]) rows = F32{};
        }
        transpose_rows(rule_.state, rule_.length, reinterpret_cast<float*>(state_), slab_rows, rule_.length,
                       rule_.rows);

        Slice recalled = {};
        const float* probe = probe_for(0);
        for (int64_t i = 0; i < rule_.length; ++i) {
            unroll<vectors>([&](auto v) { recalled[v] = fma(state_[i][v], splat(probe[i]), recalled[v]); });
        }
        for (int64_t token = 0; token < rule_.tokens; ++token) {
            advance(token, recalled);
            const int64_t age = rule_.tokens - 1 - token;
            if (age >= rule_.snapshots) continue;
            apply_scale(recalled);
            transpose_rows(reinterpret_cast<const float*>(state_), slab_rows,
                           rule_.final_state + age * rule_.snapshot_stride, rule_.length, rule_.rows, rule_.length);
        }
    }

private:
    static const float* at(const TokenRows& rows, int64_t token) { return rows.data + token * rows.stride; }

    /// The vector whose product with the stored state, before the token's decay, is what the token's key recalls.
    const float* probe_for(int64_t token) {
        const float* key = at(rule_.keys, token);
        if (!rule_.gate_per_element) return key;
        for_parts(rule_.length, [&](auto part) {
            store(probe_ + part.at, part.load(key) * exp2(part.load(at(rule_.gates, token)) * log2_e));
        });
        return probe_;
    }

    /// Takes in the token's decay, and returns whether the stored state must be multiplied by `decays_`.
    bool decay(int64_t token, Slice& recalled) {
        const float* gate = at(rule_.gates, token);
        if (rule_.gate_per_element) {
            for_parts(rule_.length, [&](auto part) { store(decays_ + part.at, exp2(part.load(gate) * log2_e)); });
            return true;
        }
        scale_ *= exp(*gate);
        for (F32& sum : recalled) sum *= scale_;
        if (scale_ > 0x1p-30F && scale_ < 0x1p30F) return false;
        for (int64_t i = 0; i < padded_; i += width) store(decays_ + i, splat(scale_));
        scale_ = 1;
        return true;
    }

    /// One pass over the state updates it, reads the token's output from it, and recalls for the next token.
    void advance(int64_t token, Slice& recalled) {
        const bool multiplies = decay(token, recalled);
        Slice values = {};
        for_parts(rule_.rows, [&](auto part) { values[part.at / width] = part.load(at(rule_.values, token)); });
        Slice changes;
        const float rate = *at(rule_.rates, token) / scale_;
        unroll<vectors>([&](auto v) { changes[v] = (values[v] - recalled[v]) * rate; });

        const float* key = at(rule_.keys, token);
        const float* query = at(rule_.queries, token);
        const int64_t next = smaller(token + 1, rule_.tokens - 1);
        const float* probe = probe_for(next);
        fetch_ahead(smaller(token + 4, rule_.tokens - 1));
        Slice outputs = {};
        Slice sums = {};
        const auto pass = [&, state = state_, decays = decays_, length = rule_.length](auto with_decay) {
            for (int64_t i = 0; i < length; ++i) {
                const F32 k = splat(key[i]);
                const F32 q = splat(query[i]);
                const F32 p = splat(probe[i]);
                unroll<vectors>([&](auto v) {
                    const F32 updated = fma(changes[v], k, with_decay ? state[i][v] * decays[i] : state[i][v]);
                    state[i][v] = updated;
                    outputs[v] = fma(updated, q, outputs[v]);
                    sums[v] = fma(updated, p, sums[v]);
                });
            }
        };
        if (multiplies) {
            pass(std::true_type{});
        } else {
            pass(std::false_type{});
        }
        unroll<vectors>([&](auto v) {
            recalled[v] = sums[v];
            values[v] = outputs[v] * (scale_ * rule_.output_scale);
        });
        for_parts(rule_.rows,
                  [&](auto part) { part.store(rule_.outputs + token * rule_.output_stride, values[part.at / width]); });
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

    void apply_scale(Slice& recalled) {
        for (int64_t i = 0; i < rule_.length; ++i) {
            for (F32& stored : state_[i]) stored *= scale_;
        }
        for (F32& sum : recalled) sum *= scale_;
        scale_ = 1;
    }

    const DeltaRule rule_;
    const int64_t padded_;
    Slice* const state_;
    float* const decays_;
    float* const probe_;
    float scale_ = 1;
};

/// For one token, transposing the state would cost more than the horizontal sums that it saves.
[[gnu::flatten]] void single_step(const DeltaRule& rule, std::byte* workspace) {
    auto* const decays = reinterpret_cast<float*>(workspace);
    const float* key = rule.keys.data;
    for_parts(rule.length, [&](auto part) {
        store(decays + part.at,
              exp2((rule.gate_per_element ? part.load(rule.gates.data) : splat(*rule.gates.data)) * log2_e));
    });
    float* const out = rule.final_state;
    for (int64_t row = 0; row < rule.rows; ++row) {
        const float* before = rule.state + row * rule.length;
        F32 recalled{};
        for_parts(rule.length,
                  [&](auto part) { recalled = fma(part.load(before) * part.load(decays), part.load(key), recalled); });
        const F32 change = (rule.values.data[row] - reduce_runs<width>(recalled, Plus{})) * *rule.rates.data;
        F32 output{};
        for_parts(rule.length, [&](auto part) {
            const F32 updated = fma(change, part.load(key), part.load(before) * part.load(decays));
            part.store(out + row * rule.length, updated);
            output = fma(updated, part.load(rule.queries.data), output);
        });
        rule.outputs[row] = reduce(output, Plus{}) * rule.output_scale;
    }
}

int64_t delta_workspace_bytes(int64_t length) {
    return round_up(length, width) * (slab_rows + 2) * 4;
}

void delta_rule(const DeltaRule& rule, std::byte* workspace) {
    if (rule.tokens == 1) {
        single_step(rule, workspace);
    } else {
        Slab(rule, workspace).run();
    }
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
