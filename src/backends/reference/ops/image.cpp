#include <algorithm>
#include <limits>

#include "backends/reference/kernel_table.h"
#include "base/arithmetic.h"
#include "ir/sampler.h"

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

void pool_back(const ir::PoolBack& back, const Operands& o, Items planes) {
    const ir::Pool& op = back.forward;
    const int64_t width = o.out.shape[0];
    std::vector<float> image(width * o.out.shape[1]);
    std::vector<float> gradients(op.x.places * op.y.places);
    std::vector<float> sums;
    std::vector<int64_t> window;
    for (const int64_t plane : planes) {
        load_elements(o.in[0], plane * std::ssize(gradients), gradients);
        load_elements(o.in[1], plane * std::ssize(image), image);
        sums.assign(image.size(), 0);
        for (int64_t place = 0; place < std::ssize(gradients); ++place) {
            window.clear();
            for (const int64_t y : covered(op.y, place / op.x.places, o.out.shape[1])) {
                for (const int64_t x : covered(op.x, place % op.x.places, width)) window.push_back(y * width + x);
            }
            if (op.function == ir::PoolFunction::max && !window.empty())
                window = {std::ranges::max(window, {}, [&](int64_t i) { return image[i]; })};
            const int64_t shares =
                op.function == ir::PoolFunction::mean ? int64_t{op.x.size} * op.y.size : std::ssize(window);
            for (const int64_t i : window) sums[i] += gradients[place] / static_cast<float>(shares);
        }
        store_elements(o.out, plane * std::ssize(sums), sums);
    }
}

void resize(const ir::Resize& op, const Operands& o, Items rows) {
    const auto sampler = [&](int axis) { return ir::Sampler(op, axis, o.in[0].shape[axis]); };
    std::vector<std::vector<ir::Sampler::Tap>> across(op.shape[0]);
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
    table.add<pool_back>(output_matrices);
    table.add<resize>();
    table.add<split_windows>(output_rows, any_types);
    table.add<join_windows>(output_rows, any_types);
}

}  // namespace tenon::reference
