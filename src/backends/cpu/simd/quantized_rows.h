#pragma once

#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/summation.h"
#include "backends/cpu/simd/units.h"

// Products of quantised weights with a few columns, straight from the file's layout. Memory sets their speed.
// Four rows are taken together: a vector of dot products has a lane for each block, and in it an element for each row.
// All the types together take long to compile, so each family is instantiated in a file of quantized_rows/.
namespace tenon::cpu::TENON_ISA {

/// The same group of four rows.
struct QuadGroup {
    /// By row and half.
    U8 codes[4][2];
    /// For each half, or only the first.
    CrossFactors factors[2];
};

/// The scales and offsets of group `G`, from the Factors of four rows.
template <int G, class Unpack>
void transpose_factors(const Unpack* units, CrossFactors* halves) {
    const auto transposed = [&](auto factors_of, int half) {
        F32 four[4];
        unroll<4>([&](auto r) { four[r] = factors_of(units[r]).vectors[G / 2]; });
        transpose_within_lanes(four);
        return four[G % 2 * 2 + half];
    };
    unroll<2>([&](auto half) {
        halves[half].scales = transposed([](const Unpack& unit) { return unit.factors; }, half);
        if constexpr (Unpack::coding.has_offsets)
            halves[half].offsets = transposed([](const Unpack& unit) { return unit.mins; }, half);
    });
}

/// Element i of each lane is from `four[i]`.
inline F32 diagonal(const F32* four) {
    const auto in_turn = [](F32 a, F32 b) { return shuffle(a, b, [](int i) { return i % 2 * width + i; }); };
    return shuffle(in_turn(four[0], four[1]), in_turn(four[2], four[3]), [](int i) { return i % 4 / 2 * width + i; });
}

/// Calls `use(index, group)` for each QuadGroup of a unit. Blocks past `valid_blocks` count as zeros.
template <class Unpack, class Use>
void for_quad_groups(const Weights& weights, const std::byte* const* bytes, int valid_blocks, Use use) {
    constexpr int groups = Unpack::blocks / lanes;
    constexpr bool has_crosswise = requires {
        typename Unpack::Crosswise;
    };
    const auto unit = [&](int r) { return Unpack(bytes[r], weights, valid_blocks); };
    // The slow starts of the four overlap only if they come together.
    const Unpack units[4] = {unit(0), unit(1), unit(2), unit(3)};

    // Repeating a long unit's code for each row would only lengthen the build.
    constexpr bool row_by_row = is_bulky<Unpack> || (groups >= 4 && !has_crosswise);
    U8 codes[groups][4][2];
    if constexpr (row_by_row) {
#pragma GCC unroll 1
        for (int r = 0; r < 4; ++r) {
            unroll<groups>([&](auto g) {
                const WeightGroup group = units[r].template group<g>();
                unroll<2>([&](auto half) { codes[g][r][half] = group.halves[half]; });
            });
        }
    }
    unroll<groups>([&](auto g) {
        constexpr int group_bytes = fixed_unit_bytes<Unpack>() / groups;
        QuadGroup quad{};
        F32 scales[4];
        F32 offsets[4];
        unroll<4>([&](auto r) {
            look_ahead<group_bytes>(bytes[r] + g * group_bytes);
            if constexpr (row_by_row) {
                unroll<2>([&](auto half) { quad.codes[r][half] = codes[g][r][half]; });
            } else {
                const WeightGroup group = units[r].template group<g>();
                unroll<2>([&](auto half) { quad.codes[r][half] = group.halves[half]; });
                scales[r] = group.scales[0];
                offsets[r] = group.offsets[0];
            }
        });
        if constexpr (has_crosswise) {
            quad.factors[0] = typename Unpack::Crosswise(bytes).template factors<g>();
        } else if constexpr (groups > 1) {
            transpose_factors<g>(units, quad.factors);
        } else {
            quad.factors[0] = {diagonal(scales), diagonal(offsets)};
        }
        for (CrossFactors& w : quad.factors) w.offsets *= 1.0F / sum_factor;
        if (may_end_within_unit<Unpack>() && valid_blocks < Unpack::blocks) [[unlikely]] {
            const I32 valid = generate<I32>([&](int i) { return g * lanes + i / 4; }) < valid_blocks;
            for (CrossFactors& w : quad.factors) w = {valid ? w.scales : F32{}, valid ? w.offsets : F32{}};
        }
        use(g, quad);
    });
}

/// The same for all of four rows.
template <class Unpack, class Use>
void for_quad_groups(const Weights& weights, const std::byte* const* rows, Use use) {
    const int64_t bytes = unit_bytes<Unpack>(weights);
    LastUnit<Unpack> last[4];
    const std::byte* units[4] = {rows[0], rows[1], rows[2], rows[3]};
    for (int64_t left = weights.length / block_elements, first = 0; left > 0; left -= Unpack::blocks) {
        if (may_end_within_unit<Unpack>() && left < Unpack::blocks) [[unlikely]]
            unroll<4>([&](auto r) { units[r] = last[r].readable(units[r], weights); });
        for_quad_groups<Unpack>(weights, units, static_cast<int>(smaller(left, Unpack::blocks)),
                                [&](int g, const QuadGroup& quad) { use(first + g, quad); });
        first += Unpack::blocks / lanes;
        unroll<4>([&](auto r) { units[r] += bytes; });
    }
}

/// Adds a group's terms to `sum`. `dots(half, halves)` gives the dot products over that many halves, from that one on.
template <Coding C, class Dots>
F32 add_group(F32 sum, const QuadGroup& quad, const ActivationGroup& x, Dots dots) {
    const auto summary = [&](auto which) {
        return shuffle(x.summaries, [](int i) { return i / 4 * 4 + decltype(which)::value; });
    };
    constexpr int parts = C.by_halves ? 2 : 1;
    unroll<parts>([&](auto part) {
        const I32 x_sum = summary(Index<(C.by_halves ? first_half_sum + part : block_sum)>{});
        const CrossFactors& w = quad.factors[part];
        sum = add_block<C.has_offsets>(sum, dots(part, Index<2 / parts>{}) + correction<C.zero>(x_sum), w.scales,
                                       w.offsets, x_sum, as<F32>(summary(Index<block_scale>{})));
    });
    return sum;
}

inline const ActivationGroup& group_of(const Column& column, int64_t group) {
    return reinterpret_cast<const ActivationGroup*>(column.input)[group];
}

template <class Unpack>
F32 dots_with_one_column(const Weights& weights, const std::byte* const* rows, Column column) {
    constexpr Coding coding = Unpack::coding;
    F32 sum{};
    for_quad_groups<Unpack>(weights, rows, [&](int64_t group, const QuadGroup& quad) {
        const ActivationGroup& x = group_of(column, group);
        sum = add_group<coding>(sum, quad, x, [&](auto first, auto halves) {
            return four_dots<coding.bits, halves>([&](int r, int step) { return quad.codes[r][first + step]; },
                                                  [&](int /*r*/, int step) { return x.halves[first + step]; });
        });
    });
    return sum;
}

/// The bytes at `source` with each even element, or each odd one, in its neighbour's place too. On x86 it is only a
/// load.
template <int Odd>
U8 load_doubled(const U8* source) {
    // Otherwise GCC shares one load between the two, and shuffles.
    if constexpr (Odd == 1) __asm__("" : "+r"(source));
    return as<U8>(shuffle(load(source), [](int i) { return i / 2 * 2 + Odd; }));
}

/// Pairs of rows are interleaved first, once for all the columns, which spares each of them most of the shuffles that
/// add up a block.
template <class Unpack>
void dots_with_columns(const Weights& weights, const std::byte* const* rows, const Column* columns, int64_t count,
                       F32* sums) {
    constexpr Coding coding = Unpack::coding;
    for (int64_t c = 0; c < count; ++c) sums[c] = F32{};
    for_quad_groups<Unpack>(weights, rows, [&](int64_t group, const QuadGroup& quad) {
        // By pair of rows; then the even and the odd elements of each half.
        U32 paired[2][4];
        unroll<2>([&](auto pair) {
            unroll<2>([&](auto half) {
                unroll<2>([&](auto i) { paired[pair][2 * half + i] = as<U32>(quad.codes[2 * pair + i][half]); });
                exchange<1>(paired[pair][2 * half], paired[pair][2 * half + 1]);
            });
        });
#pragma GCC unroll 1
        for (int64_t c = 0; c < count; ++c) {
            const ActivationGroup& x = group_of(columns[c], group);
            sums[c] = add_group<coding>(sums[c], quad, x, [&](auto first, auto halves) {
                constexpr int steps = 2 * halves;
                Dot<coding.bits> dots[2] = {Dot<coding.bits>(I32{}), Dot<coding.bits>(I32{})};
                unroll<steps>([&](auto step) {
                    const U8 doubled = load_doubled<step % 2>(&x.halves[first + step / 2]);
                    unroll<2>([&](auto pair) {
                        dots[pair].template add<step, steps>(as<U8>(paired[pair][2 * first + step]), doubled);
                    });
                });
                return interleave<2>(dots[0].total(), dots[1].total(), Plus{});
            });
        }
    });
}

template <class Unpack>
void multiply_quantized_rows(const Weights& weights, const Tile& tile, Bands bands) {
    if (tile.column_count == 1) {
        multiply_strips<1>(weights, tile, bands,
                           [](const Weights& matrix, const std::byte* const* rows, const Column* columns, int64_t,
                              F32* out) { *out = dots_with_one_column<Unpack>(matrix, rows, *columns); });
    } else {
        multiply_strips<quantized_row_columns>(weights, tile, bands,
                                               [](auto&&... arguments) { dots_with_columns<Unpack>(arguments...); });
    }
}

template <class Unpack>
MultiplyRows quantized_multiply_rows() {
    return multiply_quantized_rows<Unpack>;
}

}  // namespace tenon::cpu::TENON_ISA
