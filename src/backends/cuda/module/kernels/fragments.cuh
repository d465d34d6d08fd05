#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

// The instructions of the tensor cores, for compute capability 8.0 and later. The whole warp must call each.
//
// A matrix is spread over the lanes as the PTX manual says. With g = lane / 4 and t = lane % 4, and a word having n
// neighbouring elements along k:
//
//   left, 16 by k    word i   row g + 8 * (i % 2)   from k = n * (t + 4 * (i / 2))
//   right, k by 8    word i   column g              from k = n * (t + 4 * i)
//   sums, 16 by 8    sum i    row g + 8 * (i / 2)   column 2 * t + i % 2
namespace tenon::cuda {

template <size_t Count>
using Words = std::array<uint32_t, Count>;
template <class T>
using Accumulators = std::array<T, 4>;

/// Signed bytes, with a k of 32 or of 16.
__device__ void multiply_bytes(const Words<4>& left, const Words<2>& right, Accumulators<int>& sums);
__device__ void multiply_bytes(const Words<2>& left, const Words<1>& right, Accumulators<int>& sums);
/// F16, with a k of 16.
__device__ void multiply_halves(const Words<4>& left, const Words<2>& right, Accumulators<float>& sums);
/// Lane k gives the address, in shared memory, of row k of a right matrix of F16 that is 32 by 8.
__device__ Words<4> load_right_halves(const void* row);

#ifdef __CUDACC__
// Code for an older GPU can end up on a newer one. It then computes nothing, which the check before first use finds.
#if __CUDA_ARCH__ >= 800
#define TENON_PTX(...) asm volatile(__VA_ARGS__)
#else
#define TENON_PTX(...)
#endif

__device__ __forceinline__ void multiply_bytes(const Words<4>& left, const Words<2>& right, Accumulators<int>& sums) {
    TENON_PTX("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
              : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
              : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}

__device__ __forceinline__ void multiply_bytes(const Words<2>& left, const Words<1>& right, Accumulators<int>& sums) {
    TENON_PTX("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
              : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
              : "r"(left[0]), "r"(left[1]), "r"(right[0]));
}

__device__ __forceinline__ void multiply_halves(const Words<4>& left, const Words<2>& right,
                                                Accumulators<float>& sums) {
    TENON_PTX("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
              : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
              : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
}

__device__ __forceinline__ Words<4> load_right_halves(const void* row) {
    Words<4> words{};
    TENON_PTX("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
              : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
              : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
              : "memory");
    return words;
}
#undef TENON_PTX
#endif

}  // namespace tenon::cuda
