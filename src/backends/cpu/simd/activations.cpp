#include "backends/cpu/simd/activations.h"

#include "backends/cpu/simd/butterfly.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

constexpr int group_elements = lanes * block_elements;

/// Each block's largest magnitude, throughout its lane. Compared as integers, so that a NaN is the largest and reaches
/// the result through the scale.
I32 magnitudes_of(const float* x) {
    I32 largest[lanes];
    unroll<lanes>([&](auto block) {
        largest[block] = I32{};
        for (int i = 0; i < block_elements; i += width) {
            largest[block] = max(largest[block], load<I32>(x + block * block_elements + i) & 0x7fffffff);
        }
    });
    return reduce_runs<4>(fold_across_lanes(largest, Larger{}), Larger{});
}

ActivationGroup round_group(const float* x, F32 magnitudes, float largest_code) {
    const F32 factors = magnitudes > 1e-36F ? largest_code / magnitudes : F32{};
    ActivationGroup group;
    unroll<2>([&](auto half) {
        I32 rounded[4];
        unroll<4>([&](auto i) {
            constexpr int block = decltype(i)::value * width / 16;
            const F32 factor = shuffle(factors, [](int /*j*/) { return 4 * block; });
            rounded[i] = round_to_int(load(x + block * block_elements + 16 * half + i * width % 16) * factor);
        });
        group.halves[half] = to_bytes(rounded);
    });
    summarize(group, as<I32>(magnitudes * (1 / largest_code)));
    return group;
}

}  // namespace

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

[[gnu::flatten]] void quantize_within(float largest_code, const float* x, int64_t length, std::byte* groups) {
    auto* const out = reinterpret_cast<ActivationGroup*>(groups);
    const int64_t whole = length / group_elements;
    const int64_t used = divide_up(length, group_elements);
    float padded[group_elements];
    for (int i = 0; whole < used && i < group_elements; i += width) {
        const int64_t at = whole * group_elements + i;
        store(padded + i, at < length ? load(x + at) : F32{});
    }
    const auto floats_of = [&](int64_t group) { return group < whole ? x + group * group_elements : padded; };
    // In one pass, each group would be a chain too long for the processor to overlap with the next.
    for (int64_t group = 0; group < used; ++group) out[group].summaries = magnitudes_of(floats_of(group));
    for (int64_t group = 0; group < used; ++group)
        out[group] = round_group(floats_of(group), as<F32>(out[group].summaries), largest_code);
    for (int64_t group = used; group < run_blocks(length); ++group) out[group] = ActivationGroup{};
}

void quantize(const float* x, int64_t length, std::byte* groups) {
    quantize_within(127, x, length, groups);
}

}  // namespace tenon::cpu::TENON_ISA
