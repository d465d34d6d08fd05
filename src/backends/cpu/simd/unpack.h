#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/activations.h"
#include "types/blocks.h"

// The one step that is written for each type of weights: from its bytes in the file to WeightGroups.
//
// A type's unpacker is made from a "unit" of a row, which is one group of small blocks or one large block. It has
//   Block       the type's block
//   blocks      how many blocks of 32 a unit has
//   coding      what its groups mean
//   group<G>()  the unit's G-th group
namespace tenon::cpu::TENON_ISA {

/// weight = scale * (code - zero) + offset
struct Coding {
    int bits;
    int zero;
    /// Whether the two halves of a block have their own scales and offsets. If not, only the first are set.
    bool by_halves;
    bool has_offsets;

    constexpr bool operator==(const Coding&) const = default;
};

/// `lanes` consecutive blocks of 32 weights, laid out as an ActivationGroup is. A scale fills its block's lane.
struct WeightGroup {
    U8 halves[2];
    F32 scales[2];
    F32 offsets[2];
};

/// What is added to signed bytes to suit the dot product.
inline constexpr int signed_zero = unsigned_weights ? 128 : 0;

inline U8 from_signed(U8 bytes) {
    return bytes ^ static_cast<uint8_t>(signed_zero);
}

inline WeightGroup split_nibbles(U8 bytes) {
    return {{bytes & 15, move_bits<0, 4>(bytes, [](int) { return 4; })}, {}, {}};
}

inline void apply_levels(WeightGroup& group, const int8_t* levels) {
    const U8 table = from_signed(gather_lanes(levels, [](int) { return 0; }));
    for (U8& half : group.halves) half = look_up(table, half);
}

/// The types whose blocks have 32 elements.
template <class B>
struct SmallBlocks {
    using Block = B;
    static constexpr int blocks = lanes;

    const Block* unit;

    SmallBlocks(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/)
        : unit(reinterpret_cast<const Block*>(bytes)) {}

    template <int Offset>
    U8 bytes_at() const {
        return gather_bytes<sizeof(Block), Offset>(unit);
    }

    template <int Offset>
    F32 f16_at() const {
        return gather_f16<sizeof(Block), Offset>(unit);
    }
};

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
                group.halves[half] = add_fifth_bits(group.halves[half], spread);
            });
        }
        group.scales[0] = this->template f16_at<0>();
        if constexpr (HasOffset) group.offsets[0] = this->template f16_at<offsetof(B, offset)>();
        return group;
    }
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

    template <int>
    WeightGroup group() const {
        WeightGroup group = split_nibbles(bytes_at<2>());
        apply_levels(group, iq4_levels);
        group.scales[0] = f16_at<0>();
        return group;
    }
};

struct UnpackMxfp4 : SmallBlocks<BlockMxfp4> {
    static constexpr Coding coding{8, signed_zero, false, false};
    using SmallBlocks::SmallBlocks;

    template <int>
    WeightGroup group() const {
        WeightGroup group = split_nibbles(bytes_at<1>());
        apply_levels(group, fp4_levels);
        const I32 exponent = shuffle(as<I32>(bytes_at<0>()), [](int i) { return i / 4 * 4; }) & 255;
        // The two smallest scales are subnormal.
        group.scales[0] = as<F32>(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
        return group;
    }
};

/// Sixteen floats that belong to the parts of a large block.
struct Factors {
    F32 vectors[16 / width];

    Factors() = default;

    /// Sixteen signed bytes, each times `scale`.
    Factors(const void* bytes, F32 scale) {
        unroll<16 / width>([&](auto v) {
            vectors[v] = to_float(sign_extend(static_cast<const std::byte*>(bytes) + v * width)) * scale;
        });
    }

    /// Lane i is filled with factor `First + i * Step`.
    template <int First, int Step>
    F32 spread() const {
        return shuffle(vectors[First / width], [](int i) { return First % width + i / 4 * Step; });
    }
};

/// The types whose blocks have 256 elements.
template <class B>
struct LargeBlocks {
    using Block = B;
    static constexpr int blocks = 8;

    const Block* unit;
    Factors factors;

    explicit LargeBlocks(const std::byte* bytes) : unit(reinterpret_cast<const Block*>(bytes)) {}

    /// Half `Half` of group `G`'s codes of `Count` bits, moved up to bit `To`, from planes of `Plane` bytes.
    template <int G, int Half, int Plane, int To, int Count>
    static U8 codes(const uint8_t* field) {
        constexpr int per_byte = 8 / Count;
        const U8 bytes = gather_lanes(field, [](int lane) {
            const int element = (G * lanes + lane) * block_elements + Half * 16;
            return element / (Plane * per_byte) * Plane + element % Plane;
        });
        return move_bits<To, Count>(bytes, [](int lane) {
            return ((G * lanes + lane) * block_elements + Half * 16) / Plane % per_byte * Count;
        });
    }
};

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
        const Lane packed = __builtin_shufflevector(plain & 0x3f3f3f3f, joined, 0, 5, 2, 7);
        this->factors = {&packed, 1 - F32{}};
        unroll<16 / width>([&](auto v) { this->factors.vectors[v] *= spread_f16_pair<v>(&this->unit->scale); });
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
        group.scales[0] = this->factors.template spread<G * lanes, 1>();
        group.offsets[0] = -this->factors.template spread<8 + G * lanes, 1>();
        return group;
    }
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
            group.scales[half] = factors.spread<2 * G * lanes + half, 2>();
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
        using LaneBytes = uint8_t __attribute__((vector_size(16)));
        const LaneBytes scales = as<LaneBytes>(low | high << 4) - 32;
        const F32 scale = splat_f16(unit->scale);
        factors = {&scales, scale};
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = codes<G, half, 32, 0, 2>(unit->low) | codes<G, half, 32, 2, 1>(unit->high);
            group.scales[half] = factors.spread<2 * G * lanes + half, 2>();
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
            group.scales[half] = factors.spread<2 * G * lanes + half, 2>();
            group.offsets[half] = mins.spread<2 * G * lanes + half, 2>();
        });
        return group;
    }
};

struct UnpackIq4Xs : LargeBlocks<BlockIq4Xs> {
    static constexpr Coding coding{8, signed_zero, false, false};

    UnpackIq4Xs(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {
        const U32 low = load<uint32_t>(unit->groups_low) - U32{};
        const U32 high = uint32_t{load<uint16_t>(unit->groups_high)} - U32{};
        unroll<(8 + width - 1) / width>([&](auto v) {
            const auto block = generate<U32>([&](int i) { return (v * width + i) % 8; });
            const auto scales = as<I32>((low >> 4 * block & 15) | (high >> 2 * block & 3) << 4);
            factors.vectors[v] = to_float(scales - 32) * splat_f16(unit->scale);
        });
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group = split_nibbles(load<U8>(unit->codes + G * vector_bytes));
        apply_levels(group, iq4_levels);
        group.scales[0] = factors.spread<G * lanes, 1>();
        return group;
    }
};

struct UnpackTq2_0 : LargeBlocks<BlockTq2_0> {
    // Codes are raised by 3, since `zero` must be a multiple of 4.
    static constexpr Coding coding{3, 4, false, false};

    UnpackTq2_0(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {}

    template <int G>
    WeightGroup group() const {
        return {{codes<G, 0, 32, 0, 2>(unit->codes) + 3, codes<G, 1, 32, 0, 2>(unit->codes) + 3},
                {splat_f16(unit->scale)},
                {}};
    }
};

/// Any type without offsets, through the scalar step in the type table.
struct UnpackAny {
    using Block = void;
    static constexpr int blocks = 8;
    static constexpr Coding coding{8, signed_zero, true, false};

    alignas(vector_bytes) int8_t values[blocks * block_elements];
    Factors factors;

    UnpackAny(const std::byte* bytes, const Weights& weights, int valid_blocks) {
        if (valid_blocks < blocks) std::memset(static_cast<void*>(this), 0, sizeof *this);
        weights.type->unpack(bytes, int64_t{valid_blocks} * block_elements, values, reinterpret_cast<float*>(&factors),
                             nullptr);
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = from_signed(
                gather_lanes(values + 16 * half, [](int lane) { return (G * lanes + lane) * block_elements; }));
            group.scales[half] = factors.spread<2 * G * lanes + half, 2>();
        });
        return group;
    }
};

}  // namespace tenon::cpu::TENON_ISA
