#include "backends/cpu/simd/activations.h"

#include "backends/cpu/simd/butterfly.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

constexpr int group_elements = lanes * block_elements;

/// Fills in the bytes, and leaves each block's scale in all four of its summaries.
void round_group(const float* x, float largest_code, ActivationGroup& group) {
    // Compared as integers, so that a NaN is the largest and reaches the result through the scale.
    I32 largest[lanes];
    unroll<lanes>([&](auto block) {
        largest[block] = I32{};
        for (int i = 0; i < block_elements; i += width) {
            largest[block] = max(largest[block], load<I32>(x + block * block_elements + i) & 0x7fffffff);
        }
    });
    const auto magnitudes = as<F32>(reduce_runs<4>(fold_across_lanes(largest, Larger{}), Larger{}));
    const F32 factors = magnitudes > 1e-36F ? largest_code / magnitudes : F32{};
    unroll<lanes>([&](auto block) {
        const F32 factor = shuffle(factors, [](int /*i*/) { return 4 * decltype(block)::value; });
        for (int half = 0; half < 2; ++half) {
            store_rounded(reinterpret_cast<std::byte*>(&group.halves[half]) + 16 * block,
                          x + block * block_elements + 16 * half, factor);
        }
    });
    group.summaries = as<I32>(magnitudes * (1 / largest_code));
}

void add_sums(ActivationGroup& group) {
    const auto sum_of = [](U8 bytes) {
        Dot<1> dot(I32{});
        dot.add<0, 1>(1 - U8{}, bytes);
        return dot.total();
    };
    const I32 first = sum_of(group.halves[0]);
    const I32 second = sum_of(group.halves[1]);
    const I32 terms[4] = {I32{}, first + second, first, second};
    const I32 sums = fold_within_lanes(terms, Plus{}) * sum_factor;
    group.summaries = shuffle(group.summaries, sums, [](int i) { return i % 4 == block_scale ? i : width + i; });
}

/// Calls `move(in_groups, in_runs)` with the two offsets of each 16 bytes.
template <class Move>
void for_lanes(int64_t length, Move move) {
    const int64_t groups = run_blocks(length);
    for (int64_t group = 0; group < groups; ++group) {
        unroll<3 * lanes>([&](auto i) {
            move(group * sizeof(ActivationGroup) + 16 * i,
                 (i % lanes * groups + group) * sizeof(ActivationBlock) + i / lanes * 16);
        });
    }
}

}  // namespace

[[gnu::flatten]] void deal_blocks(const std::byte* groups, int64_t length, std::byte* runs) {
    for_lanes(length, [&](size_t from, size_t to) { store(runs + to, load<Lane>(groups + from)); });
}

[[gnu::flatten]] void regroup_blocks(const std::byte* runs, int64_t length, std::byte* groups) {
    for_lanes(length, [&](size_t to, size_t from) { store(groups + to, load<Lane>(runs + from)); });
}

int64_t quantized_bytes(int64_t length) {
    return round_up(length, padded_blocks * block_elements) / group_elements *
           static_cast<int64_t>(sizeof(ActivationGroup));
}

[[gnu::flatten]] void quantize_within(float largest_code, const float* x, int64_t length, std::byte* groups) {
    auto* const first = reinterpret_cast<ActivationGroup*>(groups);
    ActivationGroup* end = first;
    int64_t at = 0;
    for (; at + group_elements <= length; at += group_elements) round_group(x + at, largest_code, *end++);
    if (at < length) {
        float padded[group_elements];
        for (int i = 0; i < group_elements; i += width) store(padded + i, at + i < length ? load(x + at + i) : F32{});
        round_group(padded, largest_code, *end++);
    }
    // A pass of its own, because a wide load of bytes that were just stored in pieces has to wait for them.
    for (ActivationGroup* group = first; group != end; ++group) add_sums(*group);
    for (; reinterpret_cast<std::byte*>(end) < groups + quantized_bytes(length); ++end) *end = ActivationGroup{};
}

void quantize(const float* x, int64_t length, std::byte* groups) {
    quantize_within(127, x, length, groups);
}

}  // namespace tenon::cpu::TENON_ISA
