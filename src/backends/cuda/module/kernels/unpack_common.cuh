#pragma once

#include "backends/cuda/module/kernels/unit.cuh"
#include "types/blocks.h"

// The unpack steps of the common types, from a block to 32 of its elements as bytes.
namespace tenon::cuda {

/// 32 codes in planes of 16 bytes.
template <class Block>
__device__ Codes load_nibbles(const uint8_t* field) {
    const auto words = load_words<Block, 4>(field);
    Codes codes;
#pragma unroll
    for (int i = 0; i < 8; ++i) codes[i] = words[i % 4] >> i / 4 * 4 & 0x0f0f0f0fU;
    return codes;
}

/// A unit's codes of `Bits` bits, in planes of `Width` bytes.
template <class Block, int Bits, int Width = 32>
__device__ Codes load_plane(const uint8_t* field, int unit) {
    constexpr int planes = 8 / Bits;
    const int first = unit * unit_elements;
    Codes codes = load_words<Block, 8>(field + first / (Width * planes) * Width + first % Width);
#pragma unroll
    for (uint32_t& word : codes) word = word >> first / Width % planes * Bits & 0x01010101U * ((1U << Bits) - 1);
    return codes;
}

__device__ inline Codes join(Codes low, const Codes& high, int low_bits) {
#pragma unroll
    for (int i = 0; i < 8; ++i) low[i] |= high[i] << low_bits;
    return low;
}

template <class Block>
__device__ Codes load_five_bits(const Block& block) {
    const uint32_t bits = load_words<Block, 1>(block.high)[0];
    Codes high;
#pragma unroll
    for (int i = 0; i < 8; ++i) high[i] = spread_four_bits(bits >> 4 * i);
    return join(load_nibbles<Block>(block.low), high, 4);
}

constexpr uint4 pack_levels(const int8_t (&levels)[16]) {
    uint32_t words[4] = {};
    for (int i = 0; i < 16; ++i) words[i / 4] |= uint32_t{static_cast<uint8_t>(levels[i])} << i % 4 * 8;
    return {words[0], words[1], words[2], words[3]};
}

/// The levels that 32 codes in planes of 16 bytes stand for.
template <class Block>
__device__ Codes load_levels(const uint8_t* field) {
    constexpr bool is_fp4 = std::is_same_v<Block, BlockMxfp4> || std::is_same_v<Block, BlockNvfp4>;
    constexpr uint4 levels = is_fp4 ? pack_levels(fp4_levels) : pack_levels(iq4_levels);
    // A permutation picks among eight bytes, so the top bit of each code then picks between two of them.
    const auto look_up_four = [=](uint32_t nibbles) {
        return __byte_perm(__byte_perm(levels.x, levels.y, nibbles & 0x7777),
                           __byte_perm(levels.z, levels.w, nibbles & 0x7777), 0x3210 | (nibbles & 0x8888) >> 1);
    };
    const auto words = load_words<Block, 4>(field);
    Codes codes;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const uint32_t first = look_up_four(words[i]);
        const uint32_t second = look_up_four(words[i] >> 16);
        codes[i] = __byte_perm(first, second, 0x6420);
        codes[i + 4] = __byte_perm(first, second, 0x7531);
    }
    return codes;
}

/// For Q4_K and Q5_K, whose first 16 bytes hold all the scales.
template <class Block>
__device__ Unit with_group_line(const Codes& codes, const Block& block, int unit) {
    const auto header = load_words<Block, 4>(&block);
    const uint32_t scales = header[1] >> unit % 4 * 8;
    const uint32_t mins = header[2] >> unit % 4 * 8;
    const uint32_t rest = header[3] >> unit % 4 * 8;
    const uint32_t scale = unit < 4 ? scales & 63 : (rest & 15) | (scales >> 2 & 48);
    const uint32_t min = unit < 4 ? mins & 63 : (rest >> 4 & 15) | (mins >> 2 & 48);
    return with_line(codes, widen_f16(header[0]) * scale, -widen_f16(header[0] >> 16) * min);
}

__device__ inline Unit unpack(const BlockQ4_0& block, int /*unit*/) {
    const float scale = widen_f16(block.scale);
    return centred(load_nibbles<BlockQ4_0>(block.codes), 8, scale, scale);
}

__device__ inline Unit unpack(const BlockQ4_1& block, int /*unit*/) {
    return with_line(load_nibbles<BlockQ4_1>(block.codes), widen_f16(block.scale), widen_f16(block.offset));
}

__device__ inline Unit unpack(const BlockQ5_0& block, int /*unit*/) {
    const float scale = widen_f16(block.scale);
    return centred(load_five_bits(block), 16, scale, scale);
}

__device__ inline Unit unpack(const BlockQ5_1& block, int /*unit*/) {
    return with_line(load_five_bits(block), widen_f16(block.scale), widen_f16(block.offset));
}

__device__ inline Unit unpack(const BlockQ8_0& block, int /*unit*/) {
    return with_line(load_words<BlockQ8_0, 8>(block.codes), widen_f16(block.scale));
}

__device__ inline Unit unpack(const BlockQ2K& block, int unit) {
    const float scale = widen_f16(block.scale);
    const float min_scale = -widen_f16(block.min_scale);
    const int groups = at<uint16_t>(block.groups + 2 * unit);
    return {load_plane<BlockQ2K, 2>(block.codes, unit),
            {scale * (groups & 15), scale * (groups >> 8 & 15)},
            {min_scale * (groups >> 4 & 15), min_scale * (groups >> 12)}};
}

__device__ inline Unit unpack(const BlockQ3K& block, int unit) {
    const auto scale_of = [&](int group) {
        const int low = block.groups_low[group % 8] >> group / 8 * 4 & 15;
        const int high = block.groups_high[group % 4] >> group / 4 * 2 & 3;
        return widen_f16(block.scale) * ((low | high << 4) - 32);
    };
    return centred(join(load_plane<BlockQ3K, 2>(block.low, unit), load_plane<BlockQ3K, 1>(block.high, unit), 2), 4,
                   scale_of(2 * unit), scale_of(2 * unit + 1));
}

__device__ inline Unit unpack(const BlockQ4K& block, int unit) {
    return with_group_line(load_plane<BlockQ4K, 4>(block.codes, unit), block, unit);
}

__device__ inline Unit unpack(const BlockQ5K& block, int unit) {
    const Codes codes = join(load_plane<BlockQ5K, 4>(block.low, unit), load_plane<BlockQ5K, 1>(block.high, unit), 4);
    return with_group_line(codes, block, unit);
}

__device__ inline Unit unpack(const BlockQ6K& block, int unit) {
    const float scale = widen_f16(block.scale);
    return centred(join(load_plane<BlockQ6K, 4, 64>(block.low, unit), load_plane<BlockQ6K, 2>(block.high, unit), 4), 32,
                   scale * block.groups[2 * unit], scale * block.groups[2 * unit + 1]);
}

__device__ inline Unit unpack(const BlockIq4Nl& block, int /*unit*/) {
    return with_line(load_levels<BlockIq4Nl>(block.codes), widen_f16(block.scale));
}

__device__ inline Unit unpack(const BlockIq4Xs& block, int unit) {
    const int low = block.groups_low[unit / 2] >> unit % 2 * 4 & 15;
    const int high = block.groups_high[unit / 4] >> unit % 4 * 2 & 3;
    return with_line(load_levels<BlockIq4Xs>(block.codes + 16 * unit),
                     widen_f16(block.scale) * ((low | high << 4) - 32));
}

__device__ inline Unit unpack(const BlockMxfp4& block, int /*unit*/) {
    // The two smallest scales are subnormal.
    const uint32_t bits = block.exponent < 2 ? 0x00200000U << block.exponent : (block.exponent - 1U) << 23;
    return with_line(load_levels<BlockMxfp4>(block.codes), __uint_as_float(bits));
}

}  // namespace tenon::cuda
