#pragma once

#include <unistd.h>

#include "backends/cpu/simd/quad_groups.h"
#include "backends/cpu/simd/summation.h"
#include "backends/cpu/simd/unpack_transposed.h"
#include "base/arithmetic.h"

// Products of quantised weights with many columns. A thread unpacks a few rows once, exactly, into a panel in which
// each vector element is a row, so that the loop over columns has no unpacking and no horizontal sums.
//
// A panel has a run of blocks for each partial sum, and a Block for each vector of rows in each place of a run. Its
// kind of Block is a PanelBlock that also has
//   raise<From>(step)           what is added to a step's codes, which are of the coding `From`
//   most_results                for how many vectors of results there are registers
//   factor                      what its dot products are too large by
//   complete()                  works out what else it holds, once it has its codes
//   dots<Part>(w, x, totals)    the exact dot products of some blocks, or of half of each, with some columns
//   to_floats(total, part)      one of those as floats
//   activation_sum(x, part)     the stored sum of a column's block, or of half of it, as floats
namespace tenon::cpu::TENON_ISA {

/// Each activation that is loaded serves all of a panel's vectors, and with AVX-512's dot product loads are nearly as
/// scarce as multiplications.
inline constexpr int most_panel_vectors = unsigned_weights && many_registers ? 3 : panel_vectors;

inline int vectors_for(int64_t rows) {
    return rows > panel_rows ? most_panel_vectors : panel_vectors;
}

/// One block of 32 weights from each of `width` rows.
template <bool ByHalves, bool HasOffsets>
struct PanelBlock {
    static constexpr int parts = ByHalves ? 2 : 1;
    static constexpr bool has_offsets = HasOffsets;

    /// Four weights of each row at a time.
    U8 codes[8];
    /// Scales, then offsets divided by `sum_factor`.
    F32 factors[HasOffsets ? 2 * parts : parts];
};

template <class Block>
int64_t panel_bytes(int64_t length) {
    return most_panel_vectors * lanes * run_blocks(length) * static_cast<int64_t>(sizeof(Block));
}

/// One vector of a panel's rows, from some block on that starts a group.
template <class Block>
struct PanelPlace {
    Block* first;
    int64_t vectors;
    int64_t run;

    Block& operator[](int64_t block) const { return first[(block % lanes * run + block / lanes) * vectors]; }
    PanelPlace after(int64_t groups) const { return {first + groups * vectors, vectors, run}; }
};

/// Puts a group of four rows into a group of blocks, as lane `lane` of their vectors.
template <Coding From, class Block>
void store_quad(const QuadGroup& quad, int lane, PanelPlace<Block> blocks) {
    constexpr int parts = Block::parts;
    const auto scatter = [&](U32 values, auto field_of) {
        unroll<lanes>([&](auto block) {
            store(reinterpret_cast<std::byte*>(field_of(blocks[block])) + 16 * lane, lane_of<block>(values));
        });
    };
    unroll<2>([&](auto half) {
        U32 four[4];
        unroll<4>([&](auto r) { four[r] = as<U32>(quad.codes[r][half]); });
        transpose_within_lanes(four);
        unroll<4>([&](auto i) {
            const int step = 4 * half + i;
            scatter(as<U32>(as<U8>(four[i]) + Block::template raise<From>(step)),
                    [&](Block& block) { return block.codes + step; });
        });
    });
    unroll<parts>([&](auto part) {
        scatter(as<U32>(quad.factors[part].scales * (1.0F / Block::factor)),
                [&](Block& block) { return block.factors + part; });
        if constexpr (Block::has_offsets)
            scatter(as<U32>(quad.factors[part].offsets), [&](Block& block) { return block.factors + parts + part; });
    });
}

template <class Unpack, class Block>
void pack_by_quads(const Weights& matrix, const std::byte* const* rows, Block* panel, int vectors) {
    // Each four rows fill only part of a cache line, so a stretch of the panel is finished while it is in cache.
    constexpr int64_t stretch = 2 * padded_blocks * block_elements;
    const int64_t run = run_blocks(matrix.length);
    Weights weights = matrix;
    for (int64_t first = 0; first < matrix.length; first += stretch) {
        const int64_t at = first / (Unpack::blocks * block_elements) * unit_bytes<Unpack>(weights);
        weights.length = smaller(stretch, matrix.length - first);
#pragma GCC unroll 1
        for (int vector = 0; vector < vectors; ++vector) {
            const auto blocks = PanelPlace<Block>{panel + vector, vectors, run}.after(first / (lanes * block_elements));
#pragma GCC unroll 1
            for (int lane = 0; lane < lanes; ++lane) {
                const std::byte* sources[4];
                unroll<4>([&](auto r) { sources[r] = rows[vector * width + 4 * lane + r] + at; });
                for_quad_groups<Unpack>(weights, sources, [&](int64_t group, const QuadGroup& quad) {
                    store_quad<Unpack::coding>(quad, lane, blocks.after(group));
                });
            }
            for (int64_t block = 0; block < weights.length / block_elements; ++block) blocks[block].complete();
        }
    }
}

template <class Unpack, class Block>
void store_transposed(const typename Transposed<Unpack>::Words& words, PanelPlace<Block> blocks) {
    using Unit = Transposed<Unpack>;
    unroll<Unit::blocks>([&](auto index) {
        constexpr int number = decltype(index)::value;
        Block& block = blocks[number];
        unroll<8>([&](auto step) {
            block.codes[step] =
                as<U8>(Unit::template codes<number, step>(words)) + Block::template raise<Unpack::coding>(step);
        });
        unroll<Block::parts>([&](auto part) {
            const CrossFactors w = Unit::template factors<number, part>(words);
            block.factors[part] = w.scales * (1.0F / Block::factor);
            if constexpr (Block::has_offsets) block.factors[Block::parts + part] = w.offsets * (1.0F / sum_factor);
        });
        block.complete();
    });
}

template <class Unpack, class Block>
void pack_transposed(const Weights& weights, const std::byte* const* rows, Block* panel, int vectors) {
    using Unit = Transposed<Unpack>;
    constexpr int bytes = fixed_unit_bytes<Unpack>() * Unit::blocks / Unpack::blocks;
    const int64_t run = run_blocks(weights.length);
    const int64_t row_bytes = weights.length / Unpack::Block::elements * sizeof(typename Unpack::Block);
    constexpr bool may_end_early = Unpack::Block::elements < Unit::blocks * block_elements;
    // A row's last blocks, if they are too few for a unit.
    std::byte copies[width][bytes];
    const std::byte* copied[width];
    for (int64_t at = 0; at < row_bytes; at += bytes, panel += Unit::blocks / lanes * vectors) {
#pragma GCC unroll 1
        for (int vector = 0; vector < vectors; ++vector) {
            const std::byte* const* const own = rows + vector * width;
            const bool is_short = may_end_early && at + bytes > row_bytes && own[width - 1] + at + bytes > weights.end;
            for (int i = 0; is_short && i < width; ++i) {
                std::memset(copies[i], 0, bytes);
                copied[i] = static_cast<std::byte*>(std::memcpy(copies[i], own[i] + at, row_bytes - at));
            }
            // These are more streams than the hardware's prefetcher follows.
            unroll<width>([&](auto i) {
                unroll<divide_up(bytes, 64)>([&](auto line) { prefetch(own[i] + at + 2 * bytes + 64 * line); });
            });
            store_transposed<Unpack>({is_short ? copied : own, is_short ? 0 : at},
                                     PanelPlace<Block>{panel + vector, vectors, run});
        }
    }
}

template <class Block, class Unpack>
[[gnu::flatten]] void pack_panel(const Weights& weights, int64_t first_row, int64_t rows, std::byte* panel) {
    const std::byte* sources[most_panel_vectors * width];
    for (int i = 0; i < most_panel_vectors * width; ++i)
        sources[i] = weights.data + (first_row + smaller(i, rows - 1)) * weights.stride;
    if constexpr (has_transposed<Unpack> && !is_baseline) {
        pack_transposed<Unpack>(weights, sources, reinterpret_cast<Block*>(panel), vectors_for(rows));
    } else {
        pack_by_quads<Unpack>(weights, sources, reinterpret_cast<Block*>(panel), vectors_for(rows));
    }
}

template <class Block, int Columns, int Vectors>
void add_panel_blocks(const Block* w, const ActivationBlock* const* x, F32 (&sums)[Columns][Vectors]) {
    F32 terms[Columns][Vectors] = {};
    unroll<Block::parts>([&](auto part) {
        constexpr int this_part = decltype(part)::value;
        I32 totals[Columns][Vectors];
        Block::template dots<this_part>(w, x, totals);
        unroll<Columns>([&](auto c) {
            unroll<Vectors>([&](auto v) {
                F32& term = terms[c][v];
                term = add_to_term<Block::has_offsets, this_part>(
                    term, w[v].to_floats(totals[c][v], part), w[v].factors[part],
                    w[v].factors[Block::has_offsets ? Block::parts + part : 0], Block::activation_sum(*x[c], part));
                if (part + 1 == Block::parts) sums[c][v] = fma(term, as<F32>(x[c]->summary(block_scale)), sums[c][v]);
            });
        });
    });
}

/// Fetches upcoming weights evenly over some calls, so that memory and the multiplier work at once. A core
/// gets more from memory in several streams than in one.
class StreamPrefetcher {
public:
    StreamPrefetcher(Upcoming upcoming, int64_t calls)
        : place_(upcoming.data),
          apart_(divide_up(upcoming.bytes, streams * 64) * 64),
          left_(static_cast<int>(apart_ / 64)),
          pace_(static_cast<int>(divide_up(left_ * whole, calls))) {}

    void fetch() {
        if (left_ <= 0) return;
        for (due_ += pace_; due_ >= whole; due_ -= whole, --left_, place_ += 64)
            unroll<streams>([&](auto stream) { prefetch<Cache::second>(place_ + stream * apart_); });
    }

private:
    static constexpr int streams = 4;
    /// Paces are in fractions of a line, and coarse, so that the branches form a short pattern.
    static constexpr int64_t whole = 4;

    const std::byte* place_;
    int64_t apart_;
    int left_;
    int pace_;
    int due_ = 0;
};

/// The sums of a column's runs so far: at level n, that of 2^n runs if their number has bit n. The top level has the
/// run that a slice ended in, and at last the whole sum.
inline constexpr int top_level = __builtin_ctz(lanes);
template <int Vectors>
using RunSums = F32[top_level + 1][Vectors];

/// Adds the blocks from `first` to `end`, which count through all the runs, to their partial sums.
template <class Block, int Columns, int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_slice(const Block* panel, int64_t length, int64_t first, int64_t end,
                                                    const Column* columns, RunSums<Vectors>* sums,
                                                    StreamPrefetcher& upcoming) {
    StreamPrefetcher prefetcher = upcoming;
    const int64_t run = run_blocks(length);
    const ActivationBlock* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = reinterpret_cast<const ActivationBlock*>(columns[c].input); });
#pragma GCC unroll 1
    for (int lane = 0; lane < lanes; ++lane) {
        const int64_t start = lane * run;
        if (start >= end || start + run <= first) continue;
        const int64_t stop = smaller(end, start + (length / block_elements + lanes - 1 - lane) / lanes);
        F32 own[Columns][Vectors] = {};
        const auto for_sums = [&](int level, auto visit) {
            unroll<Columns>([&](auto c) { unroll<Vectors>([&](auto v) { visit(own[c][v], sums[c][level][v]); }); });
        };
        if (first > start) for_sums(top_level, [](F32& held, F32 stored) { held = stored; });
        for (int64_t block = first > start ? first : start; block < stop; ++block) {
            const ActivationBlock* x[Columns];
            unroll<Columns>([&](auto c) { x[c] = inputs[c] + block; });
            prefetcher.fetch();
            add_panel_blocks(panel + block * Vectors, x, own);
        }
        int level = start + run <= end ? 0 : top_level;
        for (; (lane >> level & 1) != 0; ++level) for_sums(level, [](F32& held, F32 stored) { held += stored; });
        for_sums(level, [](F32 held, F32& stored) { stored = held; });
    }
    upcoming = prefetcher;
}

/// A slice of a panel is used for every column while it is in the first-level cache, which has 32 KB or 48.
inline int64_t slice_bytes(int vectors) {
    if (vectors == panel_vectors) return 24 << 10;
    static const bool has_room = sysconf(_SC_LEVEL1_DCACHE_SIZE) >= 48 << 10;
    return (has_room ? 36 : 24) << 10;
}

template <class Block, int Vectors>
void multiply_vectors(const Block* panel, int64_t length, const Tile& tile, Upcoming upcoming) {
    constexpr int step = Block::most_results / Vectors;
    const int64_t end = lanes * run_blocks(length);
    const int64_t blocks = length / block_elements;
    const int64_t slice = divide_up(end, divide_up(blocks * Vectors * int64_t{sizeof(Block)}, slice_bytes(Vectors)));
    StreamPrefetcher prefetcher(upcoming, blocks * divide_up(tile.column_count, step));
    RunSums<Vectors> sums[max_tile_columns];
    for (int64_t first = 0; first < end; first += slice) {
        const bool is_last = first + slice >= end;
        int count = 0;
        for (int64_t column = 0; column < tile.column_count; column += count) {
            // The last steps share their columns, since one or two would leave the multiplier waiting.
            const int64_t left = tile.column_count - column;
            count = left > 2 * step + 1 ? step : static_cast<int>(divide_up(left, divide_up(left, step)));
            RunSums<Vectors>* const own = slice == end ? sums : sums + column;
            if (is_last) fetch_results<Vectors * width>(tile, tile.first_row, column, count);
            with_count<step>(count, [&](auto columns) {
                multiply_slice<Block, columns, Vectors>(panel, length, first, first + slice, tile.columns + column, own,
                                                        prefetcher);
            });
            if (is_last) finish(tile, column, count, own[0][top_level], sizeof(RunSums<Vectors>) / vector_bytes);
        }
    }
}

template <class Block>
void multiply_panel(const std::byte* panel, int64_t length, const Tile& tile, Upcoming upcoming) {
    const auto multiply = vectors_for(tile.rows) == panel_vectors ? multiply_vectors<Block, panel_vectors>
                                                                  : multiply_vectors<Block, most_panel_vectors>;
    multiply(reinterpret_cast<const Block*>(panel), length, tile, upcoming);
}

}  // namespace tenon::cpu::TENON_ISA
