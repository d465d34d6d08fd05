#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/butterfly.h"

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
    [[gnu::always_inline]] explicit Lookahead(const std::byte* next_rows)
        : next_(reinterpret_cast<uintptr_t>(next_rows) + distance) {}

    template <int Bytes>
    [[gnu::always_inline]] void advance() {
        for (int line = 0; line < Bytes; line += 64)
            __builtin_prefetch(reinterpret_cast<const void*>(next_ + line), 0, 2);
        next_ += Bytes;
    }

private:
    static constexpr int distance = 2048;
    uintptr_t next_;
};

/// multiply_rows, from a `Quad` whose `dots<Columns>(weights, rows, columns, out)` multiplies four rows by some
/// columns, and leaves in each `out[column * lanes]` a vector whose lanes add up to the four products.
template <class Quad>
void multiply_rows(const Weights& weights, const Tile& tile) {
    const int64_t end_row = tile.first_row + tile.rows;
    for (int64_t row = tile.first_row; row < end_row; row += width) {
        for (int64_t column = 0; column < tile.column_count; column += row_columns) {
            const int64_t columns = smaller(row_columns, tile.column_count - column);
            F32 quads[row_columns * lanes];
            for (int quad = 0; quad < lanes; ++quad) {
                const std::byte* rows[4];
                for (int i = 0; i < 4; ++i) {
                    rows[i] = weights.data + smaller(row + 4 * quad + i, end_row - 1) * weights.stride;
                }
                with_count<row_columns>(columns, [&](auto count) {
                    Quad::template dots<count>(weights, rows, tile.columns + column, quads + quad);
                });
            }
            F32 sums[row_columns];
            for (int i = 0; i < columns; ++i) sums[i] = fold_across_lanes(quads + i * lanes, Plus{});
            finish(tile, row, column, columns, sums, 1);
        }
    }
}

}  // namespace tenon::cpu::TENON_ISA
