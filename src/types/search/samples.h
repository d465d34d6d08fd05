#pragma once

#include <algorithm>
#include <cstdint>

#include "types/blocks.h"
#include "types/half.h"
#include "types/search/lanes.h"

namespace tenon {

/// The most elements, and the most groups, that a block has.
inline constexpr int max_block = 256;
inline constexpr int max_groups = 16;

/// What a search approximates. It minimises the sum of weight * (value - approximation)^2.
struct Samples {
    const float* values;
    const float* weights;
    /// A multiple of 4.
    int count;

    Lanes value_lanes(int i) const { return Lanes::load(values + i); }
    Lanes weight_lanes(int i) const { return Lanes::load(weights + i); }
    Samples part(int index, int size) const { return {values + index * size, weights + index * size, size}; }
};

/// Sets positive weights of at most 1, whatever `importance` holds. If it is null or all zeros, they are equal.
void normalize_importance(const float* importance, int count, float* weights);

/// The weights that searches use: the importance, and more for large values.
void choose_weights(const float* values, const float* importance, int count, float* weights);

/// A block's values with the weights for them.
template <int Count>
class Weighted {
public:
    Weighted(const float* values, const float* importance) : values_(values) {
        choose_weights(values, importance, Count, weights_);
    }
    operator Samples() const { return {values_, weights_, Count}; }

private:
    const float* values_;
    float weights_[Count];
};

/// How well some codes q, times a scale, can match the samples x: the weighted sums of x * q and of q * q.
struct Projection {
    float xq = 0;
    float qq = 0;

    float best_scale() const { return xq * reciprocal_or_zero(qq); }
    /// By how much the squared error at this scale is less than that of all zeros.
    float gain_at(float scale) const { return scale * (2 * xq - scale * qq); }
    float best_gain() const { return xq * best_scale(); }

    /// Adds a group whose codes are multiplied by `factor`.
    void add(const Projection& group, float factor) {
        xq += factor * group.xq;
        qq += factor * factor * group.qq;
    }
};

/// Rounds a scale for storing, to the largest half if it would overflow.
inline F16Bits to_f16_saturated(float scale) {
    return to_f16(std::clamp(scale, -f16_max, f16_max));
}

/// The value that a scale has once stored.
inline float as_stored(float scale) {
    return from_f16(to_f16_saturated(scale));
}

/// The same for a scale that group scales multiply. The smallest half serves where rounding would give zero.
inline float as_stored_nonzero(float scale) {
    return as_stored(scale == 0 ? scale : __builtin_copysignf(std::max(__builtin_fabsf(scale), 0x1p-24F), scale));
}

inline void store_codes(Lanes levels, int8_t* codes) {
    const Lanes::Mask integers = to_integers(levels);
    for (int lane = 0; lane < Lanes::count; ++lane) codes[lane] = static_cast<int8_t>(integers[lane]);
}

}  // namespace tenon
