#pragma once

#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/summation.h"

// The loops of products with unquantised weights. Sums are F32.
//
// They work on "words": the 32 bits of a vector element, which hold as many values as the multiplier takes at once.
// A Multiplier has
//   values_per_word
//   splat_word(address)
//   to_words(x, count)          a vector of words from `count` activations, or from as many as it holds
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

/// The most columns for which there are registers to keep the sums of four rows apart.
inline constexpr int row_columns = many_registers ? 4 : is_baseline ? 1 : 2;

template <class Reader, int Columns>
void float_dots(const Weights& weights, const std::byte* const* rows, const Column* columns, F32* out) {
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = columns[c].input; });
    F32 sums[Columns][4] = {};
    Reader::for_parts(weights.length, [&](auto part, auto read) {
        F32 x[Columns];
        unroll<Columns>([&](auto c) { x[c] = part.load(inputs[c]); });
        unroll<4>([&](auto r) {
            look_ahead<width * Reader::word_bytes>(rows[r] + part.at * Reader::word_bytes);
            const F32 w = read(rows[r]);
            unroll<Columns>([&](auto c) { sums[c][r] = Reader::Multiplier::multiply_add(w, x[c], sums[c][r]); });
        });
    });
    unroll<Columns>([&](auto c) { out[c] = fold_within_lanes(sums[c], Plus{}); });
}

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

/// Adds the stretch's products to the partial sums of each column and row.
template <class Reader, int Columns>
void add_stretch(QuadStretch& stretch, const Column* columns, F32 (*totals)[4]) {
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = columns[c].input + 4 * stretch.first; });
    F32 sums[Columns][4] = {};
    if (stretch.first > 0) unroll<4 * Columns>([&](auto i) { sums[i / 4][i % 4] = totals[i / 4][i % 4]; });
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
    unroll<4 * Columns>([&](auto i) { totals[i / 4][i % 4] = sums[i / 4][i % 4]; });
}

/// With vectors this wide, packing a panel takes as long as multiplying it by a dozen columns.
inline constexpr bool prefers_passes = vector_bytes == 64;
inline constexpr int max_pass_columns = 24;

/// `float_dots` for at least three columns. A stretch of the rows meets every column while it is in the nearest cache,
/// and the next is fetched evenly over those passes, so that memory and the multiplier work at once.
template <class Reader>
void dots_in_passes(const Weights& weights, const std::byte* const* rows, const Column* columns, int64_t column_count,
                    F32* out) {
    F32 totals[max_pass_columns][4];
    constexpr int stretch_bytes = 2048;
    constexpr int stretch_words = stretch_bytes / Reader::word_bytes;
    constexpr int per_word = Reader::Multiplier::values_per_word;
    // The sums of six columns take 24 registers. Shared evenly, the columns leave no pass fewer than three.
    const int64_t passes = divide_up(column_count, 6);
    const int64_t pace = divide_up(width * Reader::word_bytes, passes);
    const int64_t least_share = column_count / passes;
    const int64_t larger_shares = column_count % passes;
    for (int64_t first = 0; first * per_word < weights.length; first += stretch_words) {
        const int64_t length = smaller(stretch_words * per_word, weights.length - first * per_word);
        QuadStretch stretch{{}, first, length, stretch_bytes + 512, pace};
        unroll<4>([&](auto r) { stretch.rows[r] = rows[r] + first * Reader::word_bytes; });
        for (int64_t pass = 0, column = 0; pass < passes; ++pass) {
            const int64_t share = least_share + (pass < larger_shares ? 1 : 0);
            with_count<4>(share - 2, [&](auto count) {
                add_stretch<Reader, count + 2>(stretch, columns + column, totals + column);
            });
            column += share;
        }
    }
    for (int64_t c = 0; c < column_count; ++c) out[c] = fold_within_lanes(totals[c], Plus{});
}

template <class Reader>
void multiply_float_rows(const Weights& weights, const Tile& tile, Bands bands) {
    // A strip of rows under a kilobyte stays in cache anyway.
    const bool in_passes =
        prefers_passes && words<typename Reader::Multiplier>(weights.length) * Reader::word_bytes >= 1024;
    for_strips(tile, in_passes ? max_pass_columns : row_columns, [&](const Tile& strip) {
        if constexpr (prefers_passes) {
            if (strip.column_count > row_columns) {
                return multiply_strip<max_pass_columns>(
                    weights, strip, bands, [](auto&&... arguments) { dots_in_passes<Reader>(arguments...); });
            }
        }
        with_count<row_columns>(strip.column_count, [&]<int Columns>(Index<Columns>) {
            multiply_strip<Columns>(weights, strip, bands,
                                    [](const Weights& matrix, const std::byte* const* rows, const Column* columns,
                                       int64_t, F32* out) { float_dots<Reader, Columns>(matrix, rows, columns, out); });
        });
    });
}

// A panel has, for each word along the rows, that word of every row. With several partial `Sums`, the words of each
// follow one another, in the panel and in the columns.

template <class Multiplier>
int64_t float_column_bytes(int64_t length) {
    return round_up(words<Multiplier>(length), width) * 4;
}

template <class Multiplier>
int64_t float_panel_bytes(int64_t length) {
    return float_column_bytes<Multiplier>(length) * panel_rows;
}

template <class Multiplier>
[[gnu::flatten]] void deal_activations(const float* x, int64_t length, std::byte* column) {
    constexpr int values = width * Multiplier::values_per_word;
    const int64_t each = divide_up(length, values);
    for_parts(each, [&](auto part) {
        F32 square[width];
        unroll<width>([&](auto i) {
            const int64_t at = (part.at + i) * values;
            square[i] = at < length ? Multiplier::to_words(x + at, length - at) : F32{};
        });
        transpose(square);
        unroll<width>([&](auto i) { part.store(column + 4 * i * each, square[i]); });
    });
}

template <class Reader, int Sums>
[[gnu::flatten]] void pack_float_panel(const Weights& weights, int64_t first_row, int64_t rows, std::byte* panel) {
    const int64_t apart = Sums == 1 ? 1 : divide_up(words<typename Reader::Multiplier>(weights.length), Sums);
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
            unroll<width>([&](auto i) { out[(part.at / Sums + i * apart) * panel_vectors] = square[i]; });
        });
    }
}

/// Called once for every two words, since the loop has few instructions to spare.
using WordPrefetcher = PacedPrefetcher<vector_bytes == 64 ? 2 : 1>;

/// The sums of a column's turns so far: at level n, that of 2^n turns if their number has bit n. The whole sum ends
/// at the top level.
using Subtotals = F32[__builtin_ctz(width) + 1][panel_vectors];

/// Takes the partial sums of the turns from `turn` to `end_turn`, each over `each` words.
template <class Multiplier, int Columns>
[[gnu::flatten, gnu::noinline]] void accumulate(const F32* panel, int64_t each, int turn, int end_turn,
                                                const Column* columns, Subtotals* subtotals, WordPrefetcher& upcoming) {
    WordPrefetcher prefetcher = upcoming;
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = columns[c].input; });
    for (; turn < end_turn; ++turn) {
        F32 sums[Columns][panel_vectors] = {};
        const auto for_sums = [&](auto visit) {
            unroll<Columns>([&](auto c) { unroll<panel_vectors>([&](auto v) { visit(sums[c][v], c, v); }); });
        };
        const auto add_word = [&](int64_t k) {
            for_sums([&](F32& sum, int c, int v) {
                sum = Multiplier::multiply_add(panel[k * panel_vectors + v], Multiplier::splat_word(inputs[c] + 4 * k),
                                               sum);
            });
        };
        int64_t word = partial_sum_in_turn(turn) * each;
        const int64_t end = word + each;
        for (; word + 2 <= end; word += 2) {
            prefetcher.fetch();
            add_word(word);
            add_word(word + 1);
        }
        if (word < end) add_word(word);
        int level = 0;
        for (; (turn >> level & 1) != 0; ++level)
            for_sums([&](F32& sum, int c, int v) { sum += subtotals[c][level][v]; });
        for_sums([&](F32& sum, int c, int v) { subtotals[c][level][v] = sum; });
    }
    upcoming = prefetcher;
}

template <class Multiplier, int Sums>
void multiply_float_panel(const std::byte* panel, int64_t length, const Tile& tile, Upcoming upcoming) {
    constexpr int step = many_registers ? 8 : 6;
    const int64_t each = divide_up(words<Multiplier>(length), Sums);
    WordPrefetcher prefetcher(upcoming, Sums * divide_up(each, 2) * divide_up(tile.column_count, step));
    // A stretch of the panel is used for every column while it is in cache.
    const auto turns = static_cast<int>(smaller(Sums, divide_up(1024, each)));
    Subtotals subtotals[max_tile_columns];
    for (int turn = 0; turn < Sums; turn += turns) {
        const auto end = static_cast<int>(smaller(turn + turns, Sums));
        for (int64_t column = 0; column < tile.column_count; column += step) {
            Subtotals* const own = turns == Sums ? subtotals : subtotals + column;
            with_count<step>(tile.column_count - column, [&](auto count) {
                accumulate<Multiplier, count>(reinterpret_cast<const F32*>(panel), each, turn, end,
                                              tile.columns + column, own, prefetcher);
                if (end == Sums)
                    finish(tile, column, count, own[0][__builtin_ctz(Sums)], sizeof(Subtotals) / vector_bytes);
            });
        }
    }
}

using Prepare = decltype(ProductKernels::prepare);

template <class Reader, int Sums, Prepare PrepareColumn>
inline constexpr ProductKernels panel_kernels{float_column_bytes<typename Reader::Multiplier>,
                                              PrepareColumn,
                                              nullptr,
                                              1,
                                              panel_rows,
                                              float_panel_bytes<typename Reader::Multiplier>,
                                              pack_float_panel<Reader, Sums>,
                                              multiply_float_panel<typename Reader::Multiplier, Sums>};

/// `InOrder` turns activations into words, and is null if they are words already.
template <class Reader, Prepare InOrder>
const ProductKernels* float_kernels(int64_t length, int64_t columns) {
    using Multiplier = typename Reader::Multiplier;
    if (length <= longest_short_row) return &panel_kernels<Reader, 1, InOrder>;
    // Without a panel each result ends in a horizontal sum, which only long rows repay.
    const int64_t panel_columns = !prefers_passes ? smaller((Reader::word_bytes < 4 ? 6 : 4) * row_columns, 16)
                                  : length < 512  ? 16
                                                  : max_pass_columns;
    if (columns >= panel_columns) return &panel_kernels<Reader, width, deal_activations<Multiplier>>;
    static constexpr ProductKernels row_kernels{
        float_column_bytes<Multiplier>, InOrder, multiply_float_rows<Reader>, INT64_MAX, 0, nullptr, nullptr, nullptr};
    return &row_kernels;
}

}  // namespace tenon::cpu::TENON_ISA
