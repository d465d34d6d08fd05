// The K types: blocks of 256 in groups, each with a small integer multiple of the block's scale.

#include "types/codecs/bits.h"
#include "types/codecs/block_codec.h"
#include "types/search/offset_fit.h"
#include "types/search/scale_fit.h"

namespace tenon {
namespace {

constexpr int elements = 256;

void unpack_group_scales(F16Bits block_scale, const int8_t* __restrict groups, int zero, float* __restrict scales) {
    const float scale = from_f16(block_scale);
    for (int i = 0; i < 16; ++i) scales[i] = scale * static_cast<float>(groups[i] - zero);
}

/// The scales and mins of Q4_K and Q5_K.
template <class Block>
void unpack_lines(const Block& block, Unpacked out) {
    const float scale = from_f16(block.scale);
    const float min_scale = from_f16(block.min_scale);
    const auto set = [&](int group, int group_scale, int group_min) {
        out.scales[2 * group] = out.scales[2 * group + 1] = scale * static_cast<float>(group_scale);
        out.offsets[2 * group] = out.offsets[2 * group + 1] = -(min_scale * static_cast<float>(group_min));
    };
    for (int g = 0; g < 4; ++g) {
        const int scales = block.groups[g];
        const int mins = block.groups[g + 4];
        const int rest = block.groups[g + 8];
        set(g, scales & 63, mins & 63);
        set(g + 4, (scales >> 6) * 16 + (rest & 15), (mins >> 6) * 16 + (rest >> 4));
    }
}

template <class Block>
void quantize_lines(const float* values, const float* importance, int top, Block& block, int8_t* codes) {
    const GroupedLines lines = quantize_grouped_lines(Weighted<elements>(values, importance), 32, top, 63, codes);
    block.scale = lines.scale;
    block.min_scale = lines.min_scale;
    for (int g = 0; g < 4; ++g) {
        block.groups[g] = lines.scales[g] + lines.scales[g + 4] / 16 * 64;
        block.groups[g + 4] = lines.mins[g] + lines.mins[g + 4] / 16 * 64;
        block.groups[g + 8] = lines.scales[g + 4] % 16 + lines.mins[g + 4] % 16 * 16;
    }
}

/// Codes 0 to 2 * `zero` - 1, and group scales from -`group_limit` up to just below `group_limit`.
F16Bits quantize_centred(const float* values, const float* importance, int zero, int group_limit, int8_t* groups,
                         int8_t* codes) {
    const Integers levels(-zero, zero - 1);
    const F16Bits scale =
        quantize_grouped(Weighted<elements>(values, importance), 16, levels, default_sweep(levels.highest),
                         Integers(-group_limit, group_limit - 1), groups, codes);
    add_to_codes<elements>(codes, zero);
    return scale;
}

}  // namespace

static void unpack_block(const BlockQ2K& block, Unpacked out) {
    Planes<2, 32>::read(block.codes, out.values);
    int8_t groups[32];
    Planes<4, 16>::read(block.groups, groups);
    unpack_group_scales(block.scale, groups, 0, out.scales);
    unpack_group_scales(block.min_scale ^ 0x8000, groups + 16, 0, out.offsets);
}

static void encode_block(const float* values, const float* importance, BlockQ2K& block) {
    int8_t codes[elements];
    const GroupedLines lines = quantize_grouped_lines(Weighted<elements>(values, importance), 16, 3, 15, codes);
    Planes<2, 32>::write(codes, block.codes);
    for (int g = 0; g < 16; ++g) block.groups[g] = lines.scales[g] + 16 * lines.mins[g];
    block.scale = lines.scale;
    block.min_scale = lines.min_scale;
}

static void unpack_block(const BlockQ3K& block, Unpacked out) {
    Planes<2, 32>::read(block.low, out.values);
    Planes<1, 32, 2>::read(block.high, out.values);
    add_to_codes<elements>(out.values, -4);
    int8_t groups[16];
    Planes<4, 8>::read(block.groups_low, groups);
    Planes<2, 4, 4>::read(block.groups_high, groups);
    unpack_group_scales(block.scale, groups, 32, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockQ3K& block) {
    int8_t codes[elements];
    int8_t groups[16];
    block.scale = quantize_centred(values, importance, 4, 32, groups, codes);
    Planes<2, 32>::write(codes, block.low);
    Planes<1, 32, 2>::write(codes, block.high);
    add_to_codes<16>(groups, 32);
    Planes<4, 8>::write(groups, block.groups_low);
    Planes<2, 4, 4>::write(groups, block.groups_high);
}

static void unpack_block(const BlockQ4K& block, Unpacked out) {
    Planes<4, 32>::read(block.codes, out.values);
    unpack_lines(block, out);
}

static void encode_block(const float* values, const float* importance, BlockQ4K& block) {
    int8_t codes[elements];
    quantize_lines(values, importance, 15, block, codes);
    Planes<4, 32>::write(codes, block.codes);
}

static void unpack_block(const BlockQ5K& block, Unpacked out) {
    Planes<4, 32>::read(block.low, out.values);
    Planes<1, 32, 4>::read(block.high, out.values);
    unpack_lines(block, out);
}

static void encode_block(const float* values, const float* importance, BlockQ5K& block) {
    int8_t codes[elements];
    quantize_lines(values, importance, 31, block, codes);
    Planes<4, 32>::write(codes, block.low);
    Planes<1, 32, 4>::write(codes, block.high);
}

static void unpack_block(const BlockQ6K& block, Unpacked out) {
    Planes<4, 64>::read(block.low, out.values);
    Planes<2, 32, 4>::read(block.high, out.values);
    add_to_codes<elements>(out.values, -32);
    unpack_group_scales(block.scale, block.groups, 0, out.scales);
}

static void encode_block(const float* values, const float* importance, BlockQ6K& block) {
    int8_t codes[elements];
    block.scale = quantize_centred(values, importance, 32, 128, block.groups, codes);
    Planes<4, 64>::write(codes, block.low);
    Planes<2, 32, 4>::write(codes, block.high);
}

template <>
inline constexpr float value_limit<BlockQ8K> = 0x1p127F;

static void unpack_block(const BlockQ8K& block, Unpacked out) {
    std::memcpy(out.values, block.codes, elements);
    std::fill_n(out.scales, 16, block.scale);
}

/// This type holds activations, so it is encoded with no search.
static void encode_block(const float* values, const float* /*importance*/, BlockQ8K& block) {
    const float extreme = first_extreme(values, elements);
    const float inverse = std::abs(extreme) > 0x1p-119F ? -127.0F / extreme : 0.0F;
    block.scale = reciprocal_or_zero(inverse);
    for (int i = 0; i < elements; i += Lanes::count)
        store_codes(round(Lanes::load(values + i) * inverse), block.codes + i);
    for (int g = 0; g < 16; ++g) {
        int total = 0;
        for (int i = 0; i < 16; ++i) total += block.codes[16 * g + i];
        block.sums[g] = static_cast<int16_t>(total);
    }
}

template struct BlockCodec<BlockQ2K>;
template struct BlockCodec<BlockQ3K>;
template struct BlockCodec<BlockQ4K>;
template struct BlockCodec<BlockQ5K>;
template struct BlockCodec<BlockQ6K>;
template struct BlockCodec<BlockQ8K>;

}  // namespace tenon
