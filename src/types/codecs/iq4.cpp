// IQ4_NL and IQ4_XS: sixteen levels that lie closer together near zero.

#include <array>

#include "types/codecs/bits.h"
#include "types/codecs/block_codec.h"
#include "types/search/scale_fit.h"

namespace tenon {
namespace {

/// The boundaries between levels are multiples of one half, so the nearest level is the same throughout a cell of
/// that width. Cell 0 starts at the lowest level.
constexpr int cells = 2 * (iq4_levels[15] - iq4_levels[0]) + 1;

constexpr int cell_of_level(int level) {
    return 2 * (level - iq4_levels[0]);
}

constexpr std::array<int8_t, cells> nearest_codes = [] {
    std::array<int8_t, cells> codes{};
    int code = 0;
    for (int cell = 0; cell < cells; ++cell) {
        if (code < 15 && 2 * cell >= cell_of_level(iq4_levels[code]) + cell_of_level(iq4_levels[code + 1])) ++code;
        codes[cell] = static_cast<int8_t>(code);
    }
    return codes;
}();

constexpr std::array<float, cells> nearest_levels = [] {
    std::array<float, cells> levels{};
    for (int cell = 0; cell < cells; ++cell) levels[cell] = iq4_levels[nearest_codes[cell]];
    return levels;
}();

struct Iq4Levels {
    static constexpr float lowest = iq4_levels[0];
    static constexpr float highest = iq4_levels[15];

    static Lanes nearest(Lanes x) {
        const Lanes::Mask cell = to_integers(2.0F * (clamp(x, lowest, highest) - lowest));
        return Lanes::Floats{nearest_levels[cell[0]], nearest_levels[cell[1]], nearest_levels[cell[2]],
                             nearest_levels[cell[3]]};
    }
};

constexpr Sweep sweep = {0.82F, 1.2F, 10};

template <size_t Bytes>
void write_levels(int8_t* levels, uint8_t (&field)[Bytes]) {
    for (size_t i = 0; i < 2 * Bytes; ++i) levels[i] = nearest_codes[cell_of_level(levels[i])];
    Planes<4, 16>::write(levels, field);
}

}  // namespace

static inline void unpack_block(const BlockIq4Nl& block, Unpacked out) {
    look_up_nibbles<16>(block.codes, iq4_levels, out.values);
    out.scales[0] = out.scales[1] = from_f16(block.scale);
}

static void encode_block(const float* values, const float* importance, BlockIq4Nl& block) {
    int8_t levels[32];
    block.scale = quantize_scaled(Weighted<32>(values, importance), Iq4Levels{}, levels, sweep);
    write_levels(levels, block.codes);
}

static void unpack_block(const BlockIq4Xs& block, Unpacked out) {
    look_up_nibbles<16>(block.codes, iq4_levels, out.values);
    int8_t groups[8];
    Planes<4, 1>::read(block.groups_low, groups);
    Planes<2, 1, 4>::read(block.groups_high, groups);
    const float scale = from_f16(block.scale);
    for (int g = 0; g < 8; ++g) out.scales[2 * g] = out.scales[2 * g + 1] = scale * static_cast<float>(groups[g] - 32);
}

static void encode_block(const float* values, const float* importance, BlockIq4Xs& block) {
    int8_t levels[256];
    int8_t groups[8];
    block.scale =
        quantize_grouped(Weighted<256>(values, importance), 32, Iq4Levels{}, sweep, Integers(-32, 31), groups, levels);
    write_levels(levels, block.codes);
    add_to_codes<8>(groups, 32);
    Planes<4, 1>::write(groups, block.groups_low);
    Planes<2, 1, 4>::write(groups, block.groups_high);
}

template struct BlockCodec<BlockIq4Nl>;
template struct BlockCodec<BlockIq4Xs>;

}  // namespace tenon
