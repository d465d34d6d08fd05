// Q4_0, Q4_1, Q5_0, Q5_1, Q8_0 and Q8_1: evenly spaced levels, with one scale for 32 elements.
//
// Graphs write these types too, as in a quantised KV cache, and must get the bytes that any other runtime would. So
// without importance weights the levels simply span the block, with ggml's rounding.

#include <cmath>

#include "types/codecs/bits.h"
#include "types/codecs/block_codec.h"
#include "types/search/offset_fit.h"
#include "types/search/scale_fit.h"

namespace tenon {
namespace {

constexpr int elements = 32;
using Nibbles = Planes<4, 16>;
using FifthBits = Planes<1, 1, 4>;

/// Codes 0 to 2 * `zero` - 1, of which `zero` stands for zero.
F16Bits quantize_centred(const float* values, const float* importance, int zero, int8_t* __restrict codes) {
    if (importance != nullptr) {
        const Weighted<elements> samples(values, importance);
        const F16Bits scale = quantize_scaled(samples, Integers(-zero, zero - 1), codes);
        add_to_codes<elements>(codes, zero);
        return scale;
    }
    // The extreme value takes the lowest code, which is one step further from zero than the highest.
    const float extreme = first_extreme(values, elements);
    const float scale = std::clamp(extreme / static_cast<float>(-zero), -f16_max, f16_max);
    const float inverse = reciprocal_or_zero(scale);
    const float bias = static_cast<float>(zero) + 0.5F;
    for (int i = 0; i < elements; ++i) {
        codes[i] = static_cast<int8_t>(std::clamp(static_cast<int>(values[i] * inverse + bias), 0, 2 * zero - 1));
    }
    return to_f16(scale);
}

/// Codes 0 to `top`.
template <class Block>
void quantize_with_offset(const float* values, const float* importance, int top, Block& block,
                          int8_t* __restrict codes) {
    if (importance != nullptr) {
        const Weighted<elements> samples(values, importance);
        const Line line = fit_line(samples, top, Offset::any);
        block.scale = to_f16(as_stored_nonzero(line.scale));
        block.offset = to_f16_saturated(line.offset);
        round_to_line(samples, {from_f16(block.scale), from_f16(block.offset)}, top, codes);
        return;
    }
    const Extent extent = extent_of(values, elements);
    const float offset = std::clamp(extent.low, -f16_max, f16_max);
    const float scale = std::clamp((extent.high - offset) / static_cast<float>(top), 0.0F, f16_max);
    const float inverse = reciprocal_or_zero(scale);
    for (int i = 0; i < elements; ++i) {
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): the bytes must be ggml's, and it rounds this way.
        codes[i] = static_cast<int8_t>(std::clamp(static_cast<int>((values[i] - offset) * inverse + 0.5F), 0, top));
    }
    block.scale = to_f16(scale);
    block.offset = to_f16(offset);
}

/// Returns the scale before it is rounded.
float quantize_bytes(const float* values, int8_t* __restrict codes) {
    const float scale = std::min(extent_of(values, elements).magnitude() / 127.0F, f16_max);
    const float inverse = reciprocal_or_zero(scale);
    for (int i = 0; i < elements; ++i) {
        // Ties go away from zero. Adding 0.5 itself would round the float just below 0.5 up.
        const float x = values[i] * inverse;
        codes[i] = static_cast<int8_t>(std::clamp(static_cast<int>(x + std::copysign(0.49999997F, x)), -127, 127));
    }
    return scale;
}

template <class Block>
[[gnu::always_inline]] inline void unpack_scale(const Block& block, Unpacked out) {
    out.scales[0] = out.scales[1] = from_f16(block.scale);
    if constexpr (has_offsets<Block>) out.offsets[0] = out.offsets[1] = from_f16(block.offset);
}

/// Eight codes at a time, in one word. Taking 16 from a 5-bit code sets the upper four bits where bit 4 was clear.
template <bool Centred, class Block>
[[gnu::always_inline]] inline void read_five_bits(const Block& block, int8_t* codes) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
        const uint64_t low = load<uint64_t>(block.low + i % 2 * 8) >> i / 2 * 4 & 0x0f0f0f0f0f0f0f0f;
        const uint64_t high = Centred ? spread_bits(~block.high[i]) * 0xf0 : spread_bits(block.high[i]) * 0x10;
        store(codes + 8 * i, low | high);
    }
}

}  // namespace

static inline void unpack_block(const BlockQ4_0& block, Unpacked out) {
    Nibbles::read(block.codes, out.values);
    add_to_codes<elements>(out.values, -8);
    unpack_scale(block, out);
}

static void encode_block(const float* values, const float* importance, BlockQ4_0& block) {
    int8_t codes[elements];
    block.scale = quantize_centred(values, importance, 8, codes);
    Nibbles::write(codes, block.codes);
}

static inline void unpack_block(const BlockQ4_1& block, Unpacked out) {
    Nibbles::read(block.codes, out.values);
    unpack_scale(block, out);
}

static void encode_block(const float* values, const float* importance, BlockQ4_1& block) {
    int8_t codes[elements];
    quantize_with_offset(values, importance, 15, block, codes);
    Nibbles::write(codes, block.codes);
}

static inline void unpack_block(const BlockQ5_0& block, Unpacked out) {
    read_five_bits<true>(block, out.values);
    unpack_scale(block, out);
}

static void encode_block(const float* values, const float* importance, BlockQ5_0& block) {
    int8_t codes[elements];
    block.scale = quantize_centred(values, importance, 16, codes);
    Nibbles::write(codes, block.low);
    FifthBits::write(codes, block.high);
}

static inline void unpack_block(const BlockQ5_1& block, Unpacked out) {
    read_five_bits<false>(block, out.values);
    unpack_scale(block, out);
}

static void encode_block(const float* values, const float* importance, BlockQ5_1& block) {
    int8_t codes[elements];
    quantize_with_offset(values, importance, 31, block, codes);
    Nibbles::write(codes, block.low);
    FifthBits::write(codes, block.high);
}

static inline void unpack_block(const BlockQ8_0& block, Unpacked out) {
    std::memcpy(out.values, block.codes, elements);
    unpack_scale(block, out);
}

static void encode_block(const float* values, const float* /*importance*/, BlockQ8_0& block) {
    block.scale = to_f16(quantize_bytes(values, block.codes));
}

static inline void unpack_block(const BlockQ8_1& block, Unpacked out) {
    std::memcpy(out.values, block.codes, elements);
    unpack_scale(block, out);
}

static void encode_block(const float* values, const float* /*importance*/, BlockQ8_1& block) {
    const float scale = quantize_bytes(values, block.codes);
    int total = 0;
    for (const int8_t code : block.codes) total += code;
    block.scale = to_f16(scale);
    block.sum = to_f16_saturated(scale * static_cast<float>(total));
}

template struct BlockCodec<BlockQ4_0>;
template struct BlockCodec<BlockQ4_1>;
template struct BlockCodec<BlockQ5_0>;
template struct BlockCodec<BlockQ5_1>;
template struct BlockCodec<BlockQ8_0>;
template struct BlockCodec<BlockQ8_1>;

}  // namespace tenon
