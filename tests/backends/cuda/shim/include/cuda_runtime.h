// CUDA's language extensions and device functions, for an ordinary C++ compiler.
#pragma once

#include <math.h>

#include <bit>
#include <cstdint>
#include <cstring>

#include "backends/cuda/shim/shim.h"

#define __global__
#define __device__
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
// One block runs at a time. Unlike `static`, this can follow `extern`.
#define __shared__ thread_local

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

namespace tenon::cuda {
/// The kernels' dynamic shared memory. Without `constinit`, GCC calls an initialiser that does not exist.
extern constinit thread_local uint4 resident_memory[];
}  // namespace tenon::cuda

struct dim3 {
    constexpr dim3(unsigned length = 1) : x(length) {}
    unsigned x;
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

struct cudaLaunchConfig_t {
    dim3 gridDim;
    dim3 blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
};

template <class Arguments>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Arguments), cudaFuncAttribute /*attribute*/, int bytes) {
    return shim::allow_shared_bytes(reinterpret_cast<void*>(kernel), bytes);
}

template <class Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments),
                               const Arguments& arguments) {
    static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);
    return shim::launch(config->stream, reinterpret_cast<void*>(kernel),
                        {config->gridDim.x, config->blockDim.x, config->dynamicSmemBytes}, [=] { kernel(arguments); });
}

/// Both devices have the same variable.
template <class Symbol>
cudaError_t cudaMemcpyToSymbolAsync(Symbol& symbol, const void* from, size_t bytes, size_t offset,
                                    cudaMemcpyKind /*kind*/, cudaStream_t stream) {
    shim::expect(offset + bytes <= sizeof symbol, "a copy leaves its variable");
    shim::enqueue(stream, [=, to = reinterpret_cast<char*>(&symbol) + offset] { std::memcpy(to, from, bytes); });
    return cudaSuccess;
}

#define __syncthreads_or(vote) (shim::meet_block((vote) != 0, __LINE__) ? 1 : 0)
#define __syncthreads() shim::meet_block(false, __LINE__)

inline void __syncwarp() {
    shim::exchange_in_warp(0, 0);
}

inline float __shfl_xor_sync(unsigned lanes, float value, int distance) {
    shim::expect(lanes == 0xffffffffU, "only whole warps shuffle here");
    return std::bit_cast<float>(
        static_cast<uint32_t>(shim::exchange_in_warp(std::bit_cast<uint32_t>(value), distance)));
}

inline uintptr_t __shfl_sync(unsigned lanes, uintptr_t value, int lane) {
    shim::expect(lanes == 0xffffffffU && lane >= 0 && lane < 32, "only whole warps shuffle here");
    return shim::exchange_in_warp(value, lane ^ static_cast<int>(threadIdx.x % 32));
}

inline int atomicAdd(int* address, int value) {
    return (*address += value) - value;
}

inline int __dp4a(int a, int b, int sum) {
    const auto product = [=](int shift) { return static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift); };
    return sum + product(0) + product(8) + product(16) + product(24);
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
    return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> shift % 32);
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors) {
    // The instruction takes this bit for a request to spread the byte's sign.
    shim::expect((selectors & 0x8888) == 0, "a selector of __byte_perm is above 7");
    uint32_t result = 0;
    for (int i = 0; i < 4; ++i)
        result |= ((uint64_t{high} << 32 | low) >> (selectors >> 4 * i & 7) * 8 & 0xff) << 8 * i;
    return result;
}

inline int __popc(uint32_t bits) {
    return std::popcount(bits);
}

inline int __clz(int value) {
    return std::countl_zero(static_cast<uint32_t>(value));
}

inline float __uint_as_float(uint32_t bits) {
    return std::bit_cast<float>(bits);
}

inline uint32_t __float_as_uint(float value) {
    return std::bit_cast<uint32_t>(value);
}

inline int __float2int_rz(float value) {
    return isnan(value) ? 0 : value >= 0x1p31F ? INT32_MAX : value <= -0x1p31F ? INT32_MIN : static_cast<int>(value);
}

inline int __float2int_rn(float value) {
    return __float2int_rz(rintf(value));
}
