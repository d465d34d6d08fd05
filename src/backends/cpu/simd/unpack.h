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
//   Crosswise   optional; made from the same unit of four rows, its factors<G>() decodes their scales together
//   is_bulky    optional; if so, its code is not repeated for each of several rows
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

/// Any type without offsets, through the scalar step in the type table.
struct UnpackAny {
    using Block = void;
    static constexpr int blocks = 8;
    static constexpr Coding coding{8, signed_zero, true, false};
    static constexpr bool is_bulky = true;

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
