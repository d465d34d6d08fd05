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
//   Crosswise   optional; made from the same unit of four rows, its factors<G, Half>() decodes their scales
//               together
//   factors     else, if a unit has several groups: the scales of its halves, as Factors
//   is_bulky    optional; if so, its code is not repeated for each of several rows
namespace tenon::cpu::TENON_ISA {

/// weight = scale * (code - zero) + offset
/// `zero` is 0 or a power of two.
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

/// The scales and offsets of a group of four rows: a lane for each block, and in it an element for each row.
struct CrossFactors {
    F32 scales;
    F32 offsets;
};

/// What is added to signed bytes to suit the dot product.
inline constexpr int signed_zero = unsigned_weights ? 128 : 0;

inline U8 from_signed(U8 bytes) {
    return bytes ^ static_cast<uint8_t>(signed_zero);
}

inline WeightGroup split_nibbles(U8 bytes) {
    return {{bytes & 15, move_bits<0, 4>(bytes, [](int) { return 4; })}, {}, {}};
}

template <Coding C>
inline void apply_levels(WeightGroup& group, const int8_t* levels) {
    const U8 table = gather_lanes(levels, [](int) { return 0; }) + static_cast<uint8_t>(C.zero);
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

/// A float for each of the sixteen half blocks in a unit. Each vector serves two groups, and has a block's floats in
/// that block's lane, so that no shuffle has to cross lanes.
struct Factors {
    static constexpr int count = 16 / width;
    F32 vectors[count];

    /// Which half block element `i` of vector `v` belongs to.
    static constexpr int half_at(int v, int i) { return 2 * ((2 * v + i % 4 / 2) * lanes + i / 4) + i % 2; }

    /// From sixteen signed bytes in order: those of vector `V`, times 2^24.
    template <int V>
    static I32 top_bytes(const void* bytes) {
        if constexpr (lanes == 1)
            return as<I32>(as<U32>(sign_extend(static_cast<const std::byte*>(bytes) + V * width)) << 24);
        // An index with its top bit set gives zero.
        const auto indices = generate<U8>([](int i) { return i % 4 == 3 ? half_at(V, i / 4) : 128; });
        return as<I32>(look_up(gather_lanes(bytes, [](int) { return 0; }), indices));
    }
};

/// Element i of each lane is the word at `offset` in `rows[i]`.
inline U32 word_of_each(const std::byte* const* rows, int offset) {
    const auto four = generate<Lane>([&](int i) { return load<uint32_t>(rows[i] + offset); });
    return as<U32>(gather_lanes(&four, [](int) { return 0; }));
}

/// Sixteen bytes of four rows, as four vectors like those of `word_of_each`.
struct CrossWords {
    U32 words[4];

    CrossWords() = default;
    CrossWords(const std::byte* const* rows, int offset) {
        unroll<4>([&](auto r) { words[r] = as<U32>(gather_lanes(rows[r] + offset, [](int) { return 0; })); });
        transpose_within_lanes(words);
    }

    /// Where the bytes are signed and belong to the half blocks in order: those of one half of group `G`, times
    /// `scale`.
    template <int G, int Half>
    F32 scaled_bytes(F32 scale) const {
        constexpr int first = G * lanes / 2;
        if constexpr (lanes == 1) {
            return to_float(as<I32>(words[first] << (24 - G % 2 * 16 - Half * 8)) >> 24) * scale;
        } else {
            const U32 own = shuffle(words[first], words[first + lanes / 4], [](int i) { return i / 8 * width + i; });
            // An index with its top bit set gives zero.
            const auto to_top =
                generate<U8>([](int i) { return i % 4 == 3 ? i % 16 - 3 + i / 16 % 2 * 2 + Half : 128; });
            return to_float(as<I32>(look_up(as<U8>(own), to_top))) * (scale * 0x1p-24F);
        }
    }
};

/// The number of each element's block in group `G`.
template <int G>
inline U32 block_numbers() {
    return generate<U32>([](int i) { return G * lanes + i / 4; });
}

/// The types whose blocks have 256 elements.
template <class B>
struct LargeBlocks {
    using Block = B;
    static constexpr int blocks = 8;

    const Block* unit;
    Factors factors;

    explicit LargeBlocks(const std::byte* bytes) : unit(reinterpret_cast<const Block*>(bytes)) {}
    LargeBlocks(const std::byte* bytes, const Weights& /*weights*/, int /*valid_blocks*/) : LargeBlocks(bytes) {}

    /// Half `Half` of group `G`'s codes of `Count` bits, moved up to bit `To`, from planes of `Plane` bytes.
    template <int G, int Half, int Plane, int To, int Count>
    static U8 codes(const uint8_t* field) {
        constexpr int per_byte = 8 / Count;
        const auto place = [](int lane) {
            const int element = (G * lanes + lane) * block_elements + Half * 16;
            return element / (Plane * (8 / Count)) * Plane + element % Plane;
        };
        using Place = decltype(place);
        U8 bytes;
        if constexpr (lanes == 4 && Count == 4) {
            // One load serves both halves, and loads are the scarcer.
            bytes = as<U8>(shuffle(load<U64>(field + G * vector_bytes),
                                   [](int i) { return Place{}(i / 2) % vector_bytes / 8 + i % 2; }));
        } else {
            bytes = gather_lanes(field, place);
        }
        return move_bits<To, Count>(bytes, [](int lane) {
            return ((G * lanes + lane) * block_elements + Half * 16) / Plane % per_byte * Count;
        });
    }
};

/// Any type without offsets, through the scalar step in the type table.
struct UnpackAny {
    using Block = void;
    static constexpr int blocks = 8;
    static constexpr Coding coding{8, signed_zero, true, false};
    static constexpr bool is_bulky = true;

    alignas(vector_bytes) int8_t values[blocks * block_elements];
    Factors factors;

    UnpackAny(const std::byte* bytes, const Weights& weights, int valid_blocks) {
        if (valid_blocks < blocks) std::memset(values, 0, sizeof values);
        float scales[16] = {};
        weights.type->unpack(bytes, int64_t{valid_blocks} * block_elements, values, scales, nullptr);
        unroll<Factors::count>(
            [&](auto v) { factors.vectors[v] = generate<F32>([&](int i) { return scales[Factors::half_at(v, i)]; }); });
    }

    template <int G>
    WeightGroup group() const {
        WeightGroup group{};
        unroll<2>([&](auto half) {
            group.halves[half] = from_signed(
                gather_lanes(values + 16 * half, [](int lane) { return (G * lanes + lane) * block_elements; }));
        });
        return group;
    }
};

}  // namespace tenon::cpu::TENON_ISA
