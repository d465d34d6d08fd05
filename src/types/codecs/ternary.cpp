// TQ1_0, TQ2_0, Q2_0 and Q1_0, for models that were trained with weights of -1, 0 and 1, or of -1 and 1. Such weights
// are stored exactly.

#include <cmath>

#include "base/arithmetic.h"
#include "types/codecs/bits.h"
#include "types/codecs/block_codec.h"
#include "types/search/scale_fit.h"

namespace tenon {
namespace {

/// Sets digits of 0, 1 and 2.
template <int elements>
F16Bits quantize_ternary(const float* values, const float* importance, int8_t* __restrict digits) {
    if (importance != nullptr) {
        const F16Bits scale = quantize_scaled(Weighted<elements>(values, importance), Integers(-1, 1), digits);
        add_to_codes<elements>(digits, 1);
        return scale;
    }
    const float scale = std::min(extent_of(values, elements).magnitude(), f16_max);
    const float inverse = reciprocal_or_zero(scale);
    for (int i = 0; i < elements; ++i) {
        const float x = values[i] * inverse;
        digits[i] = static_cast<int8_t>(static_cast<int>(x > -0.5F) + static_cast<int>(x >= 0.5F));
    }
    return to_f16(scale);
}

template <int Digits, size_t Bytes>
void read_digits(const uint8_t (&field)[Bytes], int8_t* __restrict values) {
    uint8_t fractions[Bytes];
    std::memcpy(fractions, field, Bytes);
    for (int digit = 0; digit < Digits; ++digit, values += Bytes) {
        for (size_t i = 0; i < Bytes; ++i) {
            values[i] =
                static_cast<int8_t>(static_cast<int>(fractions[i] > 170) - static_cast<int>(fractions[i] <= 85));
            fractions[i] *= 3;
        }
    }
}

template <int Digits, size_t Bytes>
void write_digits(const int8_t* __restrict digits, uint8_t (&field)[Bytes]) {
    constexpr int places[] = {81, 27, 9, 3, 1};
    for (size_t i = 0; i < Bytes; ++i) {
        int number = 0;
#pragma GCC unroll 5
        for (int digit = 0; digit < Digits; ++digit) number += digits[digit * Bytes + i] * places[digit];
        // Reading truncates, so the fraction must not fall short.
        field[i] = divide_up(number * 256, 243);
    }
}

}  // namespace

static void unpack_block(const BlockTq1_0& block, Unpacked out) {
    read_digits<5>(block.first, out.values);
    read_digits<5>(block.second, out.values + 160);
    read_digits<4>(block.third, out.values + 240);
    std::fill_n(out.scales, 16, from_f16(block.scale));
}

static void encode_block(const float* values, const float* importance, BlockTq1_0& block) {
    int8_t digits[BlockTq1_0::elements];
    block.scale = quantize_ternary<BlockTq1_0::elements>(values, importance, digits);
    write_digits<5>(digits, block.first);
    write_digits<5>(digits + 160, block.second);
    write_digits<4>(digits + 240, block.third);
}

static void unpack_block(const BlockTq2_0& block, Unpacked out) {
    Planes<2, 32>::read(block.codes, out.values);
    add_to_codes<BlockTq2_0::elements>(out.values, -1);
    std::fill_n(out.scales, 16, from_f16(block.scale));
}

static void encode_block(const float* values, const float* importance, BlockTq2_0& block) {
    int8_t digits[BlockTq2_0::elements];
    block.scale = quantize_ternary<BlockTq2_0::elements>(values, importance, digits);
    Planes<2, 32>::write(digits, block.codes);
}

static void unpack_block(const BlockQ2_0& block, Unpacked out) {
    Planes<2, 1>::read(block.codes, out.values);
    add_to_codes<BlockQ2_0::elements>(out.values, -1);
    std::fill_n(out.scales, 4, from_f16(block.scale));
}

static void encode_block(const float* values, const float* importance, BlockQ2_0& block) {
    int8_t digits[BlockQ2_0::elements];
    block.scale = quantize_ternary<BlockQ2_0::elements>(values, importance, digits);
    Planes<2, 1>::write(digits, block.codes);
}

static void unpack_block(const BlockQ1_0& block, Unpacked out) {
    // Every byte starts as -1, and a set bit turns 0xff into 0x01.
    for (int i = 0; i < 16; ++i) store(out.values + 8 * i, ~(spread_bits(block.positive[i]) * 0xfe));
    std::fill_n(out.scales, 8, from_f16(block.scale));
}

static void encode_block(const float* values, const float* importance, BlockQ1_0& block) {
    // The best scale is the mean magnitude.
    float weights[BlockQ1_0::elements];
    normalize_importance(importance, BlockQ1_0::elements, weights);
    Projection signs;
    int8_t positive[BlockQ1_0::elements];
    for (int i = 0; i < BlockQ1_0::elements; ++i) {
        signs.xq += weights[i] * std::abs(values[i]);
        signs.qq += weights[i];
        positive[i] = static_cast<int8_t>(values[i] >= 0);
    }
    block.scale = to_f16_saturated(signs.best_scale());
    Planes<1, 1>::write(positive, block.positive);
}

template struct BlockCodec<BlockTq1_0>;
template struct BlockCodec<BlockTq2_0>;
template struct BlockCodec<BlockQ2_0>;
template struct BlockCodec<BlockQ1_0>;

}  // namespace tenon
