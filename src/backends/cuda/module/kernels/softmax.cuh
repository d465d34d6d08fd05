#pragma once

#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

/// What a softmax and attention add to their scores.
struct ScoreBias {
    Tensor mask;
    Tensor sinks;
    float max_bias;
    int heads;

    /// As ir::alibi_slope.
    __device__ float slope(int head) const {
        if (!(max_bias > 0)) return 1;
        const int regular = 1 << (31 - __clz(heads));
        return exp2f(-max_bias * (head < regular ? head + 1.0F : head - regular + 0.5F) / regular);
    }

    /// For a place [key, query, head, sequence] of the scores.
    __device__ const std::byte* mask_row(const Place& place) const {
        return mask ? mask.row(mask.repeated(place)) : nullptr;
    }
    __device__ float mask_at(const std::byte* row, int key) const {
        return mask ? load_scalar(mask.type, row + key * mask.strides[0]) : 0;
    }

    __device__ float sink(int head) const { return sinks ? sinks.load({head, 0, 0, 0}) : -INFINITY; }
};

/// exp(score - largest), but zero for a masked score even when all are.
__device__ inline float weight_of(float score, float largest) {
    return score == -INFINITY ? 0 : expf(score - largest);
}

__device__ inline float share_of(float part, float total) {
    return total == 0 ? 0 : part / total;
}

struct SoftenRows {
    Tensor x;
    Tensor out;
    ScoreBias bias;
    float scale;

    __device__ void operator()() const {
        const Place row = out.place_of_row(block_index());
        const std::byte* const mask = bias.mask_row(row);
        const float slope = bias.slope(row[2]);
        const float sink = bias.sink(row[2]);
        const auto for_scores = [&](auto visit) {
            for (int key = thread_index(); key < x.shape[0]; key += thread_count()) {
                const Place place{key, row[1], row[2], row[3]};
                visit(place, fmaf(x.load(place), scale, slope * bias.mask_at(mask, key)));
            }
        };

        float largest = sink;
        for_scores([&](const Place& /*place*/, float score) { largest = fmaxf(largest, score); });
        largest = across_block<Largest>(largest);
        float total = 0;
        for_scores([&](const Place& /*place*/, float score) { total += weight_of(score, largest); });
        total = across_block<Sum>(total) + weight_of(sink, largest);
        for_scores(
            [&](const Place& place, float score) { out.store(place, share_of(weight_of(score, largest), total)); });
    }
};

inline constexpr OpKernel softmax_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        const auto op = step.parameters<ir::SoftMax>();
        const device::View out = step.out();
        const ScoreBias bias{step.in(1), step.in(2), op.max_bias, static_cast<int>(out.shape[2])};
        launch(stream, out.rows(), threads_for(out.shape[0]), SoftenRows{step.in(0), out, bias, op.scale});
    }};

}  // namespace tenon::cuda
