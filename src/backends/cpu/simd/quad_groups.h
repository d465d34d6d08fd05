#pragma once

#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/units.h"

// Unpacking four rows of quantised weights together, so that their scales are decoded side by side.
namespace tenon::cpu::TENON_ISA {

/// The same group of four rows.
struct QuadGroup {
    /// By row and half.
    U8 codes[4][2];
    /// For each half, or only the first. Offsets are divided by `sum_factor`.
    CrossFactors factors[2];
};

/// The scales of group `G`, from the Factors of four rows.
template <int G, class Unpack>
void transpose_factors(const Unpack* units, CrossFactors* halves) {
    static_assert(!Unpack::coding.has_offsets);
    F32 four[4];
    unroll<4>([&](auto r) { four[r] = units[r].factors.vectors[G / 2]; });
    transpose_within_lanes(four);
    unroll<2>([&](auto half) { halves[half].scales = four[G % 2 * 2 + half]; });
}

/// Element i of each lane is from `four[i]`.
inline F32 diagonal(const F32* four) {
    const auto in_turn = [](F32 a, F32 b) { return shuffle(a, b, [](int i) { return i % 2 * width + i; }); };
    return shuffle(in_turn(four[0], four[1]), in_turn(four[2], four[3]), [](int i) { return i % 4 / 2 * width + i; });
}

/// Keeps the compiler from knowing that it has read from there before.
inline const std::byte* unknown(const std::byte* address) {
    __asm__ volatile("" : "+r"(address));
    return address;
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
    [[maybe_unused]] const auto crosswise = [&] {
        if constexpr (has_crosswise) {
            return typename Unpack::Crosswise(bytes);
        } else {
            return nullptr;
        }
    }();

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
                // Groups share bytes, and loading those again for each row in turn is quicker than spilling them.
                constexpr bool reloads = has_crosswise && groups >= 4 && !many_registers;
                const WeightGroup group =
                    (reloads ? Unpack(unknown(bytes[r]), weights, valid_blocks) : units[r]).template group<g>();
                unroll<2>([&](auto half) {
                    quad.codes[r][half] = reloads ? as<U8>(in_order(as<F32>(group.halves[half]))) : group.halves[half];
                });
                scales[r] = group.scales[0];
                offsets[r] = group.offsets[0];
            }
        });
        if constexpr (has_crosswise) {
            unroll<Unpack::coding.by_halves ? 2 : 1>(
                [&](auto half) { quad.factors[half] = crosswise.template factors<decltype(g)::value, half>(); });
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

}  // namespace tenon::cpu::TENON_ISA
