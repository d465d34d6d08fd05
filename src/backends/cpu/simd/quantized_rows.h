#pragma once

#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/units.h"

// Products of quantised weights with a few columns, straight from the file's layout. Memory sets their speed.
// All the types together take a minute to compile, so each family is instantiated in a file of quantized_rows/.
namespace tenon::cpu::TENON_ISA {

template <int Which>
I32 spread_summary(const ActivationGroup& x) {
    return shuffle(x.summaries, [](int i) { return i / 4 * 4 + Which; });
}

/// Adds a group's products to `sum`. Each element of a lane takes a quarter of its block's corrections.
template <Coding C>
F32 add_products(F32 sum, const WeightGroup& w, const ActivationGroup& x) {
    const auto x_scale = as<F32>(spread_summary<block_scale>(x));
    unroll<C.by_halves ? 2 : 1>([&](auto part) {
        constexpr int which_sum = C.by_halves ? first_half_sum + part : block_sum;
        const I32 x_sum = spread_summary<which_sum>(x);
        Dot<C.bits> dot(correction<C.zero, 4>(x_sum));
        if constexpr (C.by_halves) {
            dot.template add<0, 1>(w.halves[part], x.halves[part]);
        } else {
            dot.template add<0, 2>(w.halves[0], x.halves[0]);
            dot.template add<1, 2>(w.halves[1], x.halves[1]);
        }
        sum = fma(to_float(dot.total()), w.scales[part] * x_scale, sum);
        if constexpr (C.has_offsets)
            sum = fma(w.offsets[part], to_float(x_sum) * (x_scale * (0.25F / sum_factor)), sum);
    });
    return sum;
}

/// The same for two groups of a type whose half blocks have their own scales. It adds up each half while it is still
/// an integer, so that a vector of Factors is used as it lies.
template <int Pair, class Unpack>
F32 add_halves(F32 sum, const Unpack& unit, const WeightGroup* w, const ActivationGroup* x) {
    constexpr Coding coding = Unpack::coding;
    const auto x_scale = as<F32>(
        shuffle(x[0].summaries, x[1].summaries, [](int i) { return i % 4 / 2 * width + i / 4 * 4 + block_scale; }));
    const I32 x_sum = shuffle(x[0].summaries, x[1].summaries,
                              [](int i) { return i % 4 / 2 * width + i / 4 * 4 + first_half_sum + i % 2; });
    const I32 totals = four_dots<coding.bits, 1>([&](int i, int /*step*/) { return w[i / 2].halves[i % 2]; },
                                                 [&](int i, int /*step*/) { return x[i / 2].halves[i % 2]; });
    F32 products = to_float(totals + correction<coding.zero, 1>(x_sum)) * unit.factors.vectors[Pair];
    if constexpr (coding.has_offsets)
        products = fma(unit.mins.vectors[Pair], to_float(x_sum) * (1.0F / sum_factor), products);
    return fma(products, x_scale, sum);
}

/// Repeating a long unit's code for each row would only lengthen the build.
template <class Unpack, class Body>
void for_four_rows(Body body) {
    if constexpr (is_bulky<Unpack> || Unpack::blocks / lanes >= 4) {
#pragma GCC unroll 1
        for (int row = 0; row < 4; ++row) body(row);
    } else {
        unroll<4>(body);
    }
}

/// Calls `body(row, unit)` with the whole unit at `offset` in each of four rows.
template <class Unpack, class Body>
void for_four_units(const Weights& weights, const std::byte* const* rows, int64_t offset, Body body) {
    const auto unit = [&](int row) { return Unpack(rows[row] + offset, weights, Unpack::blocks); };
    if constexpr (is_bulky<Unpack>) {
        // A bulky unit fills the processor's window, so the slow starts of the four would not overlap by themselves.
        const Unpack units[4] = {unit(0), unit(1), unit(2), unit(3)};
        for_four_rows<Unpack>([&](int row) { body(row, units[row]); });
    } else {
        for_four_rows<Unpack>([&](auto row) { body(row, unit(row)); });
    }
}

template <class Unpack>
struct QuantizedQuad {
    static constexpr int most_columns = row_columns;

    template <int Columns>
    static void dots(const Weights& weights, const std::byte* const* rows, const std::byte* const (&columns)[Columns],
                     F32* out) {
        constexpr int groups = Unpack::blocks / lanes;
        const int64_t blocks = weights.length / block_elements;
        const int64_t whole_units = blocks / Unpack::blocks;
        const int64_t bytes = unit_bytes<Unpack>(weights);
        const ActivationGroup* inputs[Columns];
        unroll<Columns>([&](auto c) { inputs[c] = reinterpret_cast<const ActivationGroup*>(columns[c]); });

        F32 sums[Columns][4] = {};
        const auto add_to = [&](auto r, int64_t unit) {
            return [&, r, unit](auto g, const WeightGroup& group) {
                unroll<Columns>([&](auto c) {
                    sums[c][r] = add_products<Unpack::coding>(sums[c][r], group, inputs[c][unit * groups + g]);
                });
            };
        };
        for (int64_t unit = 0; unit < whole_units; ++unit) {
            for_four_units<Unpack>(weights, rows, unit * bytes, [&](auto r, const Unpack& whole) {
                look_ahead<fixed_unit_bytes<Unpack>()>(rows[r] + unit * bytes);
                if constexpr (Unpack::coding.by_halves) {
                    unroll<groups / 2>([&](auto pair) {
                        const WeightGroup w[2] = {whole.template group<2 * pair>(),
                                                  whole.template group<2 * pair + 1>()};
                        unroll<Columns>([&](auto c) {
                            sums[c][r] = add_halves<pair>(sums[c][r], whole, w, inputs[c] + unit * groups + 2 * pair);
                        });
                    });
                } else {
                    unroll<groups>([&](auto g) { add_to(r, unit)(g, whole.template group<g>()); });
                }
            });
        }
        if constexpr (may_end_within_unit<Unpack>()) {
            if (const auto rest = static_cast<int>(blocks % Unpack::blocks); rest > 0) {
                for_four_rows<Unpack>([&](auto r) {
                    look_ahead<fixed_unit_bytes<Unpack>()>(rows[r] + whole_units * bytes);
                    for_groups_at_end<Unpack>(rows[r] + whole_units * bytes, weights, rest, add_to(r, whole_units));
                });
            }
        }
        unroll<Columns>([&](auto c) { out[c] = fold_within_lanes(sums[c], Plus{}); });
    }
};

/// The same, for types that can decode four rows' scales at once. It adds up each block while it is still an integer,
/// which leaves a quarter of the work on floats. With so few bits, that work would otherwise set the speed.
template <class Unpack>
struct CrosswiseQuad {
    /// A column has one sum here, not one for each row.
    static constexpr int most_columns = is_baseline ? 1 : 4;
    static constexpr Coding coding = Unpack::coding;
    static constexpr int groups = Unpack::blocks / lanes;
    static constexpr int bytes = fixed_unit_bytes<Unpack>();

    template <int Columns>
    static void add_unit(const Weights& weights, const std::byte* const* units,
                         const std::byte* const (&columns)[Columns], int64_t unit, int valid_blocks, F32* sums) {
        const typename Unpack::Crosswise crosswise(units);
        unroll<groups>([&](auto g) {
            unroll<4>([&](auto r) { look_ahead<bytes / groups>(units[r] + g * (bytes / groups)); });
            WeightGroup rows[4];
            unroll<4>([&](auto r) { rows[r] = Unpack(units[r], weights, valid_blocks).template group<g>(); });
            CrossFactors w = crosswise.template factors<g>();
            if (valid_blocks < Unpack::blocks) {
                const I32 valid = generate<I32>([&](int i) { return g * lanes + i / 4; }) < valid_blocks;
                w = {valid ? w.scales : F32{}, valid ? w.offsets : F32{}};
            }
            unroll<Columns>([&](auto c) {
                const ActivationGroup& x = reinterpret_cast<const ActivationGroup*>(columns[c])[unit * groups + g];
                const I32 totals = four_dots<coding.bits, 2>([&](int r, int half) { return rows[r].halves[half]; },
                                                             [&](int /*r*/, int half) { return x.halves[half]; });
                const I32 x_sum = spread_summary<block_sum>(x);
                F32 products = to_float(totals + correction<coding.zero, 1>(x_sum)) * w.scales;
                if constexpr (coding.has_offsets)
                    products = fma(w.offsets, to_float(x_sum) * (1.0F / sum_factor), products);
                sums[c] = fma(products, as<F32>(spread_summary<block_scale>(x)), sums[c]);
            });
        });
    }

    template <int Columns>
    static void dots(const Weights& weights, const std::byte* const* rows, const std::byte* const (&columns)[Columns],
                     F32* out) {
        const int64_t blocks = weights.length / block_elements;
        const int64_t whole_units = blocks / Unpack::blocks;
        F32 sums[Columns] = {};
        const std::byte* units[4];
        for (int64_t unit = 0; unit < whole_units; ++unit) {
            unroll<4>([&](auto r) { units[r] = rows[r] + unit * bytes; });
            add_unit(weights, units, columns, unit, Unpack::blocks, sums);
        }
        if (const auto rest = static_cast<int>(blocks % Unpack::blocks); may_end_within_unit<Unpack>() && rest > 0) {
            LastUnit<Unpack> last[4];
            unroll<4>([&](auto r) { units[r] = last[r].readable(rows[r] + whole_units * bytes, weights); });
            add_unit(weights, units, columns, whole_units, rest, sums);
        }
        unroll<Columns>([&](auto c) { out[c] = sums[c]; });
    }
};

template <class Unpack>
MultiplyRows quantized_multiply_rows() {
    if constexpr (requires { typename Unpack::Crosswise; }) {
        return multiply_rows<CrosswiseQuad<Unpack>>;
    } else {
        return multiply_rows<QuantizedQuad<Unpack>>;
    }
}

}  // namespace tenon::cpu::TENON_ISA
