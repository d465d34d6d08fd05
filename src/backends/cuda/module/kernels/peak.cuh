#pragma once

#include "backends/cuda/module/kernels/launch.cuh"

// Kernels that do nothing but read or multiply. Each stores its result under a condition that the compiler cannot
// rule out, so that the work is kept.
namespace tenon::cuda {

struct ReadPeak {
    uint4* data;
    int64_t count;

    __device__ void operator()() const {
        uint32_t bits = 0;
        const int64_t step = int64_t{gridDim.x} * thread_count();
#pragma unroll 4
        for (int64_t i = block_index() * thread_count() + thread_index(); i < count; i += step) {
            const uint4 words = data[i];
            bits |= words.x | words.y | words.z | words.w;
        }
        if (bits == 1) data->x = bits;
    }
};

/// Several chains, so that none waits for its own last result. `T` is int for four bytes, or float.
template <class T>
struct MultiplyPeak {
    static constexpr int chains = 8;
    static constexpr int rounds = 1024;

    T* result;
    T factor;

    __device__ void operator()() const {
        T sums[chains];
        for (int i = 0; i < chains; ++i) sums[i] = static_cast<T>(thread_index() + i);
#pragma unroll 16
        for (int round = 0; round < rounds; ++round) {
            for (T& sum : sums) {
                if constexpr (std::is_same_v<T, int>) {
                    sum = __dp4a(sum, factor, sum);
                } else {
                    sum = fmaf(sum, factor, sum);
                }
            }
        }
        T total = 0;
        for (const T sum : sums) total += sum;
        if (total < 0) *result = total;
    }
};

}  // namespace tenon::cuda
