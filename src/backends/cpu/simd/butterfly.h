#pragma once

#include "backends/cpu/simd/vector.h"

// Transposes and horizontal reductions.
namespace tenon::cpu::TENON_ISA {

/// Swaps the elements of `a` whose index has the bit `Distance` with the elements of `b` whose index lacks it.
template <int Distance, class V>
inline void exchange(V& a, V& b) {
    const V low = shuffle(a, b, [](int i) { return (i & Distance) != 0 ? width + i - Distance : i; });
    b = shuffle(a, b, [](int i) { return (i & Distance) != 0 ? width + i : i + Distance; });
    a = low;
}

/// Of a square of `width` vectors.
template <int Distance = 1, class V>
inline void transpose(V* square) {
    unroll<width>([&](auto i) {
        if constexpr ((i & Distance) == 0) exchange<Distance>(square[i], square[i + Distance]);
    });
    if constexpr (2 * Distance < width) transpose<2 * Distance>(square);
}

/// In each lane, runs of `Run` elements from `a` and `b` in turn, from the first or the second `Half` of the lane.
/// This needs no table of indices.
template <int Run, int Half, class V>
inline V zip(V a, V b) {
    if constexpr (Run == 1) {
        return shuffle(a, b, [](int i) { return i % 2 * width + i / 4 * 4 + Half * 2 + i % 4 / 2; });
    } else {
        return as<V>(shuffle(as<U64>(a), as<U64>(b), [](int i) { return i % 2 * width / 2 + i / 2 * 2 + Half; }));
    }
}

/// Combines the two halves of `zip`.
template <int Run, class V, class Combine>
inline V interleave(V a, V b, Combine combine) {
    return combine(zip<Run, 0>(a, b), zip<Run, 1>(a, b));
}

/// Of four vectors, lane by lane.
template <class V>
inline void transpose_within_lanes(V* four) {
    unroll<2>([&](auto /*round*/) {
        V mixed[4];
        unroll<4>([&](auto i) { mixed[i] = zip<1, i % 2>(four[i / 2], four[i / 2 + 2]); });
        unroll<4>([&](auto i) { four[i] = mixed[i]; });
    });
}

struct Plus {
    template <class V>
    V operator()(V a, V b) const {
        return a + b;
    }
};

struct Larger {
    template <class V>
    V operator()(V a, V b) const {
        return max(a, b);
    }
};

template <int Count, class V, class Combine>
inline V fold(const V* vectors, Combine combine) {
    if constexpr (Count == 1) {
        return vectors[0];
    } else {
        V a = fold<Count / 2>(vectors, combine);
        V b = fold<Count / 2>(vectors + Count / 2, combine);
        exchange<2 * Count>(a, b);
        return combine(a, b);
    }
}

/// From four vectors: element i of each lane combines that lane of vector i.
template <class V, class Combine>
inline V fold_within_lanes(const V* vectors, Combine combine) {
    return interleave<2>(interleave<1>(vectors[0], vectors[1], combine), interleave<1>(vectors[2], vectors[3], combine),
                         combine);
}

/// From `lanes` vectors: lane i combines the lanes of vector i, element by element.
template <class V, class Combine>
inline V fold_across_lanes(const V* vectors, Combine combine) {
    return fold<lanes>(vectors, combine);
}

/// Each element becomes the combination of its run of `Run` elements.
template <int Run, class V, class Combine>
inline V reduce_runs(V vector, Combine combine) {
    if constexpr (Run == 1) {
        return vector;
    } else {
        return reduce_runs<Run / 2>(combine(vector, shuffle(vector, [](int i) { return i ^ (Run / 2); })), combine);
    }
}

template <class Combine>
inline float reduce(F32 vector, Combine combine) {
    return reduce_runs<width>(vector, combine)[0];
}

}  // namespace tenon::cpu::TENON_ISA
