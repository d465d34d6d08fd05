#include "types/search/offset_fit.h"

#include <cmath>

#include "types/search/scale_fit.h"

namespace tenon {
namespace {

/// Gives values their nearest codes on a line.
class Rounder {
public:
    Rounder(Line line, int top) : offset_(line.offset), inverse_(reciprocal_or_zero(line.scale)), codes_(0, top) {}
    Lanes operator()(Lanes x) const { return codes_.nearest((x - offset_) * inverse_); }

private:
    float offset_;
    float inverse_;
    Integers codes_;
};

/// Weighted least squares of the values on their codes. Values are taken from their mean, which keeps the sums
/// precise however far from zero they lie.
class Regression {
public:
    struct Result {
        Line line;
        /// By how much the squared error is less than that of the mean alone.
        float gain;
        /// The weighted sum of the squared codes.
        float qq;
    };

    Regression(Samples samples, int top, Offset rule) : samples_(samples), top_(top), rule_(rule) {
        Lanes weight;
        Lanes moment;
        for (int i = 0; i < samples.count; i += Lanes::count) {
            weight += samples.weight_lanes(i);
            moment += samples.weight_lanes(i) * samples.value_lanes(i);
        }
        weight_ = sum(weight);
        per_weight_ = 1 / weight_;
        mean_ = sum(moment) * per_weight_;
    }

    float weight() const { return weight_; }

    /// The best line for the codes that `start` gives.
    Result improve(Line start) const {
        const Rounder code_of(start, top_);
        Lanes q;
        Lanes qq;
        Lanes xq;
        for (int i = 0; i < samples_.count; i += Lanes::count) {
            const Lanes code = code_of(samples_.value_lanes(i));
            const Lanes weighted = samples_.weight_lanes(i) * code;
            q += weighted;
            qq += weighted * code;
            xq += weighted * (samples_.value_lanes(i) - mean_);
        }
        const Lanes totals = sums(q, qq, xq, 0.0F);
        return solve(totals[0], totals[1], totals[2]);
    }

    Result search() const {
        const Extent extent = extent_of(samples_.values, samples_.count);
        const float low = rule_ == Offset::any ? extent.low : std::min(extent.low, 0.0F);
        const float range = extent.high - low;
        const auto top = static_cast<float>(top_);
        Result best = {{range / top, low}, -INFINITY, 0};
        const auto consider = [&](Line start) {
            if (const Result result = improve(start); result.gain > best.gain) best = result;
        };
        // Each end of the range is tried beyond the outermost code, on it, and inside it; the unit is a code.
        static constexpr float overhangs[] = {0.0F, 0.3F, -0.3F, 0.65F, -0.65F};
        for (const float below : overhangs) {
            for (const float above : overhangs) {
                const float scale = range / (top + below + above);
                consider({scale, low + below * scale});
            }
        }
        consider(best.line);
        consider(best.line);
        return best;
    }

private:
    Result solve(float q, float qq, float xq) const {
        const float mean_code = q * per_weight_;
        const float spread = qq - q * mean_code;
        // When nearly all the weight is on one code, the spread is rounding noise, and that code's level is all that
        // counts.
        const bool flat = spread <= qq * 0x1p-18F;
        Line line = {flat ? 0 : std::max(xq / spread, 0.0F), 0};
        line.offset = mean_ - line.scale * mean_code;
        if (rule_ == Offset::any || line.offset <= 0) return {line, line.scale * xq, qq};
        const Projection through_zero = {xq + mean_ * q, qq};
        return {{through_zero.best_scale(), 0}, through_zero.best_gain() - mean_ * mean_ * weight_, qq};
    }

    Samples samples_;
    int top_;
    Offset rule_;
    float weight_;
    float per_weight_;
    float mean_;
};

float error_on(Samples samples, Line line, int top) {
    const Rounder code_of(line, top);
    Lanes error;
    for (int i = 0; i < samples.count; i += Lanes::count) {
        const Lanes miss = samples.value_lanes(i) - (line.scale * code_of(samples.value_lanes(i)) + line.offset);
        error += samples.weight_lanes(i) * miss * miss;
    }
    return sum(error);
}

struct BlockScales {
    float scale;
    float min_scale;

    Line line(int group_scale, int group_min) const {
        return {scale * static_cast<float>(group_scale), -min_scale * static_cast<float>(group_min)};
    }
};

/// Of the multiples around the ideal line, picks those with the least error.
void choose_multiples(Samples group, Line ideal, BlockScales block, int top, int group_top, int8_t& scale,
                      int8_t& min) {
    const auto nearest = [&](float value, float unit) {
        return static_cast<int>(Integers(0, group_top).nearest(value * reciprocal_or_zero(unit))[0]);
    };
    float least = INFINITY;
    const int scale_guess = nearest(ideal.scale, block.scale);
    for (int s = std::max(scale_guess - 1, 0); s <= std::min(scale_guess + 1, group_top); ++s) {
        // A changed scale turns the line about its middle.
        const float turn = (block.scale * static_cast<float>(s) - ideal.scale) * 0.5F * static_cast<float>(top);
        const int min_guess = nearest(turn - ideal.offset, block.min_scale);
        for (int m = std::max(min_guess - 1, 0); m <= std::min(min_guess + 1, group_top); ++m) {
            if (const float error = error_on(group, block.line(s, m), top); error < least) {
                least = error;
                scale = static_cast<int8_t>(s);
                min = static_cast<int8_t>(m);
            }
        }
    }
}

/// The best block scales for these multiples and codes, or `old` where they do not determine both.
BlockScales refit(Samples samples, int group_size, const GroupedLines& groups, const int8_t* codes, BlockScales old) {
    // The model is x = scale * a + min_scale * b.
    double aa = 0, ab = 0, bb = 0, xa = 0, xb = 0;
    for (int start = 0, group = 0; start < samples.count; start += group_size, ++group) {
        Lanes w, q, qq, x, xq;
        for (int i = start; i < start + group_size; i += Lanes::count) {
            const Lanes code = __builtin_convertvector(
                (Lanes::Mask{codes[i], codes[i + 1], codes[i + 2], codes[i + 3]}), Lanes::Floats);
            const Lanes weight = samples.weight_lanes(i);
            w += weight;
            q += weight * code;
            qq += weight * code * code;
            x += weight * samples.value_lanes(i);
            xq += weight * code * samples.value_lanes(i);
        }
        const double a = groups.scales[group];
        const double b = -groups.mins[group];
        aa += a * a * sum(qq);
        ab += a * b * sum(q);
        bb += b * b * sum(w);
        xa += a * sum(xq);
        xb += b * sum(x);
    }
    const double determinant = aa * bb - ab * ab;
    if (determinant <= 1e-4 * aa * bb) return old;
    return {as_stored(static_cast<float>((xa * bb - xb * ab) / determinant)),
            as_stored(static_cast<float>((xb * aa - xa * ab) / determinant))};
}

}  // namespace

Line fit_line(Samples samples, int top, Offset rule) {
    return Regression(samples, top, rule).search().line;
}

void round_to_line(Samples samples, Line line, int top, int8_t* codes) {
    const Rounder code_of(line, top);
    for (int i = 0; i < samples.count; i += Lanes::count) store_codes(code_of(samples.value_lanes(i)), codes + i);
}

GroupedLines quantize_grouped_lines(Samples samples, int group_size, int top, int group_top, int8_t* codes) {
    const int groups = samples.count / group_size;
    Line ideal[max_groups];
    Projection scales[max_groups];
    Projection mins[max_groups];
    for (int i = 0; i < groups; ++i) {
        const Regression regression(samples.part(i, group_size), top, Offset::not_positive);
        const Regression::Result fit = regression.search();
        ideal[i] = fit.line;
        scales[i] = {fit.line.scale * fit.qq, fit.qq};
        mins[i] = {-fit.line.offset * regression.weight(), regression.weight()};
    }
    const Integers multiples(0, group_top);
    BlockScales block = {as_stored_nonzero(fit_block_scale(scales, groups, multiples)),
                         as_stored_nonzero(fit_block_scale(mins, groups, multiples))};

    GroupedLines result{};
    const auto round_all = [&] {
        for (int i = 0; i < groups; ++i) {
            round_to_line(samples.part(i, group_size), block.line(result.scales[i], result.mins[i]), top,
                          codes + i * group_size);
        }
    };
    for (int i = 0; i < groups; ++i) {
        choose_multiples(samples.part(i, group_size), ideal[i], block, top, group_top, result.scales[i],
                         result.mins[i]);
    }
    round_all();
    block = refit(samples, group_size, result, codes, block);
    round_all();
    result.scale = to_f16(block.scale);
    result.min_scale = to_f16(block.min_scale);
    return result;
}

}  // namespace tenon
