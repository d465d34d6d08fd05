#pragma once

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/dot.h"

// Activations as the integer products take them: blocks of 32 signed bytes with one scale.
namespace tenon::cpu::TENON_ISA {

inline constexpr int block_elements = 32;

/// Rows are padded with zeros to a multiple of this many blocks: the size of the largest block of weights.
inline constexpr int padded_blocks = 8;

/// `lanes` consecutive blocks, one in each lane.
struct ActivationGroup {
    /// Elements 0 to 15 of each block, then elements 16 to 31.
    U8 halves[2];
    /// Four elements for each block, named by `Summary`.
    I32 summaries;
};

/// Sums of a block's bytes are stored times -128, which is what weights stored with 128 added need to have undone.
enum Summary : int { block_scale, block_sum, first_half_sum, second_half_sum };
inline constexpr int sum_factor = -128;

/// One block, as panels take it.
struct ActivationBlock {
    int32_t fours[8];
    int32_t summaries[4];

    I32 summary(int which) const { return splat(summaries[which]); }
};

/// Panels and their columns have a run of blocks for each partial sum, which is to say for each lane of the groups.
constexpr int64_t run_blocks(int64_t length) {
    return (length + padded_blocks * block_elements - 1) / (padded_blocks * block_elements) * (padded_blocks / lanes);
}

/// From groups to runs of blocks, and back.
void deal_blocks(const std::byte* groups, int64_t length, std::byte* runs);
void regroup_blocks(const std::byte* runs, int64_t length, std::byte* groups);

int64_t quantized_bytes(int64_t length);
void quantize(const float* x, int64_t length, std::byte* groups);
/// The same with bytes from `-largest_code` to `largest_code`.
void quantize_within(float largest_code, const float* x, int64_t length, std::byte* groups);

}  // namespace tenon::cpu::TENON_ISA
