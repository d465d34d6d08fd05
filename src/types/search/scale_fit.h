#pragma once

#include <cmath>

#include "types/search/samples.h"

// Approximates samples as scale * level. A set of levels has a `lowest`, a `highest`, and `nearest(Lanes)`.
namespace tenon {

struct Integers {
    Integers(int low, int high) : lowest(static_cast<float>(low)), highest(static_cast<float>(high)) {}
    Lanes nearest(Lanes x) const { return round(clamp(x, lowest, highest)); }

    float lowest;
    float highest;
};

/// 1, 3, 5 and so on.
struct OddIntegers {
    explicit OddIntegers(int count) : highest(static_cast<float>(2 * count - 1)) {}
    Lanes nearest(Lanes x) const { return 2.0F * round((clamp(x, lowest, highest) - 1.0F) * 0.5F) + 1.0F; }

    float lowest = 1;
    float highest;
};

/// Rounds each value times `inverse` to a level.
template <class Levels>
Projection project(Samples samples, const Levels& levels, float inverse) {
    Lanes xq;
    Lanes qq;
    for (int i = 0; i < samples.count; i += Lanes::count) {
        const Lanes level = levels.nearest(samples.value_lanes(i) * inverse);
        const Lanes weighted = samples.weight_lanes(i) * level;
        xq += weighted * samples.value_lanes(i);
        qq += weighted * level;
    }
    return {sum(xq), sum(qq)};
}

/// The squared error at this very scale. Unlike a difference of gains, it keeps its precision when it is tiny.
template <class Levels>
float error_at(Samples samples, const Levels& levels, float scale) {
    const float inverse = reciprocal_or_zero(scale);
    Lanes error;
    for (int i = 0; i < samples.count; i += Lanes::count) {
        const Lanes miss = samples.value_lanes(i) - scale * levels.nearest(samples.value_lanes(i) * inverse);
        error += samples.weight_lanes(i) * miss * miss;
    }
    return sum(error);
}

template <class Levels>
void round_to_levels(Samples samples, const Levels& levels, float scale, int8_t* codes) {
    const float inverse = reciprocal_or_zero(scale);
    for (int i = 0; i < samples.count; i += Lanes::count)
        store_codes(levels.nearest(samples.value_lanes(i) * inverse), codes + i);
}

/// Where the extreme value is tried, as a multiple of the level at either end of the range.
struct Sweep {
    float from;
    float to;
    int steps;
};

/// With few levels it pays to clip the extreme value, and with many to leave some unused for a luckier rounding.
inline Sweep default_sweep(float highest) {
    if (highest < 2) return {1.0F, 3.0F, 7};
    if (highest < 4) return {0.8F, 1.3F, 6};
    if (highest < 8) return {0.82F, 1.2F, 12};
    if (highest < 16) return {0.85F, 1.1F, 14};
    return {0.85F, 1.04F, 13};
}

/// The best rounding found. Its `best_scale()` is negative where the levels fit better mirrored.
template <class Levels>
Projection fit_scale(Samples samples, const Levels& levels, Sweep sweep) {
    const float per_extreme = reciprocal_or_zero(extent_of(samples.values, samples.count).extreme());
    Projection best;
    float best_gain = 0;
    const auto consider = [&](float inverse) {
        const Projection candidate = project(samples, levels, inverse);
        if (const float gain = candidate.best_gain(); gain > best_gain) {
            best = candidate;
            best_gain = gain;
        }
    };
    // Beyond this a product with the inverse could overflow, and no scale that small can be stored.
    if (std::abs(per_extreme) > 0x1p60F) return best;
    const float step = (sweep.to - sweep.from) / static_cast<float>(sweep.steps - 1);
    const bool mirror = levels.lowest < 0 && levels.lowest != -levels.highest;
    for (int i = 0; i < sweep.steps; ++i) {
        const float reach = (sweep.to - step * static_cast<float>(i)) * per_extreme;
        if (mirror) consider(reach * levels.lowest);
        consider(reach * levels.highest);
    }
    // Values that are already on the levels must come back exactly.
    consider(per_extreme * (mirror ? levels.lowest : levels.highest));
    consider(reciprocal_or_zero(best.best_scale()));
    return best;
}

/// One scale for all the samples. Sets `codes` to their levels.
template <class Levels>
F16Bits quantize_scaled(Samples samples, const Levels& levels, int8_t* codes, Sweep sweep) {
    const F16Bits scale = to_f16_saturated(fit_scale(samples, levels, sweep).best_scale());
    round_to_levels(samples, levels, from_f16(scale), codes);
    return scale;
}

inline F16Bits quantize_scaled(Samples samples, const Integers& levels, int8_t* codes) {
    return quantize_scaled(samples, levels, codes, default_sweep(levels.highest));
}

/// The scale of a block, of which each group takes a multiple from `multiples`.
///
/// Near its best scale a group's error grows as qq * distance^2, so this is the same problem one level up.
template <class Levels>
float fit_block_scale(const Projection* groups, int count, const Levels& multiples) {
    float scales[max_groups] = {};
    float weights[max_groups] = {};
    for (int i = 0; i < count; ++i) {
        scales[i] = groups[i].best_scale();
        weights[i] = groups[i].qq;
    }
    return fit_scale({scales, weights, count}, multiples, {0.85F, 1.04F, 12}).best_scale();
}

/// A scale for the block, times an integer for each group of `group_size`, times levels.
template <class Levels>
F16Bits quantize_grouped(Samples samples, int group_size, const Levels& levels, Sweep sweep, const Integers& multiples,
                         int8_t* group_scales, int8_t* codes) {
    const int groups = samples.count / group_size;
    Projection fits[max_groups];
    for (int i = 0; i < groups; ++i) fits[i] = fit_scale(samples.part(i, group_size), levels, sweep);
    const float scale = as_stored_nonzero(fit_block_scale(fits, groups, multiples));

    Projection whole;
    for (int i = 0; i < groups; ++i) {
        const Samples group = samples.part(i, group_size);
        const float ideal = fits[i].best_scale() * reciprocal_or_zero(scale);
        // Both neighbours of the ideal multiple, and their mirror images in case it is far from any.
        const Lanes candidates =
            multiples.nearest(Lanes::Floats{ideal - 0.5F, ideal + 0.5F, -ideal - 0.5F, -ideal + 0.5F});
        float multiple = 0;
        float least = INFINITY;
        for (int lane = 0; lane < Lanes::count; ++lane) {
            if (const float error = error_at(group, levels, scale * candidates[lane]); error < least) {
                least = error;
                multiple = candidates[lane];
            }
        }
        group_scales[i] = static_cast<int8_t>(multiple);
        round_to_levels(group, levels, scale * multiple, codes + i * group_size);
        whole.add(project(group, levels, reciprocal_or_zero(scale * multiple)), multiple);
    }
    return to_f16_saturated(whole.best_scale());
}

}  // namespace tenon
