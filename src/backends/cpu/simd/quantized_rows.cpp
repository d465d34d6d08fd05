// Products of quantised weights with a few columns, straight from the file's layout. Memory sets their speed.

#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/units.h"

namespace tenon::cpu::TENON_ISA {
namespace {

template <int Which>
I32 spread_summary(const ActivationGroup& x) {
    return shuffle(x.summaries, [](int i) { return i / 4 * 4 + Which; });
}

/// Adds a group's products to `sum`. Each element of a lane takes a quarter of its block's corrections.
template <Coding C>
F32 add_products(F32 sum, const WeightGroup& w, const ActivationGroup& x) {
    const auto x_scale = as<F32>(spread_summary<block_scale>(x));
    unroll<C.by_halves ? 2 : 1>([&](auto part) {
        const I32 x_sum = spread_summary < C.by_halves ? first_half_sum + part : block_sum > (x);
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

template <class Unpack, class Body>
void for_four_rows(Body body) {
    if constexpr (requires { Unpack::is_bulky; }) {
#pragma GCC unroll 1
        for (int row = 0; row < 4; ++row) body(row);
    } else {
        unroll<4>(body);
    }
}

template <class Unpack>
struct QuantizedQuad {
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
        Lookahead lookahead(rows[0] + 4 * weights.stride);
        for (int64_t unit = 0; unit < whole_units; ++unit) {
            for_four_rows<Unpack>([&](auto r) {
                if (r % 2 == 0) lookahead.advance<2 * fixed_unit_bytes<Unpack>()>();
                for_groups<Unpack>(rows[r] + unit * bytes, weights, add_to(r, unit));
            });
        }
        if constexpr (may_end_within_unit<Unpack>()) {
            if (const auto rest = static_cast<int>(blocks % Unpack::blocks); rest > 0) {
                lookahead.advance<3 * fixed_unit_bytes<Unpack>()>();
                for_four_rows<Unpack>([&](auto r) {
                    for_groups_at_end<Unpack>(rows[r] + whole_units * bytes, weights, rest, add_to(r, whole_units));
                });
            }
        }
        unroll<Columns>([&](auto c) { out[c] = fold_within_lanes(sums[c], Plus{}); });
    }
};

}  // namespace

MultiplyRows quantized_multiply_rows(Type type) {
    return with_unpacker(type, [](auto unpacker) -> MultiplyRows {
        return multiply_rows<QuantizedQuad<typename decltype(unpacker)::type>>;
    });
}

}  // namespace tenon::cpu::TENON_ISA
