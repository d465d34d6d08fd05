#pragma once

#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/functions.h"

// The order in which the terms of each result are added. It depends on the length of the rows alone, so the kernels for
// few columns or queries and those for many differ only in speed, and a token has the same bits in any batch.
//
// A dot product's terms are dealt out in turn to a few partial sums, each of which takes its own in order. Those are
// then added as `fold_within_lanes` and `fold_across_lanes` add the elements of a vector.
//
//   product                     term                          partial sums
//   quantised weights           a block of 32                 `lanes`
//   float weights, long rows    a word                        `width`
//   float weights, short rows   a word                        1
//   a query with a key          an element                    4
//
// Attention takes the keys that a query sees one after the other, in the spans of key_spans.h. A span weighs its values
// against a reference score, which rises to a key's score only if that is more than Attention::slack above it; the
// sums so far then shrink to match. Spans are joined in order.
namespace tenon::cpu::TENON_ISA {

/// Rows of up to this many float weights are short: adding up `width` partial sums would be much of their work.
inline constexpr int64_t longest_short_row = 64;

/// Which element's partial sum a kernel must take in each turn, if it adds up neighbouring turns in pairs, to get what
/// the folds of a vector give.
constexpr int partial_sum_in_turn(int turn) {
    return turn / 4 * 4 + turn % 2 * 2 + turn % 4 / 2;
}

/// Adds `Count` terms from `term(first)` on, as `fold_across_lanes` adds lanes.
template <int Count, class Term>
inline auto add_in_pairs(Term term, int first = 0) {
    if constexpr (Count == 1) {
        return term(first);
    } else {
        return add_in_pairs<Count / 2>(term, first) + add_in_pairs<Count / 2>(term, first + Count / 2);
    }
}

/// Adds a block, or half `Part` of one, to the block's term of a quantised product, which then still lacks the scale of
/// the activations. The first part ignores `term`. `offset` is divided by the factor that `x_sum` is stored with.
template <bool HasOffset, int Part>
inline F32 add_to_term(F32 term, F32 dot, F32 scale, F32 offset, F32 x_sum) {
    const F32 scaled = Part == 0 ? dot * scale : fma(dot, scale, term);
    return HasOffset ? fma(offset, x_sum, scaled) : scaled;
}

/// The reference score before any key. It is finite, so that a masked key's score less it is no NaN.
inline constexpr float lowest_reference = -__FLT_MAX__;

/// The subtraction comes first, because the lowest mask entries would overflow in units of log 2.
inline F32 weight_of(F32 score, F32 reference, float headroom = 0) {
    return exp2((score - reference) * log2_e, headroom);
}

/// `weight_of` for each of some scores, less their references, that are within the slack.
template <int Count>
inline void to_weights(F32 (&differences)[Count], float headroom) {
    unroll<Count>([&](auto i) { differences[i] *= log2_e; });
    exp2_each<false>(differences, headroom);
}

/// Brings the sums of the spans so far and those of the next one to the higher of their references.
struct SpanJoin {
    F32 reference;
    F32 earlier_factor;
    F32 next_factor;

    SpanJoin(F32 earlier, F32 next)
        : reference(max(earlier, next)),
          earlier_factor(weight_of(earlier, reference)),
          next_factor(weight_of(next, reference)) {}

    F32 operator()(F32 earlier, F32 next) const { return fma(next, next_factor, earlier * earlier_factor); }
};

}  // namespace tenon::cpu::TENON_ISA
