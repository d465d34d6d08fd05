// IQ1, IQ2 and IQ3: runs of 4 or 8 elements are entries of a codebook.

#include <array>
#include <bit>

#include "types/codebooks.h"
#include "types/codecs/bits.h"
#include "types/codecs/block_codec.h"
#include "types/search/codebook_fit.h"

namespace tenon {
namespace {

constexpr int elements = 256;
constexpr int octets = elements / 8;
constexpr uint64_t ones = 0x0101010101010101;

/// By what a type's stored scale is divided to give that of the codebook's integers.
constexpr float iq1_unit = 8;
constexpr float iq2_unit = 8;
constexpr float iq3_xxs_unit = 4;
constexpr float iq3_s_unit = 1;

constexpr std::array<uint8_t, 128> with_parity = [] {
    std::array<uint8_t, 128> signs{};
    for (unsigned bits = 0; bits < 128; ++bits) signs[bits] = bits | (std::popcount(bits) % 2) << 7;
    return signs;
}();

/// Negates bytes within one word. No magnitude is zero, so adding the 1 never carries into a neighbour.
uint64_t with_signs(uint64_t magnitudes, uint8_t signs) {
    const uint64_t negative = spread_bits(signs);
    return (magnitudes ^ negative * 0xff) + negative;
}

/// Adds 1 or -1 to each byte of an IQ1 entry. Flipping the top bits first keeps borrows inside each byte.
uint64_t with_shift(int entry, bool down) {
    const uint64_t biased = load<uint64_t>(iq1_codebook.entries[entry]) ^ ones * 0x80;
    return (biased + ones - static_cast<uint64_t>(down) * (2 * ones)) ^ ones * 0x80;
}

template <int Size>
uint64_t two_entries(const Codebook<Size, 4>& book, int first, int second) {
    return load<uint32_t>(book.entries[first]) | uint64_t{load<uint32_t>(book.entries[second])} << 32;
}

/// Field `index` of those with `Bits` bits, in order from the lowest bits.
template <int Bits>
int field(const uint8_t* bytes, int index) {
    return bytes[index * Bits / 8] >> (index * Bits % 8) & ((1 << Bits) - 1);
}

/// `group_scale(g)` is the stored number for each of `Groups` groups.
template <int Groups, class GroupScale>
void unpack_scales(F16Bits stored, float unit, GroupScale group_scale, float* __restrict scales) {
    const float scale = from_f16(stored) / unit;
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) scales[i] = scale * static_cast<float>(2 * group_scale(i * Groups / 16) + 1);
}

uint8_t seven_signs(const uint8_t* word, int octet) {
    return with_parity[load<uint32_t>(word) >> 7 * octet & 127];
}

void write_signs_and_scale(const CodebookCodes& codes, int group, uint8_t* word) {
    uint32_t bits = static_cast<uint32_t>(codes.groups[group]) << 28;
    for (int i = 0; i < 4; ++i) bits |= (codes.negative[4 * group + i] & 127U) << 7 * i;
    store(word, bits);
}

/// Stores the entries' low bytes, and the `Bits` bits above them apart.
template <int Bits, size_t Count, size_t HighBytes>
void write_entries(const uint16_t* entries, uint8_t (&low)[Count], uint8_t (&high)[HighBytes]) {
    int8_t upper[Count];
    for (size_t i = 0; i < Count; ++i) {
        low[i] = entries[i] & 0xff;
        upper[i] = static_cast<int8_t>(entries[i] >> 8);
    }
    Planes<Bits, 1>::write(upper, high);
}

/// Built on first use, as most processes only decode.
template <const auto& book>
const CodebookIndex& index_of() {
    static const CodebookIndex index(book);
    return index;
}

struct Encoded : CodebookCodes {
    Encoded(const float* values, const float* importance, const CodebookFormat& format, float unit)
        : CodebookCodes(), scale(quantize_with_codebook(Weighted<elements>(values, importance), format, unit, *this)) {}

    F16Bits scale;
};

}  // namespace

static void unpack_block(const BlockIq2Xxs& block, Unpacked out) {
    for (int g = 0; g < 8; ++g) {
        const BlockIq2Xxs::Group& group = block.groups[g];
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            const auto magnitudes = load<uint64_t>(iq2_xxs_codebook.entries[group.entries[i]]);
            store(out.values + 32 * g + 8 * i, with_signs(magnitudes, seven_signs(group.signs_and_scale, i)));
        }
    }
    unpack_scales<8>(
        block.scale, iq2_unit, [&](int g) { return block.groups[g].signs_and_scale[3] >> 4; }, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockIq2Xxs& block) {
    const Encoded codes(values, importance, {index_of<iq2_xxs_codebook>(), Freedom::even_signs, 32, 16}, iq2_unit);
    block.scale = codes.scale;
    for (int g = 0; g < 8; ++g) {
        std::copy_n(codes.entries + 4 * g, 4, block.groups[g].entries);
        write_signs_and_scale(codes, g, block.groups[g].signs_and_scale);
    }
}

static void unpack_block(const BlockIq2Xs& block, Unpacked out) {
    for (int i = 0; i < octets; ++i) {
        const auto magnitudes = load<uint64_t>(iq2_xs_codebook.entries[block.codes[i] % 512]);
        store(out.values + 8 * i, with_signs(magnitudes, with_parity[block.codes[i] / 512]));
    }
    unpack_scales<16>(
        block.scale, iq2_unit, [&](int g) { return field<4>(block.groups, g); }, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockIq2Xs& block) {
    const Encoded codes(values, importance, {index_of<iq2_xs_codebook>(), Freedom::even_signs, 16, 16}, iq2_unit);
    block.scale = codes.scale;
    for (int i = 0; i < octets; ++i) block.codes[i] = codes.entries[i] + 512 * (codes.negative[i] & 127);
    Planes<4, 1>::write(codes.groups, block.groups);
}

static void unpack_block(const BlockIq2S& block, Unpacked out) {
#pragma GCC unroll 4
    for (int i = 0; i < octets; ++i) {
        const int entry = block.entries_low[i] + 256 * field<2>(block.entries_high, i);
        store(out.values + 8 * i, with_signs(load<uint64_t>(iq2_s_codebook.entries[entry]), block.signs[i]));
    }
    unpack_scales<16>(
        block.scale, iq2_unit, [&](int g) { return field<4>(block.groups, g); }, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockIq2S& block) {
    const Encoded codes(values, importance, {index_of<iq2_s_codebook>(), Freedom::signs, 16, 16}, iq2_unit);
    block.scale = codes.scale;
    write_entries<2>(codes.entries, block.entries_low, block.entries_high);
    std::copy_n(codes.negative, octets, block.signs);
    Planes<4, 1>::write(codes.groups, block.groups);
}

static void unpack_block(const BlockIq3Xxs& block, Unpacked out) {
#pragma GCC unroll 4
    for (int i = 0; i < octets; ++i) {
        const uint64_t magnitudes = two_entries(iq3_xxs_codebook, block.entries[2 * i], block.entries[2 * i + 1]);
        store(out.values + 8 * i, with_signs(magnitudes, seven_signs(block.signs_and_scales[i / 4], i % 4)));
    }
    unpack_scales<8>(
        block.scale, iq3_xxs_unit, [&](int g) { return block.signs_and_scales[g][3] >> 4; }, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockIq3Xxs& block) {
    const Encoded codes(values, importance, {index_of<iq3_xxs_codebook>(), Freedom::even_signs, 32, 16}, iq3_xxs_unit);
    block.scale = codes.scale;
    std::copy_n(codes.entries, 2 * octets, block.entries);
    for (int g = 0; g < 8; ++g) write_signs_and_scale(codes, g, block.signs_and_scales[g]);
}

static void unpack_block(const BlockIq3S& block, Unpacked out) {
    const auto entry = [&](int i) { return block.entries_low[i] + 256 * field<1>(block.entries_high, i); };
#pragma GCC unroll 4
    for (int i = 0; i < octets; ++i) {
        store(out.values + 8 * i,
              with_signs(two_entries(iq3_s_codebook, entry(2 * i), entry(2 * i + 1)), block.signs[i]));
    }
    unpack_scales<8>(
        block.scale, iq3_s_unit, [&](int g) { return field<4>(block.groups, g); }, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockIq3S& block) {
    const Encoded codes(values, importance, {index_of<iq3_s_codebook>(), Freedom::signs, 32, 16}, iq3_s_unit);
    block.scale = codes.scale;
    write_entries<1>(codes.entries, block.entries_low, block.entries_high);
    std::copy_n(codes.negative, octets, block.signs);
    Planes<4, 1>::write(codes.groups, block.groups);
}

static void unpack_block(const BlockIq1S& block, Unpacked out) {
#pragma GCC unroll 4
    for (int i = 0; i < octets; ++i) {
        const int group = block.groups[i / 4];
        store(out.values + 8 * i, with_shift(block.entries_low[i] + 256 * (group >> i % 4 * 3 & 7), group >= 0x8000));
    }
    unpack_scales<8>(
        block.scale, iq1_unit, [&](int g) { return block.groups[g] >> 12 & 7; }, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockIq1S& block) {
    const Encoded codes(values, importance, {index_of<iq1_codebook>(), Freedom::group_shift, 32, 8}, iq1_unit);
    block.scale = codes.scale;
    for (int g = 0; g < 8; ++g) block.groups[g] = codes.groups[g] << 12 | codes.negative[4 * g] << 15;
    for (int i = 0; i < octets; ++i) {
        block.entries_low[i] = codes.entries[i] & 0xff;
        block.groups[i / 4] |= codes.entries[i] / 256 << i % 4 * 3;
    }
}

static void unpack_block(const BlockIq1M& block, Unpacked out) {
#pragma GCC unroll 4
    for (int i = 0; i < octets; ++i) {
        const int high = field<4>(block.entries_high, i);
        store(out.values + 8 * i, with_shift(block.entries_low[i] + 256 * (high & 7), high >= 8));
    }
    F16Bits scale = 0;
    for (int word = 0; word < 4; ++word) scale |= block.groups[word][1] / 16 << 4 * word;
    unpack_scales<16>(
        scale, iq1_unit, [&](int g) { return load<uint16_t>(block.groups[g / 4]) >> g % 4 * 3 & 7; }, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockIq1M& block) {
    Encoded codes(values, importance, {index_of<iq1_codebook>(), Freedom::entry_shift, 16, 8}, iq1_unit);
    for (int i = 0; i < octets; ++i) codes.entries[i] |= codes.negative[i] << 11;
    write_entries<4>(codes.entries, block.entries_low, block.entries_high);
    for (int word = 0; word < 4; ++word) {
        int bits = (codes.scale >> 4 * word & 15) << 12;
        for (int g = 0; g < 4; ++g) bits |= codes.groups[4 * word + g] << 3 * g;
        store(block.groups[word], static_cast<uint16_t>(bits));
    }
}

template struct BlockCodec<BlockIq1S>;
template struct BlockCodec<BlockIq1M>;
template struct BlockCodec<BlockIq2Xxs>;
template struct BlockCodec<BlockIq2Xs>;
template struct BlockCodec<BlockIq2S>;
template struct BlockCodec<BlockIq3Xxs>;
template struct BlockCodec<BlockIq3S>;

}  // namespace tenon
