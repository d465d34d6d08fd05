#pragma once

#include "backends/hexagon/dsp/hvx.h"
#include "backends/hexagon/wire/protocol.h"
#include "types/blocks.h"
#include "types/half.h"

// Reads blocks as the file has them, so that the CPU and the DSP share one copy of the weights.
namespace tenon::hexagon::dsp {

inline constexpr uint32_t unpacked_elements = 256;

/// Signed codes, in order. Those past the end of a row are whatever lay there.
using Unpacked = BytePair;

/// `unpack` reads the blocks that hold 256 elements. Each `group` of elements has one `scale`.
template <class Block>
struct BlockFormat;

/// Blocks of one scale and then the codes of 32 elements.
template <class Block>
struct SmallBlocks {
    static constexpr uint32_t group = Block::elements;

    static float scale(const Block* blocks, uint32_t index) { return from_f16(blocks[index].scale); }

    /// A vector's worth of code bytes, without the scales between them.
    static Bytes codes_of(const Block* blocks) {
        constexpr uint32_t run = sizeof(Block::codes);
        Bytes codes = load_unaligned(blocks->codes);
#pragma unroll
        for (uint32_t i = 1; i < vector_bytes / run; ++i) {
            codes = splice(codes, load_unaligned(blocks[i].codes - i * run), i * run);
        }
        return codes;
    }
};

/// Four-bit codes in planes of `width` bytes.
inline Unpacked split_nibbles(Bytes packed, int width) {
    return interleave(packed & 15, packed >> 4, width);
}

template <>
struct BlockFormat<BlockQ8_0> : SmallBlocks<BlockQ8_0> {
    static Unpacked unpack(const BlockQ8_0* blocks) { return {codes_of(blocks), codes_of(blocks + 4)}; }
};

template <>
struct BlockFormat<BlockQ4_0> : SmallBlocks<BlockQ4_0> {
    static Unpacked unpack(const BlockQ4_0* blocks) {
        const Unpacked codes = split_nibbles(codes_of(blocks), 16);
        return {codes.first - 8, codes.second - 8};
    }
};

/// The output layer of a Q4_0 model has this type.
template <>
struct BlockFormat<BlockQ6K> {
    static constexpr uint32_t group = 16;

    static float scale(const BlockQ6K* blocks, uint32_t index) {
        const BlockQ6K& block = blocks[index / 16];
        return from_f16(block.scale) * static_cast<float>(block.groups[index % 16]);
    }

    static Unpacked unpack(const BlockQ6K* block) {
        const Unpacked low = split_nibbles(load_unaligned(block->low), 64);
        const Words planes = words(load_unaligned(block->high));
        // Each plane is moved to bits 4 and 5 of its bytes.
        const Unpacked high = interleave(interleave(bytes(planes << 4), bytes(planes << 2), 32).first,
                                         interleave(bytes(planes), bytes(planes >> 2), 32).first, 64);
        return {(low.first | (high.first & 48)) - 32, (low.second | (high.second & 48)) - 32};
    }
};

/// Calls `use` with `address` as a pointer to blocks of a quantised type.
template <class Use>
void with_blocks(wire::Element element, const void* address, Use use) {
    switch (element) {
        case wire::Element::q4_0: return use(static_cast<const BlockQ4_0*>(address));
        case wire::Element::q8_0: return use(static_cast<const BlockQ8_0*>(address));
        default: return use(static_cast<const BlockQ6K*>(address));
    }
}

}  // namespace tenon::hexagon::dsp
