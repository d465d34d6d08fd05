#pragma once

#include "backends/cpu/simd/product.h"

// The loops of products with unquantised weights. Sums are F32.
//
// They work on "words": the 32 bits of a vector element, which hold as many values as the multiplier takes at once.
// A Multiplier has
//   values_per_word
//   splat_word(address)
//   multiply_add(w, x, sum)     of vectors of words
// and a Reader, which is for one type of weights, has
//   Multiplier
//   word_bytes                  what a word of weights takes in the file
//   for_parts(length, body)     calls body(part, read) with each Part of a row's words; read(row) gives its weights
namespace tenon::cpu::TENON_ISA {

template <class Multiplier>
int64_t words(int64_t length) {
    return divide_up(length, Multiplier::values_per_word);
}

template <class Reader>
struct FloatQuad {
    static constexpr int most_columns = row_columns;

    template <int Columns>
    static void dots(const Weights& weights, const std::byte* const* rows, const std::byte* const (&columns)[Columns],
                     F32* out) {
        F32 sums[Columns][4] = {};
        Reader::for_parts(weights.length, [&](auto part, auto read) {
            F32 x[Columns];
            unroll<Columns>([&](auto c) { x[c] = part.load(columns[c]); });
            unroll<4>([&](auto r) {
                look_ahead<width * Reader::word_bytes>(rows[r] + part.at * Reader::word_bytes);
                const F32 w = read(rows[r]);
                unroll<Columns>([&](auto c) { sums[c][r] = Reader::Multiplier::multiply_add(w, x[c], sums[c][r]); });
            });
        });
        unroll<Columns>([&](auto c) { out[c] = fold_within_lanes(sums[c], Plus{}); });
    }
};

/// A stretch of four rows.
struct QuadStretch {
    const std::byte* rows[4];
    /// In words from the start of the whole rows.
    int64_t first;
    /// In values.
    int64_t length;
    /// Where in `rows` to fetch next, and how many bytes that moves on for each vector that is read.
    int64_t ahead;
    int64_t pace;
};

/// Adds the stretch's products to `totals`, which are as FloatQuad's results.
template <class Reader, int Columns>
void add_stretch(QuadStretch& stretch, const Column* columns, F32* totals) {
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = columns[c].input + 4 * stretch.first; });
    F32 sums[Columns][4] = {};
    Reader::for_parts(stretch.length, [&](auto part, auto read) {
        F32 w[4];
        unroll<4>([&](auto r) {
            prefetch(stretch.rows[r] + stretch.ahead);
            w[r] = read(stretch.rows[r]);
        });
        stretch.ahead += stretch.pace;
        unroll<Columns>([&](auto c) {
            const F32 x = part.load(inputs[c]);
            unroll<4>([&](auto r) { sums[c][r] = Reader::Multiplier::multiply_add(w[r], x, sums[c][r]); });
        });
    });
    unroll<Columns>([&](auto c) {
        const F32 sum = fold_within_lanes(sums[c], Plus{});
        totals[c] = stretch.first == 0 ? sum : totals[c] + sum;
    });
}

/// FloatQuad::dots for all of a tile's columns, of which there are at least three. A stretch of the rows meets every
/// column while it is in the nearest cache, and the next is fetched evenly over those passes, so that memory and the
/// multiplier work at once.
template <class Reader>
void dots_in_passes(const Weights& weights, const std::byte* const* rows, const Tile& tile, F32* out) {
    constexpr int stretch_bytes = 2048;
    constexpr int stretch_words = stretch_bytes / Reader::word_bytes;
    constexpr int per_word = Reader::Multiplier::values_per_word;
    // The sums of six columns take 24 registers. Shared evenly, the columns leave no pass fewer than three.
    const int64_t passes = divide_up(tile.column_count, 6);
    const int64_t pace = divide_up(width * Reader::word_bytes, passes);
    const int64_t least_share = tile.column_count / passes;
    const int64_t larger_shares = tile.column_count % passes;
    for (int64_t first = 0; first * per_word < weights.length; first += stretch_words) {
        const int64_t length = smaller(stretch_words * per_word, weights.length - first * per_word);
        QuadStretch stretch{{}, first, length, stretch_bytes + 512, pace};
        unroll<4>([&](auto r) { stretch.rows[r] = rows[r] + first * Reader::word_bytes; });
        for (int64_t pass = 0, column = 0; pass < passes; ++pass) {
            const int64_t share = least_share + (pass < larger_shares ? 1 : 0);
            with_count<4>(share - 2, [&](auto count) {
                add_stretch<Reader, count + 2>(stretch, tile.columns + column, out + column);
            });
            column += share;
        }
    }
}

template <class Reader>
[[gnu::flatten, gnu::noinline]] void multiply_rows_in_passes(const Weights& matrix, const Tile& tile, Bands bands) {
    const Weights weights = matrix;
    const int64_t end = smaller(tile.first_row + tile.rows, bands.matrix_rows);
    for (int64_t row = tile.first_row; row < end; row += width) {
        const int64_t rows = smaller(width, end - row);
        F32 sums[Bands::count][max_tile_columns];
        for (int64_t i = 0; i < rows; ++i) {
            const std::byte* sources[4];
            unroll<4>([&](auto band) {
                sources[band] =
                    weights.data + smaller(band * bands.band_rows + row + i, bands.matrix_rows - 1) * weights.stride;
            });
            F32 quads[max_tile_columns];
            dots_in_passes<Reader>(weights, sources, tile, quads);
            for (int64_t column = 0; column < tile.column_count; ++column) {
                F32 same[lanes];
                unroll<lanes>([&](auto lane) { same[lane] = quads[column]; });
                const F32 four = fold_across_lanes(same, Plus{});
                unroll<4>(
                    [&](auto band) { store(reinterpret_cast<float*>(&sums[band][column]) + i, four[int{band}]); });
            }
        }
        for (int band = 0; band < Bands::count; ++band) {
            Tile part = tile;
            part.first_row = band * bands.band_rows + row;
            part.rows = smaller(rows, bands.matrix_rows - part.first_row);
            finish(part, 0, tile.column_count, sums[band], 1);
        }
    }
}

/// With vectors this wide, packing a panel takes as long as multiplying it by a dozen columns.
inline constexpr bool prefers_passes = vector_bytes == 64;

template <class Reader>
void multiply_float_rows(const Weights& weights, const Tile& tile, Bands bands) {
    if constexpr (prefers_passes) {
        // A strip of short rows stays in cache anyway, and FloatQuad finishes them more cheaply.
        if (tile.column_count > row_columns &&
            words<typename Reader::Multiplier>(weights.length) * Reader::word_bytes >= 1024) {
            multiply_rows_in_passes<Reader>(weights, tile, bands);
            return;
        }
    }
    multiply_rows<FloatQuad<Reader>>(weights, tile, bands);
}

/// A panel has, for each word along the rows, that word of every row.
template <class Multiplier>
int64_t float_panel_bytes(int64_t length) {
    return (words<Multiplier>(length) + width) * panel_vectors * vector_bytes;
}

template <class Reader>
[[gnu::flatten]] void pack_float_panel(const Weights& weights, int64_t first_row, int64_t rows, std::byte* panel) {
    for (int vector = 0; vector < panel_vectors; ++vector) {
        const std::byte* sources[width];
        for (int i = 0; i < width; ++i) {
            sources[i] = weights.data + (first_row + smaller(vector * width + i, rows - 1)) * weights.stride;
        }
        F32* out = reinterpret_cast<F32*>(panel) + vector;
        Reader::for_parts(weights.length, [&](auto part, auto read) {
            F32 square[width];
            unroll<width>([&](auto i) { square[i] = read(sources[i]); });
            transpose(square);
            unroll<width>([&](auto i) { out[(part.at + i) * panel_vectors] = square[i]; });
        });
    }
}

/// Called once for every two words, since the loop has few instructions to spare.
using WordPrefetcher = PacedPrefetcher<vector_bytes == 64 ? 2 : 1>;

template <class Multiplier, int Columns>
[[gnu::flatten]] void accumulate(const F32* panel, int64_t first, int64_t end, const Column* columns, F32* totals,
                                 WordPrefetcher& upcoming) {
    WordPrefetcher prefetcher = upcoming;
    F32 sums[Columns][panel_vectors] = {};
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = columns[c].input; });
    const auto add_word = [&](int64_t k) {
        unroll<Columns>([&](auto c) {
            const F32 x = Multiplier::splat_word(inputs[c] + 4 * k);
            unroll<panel_vectors>(
                [&](auto v) { sums[c][v] = Multiplier::multiply_add(panel[k * panel_vectors + v], x, sums[c][v]); });
        });
    };
    int64_t word = first;
    for (; word + 2 <= end; word += 2) {
        prefetcher.fetch();
        add_word(word);
        add_word(word + 1);
    }
    if (word < end) add_word(word);
    upcoming = prefetcher;
    unroll<Columns * panel_vectors>([&](auto i) {
        const F32 sum = sums[i / panel_vectors][i % panel_vectors];
        totals[i] = first == 0 ? sum : totals[i] + sum;
    });
}

template <class Multiplier>
void multiply_float_panel(const std::byte* panel, int64_t length, const Tile& tile, Upcoming upcoming) {
    constexpr int step = many_registers ? 8 : 6;
    const int64_t row_words = words<Multiplier>(length);
    WordPrefetcher prefetcher(upcoming, divide_up(row_words, 2) * divide_up(tile.column_count, step));
    // A stretch of the panel is used for every column while it is in cache. Summing by stretches also keeps
    // rounding errors small in long rows.
    constexpr int64_t stretch = 1024;
    F32 totals[max_tile_columns * panel_vectors];
    for (int64_t first = 0; first < row_words; first += stretch) {
        const int64_t end = smaller(first + stretch, row_words);
        for (int64_t column = 0; column < tile.column_count; column += step) {
            F32* const sums = totals + column * panel_vectors;
            with_count<step>(tile.column_count - column, [&](auto count) {
                accumulate<Multiplier, count>(reinterpret_cast<const F32*>(panel), first, end, tile.columns + column,
                                              sums, prefetcher);
                if (end == row_words) finish(tile, column, count, sums, panel_vectors);
            });
        }
    }
}

template <class Multiplier>
int64_t float_column_bytes(int64_t length) {
    return words<Multiplier>(length) * 4;
}

template <class Reader>
constexpr ProductKernels float_kernels(decltype(ProductKernels::prepare) prepare) {
    using Multiplier = typename Reader::Multiplier;
    return {float_column_bytes<Multiplier>,
            prepare,
            multiply_float_rows<Reader>,
            prefers_passes ? 24 : 4 * row_columns,
            panel_rows,
            float_panel_bytes<Multiplier>,
            pack_float_panel<Reader>,
            multiply_float_panel<Multiplier>};
}

}  // namespace tenon::cpu::TENON_ISA
