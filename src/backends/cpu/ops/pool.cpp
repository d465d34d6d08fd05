// Pool: the rows under a window are combined as vectors, and then the places along that one row.

#include <limits>
#include <numeric>

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

/// The part of a window that is inside the input.
std::pair<int64_t, int64_t> covered(const ir::Pool::Axis& axis, int64_t place, int64_t length) {
    const int64_t start = place * axis.stride - axis.padding;
    return {std::clamp<int64_t>(start, 0, length), std::clamp<int64_t>(start + axis.size, 0, length)};
}

struct Pooling {
    void largest(const RowIndex& row, float* line) const {
        const auto [top, bottom] = covered(op.y, row.i1, image.shape[1]);
        std::fill_n(line, image.shape[0], -std::numeric_limits<float>::infinity());
        for (int64_t y = top; y < bottom; ++y)
            kernels.combine(Arithmetic::larger, image.row<float>(y, row.i2, row.i3), line, line, image.shape[0]);
        float* const results = row.in(out);
        for (int64_t place = 0; place < op.x.places; ++place) {
            const auto [left, right] = covered(op.x, place, image.shape[0]);
            float result = left < right && top < bottom ? line[left] : std::numeric_limits<float>::lowest();
            for (int64_t x = left + 1; x < right; ++x) result = std::max(result, line[x]);
            results[place] = result;
        }
    }

    /// Sums are in doubles, which neither overflow nor cancel.
    void mean(const RowIndex& row, double* line) const {
        const auto [top, bottom] = covered(op.y, row.i1, image.shape[1]);
        std::fill_n(line, image.shape[0], 0.0);
        for (int64_t y = top; y < bottom; ++y)
            kernels.add_to_doubles(image.row<float>(y, row.i2, row.i3), line, image.shape[0]);
        const double share = 1 / (static_cast<double>(op.x.size) * op.y.size);
        float* const results = row.in(out);
        for (int64_t place = 0; place < op.x.places; ++place) {
            const auto [left, right] = covered(op.x, place, image.shape[0]);
            const double sum = std::accumulate(line + left, line + right, 0.0);
            const auto inside = static_cast<double>(std::max<int64_t>((right - left) * (bottom - top), 1));
            results[place] = static_cast<float>(op.function == ir::PoolFunction::mean ? sum * share : sum / inside);
        }
    }

    ir::Pool op;
    View image;
    View out;
    const RowKernels& kernels;
};

void add_pool(const BoundStep& step, Phases& phases) {
    const Pooling pooling{step.op().operation.as<ir::Pool>(), step.input(0), step.output(), step.kernels.rows};
    const int64_t width = pooling.image.shape[0];
    const int64_t cost =
        32 + 4 * int64_t{pooling.op.x.size} * std::min<int64_t>(pooling.op.y.size, pooling.image.shape[1]);
    phases.push_back(
        each_row(pooling.out.shape, cost, row_bytes(Type::f64, width), [pooling](const RowIndex& row, Worker& worker) {
            if (pooling.op.function == ir::PoolFunction::max) return pooling.largest(row, worker.floats());
            pooling.mean(row, reinterpret_cast<double*>(worker.workspace));
        }));
}

}  // namespace

const OpKernel pool_kernel{[](const StepLayout& step) { return step.all_have_float_rows(); }, add_pool};

}  // namespace tenon::cpu
