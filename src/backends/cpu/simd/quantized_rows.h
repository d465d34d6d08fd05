#pragma once

#include "backends/cpu/simd/quad_groups.h"
#include "backends/cpu/simd/summation.h"

// Products of quantised weights with a few columns, straight from the file's layout. Memory sets their speed.
// Four rows are taken together: a vector of dot products has a lane for each block, and in it an element for each row.
// All the types together take long to compile, so each family is instantiated in a file of quantized_rows/.
namespace tenon::cpu::TENON_ISA {

/// The dot products of a QuadGroup's blocks with a column, over `Halves` halves from `first` on.
struct RowByRow {
    const QuadGroup& quad;

    template <int Bits, int Halves>
    I32 dots(int first, const ActivationGroup& x) const {
        return four_dots<Bits, Halves>([&](int r, int step) { return quad.codes[r][first + step]; },
                                       [&](int /*r*/, int step) { return x.halves[first + step]; });
    }
};

/// The same with two rows in each vector, which leaves fewer elements to add up. Mixing the rows pays only if several
/// columns then need each half's own sum.
class RowsInPairs {
public:
    explicit RowsInPairs(const QuadGroup& quad) {
        unroll<8>([&](auto i) {
            const auto row = [&](int r) { return as<U32>(quad.codes[i / 4 * 2 + r][i % 4 / 2]); };
            codes_[i / 4][i % 4] = as<U8>(
                shuffle(row(0), row(1), [](int j) { return j % 2 * width + j / 2 * 2 + decltype(i)::value % 2; }));
        });
    }

    template <int Bits, int Halves>
    I32 dots(int first, const ActivationGroup& x) const {
        Dot<Bits> sums[2] = {Dot<Bits>(I32{}), Dot<Bits>(I32{})};
        unroll<2 * Halves>([&](auto step) {
            const U8 words = load_each_twice<step % 2>(x.halves[first + step / 2]);
            unroll<2>(
                [&](auto pair) { sums[pair].template add<step, 2 * Halves>(codes_[pair][2 * first + step], words); });
        });
        return interleave<2>(sums[0].total(), sums[1].total(), Plus{});
    }

private:
    /// By pair of rows, then the even and the odd words of each half.
    U8 codes_[2][4];
};

template <Coding C, class Rows>
F32 add_group(F32 sum, const QuadGroup& quad, const Rows& rows, const ActivationGroup& x) {
    const auto summary = [&](auto which) {
        return shuffle(x.summaries, [](int i) { return i / 4 * 4 + decltype(which)::value; });
    };
    constexpr int parts = C.by_halves ? 2 : 1;
    F32 term{};
    unroll<parts>([&](auto part) {
        const I32 dots = rows.template dots<C.bits, 2 / parts>(part, x);
        const I32 x_sum = summary(Index<(C.by_halves ? first_half_sum + part : block_sum)>{});
        const CrossFactors& w = quad.factors[part];
        term = add_to_term<C.has_offsets, part>(term, to_float(dots + correction<C.zero>(x_sum)), w.scales, w.offsets,
                                                to_float(x_sum));
    });
    return fma(term, as<F32>(summary(Index<block_scale>{})), sum);
}

/// For one column, or for two to `Most`: code for each count would take long to compile, and gain little.
template <class Unpack, int Most>
struct QuantizedDots {
    static constexpr bool in_pairs = unsigned_weights && many_registers && Most > 1 && Unpack::coding.by_halves;

    void operator()(const Weights& weights, const std::byte* const* rows, const Column* columns, int64_t count,
                    F32* out) const {
        const ActivationGroup* inputs[Most];
        unroll<Most>([&](auto c) {
            inputs[c] = reinterpret_cast<const ActivationGroup*>(columns[smaller(c, count - 1)].input);
        });
        F32 sums[Most] = {};
        for_quad_groups<Unpack>(weights, rows, [&](int64_t group, const QuadGroup& quad) {
            const std::conditional_t<in_pairs, RowsInPairs, RowByRow> codes{quad};
            unroll<Most>([&](auto c) {
                if (c < 2 || c < count) sums[c] = add_group<Unpack::coding>(sums[c], quad, codes, inputs[c][group]);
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
