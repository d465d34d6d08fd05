#pragma once

#include "backends/cuda/module/kernels/unpack_common.cuh"

// The unpack steps of the types with codebooks, with digits or with one or two bits, and of NVFP4.
namespace tenon::cuda {

/// The entries of types/codebooks.h, four elements to a word.
struct Codebooks {
    uint32_t iq1[2048][2];
    uint32_t iq2_xxs[256][2];
    uint32_t iq2_xs[512][2];
    uint32_t iq2_s[1024][2];
    uint32_t iq3_xxs[256];
    uint32_t iq3_s[512];
};

/// Filled by `enqueue_codebooks`.
static __device__ Codebooks codebooks;

/// Field `index` of those with `Bits` bits, in order from the lowest bits.
template <int Bits>
__device__ int bit_field(const uint8_t* bytes, int index) {
    return bytes[index * Bits / 8] >> index * Bits % 8 & ((1 << Bits) - 1);
}

/// `word(i)` gives word i.
template <class Word>
__device__ Codes make_codes(Word word) {
    Codes codes;
#pragma unroll
    for (int i = 0; i < 8; ++i) codes[i] = word(i);
    return codes;
}

/// No magnitude is zero, so adding the 1 never carries into a neighbour.
__device__ inline Codes with_signs(const Codes& magnitudes, uint32_t signs) {
    return make_codes([&](int i) {
        const uint32_t negative = spread_four_bits(signs >> 4 * i);
        return (magnitudes[i] ^ negative * 0xff) + negative;
    });
}

/// From four times seven signs, which `seven(i)` has in its lowest bits, to four times eight.
template <class Seven>
__device__ uint32_t with_parity(Seven seven) {
    uint32_t signs = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const uint32_t bits = seven(i) & 127;
        signs |= (bits | __popc(bits) % 2 << 7) << 8 * i;
    }
    return signs;
}

__device__ inline Unit with_odd_scales(const Codes& codes, float scale, int first_group, int second_group) {
    return {codes, {scale * (2 * first_group + 1), scale * (2 * second_group + 1)}, {0, 0}};
}

/// For IQ2_XXS and IQ3_XXS.
__device__ inline Unit with_signs_and_scale(const Codes& magnitudes, uint32_t word, float scale) {
    const auto group = static_cast<int>(word >> 28);
    return with_odd_scales(with_signs(magnitudes, with_parity([=](int i) { return word >> 7 * i; })), scale, group,
                           group);
}

__device__ inline Unit unpack(const BlockIq2Xxs& block, int unit) {
    const auto words = load_words<BlockIq2Xxs, 2>(&block.groups[unit]);
    const Codes magnitudes = make_codes([&](int i) { return codebooks.iq2_xxs[words[0] >> i / 2 * 8 & 255][i % 2]; });
    return with_signs_and_scale(magnitudes, words[1], widen_f16(block.scale) / 8);
}

__device__ inline Unit unpack(const BlockIq2Xs& block, int unit) {
    const uint16_t* const own = &block.codes[4 * unit];
    const Codes magnitudes = make_codes([&](int i) { return codebooks.iq2_xs[own[i / 2] % 512][i % 2]; });
    return with_odd_scales(with_signs(magnitudes, with_parity([=](int i) { return own[i] / 512U; })),
                           widen_f16(block.scale) / 8, block.groups[unit] & 15, block.groups[unit] >> 4);
}

__device__ inline Unit unpack(const BlockIq2S& block, int unit) {
    const Codes magnitudes = make_codes([&](int i) {
        const int octet = 4 * unit + i / 2;
        return codebooks.iq2_s[block.entries_low[octet] + 256 * bit_field<2>(block.entries_high, octet)][i % 2];
    });
    return with_odd_scales(with_signs(magnitudes, load_words<BlockIq2S, 1>(&block.signs[4 * unit])[0]),
                           widen_f16(block.scale) / 8, block.groups[unit] & 15, block.groups[unit] >> 4);
}

__device__ inline Unit unpack(const BlockIq3Xxs& block, int unit) {
    const auto entries = load_words<BlockIq3Xxs, 2>(&block.entries[8 * unit]);
    const Codes magnitudes = make_codes([&](int i) { return codebooks.iq3_xxs[entries[i / 4] >> i % 4 * 8 & 255]; });
    return with_signs_and_scale(magnitudes, load_words<BlockIq3Xxs, 1>(block.signs_and_scales[unit])[0],
                                widen_f16(block.scale) / 4);
}

__device__ inline Unit unpack(const BlockIq3S& block, int unit) {
    const auto low = load_words<BlockIq3S, 2>(&block.entries_low[8 * unit]);
    const uint32_t high = block.entries_high[unit];
    const Codes magnitudes =
        make_codes([&](int i) { return codebooks.iq3_s[(low[i / 4] >> i % 4 * 8 & 255) | (high >> i & 1) << 8]; });
    const int group = bit_field<4>(block.groups, unit);
    return with_odd_scales(with_signs(magnitudes, load_words<BlockIq3S, 1>(&block.signs[4 * unit])[0]),
                           widen_f16(block.scale), group, group);
}

/// Adds 1 or -1 to each byte of a word of an IQ1 entry. Flipping the top bits first keeps borrows inside each byte.
__device__ inline uint32_t shifted_entry(int entry, int word, bool down) {
    const uint32_t biased = codebooks.iq1[entry][word] ^ 0x80808080U;
    return (down ? biased - 0x01010101U : biased + 0x01010101U) ^ 0x80808080U;
}

__device__ inline Unit unpack(const BlockIq1S& block, int unit) {
    const int bits = block.groups[unit];
    const Codes codes = make_codes([&](int i) {
        return shifted_entry(block.entries_low[4 * unit + i / 2] + 256 * (bits >> i / 2 * 3 & 7), i % 2,
                             bits >= 0x8000);
    });
    return with_odd_scales(codes, widen_f16(block.scale) / 8, bits >> 12 & 7, bits >> 12 & 7);
}

__device__ inline Unit unpack(const BlockIq1M& block, int unit) {
    const Codes codes = make_codes([&](int i) {
        const int high = bit_field<4>(block.entries_high, 4 * unit + i / 2);
        return shifted_entry(block.entries_low[4 * unit + i / 2] + 256 * (high & 7), i % 2, high >= 8);
    });
    uint32_t scale = 0;
#pragma unroll
    for (int word = 0; word < 4; ++word) scale |= block.groups[word][1] / 16 << 4 * word;
    const int groups = at<uint16_t>(block.groups[unit / 2]) >> unit % 2 * 6;
    return with_odd_scales(codes, widen_f16(scale) / 8, groups & 7, groups >> 3 & 7);
}

/// Digit `digit` of each of four bytes. Even and odd bytes are taken apart, so that each has 16 bits to grow in.
__device__ inline uint32_t ternary_digits(uint32_t bytes, int digit) {
    const auto power = static_cast<uint32_t>(0x511b090301ULL >> 8 * digit & 255);
    const auto of_two = [=](uint32_t two) { return ((two & 0x00ff00ffU) * power & 0x00ff00ffU) * 3 & 0x03000300U; };
    return of_two(bytes) >> 8 | of_two(bytes >> 8);
}

__device__ inline Unit unpack(const BlockTq1_0& block, int unit) {
    const Codes digits = make_codes([&](int i) {
        const int first = unit * unit_elements + 4 * i;
        const uint8_t* const bytes = first < 160   ? &block.first[first % 32]
                                     : first < 240 ? &block.second[first % 16]
                                                   : block.third;
        const int digit = first < 160 ? unit : first < 240 ? (first - 160) / 16 : i % 4;
        return ternary_digits(load_words<BlockTq1_0, 1>(bytes)[0], digit);
    });
    return centred(digits, 1, widen_f16(block.scale), widen_f16(block.scale));
}

__device__ inline Unit unpack(const BlockTq2_0& block, int unit) {
    return centred(load_plane<BlockTq2_0, 2>(block.codes, unit), 1, widen_f16(block.scale), widen_f16(block.scale));
}

__device__ inline Unit unpack(const BlockQ1_0& block, int unit) {
    const uint32_t bits = load_words<BlockQ1_0, 1>(&block.positive[4 * unit])[0];
    // Every byte starts as -1, and a set bit turns 0xff into 0x01.
    return with_line(make_codes([=](int i) { return ~(spread_four_bits(bits >> 4 * i) * 0xfe); }),
                     widen_f16(block.scale));
}

__device__ inline Unit unpack(const BlockQ2_0& block, int unit) {
    const Codes codes = make_codes([&](int i) {
        const uint32_t byte = block.codes[8 * unit + i];
        return (byte | byte << 6 | byte << 12 | byte << 18) & 0x03030303U;
    });
    return centred(codes, 1, widen_f16(block.scale), widen_f16(block.scale));
}

__device__ inline Unit unpack(const BlockNvfp4& block, int unit) {
    const auto scale_of = [](int code) {
        const int exponent = code / 8 % 16;
        const int significand = code % 8 + (exponent > 0 ? 8 : 0);
        return code == 0x7f ? 0 : static_cast<float>(significand << std::max(exponent, 1)) * 0x1p-11F;
    };
    // Its planes are half as wide as those that this reads.
    const Codes wide = load_levels<BlockNvfp4>(&block.codes[16 * unit]);
    return {{wide[0], wide[1], wide[4], wide[5], wide[2], wide[3], wide[6], wide[7]},
            {scale_of(block.groups[2 * unit]), scale_of(block.groups[2 * unit + 1])},
            {0, 0}};
}

}  // namespace tenon::cuda
