#include "backends/cpu/simd/activations.h"

#include "backends/cpu/simd/rounding.h"

namespace tenon::cpu::TENON_ISA {

[[gnu::flatten]] void deal_blocks(const std::byte* groups, int64_t length, std::byte* runs) {
    deal_with(groups, length, runs, [](const ActivationGroup& group) { return group.summaries; });
}

[[gnu::flatten]] void regroup_blocks(const std::byte* runs, int64_t length, std::byte* groups) {
    const int64_t run = run_blocks(length);
    for (int64_t i = 0; i < run; ++i) {
        const std::byte* blocks[lanes];
        unroll<lanes>([&](auto lane) { blocks[lane] = runs + (lane * run + i) * sizeof(ActivationBlock); });
        ActivationGroup& group = reinterpret_cast<ActivationGroup*>(groups)[i];
        unroll<2>([&](auto half) { group.halves[half] = lane_of_each(blocks, 1, 16 * half); });
        summarize(group, as<I32>(lane_of_each(blocks, 1, offsetof(ActivationBlock, summaries))));
    }
}

int64_t quantized_bytes(int64_t length) {
    return round_up(length, padded_blocks * block_elements) / group_elements *
           static_cast<int64_t>(sizeof(ActivationGroup));
}

[[gnu::flatten]] void quantize(const float* x, int64_t length, std::byte* groups) {
    quantize_by_peaks(127, x, length, groups, [](const float* group) { return largest_magnitudes(group); });
}

}  // namespace tenon::cpu::TENON_ISA
