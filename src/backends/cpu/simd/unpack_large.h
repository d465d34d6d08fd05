#pragma once

#include "backends/cpu/simd/unpack.h"

// The unpack steps of the K types and IQ4_XS.
namespace tenon::cpu::TENON_ISA {

using LaneBytes = uint8_t __attribute__((vector_size(16)));

/// Q4_K and Q5_K.
template <class B, int Bits>
struct UnpackWithMins : LargeBlocks<B> {
    static constexpr Coding coding{Bits, 0, false, true};

    UnpackWithMins(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks<B>(bytes) {
        // Words 1 to 3 are the packed scales and mins. They become eight bytes of scales, then eight of mins.
        const auto words = load<Lane>(bytes);
        const Lane plain = __builtin_shufflevector(words, words, 1, 1, 2, 2);
        const Lane nibbles = __builtin_shufflevector(words, words, 3, 3, 3, 3) >> Lane{0, 0, 0, 4};
        const Lane joined = (nibbles & 0x0f0f0f0f) | (plain >> 2 & 0x30303030);
        const auto packed = as<LaneBytes>(__builtin_shufflevector(plain & 0x3f3f3f3f, joined, 0, 5, 2, 7));
        // The factors of a block are its scale and its min.
        const LaneBytes pairs =
            __builtin_shufflevector(packed, packed, 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
        this->factors = {&pairs, splat_f16_pair(&this->unit->scale)};
    }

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
        group.scales[0] = this->factors.template spread<G, 0>();
        group.offsets[0] = -this->factors.template spread<G, 1>();
        return group;
    }

    /// From the first four words of the blocks.
    struct Crosswise : CrossWords {
        F32 scale;
        F32 min_scale;

        explicit Crosswise(const std::byte* const* rows) : CrossWords(rows, 0) {
            scale = widen_repeated_f16<0>(words[0]);
            min_scale = -widen_repeated_f16<1>(words[0]);
        }

        template <int G, int>
        CrossFactors factors() const {
            const U32 byte = block_numbers<G>() % 4 * 8;
            const auto six_bits = [&](int which) {
                const U32 own = words[1 + which];
                return to_float(as<I32>(G * lanes < 4
                                            ? own >> byte & 63
                                            : (words[3] >> (byte + 4 * which) & 15) | (own >> (byte + 2) & 48)));
            };
            return {six_bits(0) * scale, six_bits(1) * min_scale};
        }
    };
};

struct UnpackQ6K : LargeBlocks<BlockQ6K> {
    static constexpr Coding coding{6, 32, true, false};

    UnpackQ6K(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {
        const F32 scale = splat_f16(unit->scale);
        factors = {unit->groups, scale};
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = codes<G, half, 64, 0, 4>(unit->low) | codes<G, half, 32, 4, 2>(unit->high);
            group.scales[half] = factors.spread<G, half>();
        });
        return group;
    }
};

struct UnpackQ3K : LargeBlocks<BlockQ3K> {
    static constexpr Coding coding{3, 4, true, false};

    UnpackQ3K(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {
        const auto first = load<uint32_t>(unit->groups_low);
        const auto second = load<uint32_t>(unit->groups_low + 4);
        const Lane low = Lane{first, second, first >> 4, second >> 4} & 0x0f0f0f0f;
        const Lane high = (load<uint32_t>(unit->groups_high) - Lane{}) >> Lane{0, 2, 4, 6} & 0x03030303;
        const LaneBytes scales = as<LaneBytes>(low | high << 4) - 32;
        const F32 scale = splat_f16(unit->scale);
        factors = {&scales, scale};
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = codes<G, half, 32, 0, 2>(unit->low) | codes<G, half, 32, 2, 1>(unit->high);
            group.scales[half] = factors.spread<G, half>();
        });
        return group;
    }
};

struct UnpackQ2K : LargeBlocks<BlockQ2K> {
    static constexpr Coding coding{2, 0, true, true};

    Factors mins;

    UnpackQ2K(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {
        const Lane low = load<Lane>(unit->groups) & 0x0f0f0f0f;
        const Lane high = load<Lane>(unit->groups) >> 4 & 0x0f0f0f0f;
        const F32 scale = splat_f16(unit->scale);
        const F32 min_scale = -splat_f16(unit->min_scale);
        factors = {&low, scale};
        mins = {&high, min_scale};
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = codes<G, half, 32, 0, 2>(unit->codes);
            group.scales[half] = factors.spread<G, half>();
            group.offsets[half] = mins.spread<G, half>();
        });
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

    UnpackIq4Xs(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {
        const U32 low = load<uint32_t>(unit->groups_low) - U32{};
        const U32 high = uint32_t{load<uint16_t>(unit->groups_high)} - U32{};
        unroll<Factors::count>([&](auto v) {
            const auto block = generate<U32>([&](int i) { return Factors::half_at(v, i) / 2; });
            const auto scales = as<I32>((low >> 4 * block & 15) | (high >> 2 * block & 3) << 4);
            factors.vectors[v] = to_float(scales - 32) * splat_f16(unit->scale);
        });
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group = split_nibbles(load<U8>(unit->codes + G * vector_bytes));
        apply_levels<coding>(group, iq4_levels);
        group.scales[0] = factors.spread<G, 0>();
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
