#pragma once

#include "backends/cuda/module/kernels/tensor.cuh"

// What every quantised type is unpacked to.
namespace tenon::cuda {

inline constexpr int unit_elements = 32;

/// Four bytes to a word, the first in the lowest bits.
using Codes = std::array<uint32_t, unit_elements / 4>;

/// Element i is `scales[i / 16] * code + offsets[i / 16]`, where the code is a signed byte. A type whose codes are
/// centred puts that into the offset, since bytes have no cheap subtraction.
struct alignas(16) Unit {
    Codes codes;
    std::array<float, 2> scales;
    std::array<float, 2> offsets;
};

/// Words from a field of a `Block`, by the widest loads that the block's size keeps aligned.
template <class Block, int Count>
__device__ std::array<uint32_t, Count> load_words(const void* field) {
    std::array<uint32_t, Count> words;
    if constexpr (sizeof(Block) % 16 == 0) {
#pragma unroll
        for (int i = 0; i < Count; i += 4) {
            const uint4 four = static_cast<const uint4*>(field)[i / 4];
            words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
        }
    } else {
        // Every aligned word that is read holds a byte of the field, and so lies within the allocation.
        const uint32_t skipped = sizeof(Block) % 4 == 0 ? 0 : reinterpret_cast<uintptr_t>(field) % 4;
        const auto* const aligned = reinterpret_cast<const uint32_t*>(static_cast<const char*>(field) - skipped);
        uint32_t low = aligned[0];
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            const uint32_t high = i + 1 < Count || skipped != 0 ? aligned[i + 1] : 0;
            words[i] = __funnelshift_r(low, high, 8 * skipped);
            low = high;
        }
    }
    return words;
}

/// Puts bit i lowest in byte i. The product has copies of the four bits at intervals of seven.
__device__ inline uint32_t spread_four_bits(uint32_t bits) {
    return (bits & 15) * 0x00204081U & 0x01010101U;
}

__device__ inline Unit with_line(const Codes& codes, float scale, float offset = 0) {
    return {codes, {scale, scale}, {offset, offset}};
}

__device__ inline Unit centred(const Codes& codes, float zero, float first_scale, float second_scale) {
    return {codes, {first_scale, second_scale}, {-zero * first_scale, -zero * second_scale}};
}

}  // namespace tenon::cuda
