#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/butterfly.h"
#include "base/arithmetic.h"

// What the float and the integer products share.

namespace tenon::cpu::TENON_ISA {

/// A panel is this many vectors of rows.
inline constexpr int panel_vectors = 2;
inline constexpr int panel_rows = panel_vectors * width;

/// SSE2 is only a fallback, so it does without the variants that take longest to compile.
inline constexpr bool is_baseline = lanes == 1 && !many_registers;

/// The most columns for which there are registers to keep the sums of four rows apart.
inline constexpr int row_columns = many_registers ? 4 : is_baseline ? 1 : 2;

/// Stores products into the tile's columns from `first_column` on, with their addends and gates.
/// Each column has `vectors` consecutive vectors in `sums`, which cover the tile's rows.
void finish(const Tile& tile, int64_t first_column, int64_t columns, const F32* sums, int vectors);

/// Fetches ahead of a reader who is at `place` and moves on by `Bytes`. The hardware's prefetcher stops at each page,
/// and starts slowly.
template <int Bytes>
inline void look_ahead(const std::byte* place) {
    constexpr int distance = 768;
    unroll<divide_up(Bytes, 64)>([&](auto line) { prefetch(place + distance + 64 * line); });
}

/// Spreads the fetching of upcoming weights evenly over a loop, `Lines` cache lines at a time, so that memory and the
/// multiplier work at once.
template <int Lines>
class PacedPrefetcher {
public:
    PacedPrefetcher(Upcoming upcoming, int64_t calls)
        : place_(reinterpret_cast<uintptr_t>(upcoming.data)),
          step_(smaller(divide_up(upcoming.bytes, calls), portion)),
          at_hand_(reinterpret_cast<uintptr_t>(this)) {}

    void fetch() {
        const uintptr_t before = place_;
        place_ += step_;
        const uintptr_t start = place_ / portion * portion;
        // Asking again for a line that is on its way stalls a Skylake core until it comes, so the calls between
        // portions ask for memory that is in cache.
        uintptr_t wanted = start > before ? start : at_hand_;
        // Otherwise GCC works out each line's address on both sides of a branch.
        __asm__("" : "+r"(wanted));
        unroll<Lines>([&](auto line) { prefetch<Cache::second>(reinterpret_cast<const char*>(wanted) + 64 * line); });
    }

private:
    static constexpr int portion = 64 * Lines;

    uintptr_t place_;
    int64_t step_;
    uintptr_t at_hand_;
};

/// Multiplies the rows from `row` to `end` of each band by the tile's columns from `column` on.
template <class Quad, int Columns>
[[gnu::flatten, gnu::noinline]] void multiply_strip(const Weights& matrix, const Tile& tile, Bands bands, int64_t row,
                                                    int64_t end, int64_t column) {
    static_assert(Bands::count == 4);
    const Weights weights = matrix;
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = tile.columns[column + c].input; });
    // Results are finished in batches, since the call costs as much as a short row.
    constexpr int batch = 32 / width;
    for (; row < end; row += batch * width) {
        const int64_t rows = smaller(batch * width, end - row);
        F32 quads[batch * width][Columns];
        for (int64_t i = 0; i < rows; ++i) {
            const std::byte* sources[4];
            unroll<4>([&](auto band) {
                sources[band] =
                    weights.data + smaller(band * bands.band_rows + row + i, bands.matrix_rows - 1) * weights.stride;
            });
            Quad::dots(weights, sources, inputs, quads[i]);
        }
        for (int64_t i = rows; i % width != 0; ++i) unroll<Columns>([&](auto c) { quads[i][c] = F32{}; });

        F32 sums[4][Columns * batch];
        for (int v = 0; v * width < rows; ++v) {
            unroll<Columns>([&](auto c) {
                F32 four[4];
                unroll<4>([&](auto i) {
                    F32 own[lanes];
                    unroll<lanes>([&](auto lane) { own[lane] = quads[v * width + 4 * lane + i][c]; });
                    four[i] = fold_across_lanes(own, Plus{});
                });
                transpose_within_lanes(four);
                unroll<4>([&](auto band) { sums[band][c * batch + v] = four[band]; });
            });
        }
        for (int band = 0; band < 4; ++band) {
            Tile part = tile;
            part.first_row = band * bands.band_rows + row;
            part.rows = smaller(rows, bands.matrix_rows - part.first_row);
            finish(part, column, Columns, sums[band], batch);
        }
    }
}

/// multiply_rows, from a `Quad` whose `dots(weights, rows, inputs, out)` multiplies four rows by up to `most_columns`
/// columns, and gives for each column a vector whose lanes add up to the four products.
template <class Quad>
void multiply_rows(const Weights& weights, const Tile& tile, Bands bands) {
    const int64_t end = smaller(tile.first_row + tile.rows, bands.matrix_rows);
    // If the columns take several passes, a strip must stay in cache between them.
    const int64_t strip = tile.column_count <= Quad::most_columns ? tile.rows : width;
    for (int64_t row = tile.first_row; row < end; row += strip) {
        for (int64_t column = 0; column < tile.column_count; column += Quad::most_columns) {
            with_count<Quad::most_columns>(tile.column_count - column, [&](auto count) {
                multiply_strip<Quad, count>(weights, tile, bands, row, smaller(row + strip, end), column);
            });
        }
    }
}

}  // namespace tenon::cpu::TENON_ISA
