#pragma once

#include "backends/cpu/simd/unpack.h"

// The unpack steps of the types with blocks of 32 or 64.
namespace tenon::cpu::TENON_ISA {

/// Q4_0, Q4_1, Q5_0 and Q5_1.
template <class B, int Bits, bool HasOffset>
struct UnpackNibbles : SmallBlocks<B> {
    static constexpr Coding coding{Bits, HasOffset ? 0 : 1 << (Bits - 1), false, HasOffset};
    using SmallBlocks<B>::SmallBlocks;

    template <int>
    WeightGroup group() const {
        WeightGroup group = split_nibbles(this->template bytes_at<sizeof(B) - 16>());
        if constexpr (Bits == 5) {
            const U8 high = this->template bytes_at<offsetof(B, high)>();

            unroll<2>([&](auto half) {
                const U8 spread =
                    shuffle(high, [](int i) { return i / 16 * 16 + 2 * decltype(half)::value + i % 16 / 8; });
                group.halves[half] = choose_by_bits(spread, group.halves[half] + 16, group.halves[half]);
            });
        }
        group.scales[0] = this->template f16_at<0>();
        if constexpr (HasOffset) group.offsets[0] = this->template f16_at<offsetof(B, offset)>();
        return group;
    }
};

/// For blocks of 16 bytes after an F16 scale, and perhaps an offset.
template <class B, bool HasOffset>
struct LeadingFactors {
    const std::byte* const* units;

    explicit LeadingFactors(const std::byte* const* rows) : units(rows) {}

    template <int, int>
    CrossFactors factors() const {
        return {gather_f16_crosswise<sizeof(B), 0>(units),
                HasOffset ? gather_f16_crosswise<sizeof(B), 2>(units) : F32{}};
    }
};

/// Q4_0 and Q4_1.
template <class B, bool HasOffset>
struct UnpackFourBits : UnpackNibbles<B, 4, HasOffset> {
    using UnpackNibbles<B, 4, HasOffset>::UnpackNibbles;
    using Crosswise = LeadingFactors<B, HasOffset>;
};

struct UnpackQ8_0 : SmallBlocks<BlockQ8_0> {
    static constexpr Coding coding{8, signed_zero, false, false};
    using SmallBlocks::SmallBlocks;

    template <int>
    WeightGroup group() const {
        return {{from_signed(bytes_at<2>()), from_signed(bytes_at<18>())}, {f16_at<0>()}, {}};
    }
};

struct UnpackIq4Nl : SmallBlocks<BlockIq4Nl> {
    static constexpr Coding coding{8, signed_zero, false, false};
    using SmallBlocks::SmallBlocks;
    using Crosswise = LeadingFactors<BlockIq4Nl, false>;

    template <int>
    WeightGroup group() const {
        WeightGroup group = split_nibbles(bytes_at<2>());
        apply_levels<coding>(group, iq4_levels);
        group.scales[0] = f16_at<0>();
        return group;
    }
};

/// The levels of this type and the next run from -12 to 12.
struct UnpackMxfp4 : SmallBlocks<BlockMxfp4> {
    static constexpr Coding coding{5, 16, false, false};
    using SmallBlocks::SmallBlocks;

    template <int>
    WeightGroup group() const {
        WeightGroup group = split_nibbles(bytes_at<1>());
        apply_levels<coding>(group, fp4_levels);
        const I32 exponent = shuffle(as<I32>(bytes_at<0>()), [](int i) { return i / 4 * 4; }) & 255;
        // The two smallest scales are subnormal.
        group.scales[0] = as<F32>(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
        return group;
    }
};

struct UnpackNvfp4 : LargeBlocks<BlockNvfp4> {
    static constexpr Coding coding{5, 16, true, false};

    UnpackNvfp4(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {
        const auto stored = generate<Lane>([&](int i) { return load<uint32_t>(unit[i].groups); });
        unroll<Factors::count>([&](auto v) {
            const I32 code = Factors::top_bytes<v>(&stored) >> 24;
            const I32 magnitude = code & 0x7f;
            const F32 half_scale =
                magnitude < 8 ? to_float(magnitude) * 0x1p-10F : as<F32>((magnitude << 20) + (119 << 23));
            factors.vectors[v] = code == 0x7f ? F32{} : half_scale;
        });
    }

    template <int G>
    WeightGroup group() const {
        const auto both = as<U32>(gather_lanes(unit->codes, [](int lane) {
            return (G * lanes + lane) / 2 * static_cast<int>(sizeof(Block)) + (G * lanes + lane) % 2 * 16;
        }));
        WeightGroup group{};
        unroll<2>([&](auto half) {
            const U32 twice = shuffle(both, [](int i) { return i / 4 * 4 + 2 * decltype(half)::value + i % 2; });
            group.halves[half] = as<U8>(twice >> generate<U32>([](int i) { return i % 4 / 2 * 4; })) & 15;
        });
        apply_levels<coding>(group, fp4_levels);
        return group;
    }
};

}  // namespace tenon::cpu::TENON_ISA
