#pragma once

#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

struct SumRows {
    Tensor x;
    Tensor out;
    float divisor;

    __device__ void operator()() const {
        const Place row = out.place_of_row(block_index());
        // Terms may cancel, and a sum may be beyond a float's range though the mean is not.
        __shared__ double sums[most_threads];
        double sum = 0;
        for (int i = thread_index(); i < x.shape[0]; i += thread_count()) sum += x.load({i, row[1], row[2], row[3]});
        for (int half = most_threads / 2; half > 0; half /= 2) {
            if (half >= x.shape[0]) continue;
            if (thread_index() >= half && thread_index() < 2 * half) sums[thread_index()] = sum;
            __syncthreads();
            if (thread_index() < half && thread_index() + half < thread_count()) sum += sums[thread_index() + half];
        }
        if (thread_index() == 0) out.store(row, static_cast<float>(sum / divisor));
    }
};

/// Also for Mean.
inline constexpr OpKernel sum_rows_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        const device::View x = step.in(0);
        const float divisor = step.operation().is<ir::Mean>() ? x.shape[0] : 1;
        launch(stream, x.rows(), threads_for(x.shape[0]), SumRows{x, step.out(), divisor});
    }};

/// Each element counts those that come before it. That needs no barrier, and suits rows as short as a router's.
struct RankElements {
    static constexpr int longest_row = 4096;

    Tensor x;
    Tensor out;
    bool descending;

    __device__ void operator()(int index) const {
        Place place = x.place_of(index);
        const int own = place[0];
        const float value = x.load(place);
        int rank = 0;
        for (place[0] = 0; place[0] < x.shape[0]; ++place[0]) {
            const float other = x.load(place);
            const bool is_tie = other == value || (isnan(other) && isnan(value));
            const bool is_ahead = isnan(value) || (descending ? other > value : other < value);
            rank += (is_tie ? place[0] < own : is_ahead) ? 1 : 0;
        }
        place[0] = rank;
        if (rank < out.shape[0]) put(out.address(place), own);
    }
};

/// For Argsort and TopK.
inline constexpr OpKernel sort_kernel{
    [](const Step& step) {
        const device::View x = step.in(0);
        return is_float(x.type) && is_countable(x) && x.shape[0] <= RankElements::longest_row;
    },
    [](const Step& step, const Stream& stream) {
        const bool descending = step.operation().is<ir::TopK>() || step.parameters<ir::Argsort>().descending;
        launch_each(stream, step.in(0).elements(), RankElements{step.in(0), step.out(), descending});
    }};

}  // namespace tenon::cuda
