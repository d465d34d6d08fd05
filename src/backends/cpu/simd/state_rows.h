#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/butterfly.h"

// What the recurrences share that multiply each row of a state with a token's vectors.
namespace tenon::cpu::TENON_ISA {

/// Vectors of rows in a slab: few enough that its state stays in the first-level cache from token to token.
inline constexpr int slab_vectors = 2;
inline constexpr int slab_rows = slab_vectors * width;
/// A float for each row.
using Slice = F32[slab_vectors];

inline const float* at(const TokenRows& rows, int64_t token) {
    return rows.data + token * rows.stride;
}

/// A head's rows lie far apart, where the hardware's prefetcher does not follow.
inline void fetch_row(const float* row, int64_t length) {
    for (int64_t i = 0; i < length; i += 16) prefetch(row + i);
}

/// Calls `body(rows, quads)` for each four of `count` rows, and adds up the lanes of its `Results` quads into as many
/// slices. Past the end, the last row is repeated.
template <int Results, class Body>
void for_quads(int64_t count, Slice* slices, Body body) {
    for (int v = 0; v * width < count; ++v) {
        F32 quads[lanes][Results] = {};
#pragma GCC unroll 1
        for (int lane = 0; lane < lanes; ++lane) {
            const int64_t first_row = v * width + 4 * lane;
            if (first_row >= count) break;
            int64_t rows[4];
            unroll<4>([&](auto r) { rows[r] = smaller(first_row + r, count - 1); });
            body(rows, quads[lane]);
        }
        unroll<Results>([&](auto i) {
            F32 own[lanes];
            unroll<lanes>([&](auto lane) { own[lane] = quads[lane][i]; });
            slices[i][v] = fold_across_lanes(own, Plus{});
        });
    }
}

/// Each row's dot product with `probe`, for a slab that comes from memory. The next slab follows it there.
inline void recall(const Scan& scan, const float* probe, Slice& recalled) {
    for_quads<1>(scan.rows, &recalled, [&](const int64_t* rows, F32* quads) {
        F32 sums[4] = {};
        for_parts(scan.length, [&](auto part) {
            unroll<4>([&](auto r) {
                const float* const row = scan.state + rows[r] * scan.length;
                prefetch<Cache::second>(row + part.at + slab_rows * scan.length);
                sums[r] = fma(part.load(row), part.load(probe), sums[r]);
            });
        });
        quads[0] = fold_within_lanes(sums, Plus{});
    });
}

/// Where the state goes that follows this token.
inline float* state_after(const Scan& scan, int64_t token) {
    return scan.final_state + smaller(scan.tokens - 1 - token, scan.snapshots - 1) * scan.snapshot_stride;
}

}  // namespace tenon::cpu::TENON_ISA
