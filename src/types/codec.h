#pragma once

#include <cstdint>

#include "types/blocks.h"

// What the type table takes from the files in codecs/, each of which instantiates these for its family.
namespace tenon {

/// The narrow floats, as types of their own.
enum class F16 : uint16_t {};
enum class Bf16 : uint16_t {};
enum class F8E4M3 : uint8_t {};

template <class Element>
struct PlainCodec {
    static void decode(const void* elements, float* values, int64_t count);
    static void encode(const float* values, void* elements, int64_t count, const float* importance);
};

template <class Block>
struct BlockCodec {
    static void decode(const void* blocks, float* values, int64_t count);
    static void encode(const float* values, void* blocks, int64_t count, const float* importance);
    static void unpack(const void* blocks, int64_t count, int8_t* values, float* scales, float* offsets);
};

template <class Block>
inline constexpr bool has_offsets = requires(Block block) {
    block.offset;
}
|| requires(Block block) {
    block.min_scale;
};

}  // namespace tenon
