// MXFP4 and NVFP4: 4-bit floats with an 8-bit scale.
//
// Without importance weights the scale follows from the largest value by each format's own rule. With them, the
// neighbouring scales are tried too.

#include <array>
#include <bit>
#include <cmath>

#include "types/codecs/bits.h"
#include "types/codecs/block_codec.h"
#include "types/search/scale_fit.h"

namespace tenon {
namespace {

/// Sums `step(k)` over the boundaries between levels k and k + 1 that the magnitude exceeds. Ties go towards zero.
template <class Step>
Lanes climb(Lanes magnitude, float scale, Step step) {
    Lanes total;
#pragma GCC unroll 7
    for (int k = 0; k < 7; ++k) {
        const float boundary = 0.5F * static_cast<float>(fp4_levels[k] + fp4_levels[k + 1]) * scale;
        total += select(magnitude > boundary, step(k), 0.0F);
    }
    return total;
}

struct Fp4Levels {
    static Lanes nearest(Lanes x) {
        const Lanes level =
            climb(abs(x), 1, [](int k) { return static_cast<float>(fp4_levels[k + 1] - fp4_levels[k]); });
        return select(x < 0.0F, 0.0F - level, level);
    }
};

void round_to_codes(const float* values, int count, float scale, int8_t* codes) {
    for (int i = 0; i < count; i += Lanes::count) {
        const Lanes x = Lanes::load(values + i);
        const Lanes index = scale > 0 ? climb(abs(x), scale, [](int) { return 1.0F; }) : 0.0F;
        store_codes(index + select((x < 0.0F) & (index > 0.0F), 8.0F, 0.0F), codes + i);
    }
}

/// The scale code from `first` to `last` with the least error.
template <int Count>
int best_scale_code(const float* values, const float* importance, int first, int last, float (*scale_of)(int)) {
    // Errors are measured in units of the largest value, as MXFP4's values may be too large to square.
    const float unit = reciprocal_or_zero(extent_of(values, Count).magnitude());
    float scaled[Count];
    for (int i = 0; i < Count; ++i) scaled[i] = values[i] * unit;
    const Weighted<Count> samples(scaled, importance);
    int best = first;
    float least = INFINITY;
    for (int code = first; code <= last; ++code) {
        if (const float error = error_at(samples, Fp4Levels{}, scale_of(code) * unit); error < least) {
            least = error;
            best = code;
        }
    }
    return best;
}

float mx_scale(int exponent) {
    // The two lowest powers are subnormal.
    return std::bit_cast<float>(exponent >= 2 ? (exponent - 1) << 23 : 1 << (21 + exponent));
}

constexpr int nv_largest = 0x7e;

constexpr std::array<float, 256> nv_scales = [] {
    std::array<float, 256> scales{};
    for (int code = 0; code < 256; ++code) {
        const int exponent = code / 8 % 16;
        const int significand = code % 8 + (exponent > 0 ? 8 : 0);
        scales[code] = code == nv_largest + 1 ? 0 : static_cast<float>(significand << std::max(exponent, 1)) * 0x1p-11F;
    }
    return scales;
}();

float nv_scale(int code) {
    return nv_scales[code];
}

/// The E4M3 float nearest to `x`, with ties going up.
int nv_code_near(float x) {
    if (x < 0x1p-6F) return std::min(static_cast<int>(std::lround(x * 0x1p9F)), 7);
    return std::min(((std::bit_cast<int32_t>(x) + (1 << 19)) >> 20) - (127 - 7) * 8, nv_largest);
}

}  // namespace

template <>
inline constexpr float value_limit<BlockMxfp4> = 0x1.8p127F;

static inline void unpack_block(const BlockMxfp4& block, Unpacked out) {
    look_up_nibbles<16>(block.codes, fp4_levels, out.values);
    out.scales[0] = out.scales[1] = mx_scale(block.exponent);
}

static void encode_block(const float* values, const float* importance, BlockMxfp4& block) {
    // The largest value gets the largest exponent that an element can have, which is 2.
    int exponent = std::max((std::bit_cast<int32_t>(extent_of(values, 32).magnitude()) >> 23 & 0xff) - 2, 0);
    if (importance != nullptr && exponent > 0 && exponent < 251) {
        exponent = best_scale_code<32>(values, importance, exponent - 1, exponent + 1, mx_scale);
    }
    int8_t codes[32];
    round_to_codes(values, 32, mx_scale(exponent), codes);
    block.exponent = exponent;
    Planes<4, 16>::write(codes, block.codes);
}

static inline void unpack_block(const BlockNvfp4& block, Unpacked out) {
    look_up_nibbles<8>(block.codes, fp4_levels, out.values);
    for (int g = 0; g < 4; ++g) out.scales[g] = nv_scale(block.groups[g]);
}

static void encode_block(const float* values, const float* importance, BlockNvfp4& block) {
    int8_t codes[64];
    for (int g = 0; g < 4; ++g) {
        const float* group = values + 16 * g;
        int code = nv_code_near(extent_of(group, 16).magnitude() / 6);
        if (importance != nullptr) {
            code = best_scale_code<16>(group, importance + 16 * g, std::max(code - 2, 0),
                                       std::min(code + 5, nv_largest), nv_scale);
        }
        block.groups[g] = code;
        round_to_codes(group, 16, nv_scale(code), codes + 16 * g);
    }
    Planes<4, 8>::write(codes, block.codes);
}

template struct BlockCodec<BlockMxfp4>;
template struct BlockCodec<BlockNvfp4>;

}  // namespace tenon
