#pragma once

#include <cstdint>

// The blocks of the quantised types, byte for byte as in GGUF files. Data only: files built for different
// instruction sets include this header.
//
// `i` is an element's position in its block. Several fields spread small codes over bytes in the same way, written
// "planes of W bytes": W consecutive elements take the lowest bits of W consecutive bytes, the next W elements take
// the next bits of the same bytes, and when those bytes are full the next W bytes follow.
namespace tenon {

/// The bits of an IEEE half-precision float.
using F16Bits = uint16_t;

/// value = scale * (code - 8)
struct BlockQ4_0 {
    static constexpr int elements = 32;
    F16Bits scale;
    uint8_t codes[16];  ///< 4 bits, planes of 16 bytes
};

/// value = scale * code + offset
struct BlockQ4_1 {
    static constexpr int elements = 32;
    F16Bits scale;
    F16Bits offset;
    uint8_t codes[16];  ///< 4 bits, planes of 16 bytes
};

/// value = scale * (code - 16)
struct BlockQ5_0 {
    static constexpr int elements = 32;
    F16Bits scale;
    uint8_t high[4];  ///< bit 4 of code i is bit i % 8 of byte i / 8
    uint8_t low[16];  ///< bits 0-3, planes of 16 bytes
};

/// value = scale * code + offset
struct BlockQ5_1 {
    static constexpr int elements = 32;
    F16Bits scale;
    F16Bits offset;
    uint8_t high[4];  ///< as in Q5_0
    uint8_t low[16];
};

/// value = scale * code
struct BlockQ8_0 {
    static constexpr int elements = 32;
    F16Bits scale;
    int8_t codes[32];
};

/// value = scale * code
struct BlockQ8_1 {
    static constexpr int elements = 32;
    F16Bits scale;
    F16Bits sum;  ///< of the values
    int8_t codes[32];
};

/// value = scale * group scale * code - min_scale * group min, in 16 groups of 16
struct BlockQ2K {
    static constexpr int elements = 256;
    uint8_t groups[16];  ///< the scale in bits 0-3, the min in bits 4-7
    uint8_t codes[64];   ///< 2 bits, planes of 32 bytes
    F16Bits scale;
    F16Bits min_scale;
};

/// value = scale * (group scale - 32) * (code - 4), in 16 groups of 16
struct BlockQ3K {
    static constexpr int elements = 256;
    uint8_t high[32];        ///< bit 2, planes of 32 bytes
    uint8_t low[64];         ///< bits 0-1, planes of 32 bytes
    uint8_t groups_low[8];   ///< bits 0-3 of the group scales, planes of 8 bytes
    uint8_t groups_high[4];  ///< bits 4-5, planes of 4 bytes
    F16Bits scale;
};

/// value = scale * group scale * code - min_scale * group min, in 8 groups of 32
///
/// Group scales and mins have 6 bits. For g in 0..3:
///   groups[g]      bits 0-5: scale g               bits 6-7: bits 4-5 of scale g + 4
///   groups[g + 4]  bits 0-5: min g                 bits 6-7: bits 4-5 of min g + 4
///   groups[g + 8]  bits 0-3: those of scale g + 4  bits 4-7: bits 0-3 of min g + 4
struct BlockQ4K {
    static constexpr int elements = 256;
    F16Bits scale;
    F16Bits min_scale;
    uint8_t groups[12];
    uint8_t codes[128];  ///< 4 bits, planes of 32 bytes
};

/// Q4_K with a fifth bit in each code.
struct BlockQ5K {
    static constexpr int elements = 256;
    F16Bits scale;
    F16Bits min_scale;
    uint8_t groups[12];
    uint8_t high[32];  ///< bit 4, planes of 32 bytes
    uint8_t low[128];  ///< bits 0-3, planes of 32 bytes
};

/// value = scale * group scale * (code - 32), in 16 groups of 16
struct BlockQ6K {
    static constexpr int elements = 256;
    uint8_t low[128];  ///< bits 0-3, planes of 64 bytes
    uint8_t high[64];  ///< bits 4-5, planes of 32 bytes
    int8_t groups[16];
    F16Bits scale;
};

/// value = scale * code
struct BlockQ8K {
    static constexpr int elements = 256;
    float scale;
    int8_t codes[256];
    int16_t sums[16];  ///< of each 16 codes
};

inline constexpr int8_t iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

/// value = scale * iq4_levels[code]
struct BlockIq4Nl {
    static constexpr int elements = 32;
    F16Bits scale;
    uint8_t codes[16];  ///< 4 bits, planes of 16 bytes
};

/// value = scale * (group scale - 32) * iq4_levels[code], in 8 groups of 32
struct BlockIq4Xs {
    static constexpr int elements = 256;
    F16Bits scale;
    uint8_t groups_high[2];  ///< bits 4-5 of the group scales, in order from the lowest bits
    uint8_t groups_low[4];   ///< bits 0-3, likewise
    uint8_t codes[128];      ///< 4 bits, planes of 16 bytes
};

// In IQ2 and IQ3 a codebook entry gives the magnitudes of 8 or 4 elements, and a bit for each element, lowest
// first, says that it is negative. Where 8 elements have 7 sign bits, the eighth makes the count of negatives even.

/// value = scale / 8 * (2 * group scale + 1) * signed magnitude, in 8 groups of 32
struct BlockIq2Xxs {
    static constexpr int elements = 256;
    struct Group {
        uint8_t entries[4];
        uint8_t signs_and_scale[4];  ///< one word: 4 times 7 sign bits, then the group scale in bits 28-31
    };
    F16Bits scale;
    Group groups[8];
};

/// value = scale / 8 * (2 * group scale + 1) * signed magnitude, in 16 groups of 16
struct BlockIq2Xs {
    static constexpr int elements = 256;
    F16Bits scale;
    uint16_t codes[32];  ///< the entry in bits 0-8, then 7 sign bits
    uint8_t groups[8];   ///< 4 bits, in order from the lowest
};

/// value = scale / 8 * (2 * group scale + 1) * signed magnitude, in 16 groups of 16
struct BlockIq2S {
    static constexpr int elements = 256;
    F16Bits scale;
    uint8_t entries_low[32];
    uint8_t signs[32];
    uint8_t entries_high[8];  ///< bits 8-9, in order from the lowest bits
    uint8_t groups[8];        ///< 4 bits, likewise
};

/// value = scale / 4 * (2 * group scale + 1) * signed magnitude, in 8 groups of 32
struct BlockIq3Xxs {
    static constexpr int elements = 256;
    F16Bits scale;
    uint8_t entries[64];
    uint8_t signs_and_scales[8][4];  ///< as in IQ2_XXS
};

/// value = scale * (2 * group scale + 1) * signed magnitude, in 8 groups of 32
struct BlockIq3S {
    static constexpr int elements = 256;
    F16Bits scale;
    uint8_t entries_low[64];
    uint8_t entries_high[8];  ///< bit 8, in order from the lowest bit
    uint8_t signs[32];
    uint8_t groups[4];  ///< 4 bits, likewise
};

// In IQ1 a codebook entry gives -1, 0 or 1 for 8 elements. A shift is added: 1/8, or -1/8 if its bit is set.

/// value = scale * (2 * group scale + 1) * (entry + shift), in 8 groups of 32
struct BlockIq1S {
    static constexpr int elements = 256;
    F16Bits scale;
    uint8_t entries_low[32];
    uint16_t groups[8];  ///< bits 8-10 of 4 entries, the group scale in bits 12-14, the shift in bit 15
};

/// value = scale * (2 * group scale + 1) * (entry + shift), in 16 groups of 16
struct BlockIq1M {
    static constexpr int elements = 256;
    uint8_t entries_low[32];
    uint8_t entries_high[16];  ///< 4 bits for each entry, in order from the lowest: its bits 8-10, then its shift
    uint8_t groups[4][2];      ///< words of 4 3-bit group scales, then 4 bits of the F16 scale, lowest first
};

/// value = scale * (digit - 1)
///
/// A byte is a fraction of 256 whose base-3 digits are read from the most significant: digit n of byte b is
/// (b * 3^n % 256) * 3 / 256. In each array, consecutive elements take the same digit of consecutive bytes.
struct BlockTq1_0 {
    static constexpr int elements = 256;
    uint8_t first[32];   ///< elements 0-159, 5 digits each
    uint8_t second[16];  ///< elements 160-239, 5 digits each
    uint8_t third[4];    ///< elements 240-255, 4 digits each
    F16Bits scale;
};

/// value = scale * (code - 1)
struct BlockTq2_0 {
    static constexpr int elements = 256;
    uint8_t codes[64];  ///< 2 bits, planes of 32 bytes
    F16Bits scale;
};

/// value = scale if the element's bit is set, else -scale
struct BlockQ1_0 {
    static constexpr int elements = 128;
    F16Bits scale;
    uint8_t positive[16];  ///< bit i % 8 of byte i / 8
};

/// value = scale * (code - 1)
struct BlockQ2_0 {
    static constexpr int elements = 64;
    F16Bits scale;
    uint8_t codes[16];  ///< two bits each, in order from the lowest
};

/// The E2M1 floats, doubled to make them integers.
inline constexpr int8_t fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// value = 2^(exponent - 128) * fp4_levels[code]
struct BlockMxfp4 {
    static constexpr int elements = 32;
    uint8_t exponent;
    uint8_t codes[16];  ///< 4 bits, planes of 16 bytes
};

/// value = group scale / 2 * fp4_levels[code], in 4 groups of 16
struct BlockNvfp4 {
    static constexpr int elements = 64;
    uint8_t groups[4];  ///< E4M3 floats whose sign bit is ignored; 0x7f reads as zero
    uint8_t codes[32];  ///< 4 bits, planes of 8 bytes
};

}  // namespace tenon
