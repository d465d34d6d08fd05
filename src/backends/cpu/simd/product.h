#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/butterfly.h"
#include "base/arithmetic.h"

// What the float and the integer products share.

namespace tenon::cpu::TENON_ISA {

/// A panel is this many vectors of rows.
inline constexpr int panel_vectors = 2;
inline constexpr int panel_rows = panel_vectors * width;

/// The most columns that one pass over unpacked weights serves.
inline constexpr int row_columns = many_registers ? 4 : 2;

/// Stores products into the tile's columns from `first_column` on, with their addends and gates.
/// Each column has `vectors` consecutive vectors in `sums`, for the rows from `row` on; those past the tile are
/// dropped.
void finish(const Tile& tile, int64_t row, int64_t first_column, int64_t columns, const F32* sums, int vectors);

/// Walks ahead of a reader of consecutive rows. The hardware's prefetcher stops at each page, and starts slowly.
class Lookahead {
public:
    explicit Lookahead(const std::byte* next_rows) : next_(reinterpret_cast<uintptr_t>(next_rows) + distance) {}

    template <int Bytes>
    void advance() {
        unroll<divide_up(Bytes, 64)>([&](auto line) { prefetch(reinterpret_cast<const void*>(next_ + 64 * line)); });
        next_ += Bytes;
    }

private:
    static constexpr int distance = 4096;
    uintptr_t next_;
};

/// Spreads the fetching of upcoming weights evenly over a loop, so that memory and the multiplier work at once.
class Trickle {
public:
    Trickle(Upcoming upcoming, int64_t calls)
        : next_(reinterpret_cast<uintptr_t>(upcoming.data)), step_(smaller(divide_up(upcoming.bytes, calls), 64)) {}

    void fetch() {
        __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);
        next_ += step_;
    }

private:
    uintptr_t next_;
    int64_t step_;
};

/// Multiplies the tile's rows from `row` to `end` by its columns from `column` on.
template <class Quad, int Columns>
[[gnu::flatten, gnu::noinline]] void multiply_strip(const Weights& matrix, const Tile& tile, int64_t row, int64_t end,
                                                    int64_t column) {
    const Weights weights = matrix;
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = tile.columns[column + c].input; });
    // Results are finished in batches, since the call costs as much as a short row.
    constexpr int batch = 4;
    for (; row < end; row += batch * width) {
        const int64_t rows = smaller(batch * width, end - row);
        F32 quads[batch * lanes][Columns];
        const std::byte* const first = weights.data + row * weights.stride;
        for (int64_t quad = 0; quad < round_up(rows, width) / 4; ++quad) {
            const std::byte* sources[4];
            unroll<4>([&](auto i) { sources[i] = first + smaller(4 * quad + i, rows - 1) * weights.stride; });
            Quad::dots(weights, sources, inputs, quads[quad]);
        }
        F32 sums[Columns * batch];
        for (int v = 0; v * width < rows; ++v) {
            unroll<Columns>([&](auto c) {
                F32 own[lanes];
                unroll<lanes>([&](auto lane) { own[lane] = quads[v * lanes + lane][c]; });
                sums[c * batch + v] = fold_across_lanes(own, Plus{});
            });
        }
        finish(tile, row, column, Columns, sums, batch);
    }
}

/// multiply_rows, from a `Quad` whose `dots(weights, rows, inputs, out)` multiplies four rows by some columns, and
/// gives for each column a vector whose lanes add up to the four products.
template <class Quad>
void multiply_rows(const Weights& weights, const Tile& tile) {
    const int64_t end = tile.first_row + tile.rows;
    // If the columns take several passes, a strip must stay in cache between them.
    const int64_t strip = tile.column_count <= row_columns ? tile.rows : 4 * width;
    for (int64_t row = tile.first_row; row < end; row += strip) {
        for (int64_t column = 0; column < tile.column_count; column += row_columns) {
            with_count<row_columns>(tile.column_count - column, [&](auto count) {
                multiply_strip<Quad, count>(weights, tile, row, smaller(row + strip, end), column);
            });
        }
    }
}

}  // namespace tenon::cpu::TENON_ISA
