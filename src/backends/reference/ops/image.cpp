#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/kernel_table.h"
#include "base/arithmetic.h"

namespace tenon::reference {
namespace {

/// The part of a pooling window that is inside the input.
Items covered(const ir::Pool::Axis& axis, int64_t place, int64_t length) {
    const int64_t start = place * axis.stride - axis.padding;
    return {std::clamp<int64_t>(start, 0, length), std::clamp<int64_t>(start + axis.size, 0, length)};
}

void pool(const ir::Pool& op, const Operands& o, Items rows) {
    const View& image = o.in[0];
    const bool is_max = op.function == ir::PoolFunction::max;
    RowReader in(image);
    RowWriter out(o.out);
    std::vector<double> results;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const Items down = covered(op.y, index.i1, image.shape[1]);
        results.assign(op.x.places, is_max ? -std::numeric_limits<double>::infinity() : 0);
        for (const int64_t y : down) {
            const auto x = in({y, index.i2, index.i3});
            for (int64_t place = 0; place < op.x.places; ++place) {
                double& result = results[place];
                for (const int64_t i : covered(op.x, place, image.shape[0])) {
                    result = is_max ? std::max<double>(result, x[i]) : result + x[i];
                }
            }
        }
        out.generate(index, [&](int64_t place) {
            const Items across = covered(op.x, place, image.shape[0]);
            const int64_t inside = (across.limit - across.first) * (down.limit - down.first);
            // As in ggml, a window that is all padding gives the lowest float.
            if (is_max) return inside > 0 ? results[place] : std::numeric_limits<float>::lowest();
            const int64_t count = op.function == ir::PoolFunction::mean ? int64_t{op.x.size} * op.y.size : inside;
            return count > 0 ? results[place] / static_cast<double>(count) : 0;
        });
    }
}

/// Keys' cubic with a = -0.75, as PyTorch and OpenCV have it.
double cubic_weight(double distance) {
    constexpr double a = -0.75;
    if (distance <= 1) return (distance - 1) * ((a + 2) * distance * distance - distance - 1);
    return a * (distance - 1) * (distance - 2) * (distance - 2);
}

/// Which elements along one axis of the input make up a place of the output.
class Sampler {
public:
    struct Tap {
        int64_t source;
        double weight;
    };

    Sampler(ir::ResizeFilter filter, bool align_corners, int64_t from, int64_t to)
        : filter_(filter), length_(from), centre_(align_corners ? 0 : 0.5) {
        const int64_t ends = align_corners && from > 1 && to > 1 ? 1 : 0;
        zoom_ = static_cast<float>(to - ends) / static_cast<float>(from - ends);
    }

    /// In single precision, because which side of a boundary a place falls on must be as in ggml.
    int64_t nearest(int64_t place) const { return clamped(static_cast<int64_t>(static_cast<float>(place) / zoom_)); }

    std::vector<Tap> taps(int64_t place) const {
        if (filter_ == ir::ResizeFilter::nearest) return {{nearest(place), 1}};
        if (filter_ == ir::ResizeFilter::bilinear_antialiased) return widened_taps(place);
        const bool cubic = filter_ == ir::ResizeFilter::bicubic;
        const double target = (static_cast<double>(place) + centre_) / zoom_ - centre_;
        const auto left = static_cast<int64_t>(std::floor(target));
        std::vector<Tap> result;
        for (const int64_t source : cubic ? Items{left - 1, left + 3} : Items{left, left + 2}) {
            const double distance = std::abs(target - static_cast<double>(source));
            result.push_back({clamped(source), cubic ? cubic_weight(distance) : 1 - distance});
        }
        return result;
    }

private:
    int64_t clamped(int64_t source) const { return std::clamp<int64_t>(source, 0, length_ - 1); }

    /// A triangle as wide as the spacing of the output, cut off at the edges and scaled to sum to 1.
    std::vector<Tap> widened_taps(int64_t place) const {
        const float reach = std::max(1 / zoom_, 1.0f);
        const float target = (static_cast<float>(place) + centre_) / zoom_;
        const int64_t limit = std::min(static_cast<int64_t>(target + reach + centre_), length_);
        std::vector<Tap> result;
        double total = 0;
        for (auto source = std::max<int64_t>(static_cast<int64_t>(target - reach + centre_), 0); source < limit;
             ++source) {
            const double weight = 1 - std::abs(static_cast<double>(source) + centre_ - target) / reach;
            if (weight <= 0) continue;
            result.push_back({source, weight});
            total += weight;
        }
        for (Tap& tap : result) tap.weight /= total;
        return result;
    }

    ir::ResizeFilter filter_;
    int64_t length_;
    /// Where a pixel's centre is, from its index.
    float centre_;
    float zoom_;
};

void resize(const ir::Resize& op, const Operands& o, Items rows) {
    const auto sampler = [&](int axis) {
        return Sampler(op.filter, op.align_corners && axis < 2, o.in[0].shape[axis], op.shape[axis]);
    };
    std::vector<std::vector<Sampler::Tap>> across(op.shape[0]);
    for (int64_t place = 0; place < op.shape[0]; ++place) across[place] = sampler(0).taps(place);

    RowReader in(o.in[0]);
    RowWriter out(o.out);
    std::vector<double> blended;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        blended.assign(o.in[0].shape[0], 0);
        for (const auto [y, weight] : sampler(1).taps(index.i1)) {
            add_scaled(blended, in({y, sampler(2).nearest(index.i2), sampler(3).nearest(index.i3)}), weight);
        }
        out.generate(index, [&](int64_t place) {
            double value = 0;
            for (const auto [x, weight] : across[place]) value += blended[x] * weight;
            return value;
        });
    }
}

void split_windows(const ir::SplitWindows& op, const Operands& o, Items rows) {
    const View& image = o.in[0];
    const int64_t per_row = divide_up(image.shape[1], op.size);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const RowIndex pixel{index.i3 % per_row * op.size + index.i1, index.i3 / per_row * op.size + index.i2};
        if (pixel.i1 < image.shape[1] && pixel.i2 < image.shape[2]) {
            copy_row(o.out, index, image, pixel);
        } else {
            out.generate(index, [](int64_t) { return 0; });
        }
    }
}

void join_windows(const ir::JoinWindows& op, const Operands& o, Items rows) {
    const int64_t per_row = divide_up(op.width, op.size);
    for (const int64_t row : rows) {
        const RowIndex pixel = row_index(o.out, row);
        const int64_t window = pixel.i2 / op.size * per_row + pixel.i1 / op.size;
        copy_row(o.out, pixel, o.in[0], {pixel.i1 % op.size, pixel.i2 % op.size, window});
    }
}

}  // namespace

void add_image_kernels(KernelTable& table) {
    table.add<pool>();
    table.add<resize>();
    table.add<split_windows>(output_rows, any_types);
    table.add<join_windows>(output_rows, any_types);
}

}  // namespace tenon::reference
