#pragma once

#include "backends/cpu/simd/product.h"

// The loops of products with F32, F16 and BF16 weights. Sums are F32.
//
// They work on "words": the 32 bits of a vector element, which hold as many values as the multiplier takes at once.
// A Multiplier has
//   words(length)               how many words a row has
//   multiply_add(w, x, sum)     of vectors of words
// and a Reader, which is for one type of weights, has
//   Multiplier
//   word_bytes                  what a word of weights takes in the file
//   for_parts(length, body)     calls body(part, read) with each Part of a row's words; read(row) gives its weights
namespace tenon::cpu::TENON_ISA {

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

/// A panel has, for each word along the rows, that word of every row.
template <class Multiplier>
int64_t float_panel_bytes(int64_t length) {
    return (Multiplier::words(length) + width) * panel_vectors * vector_bytes;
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

template <class Multiplier, int Columns>
[[gnu::flatten]] void accumulate(const F32* panel, int64_t first, int64_t end, const Column* columns, F32* totals,
                                 Trickle& upcoming) {
    Trickle trickle = upcoming;
    F32 sums[Columns][panel_vectors] = {};
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = columns[c].input; });
    for (int64_t k = first; k < end; ++k) {
        trickle.fetch();
        unroll<Columns>([&](auto c) {
            const auto x = as<F32>(splat(load<int32_t>(inputs[c] + 4 * k)));
            unroll<panel_vectors>(
                [&](auto v) { sums[c][v] = Multiplier::multiply_add(panel[k * panel_vectors + v], x, sums[c][v]); });
        });
    }
    upcoming = trickle;
    unroll<Columns * panel_vectors>([&](auto i) {
        const F32 sum = sums[i / panel_vectors][i % panel_vectors];
        totals[i] = first == 0 ? sum : totals[i] + sum;
    });
}

template <class Multiplier>
void multiply_float_panel(const std::byte* panel, int64_t length, const Tile& tile, Upcoming upcoming) {
    constexpr int step = many_registers ? 8 : 6;
    const int64_t words = Multiplier::words(length);
    Trickle trickle(upcoming, words * divide_up(tile.column_count, step));
    // A stretch of the panel is used for every column while it is in cache. Summing by stretches also keeps
    // rounding errors small in long rows.
    constexpr int64_t stretch = 1024;
    F32 totals[max_tile_columns * panel_vectors];
    for (int64_t first = 0; first < words; first += stretch) {
        const int64_t end = smaller(first + stretch, words);
        for (int64_t column = 0; column < tile.column_count; column += step) {
            F32* const sums = totals + column * panel_vectors;
            with_count<step>(tile.column_count - column, [&](auto count) {
                accumulate<Multiplier, count>(reinterpret_cast<const F32*>(panel), first, end, tile.columns + column,
                                              sums, trickle);
                if (end == words) finish(tile, column, count, sums, panel_vectors);
            });
        }
    }
}

template <class Multiplier>
int64_t float_column_bytes(int64_t length) {
    return Multiplier::words(length) * 4;
}

template <class Reader>
constexpr ProductKernels float_kernels(decltype(ProductKernels::prepare) prepare) {
    using Multiplier = typename Reader::Multiplier;
    return {float_column_bytes<Multiplier>,
            prepare,
            multiply_rows<FloatQuad<Reader>>,
            4 * row_columns,
            panel_rows,
            float_panel_bytes<Multiplier>,
            pack_float_panel<Reader>,
            multiply_float_panel<Multiplier>};
}

}  // namespace tenon::cpu::TENON_ISA
