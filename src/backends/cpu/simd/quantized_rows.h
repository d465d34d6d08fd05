#pragma once

#include "backends/cpu/simd/quad_groups.h"
#include "backends/cpu/simd/summation.h"

// Products of quantised weights with a few columns, straight from the file's layout. Memory sets their speed.
// Four rows are taken together: a vector of dot products has a lane for each block, and in it an element for each row.
// All the types together take long to compile, so each family is instantiated in a file of quantized_rows/.
namespace tenon::cpu::TENON_ISA {

template <Coding C>
F32 add_group(F32 sum, const QuadGroup& quad, const ActivationGroup& x) {
    const auto summary = [&](auto which) {
        return shuffle(x.summaries, [](int i) { return i / 4 * 4 + decltype(which)::value; });
    };
    constexpr int parts = C.by_halves ? 2 : 1;
    F32 term{};
    unroll<parts>([&](auto part) {
        const I32 dots = four_dots<C.bits, 2 / parts>([&](int r, int step) { return quad.codes[r][part + step]; },
                                                      [&](int /*r*/, int step) { return x.halves[part + step]; });
        const I32 x_sum = summary(Index<(C.by_halves ? first_half_sum + part : block_sum)>{});
        const CrossFactors& w = quad.factors[part];
        term = add_to_term<C.has_offsets, part>(term, dots + correction<C.zero>(x_sum), w.scales, w.offsets, x_sum);
    });
    return fma(term, as<F32>(summary(Index<block_scale>{})), sum);
}

/// For one column, or for two to `Most`: code for each count would take long to compile, and gain little.
template <class Unpack, int Most>
struct QuantizedDots {
    void operator()(const Weights& weights, const std::byte* const* rows, const Column* columns, int64_t count,
                    F32* out) const {
        const ActivationGroup* inputs[Most];
        unroll<Most>([&](auto c) {
            inputs[c] = reinterpret_cast<const ActivationGroup*>(columns[smaller(c, count - 1)].input);
        });
        F32 sums[Most] = {};
        for_quad_groups<Unpack>(weights, rows, [&](int64_t group, const QuadGroup& quad) {
            unroll<Most>([&](auto c) {
                if (c < 2 || c < count) sums[c] = add_group<Unpack::coding>(sums[c], quad, inputs[c][group]);
            });
        });
        unroll<Most>([&](auto c) { out[c] = sums[c]; });
    }
};

template <class Unpack>
void multiply_quantized_rows(const Weights& weights, const Tile& tile, Bands bands) {
    constexpr int most = quantized_row_columns;
    for_strips(tile, most, [&](const Tile& strip) {
        if (strip.column_count == 1) return multiply_strip<1>(weights, strip, bands, QuantizedDots<Unpack, 1>{});
        multiply_strip<most>(weights, strip, bands, QuantizedDots<Unpack, most>{});
    });
}

template <class Unpack>
MultiplyRows quantized_multiply_rows() {
    return multiply_quantized_rows<Unpack>;
}

}  // namespace tenon::cpu::TENON_ISA
