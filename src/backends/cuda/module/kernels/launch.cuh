#pragma once

#include "backends/cuda/module/kernels/tensor.cuh"
#include "backends/cuda/module/status.h"

// A kernel is a struct: its members are the arguments, and its call operator is what each thread does. Grids have one
// dimension, the only one that may exceed 65,535.
namespace tenon::cuda {

inline constexpr int warp_size = 32;
/// A block of this size can be launched however many registers its threads use.
inline constexpr int most_threads = 256;

template <class Kernel>
__global__ void __launch_bounds__(most_threads) run(const __grid_constant__ Kernel kernel) {
    kernel();
}

/// Told how few blocks must fit, the compiler gives a kernel the registers that it needs, and does not spill to fit
/// more.
template <class Kernel>
__global__ void __launch_bounds__(Kernel::threads, 2) run_large(const __grid_constant__ Kernel kernel) {
    kernel();
}

/// The most blocks of a resident kernel that are meant to share a multiprocessor. It limits their registers.
inline constexpr int resident_blocks = 2;

extern __shared__ uint4 resident_memory[];

template <class Kernel>
__global__ void __launch_bounds__(most_threads, resident_blocks) run_resident(const __grid_constant__ Kernel kernel) {
    kernel(reinterpret_cast<std::byte*>(resident_memory));
}

inline cudaLaunchConfig_t configuration(const Stream& stream, int64_t blocks, int threads) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(std::min<int64_t>(blocks, UINT32_MAX)));
    config.blockDim = dim3(threads);
    config.stream = stream.handle;
    return config;
}

template <class Kernel>
void launch(const Stream& stream, int64_t blocks, int threads, const Kernel& kernel) {
    if (blocks == 0) return;
    const cudaLaunchConfig_t config = configuration(stream, blocks, threads);
    check(cudaLaunchKernelEx(&config, run<Kernel>, kernel), "launch a kernel");
}

template <class Kernel>
void launch_large(const Stream& stream, int64_t blocks, const Kernel& kernel) {
    const cudaLaunchConfig_t config = configuration(stream, blocks, Kernel::threads);
    check(cudaLaunchKernelEx(&config, run_large<Kernel>, kernel), "launch a kernel");
}

/// For a kernel whose few blocks stay until its work is done. Its call operator is given `shared_bytes` of shared
/// memory, and it must declare none of its own.
template <class Kernel>
void launch_resident(const Stream& stream, int64_t blocks, int shared_bytes, const Kernel& kernel) {
    // Always the most, because the setting is the function's, and graphs that are already captured rely on it.
    check(cudaFuncSetAttribute(run_resident<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               stream.hardware.shared_bytes_of_block),
          "give a kernel shared memory");
    cudaLaunchConfig_t config = configuration(stream, blocks, most_threads);
    config.dynamicSmemBytes = shared_bytes;
    check(cudaLaunchKernelEx(&config, run_resident<Kernel>, kernel), "launch a kernel");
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
    return static_cast<int>(threadIdx.x / warp_size);
}
__device__ inline int lane_index() {
    return static_cast<int>(threadIdx.x % warp_size);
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
