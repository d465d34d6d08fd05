#pragma once

#include "types/codec.h"
#include "types/half.h"
#include "types/search/samples.h"
#include "types/type.h"

// The loops that all quantised types share. A family's file defines, for each of its blocks,
//
//     static void unpack_block(const Block&, Unpacked out);
//     static void encode_block(const float* values, const float* importance, Block&);
//
// and then instantiates BlockCodec<Block>.
namespace tenon {

/// Where one block's integers, scales and offsets go.
struct Unpacked {
    int8_t* values;
    float* scales;
    float* offsets;
};

/// Encoders see values within this limit and never NaN, so their sums of squares stay finite. No type with an F16
/// scale reaches it.
template <class Block>
inline constexpr float value_limit = 0x1p30F;

template <class Block>
void BlockCodec<Block>::unpack(const void* blocks, int64_t count, int8_t* values, float* scales, float* offsets) {
    constexpr int groups = Block::elements / unpack_group;
    const auto* block = static_cast<const Block*>(blocks);
    for (; count >= Block::elements; count -= Block::elements, ++block) {
        unpack_block(*block, Unpacked{values, scales, offsets});
        values += Block::elements;
        scales += groups;
        if constexpr (has_offsets<Block>) offsets += groups;
    }
}

template <class Block>
void BlockCodec<Block>::decode(const void* blocks, float* values, int64_t count) {
    constexpr int groups = Block::elements / unpack_group;
    const auto* block = static_cast<const Block*>(blocks);
    for (; count >= Block::elements; count -= Block::elements, ++block) {
        int8_t integers[Block::elements];
        float scales[groups];
        float offsets[groups];
        unpack_block(*block, Unpacked{integers, scales, offsets});
        for (int group = 0; group < groups; ++group, values += unpack_group) {
            for (int i = 0; i < unpack_group; ++i) {
                float value = scales[group] * static_cast<float>(integers[group * unpack_group + i]);
                // Adding a zero offset would turn -0 into +0.
                if constexpr (has_offsets<Block>) value += offsets[group];
                values[i] = value;
            }
        }
    }
}

template <class Block>
void BlockCodec<Block>::encode(const float* values, void* blocks, int64_t count, const float* importance) {
    auto* block = static_cast<Block*>(blocks);
    for (int64_t start = 0; start + Block::elements <= count; start += Block::elements, ++block) {
        float bounded[Block::elements];
        for (int i = 0; i < Block::elements; i += Lanes::count) {
            const Lanes x = Lanes::load(values + start + i);
            clamp(without_nan(x), -value_limit<Block>, value_limit<Block>).store(bounded + i);
        }
        encode_block(bounded, importance != nullptr ? importance + start : nullptr, *block);
    }
}

}  // namespace tenon
