#pragma once

#include "backends/cpu/simd/butterfly.h"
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

/// Sets a group's sums from its bytes, and its scales from the first element of each lane of `scales`.
inline void summarize(ActivationGroup& group, I32 scales) {
    I32 sums[2];
    unroll<2>([&](auto half) {
        Dot<1> dot(I32{});
        dot.add<0, 1>(1 - U8{}, group.halves[half]);
        sums[half] = dot.total();
    });
    const I32 terms[4] = {I32{}, sums[0] + sums[1], sums[0], sums[1]};
    group.summaries = shuffle(scales, fold_within_lanes(terms, Plus{}) * sum_factor,
                              [](int i) { return i % 4 == block_scale ? i : width + i; });
}

/// From groups to runs of blocks, whose summaries are `summaries_of(group)`.
template <class SummariesOf>
inline void deal_with(const std::byte* groups, int64_t length, std::byte* runs, SummariesOf summaries_of) {
    const int64_t run = run_blocks(length);
    for (int64_t i = 0; i < run; ++i) {
        const ActivationGroup& group = reinterpret_cast<const ActivationGroup*>(groups)[i];
        const U32 parts[3] = {as<U32>(group.halves[0]), as<U32>(group.halves[1]), as<U32>(summaries_of(group))};
        unroll<lanes>([&](auto lane) {
            std::byte* const block = runs + (lane * run + i) * sizeof(ActivationBlock);
            unroll<3>([&](auto part) { store(block + 16 * part, lane_of<lane>(parts[part])); });
        });
    }
}

/// The same with the groups' own summaries, and back from runs with any.
void deal_blocks(const std::byte* groups, int64_t length, std::byte* runs);
void regroup_blocks(const std::byte* runs, int64_t length, std::byte* groups);

int64_t quantized_bytes(int64_t length);
void quantize(const float* x, int64_t length, std::byte* groups);

}  // namespace tenon::cpu::TENON_ISA
