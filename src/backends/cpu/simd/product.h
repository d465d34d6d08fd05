#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/butterfly.h"
#include "base/arithmetic.h"

// What the float and the integer products share.

namespace tenon::cpu::TENON_ISA {

/// A panel is this many vectors of rows, unless it is quantised and has room for more.
inline constexpr int panel_vectors = 2;
inline constexpr int panel_rows = panel_vectors * width;

/// SSE2 is only a fallback, so it does without the variants that take longest to compile.
inline constexpr bool is_baseline = lanes == 1 && !many_registers;

/// The most columns that one pass over quantised rows serves. With more, unpacking them into a panel pays.
inline constexpr int quantized_row_columns = is_baseline ? 2 : many_registers && lanes > 1 ? 8 : 4;

/// Stores products into the tile's columns from `first_column` on, with their addends and gates.
/// Each column has `vectors` consecutive vectors in `sums`, which cover the tile's rows.
void finish(const Tile& tile, int64_t first_column, int64_t columns, const F32* sums, int vectors);

inline constexpr int most_quads = 24 * width;

/// The same for `rows` rows of each band, from `row` on. Each row has `stride` vectors in `quads`, one for each column,
/// whose lanes add up to the products of the four bands. There are at most `most_quads`.
void finish_quads(const Tile& tile, Bands bands, int64_t row, int64_t rows, const F32* quads, int64_t stride);

/// Fetches ahead of a reader who is at `place` and moves on by `Bytes`. The hardware's prefetcher stops at each page,
/// and starts slowly.
template <int Bytes>
inline void look_ahead(const std::byte* place) {
#if defined(__AVX512VNNI__)
    // A Zen 5 keeps this much on its way, and reads a fifth faster for it.
    constexpr int distance = 2304;
#else
    constexpr int distance = 768;
#endif
    unroll<divide_up(Bytes, 64)>([&](auto line) { prefetch(place + distance + 64 * line); });
}

/// Fetches the lines that `finish` will need for `Rows` rows of some columns, which lie too far apart for the hardware
/// to foresee.
template <int Rows>
inline void fetch_results(const Tile& tile, int64_t first_row, int64_t first_column, int64_t columns) {
    for (int64_t i = 0; i < columns; ++i) {
        const Column& column = tile.columns[first_column + i];
        unroll<divide_up(Rows, 16)>([&](auto line) {
            prefetch(column.output + first_row + 16 * line);
            if (column.addend != nullptr) prefetch(column.addend + first_row + 16 * line);
        });
    }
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

/// Multiplies the tile's rows in each band by its columns, of which there are at most `Columns`.
/// `dots(weights, rows, columns, count, out)` does one row of each band, and leaves what `finish_quads` takes.
template <int Columns, class Dots>
[[gnu::flatten, gnu::noinline]] void multiply_strip(const Weights& matrix, const Tile& tile, Bands bands, Dots dots) {
    static_assert(Bands::count == 4);
    const Weights weights = matrix;
    const int64_t end = smaller(tile.first_row + tile.rows, bands.matrix_rows);
    // Results are finished in batches, since the call costs as much as a short row.
    constexpr int batch = Columns <= 4 ? panel_rows : width;
    static_assert(batch * Columns <= most_quads);
    for (int64_t row = tile.first_row; row < end; row += batch) {
        const int64_t rows = smaller(batch, end - row);
        F32 quads[batch][Columns];
        for (int64_t i = 0; i < rows; ++i) {
            const std::byte* sources[4];
            unroll<4>([&](auto band) {
                sources[band] =
                    weights.data + smaller(band * bands.band_rows + row + i, bands.matrix_rows - 1) * weights.stride;
            });
            if (Columns > 1 && i < Bands::count)
                fetch_results<batch>(tile, i * bands.band_rows + row, 0, tile.column_count);
            dots(weights, sources, tile.columns, tile.column_count, quads[i]);
        }
        finish_quads(tile, bands, row, rows, quads[0], Columns);
    }
}

/// Calls `use` with parts of the tile that have at most `most_columns` columns.
template <class Use>
void for_strips(const Tile& tile, int64_t most_columns, Use use) {
    // If the columns take several passes, a strip must stay in cache between them.
    const int64_t strip = tile.column_count <= most_columns ? tile.rows : width;
    for (int64_t row = 0; row < tile.rows; row += strip) {
        for (int64_t column = 0; column < tile.column_count; column += most_columns) {
            use(Tile{tile.first_row + row, smaller(strip, tile.rows - row), tile.columns + column,
                     smaller(most_columns, tile.column_count - column), tile.gate});
        }
    }
}

}  // namespace tenon::cpu::TENON_ISA
