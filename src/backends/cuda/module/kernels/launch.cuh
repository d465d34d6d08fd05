#pragma once

#include "backends/cuda/module/kernels/tensor.cuh"
#include "backends/cuda/module/status.h"

// A kernel is a struct: its members are the arguments, and its call operator is what each thread does. Grids have one
// dimension, the only one that may exceed 65,535. Shared memory is all static, so the compiler checks its size.
namespace tenon::cuda {

inline constexpr int warp_size = 32;
/// A block of this size can be launched however many registers its threads use.
inline constexpr int most_threads = 256;

template <class Kernel>
__global__ void __launch_bounds__(most_threads) run(const __grid_constant__ Kernel kernel) {
    kernel();
}

template <class Kernel>
void launch(const Stream& stream, int64_t blocks, int threads, const Kernel& kernel) {
    if (blocks == 0) return;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(std::min<int64_t>(blocks, UINT32_MAX)));
    config.blockDim = dim3(threads);
    config.stream = stream.handle;
    check(cudaLaunchKernelEx(&config, run<Kernel>, kernel), "launch a kernel");
}

__device__ inline int block_index() {
    return static_cast<int>(blockIdx.x);
}
__device__ inline int thread_index() {
    return static_cast<int>(threadIdx.x);
}
__device__ inline int thread_count() {
    return static_cast<int>(blockDim.x);
}
__device__ inline int warp_index() {
    return thread_index() / warp_size;
}
__device__ inline int lane_index() {
    return thread_index() % warp_size;
}

template <class Item>
struct ForEach {
    int count;
    Item item;

    __device__ void operator()() const {
        const int index = block_index() * thread_count() + thread_index();
        if (index < count) item(index);
    }
};

/// Calls `item(index)` in a thread of its own for each index below `count`, which is at most `most_items`.
template <class Item>
void launch_each(const Stream& stream, int64_t count, const Item& item) {
    launch(stream, divide_up(count, most_threads), most_threads, ForEach<Item>{static_cast<int>(count), item});
}

/// Whole warps for a block that shares this many items.
inline int threads_for(int64_t items) {
    return static_cast<int>(std::min<int64_t>(round_up(items, warp_size), most_threads));
}

struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

struct Largest {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines the values of each `Lanes` neighbouring lanes, and gives all of them the result. The whole warp must call.
template <class Combine, int Lanes = warp_size, class T>
__device__ T across_lanes(T value) {
#pragma unroll
    for (int distance = Lanes / 2; distance > 0; distance /= 2) {
        value = Combine()(value, __shfl_xor_sync(0xffffffffU, value, distance));
    }
    return value;
}

/// Likewise for the whole block.
template <class Combine>
__device__ float across_block(float value) {
    __shared__ float of_warps[most_threads / warp_size];
    value = across_lanes<Combine>(value);
    if (lane_index() == 0) of_warps[warp_index()] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < thread_count() / warp_size; ++warp) value = Combine()(value, of_warps[warp]);
    __syncthreads();
    return value;
}

}  // namespace tenon::cuda
