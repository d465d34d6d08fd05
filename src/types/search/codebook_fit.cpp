#include "types/search/codebook_fit.h"

#include <bit>
#include <cmath>

namespace tenon {
namespace {

constexpr int largest_group = 32;
constexpr int octet = 8;

/// How hard to look. Comparing scales needs only good entries; the last choice is worth a longer list.
struct Effort {
    Sweep sweep;
    int rough_breadth;
    int final_breadth;
};

Effort effort_for(const CodebookFormat& format) {
    if (format.index.width() == 4) return {{0.7F, 1.25F, 12}, 12, 32};
    const bool shifts = format.freedom == Freedom::group_shift || format.freedom == Freedom::entry_shift;
    return shifts ? Effort{{1.0F, 3.0F, 4}, 16, 96} : Effort{{0.7F, 1.5F, 8}, 24, 96};
}

/// Entries for one group.
struct Choice {
    Projection fit;
    uint16_t entries[largest_group / 4] = {};
    /// Bit i is set if entry i is shifted down.
    unsigned shifted_down = 0;
};

/// Makes `values` the magnitudes that entries should approach, and returns the signs to store.
uint8_t take_signs(float* values, const float* weights, bool even) {
    unsigned negative = 0;
    int cheapest = 0;
    for (int i = 0; i < octet; ++i) {
        negative |= static_cast<unsigned>(values[i] < 0) << i;
        values[i] = std::abs(values[i]);
        if (weights[i] * values[i] < weights[cheapest] * values[cheapest]) cheapest = i;
    }
    if (even && std::popcount(negative) % 2 != 0) {
        // One sign must be wrong, and that adds 4 * weight * magnitude * the lowest level to the error.
        negative ^= 1U << cheapest;
        values[cheapest] = -values[cheapest];
    }
    return negative;
}

class GroupSearch {
public:
    GroupSearch(Samples group, const CodebookFormat& format)
        : group_(group), format_(format), effort_(effort_for(format)) {}

    /// The best entries found at any scale.
    Projection explore() const {
        const Extent extent = extent_of(group_.values, group_.count);
        const float per_largest = reciprocal_or_zero(extent.magnitude());
        Projection best;
        if (per_largest == 0 || per_largest > 0x1p60F) return best;
        const auto consider = [&](float inverse) {
            const Projection fit = choose(inverse, effort_.rough_breadth).fit;
            if (fit.xq > 0 && fit.best_gain() > best.best_gain()) best = fit;
        };
        const Sweep sweep = effort_.sweep;
        const float step = (sweep.to - sweep.from) / static_cast<float>(sweep.steps - 1);
        for (int i = 0; i < sweep.steps; ++i) {
            consider((sweep.from + step * static_cast<float>(i)) * format_.index.highest_level() * per_largest);
        }
        // Codebooks have few entries that are high throughout, so nearly equal magnitudes do better at the bottom.
        if (2 * extent.low > extent.high) consider(format_.index.lowest_level() * per_largest);
        consider(reciprocal_or_zero(best.best_scale()));
        return best;
    }

    Choice choose_at(float scale) const { return choose(reciprocal_or_zero(scale), effort_.final_breadth); }

private:
    Choice choose(float inverse, int breadth) const {
        const int width = format_.index.width();
        const int count = group_.count / width;
        const bool shifts = format_.freedom == Freedom::group_shift || format_.freedom == Freedom::entry_shift;

        // Index 0 is for no shift or the one upwards.
        CodebookIndex::Match matches[2][largest_group / 4];
        float totals[2] = {};
        for (int down = 0; down < (shifts ? 2 : 1); ++down) {
            float point[largest_group];
            for (int i = 0; i < group_.count; i += Lanes::count) {
                // The bound keeps distances finite, and lies far outside every codebook.
                (clamp(group_.value_lanes(i) * inverse, -0x1p10F, 0x1p10F) - shift_of(shifts, down != 0))
                    .store(point + i);
            }
            for (int i = 0; i < count; ++i) {
                matches[down][i] = format_.index.nearest(point + i * width, group_.weights + i * width, breadth);
                totals[down] += matches[down][i].distance;
            }
        }

        Choice choice;
        Lanes xq;
        Lanes qq;
        for (int i = 0; i < count; ++i) {
            const bool down =
                shifts && (format_.freedom == Freedom::group_shift ? totals[1] < totals[0]
                                                                   : matches[1][i].distance < matches[0][i].distance);
            choice.entries[i] = matches[down ? 1 : 0][i].index;
            choice.shifted_down |= static_cast<unsigned>(down) << i;
            for (int j = 0; j < width; j += Lanes::count) {
                const Lanes level = Lanes::load(format_.index.entry(choice.entries[i]) + j) + shift_of(shifts, down);
                const Lanes weighted = group_.weight_lanes(i * width + j) * level;
                xq += weighted * group_.value_lanes(i * width + j);
                qq += weighted * level;
            }
        }
        choice.fit = {sum(xq), sum(qq)};
        return choice;
    }

    static float shift_of(bool shifts, bool down) { return shifts ? (down ? -1.0F : 1.0F) : 0.0F; }

    Samples group_;
    const CodebookFormat& format_;
    Effort effort_;
};

}  // namespace

F16Bits quantize_with_codebook(Samples samples, const CodebookFormat& format, float unit, CodebookCodes& codes) {
    const bool has_signs = format.freedom == Freedom::signs || format.freedom == Freedom::even_signs;
    float targets[max_block];
    std::copy_n(samples.values, samples.count, targets);
    samples.values = targets;
    for (int i = 0; has_signs && i < samples.count; i += octet) {
        codes.negative[i / octet] = take_signs(targets + i, samples.weights + i, format.freedom == Freedom::even_signs);
    }

    const int groups = samples.count / format.group_size;
    Projection fits[max_groups];
    for (int g = 0; g < groups; ++g) fits[g] = GroupSearch(samples.part(g, format.group_size), format).explore();
    const OddIntegers multiples(format.group_scales);
    const float scale = as_stored(fit_block_scale(fits, groups, multiples) * unit) / unit;

    const int entries = format.group_size / format.index.width();
    Projection whole;
    for (int g = 0; g < groups; ++g) {
        const GroupSearch search(samples.part(g, format.group_size), format);
        const float ideal = fits[g].best_scale() * reciprocal_or_zero(scale);
        const Lanes around = multiples.nearest(Lanes::Floats{ideal - 1, ideal + 1});
        float multiple = around[0];
        Choice choice = search.choose_at(scale * multiple);
        if (around[1] != multiple) {
            const Choice larger = search.choose_at(scale * around[1]);
            if (larger.fit.gain_at(scale * around[1]) > choice.fit.gain_at(scale * multiple)) {
                choice = larger;
                multiple = around[1];
            }
        }
        whole.add(choice.fit, multiple);
        codes.groups[g] = static_cast<int8_t>(multiple / 2);
        for (int i = 0; i < entries; ++i) {
            codes.entries[g * entries + i] = choice.entries[i];
            if (!has_signs) codes.negative[g * entries + i] = choice.shifted_down >> i & 1;
        }
    }
    return to_f16_saturated(whole.best_scale() * unit);
}

}  // namespace tenon
