// The recurrences of Mamba, RWKV and gated linear attention. Each token takes the same steps, however many come with
// it.

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/row_sum.h"
#include "backends/cpu/simd/state_rows.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// How many tokens ahead their rows are fetched.
constexpr int64_t lead = 3;

void store_outputs(const Scan& scan, int64_t token, const Slice& outputs) {
    for_parts(scan.rows,
              [&](auto part) { part.store(scan.outputs + token * scan.output_stride, outputs[part.at / width]); });
}

void fetch_token(const Scan& scan, int64_t token, int64_t values_token) {
    fetch_row(at(scan.keys, token), scan.length);
    fetch_row(at(scan.queries, token), scan.length);
    fetch_row(at(scan.values, values_token), scan.rows);
    fetch_row(scan.outputs + token * scan.output_stride, scan.rows);
}

/// What some tokens do to each row of a slab. One token alone would wait for the long chain of its exponentials.
struct RowFactors {
    static constexpr int tokens = width;

    /// With a rate for each element, the step that those are multiplied by.
    float decays[tokens][slab_rows];
    float intakes[tokens][slab_rows];

    void prepare(const SelectiveScan& scan, int64_t first) {
        const int64_t count = smaller(tokens, scan.tokens - first);
        const auto decay_of = [&](F32 step, F32 rate) {
            return scan.rate_per_element ? step * log2_e : exp2(step * log2_e * rate);
        };
        F32 head_steps{};
        F32 head_decays{};
        if (!scan.row_per_head) {
            head_steps = softplus(generate<F32>([&](int i) { return *at(scan.steps, first + smaller(i, count - 1)); }));
            head_decays = decay_of(head_steps, splat(*scan.rates));
        }
        for (int i = 0; i < count; ++i) {
            for_parts(scan.rows, [&](auto part) {
                const F32 step =
                    scan.row_per_head ? softplus(part.load(at(scan.steps, first + i))) : splat(head_steps[i]);
                store(decays[i] + part.at,
                      scan.row_per_head ? decay_of(step, part.load(scan.rates)) : splat(head_decays[i]));
                store(intakes[i] + part.at, step * part.load(at(scan.values, first + i)));
            });
        }
    }
};

template <bool RatePerElement>
[[gnu::flatten]] void scan_selectively(const SelectiveScan scan) {
    RowFactors factors;
    const int64_t rate_stride = scan.row_per_head ? scan.length : 0;
    const float* state = scan.state;
    for (int64_t token = 0; token < scan.tokens; ++token) {
        const int64_t own = token % RowFactors::tokens;
        if (own == 0) factors.prepare(scan, token);
        const int64_t later = smaller(token + RowFactors::tokens, scan.tokens - 1);
        fetch_token(scan, smaller(token + lead, later), later);
        fetch_row(at(scan.steps, later), scan.row_per_head ? scan.rows : 1);

        float* const updated = state_after(scan, token);
        Slice outputs;
        for_quads<1>(scan.rows, &outputs, [&](const int64_t* rows, F32* quads) {
            if (token == 0) fetch_row(state + (rows[0] + 8) * scan.length, 4 * scan.length);
            F32 decays[4];
            F32 intakes[4];
            unroll<4>([&](auto r) {
                decays[r] = splat(factors.decays[own][rows[r]]);
                intakes[r] = splat(factors.intakes[own][rows[r]]);
            });
            F32 sums[4] = {};
            for_parts(scan.length, [&](auto part) {
                F32 kept[4];
                unroll<4>([&](auto r) {
                    kept[r] = RatePerElement ? decays[r] * part.load(scan.rates + rows[r] * rate_stride) : decays[r];
                });
                if constexpr (RatePerElement) exp2_each<true>(kept);
                unroll<4>([&](auto r) { kept[r] *= part.load(state + rows[r] * scan.length); });
                const F32 key = part.load(at(scan.keys, token));
                const F32 query = part.load(at(scan.queries, token));
                unroll<4>([&](auto r) {
                    const F32 row = fma(intakes[r], key, kept[r]);
                    part.store(updated + rows[r] * scan.length, row);
                    sums[r] = fma(row, query, sums[r]);
                });
            });
            quads[0] = fold_within_lanes(sums, Plus{});
        });
        store_outputs(scan, token, outputs);
        state = updated;
    }
}

/// Takes `Count` vectors of each row of the state, which `part_of(i)` gives, through all the tokens.
template <bool HasBonus, int Count, class PartOf>
void attend_columns(const LinearAttention& scan, PartOf part_of) {
    const int64_t length = scan.length;
    const float* state = scan.state;
    for (int64_t token = 0; token < scan.tokens; ++token) {
        const int64_t later = smaller(token + lead, scan.tokens - 1);
        fetch_token(scan, later, later);
        fetch_row(at(scan.decays, later), length);

        const float* const key = at(scan.keys, token);
        const float* const query = at(scan.queries, token);
        const float* const decay = at(scan.decays, token);
        F32 values[Count];
        unroll<Count>([&](auto v) { values[v] = part_of(v).load(at(scan.values, token)); });
        F32 sums[Count] = {};
        for (int64_t i = 0; i < length; ++i) {
            const F32 k = splat(key[i]);
            const F32 q = splat(query[i]);
            const F32 kept = splat(decay[i]);
            unroll<Count>([&](auto v) {
                const F32 before = part_of(v).load(state + i * length);
                const F32 after = fma(k, values[v], before * kept);
                part_of(v).store(scan.final_state + i * length, after);
                sums[v] = fma(HasBonus ? before : after, q, sums[v]);
            });
        }
        if constexpr (HasBonus) {
            const float own_weight =
                sum_over(length, [&](auto part) { return part.load(query) * part.load(scan.bonus) * part.load(key); });
            unroll<Count>([&](auto v) { sums[v] = fma(splat(own_weight), values[v], sums[v]); });
        }
        unroll<Count>(
            [&](auto v) { part_of(v).store(scan.outputs + token * scan.output_stride, sums[v] * scan.output_scale); });
        state = scan.final_state;
    }
}

template <bool HasBonus>
[[gnu::flatten]] void attend_linearly(const LinearAttention scan) {
    int64_t first = 0;
    for (; first + 4 * width <= scan.length; first += 4 * width)
        attend_columns<HasBonus, 4>(scan, [first](int v) { return Part<true>{first + v * width, width}; });
    for_parts(first, scan.length,
              [&](auto part) { attend_columns<HasBonus, 1>(scan, [part](int /*v*/) { return part; }); });
}

}  // namespace

void selective_scan(const SelectiveScan& scan) {
    scan.rate_per_element ? scan_selectively<true>(scan) : scan_selectively<false>(scan);
}

void linear_attention(const LinearAttention& scan) {
    scan.bonus != nullptr ? attend_linearly<true>(scan) : attend_linearly<false>(scan);
}

[[gnu::flatten]] void rwkv7(const Rwkv7Scan& given) {
    const Rwkv7Scan scan = given;
    // One sweep over the state updates it, and gives the token's output and what the next token recalls.
    Slice results[2];
    recall(scan, scan.probes.data, results[1]);
    const float* state = scan.state;
    for (int64_t token = 0; token < scan.tokens; ++token) {
        const int64_t later = smaller(token + lead, scan.tokens - 1);
        fetch_token(scan, later, later);
        fetch_row(at(scan.decays, later), scan.length);
        fetch_row(at(scan.probes, later), scan.length);
        fetch_row(at(scan.replacements, later), scan.length);

        float recalled[slab_rows];
        std::memcpy(recalled, results[1], sizeof recalled);
        const float* const next_probe = at(scan.probes, smaller(token + 1, scan.tokens - 1));
        for_quads<2>(scan.rows, results, [&](const int64_t* rows, F32* quads) {
            F32 outputs[4] = {};
            F32 recalls[4] = {};
            for_parts(scan.length, [&](auto part) {
                F32 updated[4];
                unroll<4>([&](auto r) {
                    const F32 kept = part.load(state + rows[r] * scan.length) * part.load(at(scan.decays, token));
                    updated[r] =
                        fma(splat(recalled[rows[r]]), part.load(at(scan.replacements, token)),
                            fma(splat(at(scan.values, token)[rows[r]]), part.load(at(scan.keys, token)), kept));
                });
                const F32 query = part.load(at(scan.queries, token));
                const F32 probe = part.load(next_probe);
                unroll<4>([&](auto r) {
                    part.store(scan.final_state + rows[r] * scan.length, updated[r]);
                    outputs[r] = fma(updated[r], query, outputs[r]);
                    recalls[r] = fma(updated[r], probe, recalls[r]);
                });
            });
            quads[0] = fold_within_lanes(outputs, Plus{});
            quads[1] = fold_within_lanes(recalls, Plus{});
        });
        store_outputs(scan, token, results[0]);
        state = scan.final_state;
    }
}

}  // namespace tenon::cpu::TENON_ISA
