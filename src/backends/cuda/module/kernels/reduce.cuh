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

/// TopK for long rows, a block to each. It finds the smallest key that is chosen, a bit at a time.
struct SelectLargest {
    /// Counts are summed as floats.
    static constexpr int longest_row = 1 << 24;

    Tensor x;
    Tensor out;

    /// Keys sort as the values do, with NaNs lowest.
    __device__ uint32_t key_at(Place place, int index) const {
        place[0] = index;
        const float value = x.load(place);
        const uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
        return isnan(value) ? 0 : value < 0 ? ~bits : bits | 0x80000000U;
    }

    __device__ void operator()() const {
        Place row = x.place_of_row(block_index());
        uint32_t threshold = 0;
        for (uint32_t bit = 0x80000000U; bit != 0; bit >>= 1) {
            float count = 0;
            for (int i = thread_index(); i < x.shape[0]; i += thread_count())
                count += key_at(row, i) >= (threshold | bit) ? 1 : 0;
            if (across_block<Sum>(count) >= static_cast<float>(out.shape[0])) threshold |= bit;
        }

        // Each thread lists a run of the row: first all that are above the threshold, then the earliest that equal it.
        __shared__ std::array<int, 2> counts[most_threads];
        const int run = divide_up(x.shape[0], thread_count());
        const int limit = std::min((thread_index() + 1) * run, x.shape[0]);
        int above = 0;
        int equal = 0;
        for (int i = thread_index() * run; i < limit; ++i) {
            above += key_at(row, i) > threshold ? 1 : 0;
            equal += key_at(row, i) == threshold ? 1 : 0;
        }
        counts[thread_index()] = {above, equal};
        __syncthreads();
        above = equal = 0;
        for (int thread = 0; thread < thread_count(); ++thread) {
            above += thread < thread_index() ? counts[thread][0] : 0;
            equal += counts[thread][0] + (thread < thread_index() ? counts[thread][1] : 0);
        }
        for (int i = thread_index() * run; i < limit; ++i) {
            const uint32_t key = key_at(row, i);
            row[0] = key > threshold ? above++ : key == threshold ? equal++ : out.shape[0];
            if (row[0] < out.shape[0]) put(out.address(row), i);
        }
    }
};

/// For Argsort and TopK.
inline constexpr OpKernel sort_kernel{
    [](const Step& step) {
        const device::View x = step.in(0);
        const int longest = step.operation().is<ir::TopK>() ? SelectLargest::longest_row : RankElements::longest_row;
        return is_float(x.type) && is_countable(x) && x.shape[0] <= longest;
    },
    [](const Step& step, const Stream& stream) {
        const device::View x = step.in(0);
        if (x.shape[0] > RankElements::longest_row)
            return launch(stream, x.rows(), most_threads, SelectLargest{x, step.out()});
        const bool descending = step.operation().is<ir::TopK>() || step.parameters<ir::Argsort>().descending;
        launch_each(stream, x.elements(), RankElements{x, step.out(), descending});
    }};

}  // namespace tenon::cuda
