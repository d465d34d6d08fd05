#pragma once

#include "backends/cpu/simd/activations.h"
#include "base/arithmetic.h"

// From floats to ActivationGroups.
namespace tenon::cpu::TENON_ISA {

inline constexpr int group_elements = lanes * block_elements;

/// Throughout each block's lane, the combination of `key(bits)` over the bits of its floats.
template <class Key, class Combine>
I32 combine_in_blocks(const float* group, Key key, Combine combine) {
    I32 partial[lanes];
    unroll<lanes>([&](auto block) {
        const float* const x = group + block * block_elements;
        partial[block] = key(load<I32>(x));
        for (int i = width; i < block_elements; i += width)
            partial[block] = combine(partial[block], key(load<I32>(x + i)));
    });
    return reduce_runs<4>(fold_across_lanes(partial, combine), combine);
}

/// Throughout each block's lane. They are compared as integers, so that a NaN is the largest and reaches the scale.
inline F32 largest_magnitudes(const float* group) {
    return as<F32>(combine_in_blocks(
        group, [](I32 bits) { return bits & 0x7fffffff; }, Larger{}));
}

/// Makes bytes, laid out as in an ActivationGroup, of each block times its lane of `factors`.
template <class Round>
void round_halves(const float* x, F32 factors, U8 (&halves)[2], Round round) {
    unroll<2>([&](auto half) {
        I32 rounded[4];
        unroll<4>([&](auto i) {
            constexpr int block = decltype(i)::value * width / 16;
            const F32 factor = shuffle(factors, [](int /*j*/) { return 4 * block; });
            rounded[i] = round(load(x + block * block_elements + 16 * half + i * width % 16) * factor);
        });
        halves[half] = to_bytes(rounded);
    });
}

inline ActivationGroup round_group(const float* x, F32 peaks, float peak_code) {
    const F32 factors = as<F32>(as<I32>(peaks) & 0x7fffffff) > 1e-36F ? peak_code / peaks : F32{};
    ActivationGroup group;
    round_halves(x, factors, group.halves, [](F32 scaled) { return round_to_int(scaled); });
    summarize(group, as<I32>(peaks * (1 / peak_code)));
    return group;
}

/// `peaks_of(group)` has, throughout each block's lane, the value that is to become `peak_code`.
template <class PeaksOf>
void quantize_by_peaks(float peak_code, const float* x, int64_t length, std::byte* groups, PeaksOf peaks_of) {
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
    for (int64_t group = 0; group < used; ++group) out[group].summaries = as<I32>(peaks_of(floats_of(group)));
    for (int64_t group = 0; group < used; ++group)
        out[group] = round_group(floats_of(group), as<F32>(out[group].summaries), peak_code);
    for (int64_t group = used; group < run_blocks(length); ++group) out[group] = ActivationGroup{};
}

}  // namespace tenon::cpu::TENON_ISA
