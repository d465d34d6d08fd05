#pragma once

#include "backends/cpu/simd/butterfly.h"

namespace tenon::cpu::TENON_ISA {

/// The sum of `term(part)` over a row. Four running sums hide the adder's latency, and summing by stretches keeps
/// rounding errors small in rows as long as a picture.
template <class Term>
float sum_over(int64_t count, Term term) {
    constexpr int64_t stretch = int64_t{512} * width;
    double total = 0;
    for (int64_t at = 0; at < count;) {
        const int64_t end = smaller(at + stretch, count);
        F32 sums[4] = {};
        for (; at + 4 * width <= end; at += 4 * width) {
            unroll<4>([&](auto i) { sums[i] += term(Part<true>{at + i * width, width}); });
        }
        for_parts(at, end, [&](auto part) { sums[0] += part.within(term(part), 0); });
        total += reduce((sums[0] + sums[1]) + (sums[2] + sums[3]), Plus{});
        at = end;
    }
    return static_cast<float>(total);
}

}  // namespace tenon::cpu::TENON_ISA
