// A depthwise convolution: each row of the result is a weighted sum of shifted rows of the image. Where
// the channels are consecutive instead, each place is a sum of products of its neighbours with the taps.

#include <cstring>

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

/// Taps and places that are summed at once.
constexpr int64_t most_terms = 64;
constexpr int64_t most_places = 512;

class Depthwise {
public:
    explicit Depthwise(const BoundStep& step)
        : op_(step.op().operation.as<ir::DepthwiseConv2d>()),
          kernel_(step.input(0)),
          image_(step.input(1)),
          out_(step.output()),
          widen_(widen_for(step.kernels, kernel_.type)),
          rows_(step.kernels.rows) {}

    int64_t taps() const { return kernel_.shape[0] * kernel_.shape[1]; }
    int64_t workspace_bytes() const { return row_bytes(Type::f32, most_terms * most_places + kernel_.shape[0]); }

    void run(const RowIndex& row, float* workspace) const {
        for (int64_t first = 0; first < out_.shape[0]; first += most_places)
            sum_places(row, first, std::min(most_places, out_.shape[0] - first), workspace);
    }

private:
    void sum_places(const RowIndex& row, int64_t first, int64_t count, float* workspace) const {
        const auto serving = [&](int64_t planes) { return row.i2 / (out_.shape[2] / planes); };
        float* const out = row.in(out_) + first;
        float* const taps = workspace + most_terms * most_places;
        std::array<const float*, most_terms> terms;
        std::array<float, most_terms> weights;
        int64_t listed = 0;
        for (int64_t ky = 0; ky < kernel_.shape[1]; ++ky) {
            const int64_t y = op_.y.source(row.i1, ky);
            if (y < 0 || y >= image_.shape[1]) continue;
            widen_(kernel_.row(ky, 0, serving(kernel_.shape[3])), taps, kernel_.shape[0]);
            const std::byte* const source = image_.row(y, serving(image_.shape[2]), row.i3);
            for (int64_t kx = 0; kx < kernel_.shape[0]; ++kx) {
                if (listed == most_terms) {
                    rows_.weighted_sum(terms.data(), weights.data(), listed, out, count);
                    terms[0] = out;
                    weights[0] = 1;
                    listed = 1;
                }
                terms[listed] = shifted(source, op_.x.source(first, kx), count, workspace + listed * count);
                weights[listed++] = taps[kx];
            }
        }
        rows_.weighted_sum(terms.data(), weights.data(), listed, out, count);
    }

    /// What one tap meets at `count` places: in the row itself if possible, and else gathered into `spare`.
    const float* shifted(const std::byte* row, int64_t start, int64_t count, float* spare) const {
        const auto [begin, end] = op_.x.steps_inside(start, count, image_.shape[0]);
        const int64_t step = op_.x.stride * image_.strides[0];
        const std::byte* const source = begin < end ? row + start * image_.strides[0] + begin * step : row;
        if (step == sizeof(float) && end - begin == count) return reinterpret_cast<const float*>(source);
        std::fill(spare, spare + begin, 0.0F);
        if (step == sizeof(float)) {
            std::memcpy(spare + begin, source, (end - begin) * step);
        } else {
            for (int64_t i = begin; i < end; ++i) std::memcpy(spare + i, source + (i - begin) * step, sizeof(float));
        }
        std::fill(spare + end, spare + count, 0.0F);
        return spare;
    }

    ir::DepthwiseConv2d op_;
    View kernel_;
    View image_;
    View out_;
    Widen widen_;
    const RowKernels& rows_;
};

bool has_consecutive_channels(const StepLayout& step) {
    const ir::Layout& kernel = step.input_layout(0);
    const ir::Layout& image = step.input_layout(1);
    const ir::Layout& out = step.layout(step.op().output);
    const auto has_all_along = [&](const ir::Layout& layout, int axis) {
        return layout.type == Type::f32 && layout.strides[axis] == sizeof(float) && layout.shape[axis] == out.shape[2];
    };
    return out.shape[2] > 1 && has_all_along(kernel, 3) && has_all_along(image, 2) && has_all_along(out, 2);
}

void add_by_places(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::DepthwiseConv2d>();
    const View kernel = step.input(0);
    const View image = step.input(1);
    const View out = step.output();
    const int64_t taps = kernel.shape[0] * kernel.shape[1];
    const auto channels_at = [](const View& view, int64_t x, int64_t y, int64_t batch) {
        return reinterpret_cast<float*>(view.row(y, 0, batch) + x * view.strides[0]);
    };
    phases.push_back(each_row(
        {out.shape[2], out.shape[0], out.shape[1], out.shape[3]}, 4 * taps, 2 * taps * int64_t{sizeof(float*)},
        [=, sum_of_products = step.kernels.rows.sum_of_products](const RowIndex& place, Worker& worker) {
            auto* const neighbours = reinterpret_cast<const float**>(worker.workspace);
            const float** const weights = neighbours + taps;
            int64_t terms = 0;
            for (int64_t ky = 0; ky < kernel.shape[1]; ++ky) {
                const int64_t y = op.y.source(place.i2, ky);
                for (int64_t kx = 0; y >= 0 && y < image.shape[1] && kx < kernel.shape[0]; ++kx) {
                    const int64_t x = op.x.source(place.i1, kx);
                    if (x < 0 || x >= image.shape[0]) continue;
                    neighbours[terms] = channels_at(image, x, y, place.i3);
                    weights[terms++] = channels_at(kernel, kx, ky, 0);
                }
            }
            sum_of_products(neighbours, weights, terms, channels_at(out, place.i1, place.i2, place.i3), out.shape[2]);
        }));
}

bool accepts(const StepLayout& step) {
    if (has_consecutive_channels(step)) return true;
    const ir::Layout& kernel = step.input_layout(0);
    return kernel.has_dense_rows() && holds_floats(kernel.type) && step.input_layout(1).type == Type::f32 &&
           step.has_float_rows(step.op().output);
}

void add_depthwise(const BoundStep& step, Phases& phases) {
    if (has_consecutive_channels(step)) return add_by_places(step, phases);
    const Depthwise depthwise(step);
    phases.push_back(
        each_row(step.output().shape, 4 * depthwise.taps(), depthwise.workspace_bytes(),
                 [depthwise](const RowIndex& row, Worker& worker) { depthwise.run(row, worker.floats()); }));
}

}  // namespace

const OpKernel depthwise_kernel{accepts, add_depthwise};

}  // namespace tenon::cpu
