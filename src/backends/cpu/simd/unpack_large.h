#pragma once

#include "backends/cpu/simd/unpack.h"

// The unpack steps of the K types and IQ4_XS.
namespace tenon::cpu::TENON_ISA {

/// Q4_K and Q5_K.
template <class B, int Bits>
struct UnpackWithMins : LargeBlocks<B> {
    static constexpr Coding coding{Bits, 0, false, true};

    using LargeBlocks<B>::LargeBlocks;

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            if constexpr (Bits == 4) {
                group.halves[half] = this->template codes<G, half, 32, 0, 4>(this->unit->codes);
            } else {
                group.halves[half] = this->template codes<G, half, 32, 0, 4>(this->unit->low) |
                                     this->template codes<G, half, 32, 4, 1>(this->unit->high);
            }
        });
        return group;
    }

    /// From the first four words of the blocks.
    struct Crosswise {
        /// A byte for each of the first four blocks, and of the last four.
        U32 scales[2];
        U32 mins[2];
        F32 scale;
        F32 min_scale;

        explicit Crosswise(const std::byte* const* rows) {
            const auto [words] = CrossWords(rows, 0);
            scale = widen_repeated_f16<0>(words[0]);
            min_scale = -widen_repeated_f16<1>(words[0]);
            scales[0] = words[1] & 0x3f3f3f3f;
            mins[0] = words[2] & 0x3f3f3f3f;
            scales[1] = (words[3] & 0x0f0f0f0f) | (words[1] >> 2 & 0x30303030);
            mins[1] = (words[3] >> 4 & 0x0f0f0f0f) | (words[2] >> 2 & 0x30303030);
        }

        template <int G, int>
        CrossFactors factors() const {
            const auto own_byte = [](const U32* halves) {
                const U32 word = halves[G * lanes / 4];
                if constexpr (lanes == 1) return to_float(as<I32>(word >> G % 4 * 8 & 255));
                // An index with its top bit set gives zero.
                const auto indices =
                    generate<U8>([](int i) { return i % 4 == 0 ? i % 16 + (G * lanes + i / 16) % 4 : 128; });
                return to_float(as<I32>(look_up(as<U8>(word), indices)));
            };
            return {own_byte(scales) * scale, own_byte(mins) * min_scale};
        }
    };
};

struct UnpackQ6K : LargeBlocks<BlockQ6K> {
    static constexpr Coding coding{6, 32, true, false};

    using LargeBlocks::LargeBlocks;

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = codes<G, half, 64, 0, 4>(unit->low) | codes<G, half, 32, 4, 2>(unit->high);
        });
        return group;
    }

    struct Crosswise : CrossWords {
        F32 scale;

        explicit Crosswise(const std::byte* const* rows)
            : CrossWords(rows, offsetof(Block, groups)),
              scale(widen_repeated_f16<1>(word_of_each(rows, sizeof(Block) - 4))) {}

        template <int G, int Half>
        CrossFactors factors() const {
            return {scaled_bytes<G, Half>(scale), F32{}};
        }
    };
};

struct UnpackQ3K : LargeBlocks<BlockQ3K> {
    static constexpr Coding coding{3, 4, true, false};

    using LargeBlocks::LargeBlocks;

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = codes<G, half, 32, 0, 2>(unit->low) | codes<G, half, 32, 2, 1>(unit->high);
        });
        return group;
    }

    struct Crosswise : CrossWords {
        F32 scale;

        explicit Crosswise(const std::byte* const* rows)
            : scale(widen_repeated_f16<1>(word_of_each(rows, sizeof(Block) - 4))) {
            // The last three of these words have the group scales.
            const CrossWords packed(rows, offsetof(Block, groups_low) - 4);
            unroll<4>([&](auto i) {
                const U32 low = packed.words[1 + i % 2] >> i / 2 * 4 & 0x0f0f0f0f;
                words[i] = as<U32>(as<U8>(low | (packed.words[3] >> 2 * i & 0x03030303) << 4) - 32);
            });
        }

        template <int G, int Half>
        CrossFactors factors() const {
            return {scaled_bytes<G, Half>(scale), F32{}};
        }
    };
};

struct UnpackQ2K : LargeBlocks<BlockQ2K> {
    static constexpr Coding coding{2, 0, true, true};

    using LargeBlocks::LargeBlocks;

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) { group.halves[half] = codes<G, half, 32, 0, 2>(unit->codes); });
        return group;
    }

    struct Crosswise {
        CrossWords scales;
        CrossWords mins;
        U32 both_scales;

        explicit Crosswise(const std::byte* const* rows)
            : scales(rows, offsetof(Block, groups)), both_scales(word_of_each(rows, offsetof(Block, scale))) {
            unroll<4>([&](auto i) {
                mins.words[i] = scales.words[i] >> 4 & 0x0f0f0f0f;
                scales.words[i] &= 0x0f0f0f0f;
            });
        }

        template <int G, int Half>
        CrossFactors factors() const {
            return {scales.scaled_bytes<G, Half>(widen_repeated_f16<0>(both_scales)),
                    mins.scaled_bytes<G, Half>(-widen_repeated_f16<1>(both_scales))};
        }
    };
};

struct UnpackIq4Xs : LargeBlocks<BlockIq4Xs> {
    static constexpr Coding coding{8, signed_zero, false, false};

    using LargeBlocks::LargeBlocks;

    template <int G>
    WeightGroup group() const {
        WeightGroup group = split_nibbles(load<U8>(unit->codes + G * vector_bytes));
        apply_levels<coding>(group, iq4_levels);
        return group;
    }

    struct Crosswise : CrossWords {
        explicit Crosswise(const std::byte* const* rows) : CrossWords(rows, 0) {}

        template <int G, int>
        CrossFactors factors() const {
            const U32 codes =
                (words[1] >> 4 * block_numbers<G>() & 15) | (words[0] >> (2 * block_numbers<G>() + 12) & 48);
            return {to_float(as<I32>(codes) - 32) * widen_repeated_f16<0>(words[0]), F32{}};
        }
    };
};

}  // namespace tenon::cpu::TENON_ISA
