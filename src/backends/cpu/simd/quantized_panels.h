#pragma once

#include "backends/cpu/simd/quad_groups.h"
#include "backends/cpu/simd/summation.h"
#include "backends/cpu/simd/unpack_transposed.h"
#include "base/arithmetic.h"

// Products of quantised weights with many columns. A thread unpacks a few rows once, exactly, into a panel in which
// each vector element is a row, so that the loop over columns has no unpacking and no horizontal sums.
//
// A panel has a run of blocks for each partial sum. Its kind of Block is a PanelBlock that also has
//   raise<From>(step)      what is added to a step's codes, which are of the coding `From`
//   step_columns           how many columns there are registers for
//   factor                 what its dot products are too large by
//   complete(vector)       works out what else it holds, once that vector of rows has its codes
//   dots<Part>(x, totals)  the exact dot products of the block, or of half of it, with some columns
namespace tenon::cpu::TENON_ISA {

/// One block of 32 weights from each of the panel's rows.
template <bool ByHalves, bool HasOffsets>
struct PanelBlock {
    static constexpr int parts = ByHalves ? 2 : 1;
    static constexpr bool has_offsets = HasOffsets;

    /// Four weights of each row at a time.
    U8 codes[8][panel_vectors];
    /// Scales, then offsets divided by `sum_factor`.
    F32 factors[HasOffsets ? 2 * parts : parts][panel_vectors];

    static constexpr int sum_of(int part) { return ByHalves ? first_half_sum + part : block_sum; }
};

template <class Block>
int64_t panel_bytes(int64_t length) {
    return lanes * run_blocks(length) * static_cast<int64_t>(sizeof(Block));
}

/// Puts a group of four rows into `lanes` blocks that are `run` apart, as lane `place` of their vectors of rows.
template <Coding From, class Block>
void store_quad(const QuadGroup& quad, int place, Block* blocks, int64_t run) {
    constexpr int parts = Block::parts;
    const auto scatter = [&](U32 values, void* in_first_block) {
        unroll<lanes>([&](auto block) {
            store(static_cast<std::byte*>(in_first_block) + block * run * sizeof(Block) + 16 * place,
                  lane_of<block>(values));
        });
    };
    unroll<2>([&](auto half) {
        U32 four[4];
        unroll<4>([&](auto r) { four[r] = as<U32>(quad.codes[r][half]); });
        transpose_within_lanes(four);
        unroll<4>([&](auto i) {
            const int step = 4 * half + i;
            scatter(as<U32>(as<U8>(four[i]) + Block::template raise<From>(step)), blocks->codes[step]);
        });
    });
    unroll<parts>([&](auto part) {
        scatter(as<U32>(quad.factors[part].scales * (1.0F / Block::factor)), blocks->factors[part]);
        if constexpr (Block::has_offsets) scatter(as<U32>(quad.factors[part].offsets), blocks->factors[parts + part]);
    });
}

template <class Unpack, class Block>
void pack_by_quads(const Weights& matrix, const std::byte* const* rows, Block* panel) {
    // Each four rows fill only part of a cache line, so a stretch of the panel is finished while it is in cache.
    constexpr int64_t stretch = 2 * padded_blocks * block_elements;
    const int64_t run = run_blocks(matrix.length);
    Weights weights = matrix;
    for (int64_t first = 0; first < matrix.length; first += stretch) {
        Block* const blocks = panel + first / (lanes * block_elements);
        const int64_t at = first / (Unpack::blocks * block_elements) * unit_bytes<Unpack>(weights);
        weights.length = smaller(stretch, matrix.length - first);
#pragma GCC unroll 1
        for (int place = 0; place < panel_rows / 4; ++place) {
            const std::byte* sources[4];
            unroll<4>([&](auto r) { sources[r] = rows[4 * place + r] + at; });
            for_quad_groups<Unpack>(weights, sources, [&](int64_t group, const QuadGroup& quad) {
                store_quad<Unpack::coding>(quad, place, blocks + group, run);
            });
        }
        for (int64_t block = 0; block < weights.length / block_elements; ++block)
            unroll<panel_vectors>([&](auto vector) { blocks[block % lanes * run + block / lanes].complete(vector); });
    }
}

template <class Unpack, class Block>
void store_transposed(const typename Transposed<Unpack>::Words& words, int vector, Block* blocks, int64_t run) {
    using Unit = Transposed<Unpack>;
    unroll<Unit::blocks>([&](auto index) {
        constexpr int number = decltype(index)::value;
        Block& block = blocks[number % lanes * run + number / lanes];
        unroll<8>([&](auto step) {
            block.codes[step][vector] =
                as<U8>(Unit::template codes<number, step>(words)) + Block::template raise<Unpack::coding>(step);
        });
        unroll<Block::parts>([&](auto part) {
            const CrossFactors w = Unit::template factors<number, part>(words);
            block.factors[part][vector] = w.scales * (1.0F / Block::factor);
            if constexpr (Block::has_offsets)
                block.factors[Block::parts + part][vector] = w.offsets * (1.0F / sum_factor);
        });
        block.complete(vector);
    });
}

template <class Unpack, class Block>
void pack_transposed(const Weights& weights, const std::byte* const* rows, Block* panel) {
    using Unit = Transposed<Unpack>;
    constexpr int bytes = fixed_unit_bytes<Unpack>() * Unit::blocks / Unpack::blocks;
    const int64_t run = run_blocks(weights.length);
    const int64_t row_bytes = weights.length / Unpack::Block::elements * sizeof(typename Unpack::Block);
    constexpr bool may_end_early = Unpack::Block::elements < Unit::blocks * block_elements;
    // A row's last blocks, if they are too few for a unit.
    std::byte copies[width][bytes];
    const std::byte* copied[width];
    for (int64_t at = 0; at < row_bytes; at += bytes, panel += Unit::blocks / lanes) {
#pragma GCC unroll 1
        for (int vector = 0; vector < panel_vectors; ++vector) {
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
            store_transposed<Unpack>({is_short ? copied : own, is_short ? 0 : at}, vector, panel, run);
        }
    }
}

template <class Block, class Unpack>
[[gnu::flatten]] void pack_panel(const Weights& weights, int64_t first_row, int64_t rows, std::byte* panel) {
    const std::byte* sources[panel_rows];
    for (int i = 0; i < panel_rows; ++i)
        sources[i] = weights.data + (first_row + smaller(i, rows - 1)) * weights.stride;
    if constexpr (has_transposed<Unpack> && !is_baseline) {
        pack_transposed<Unpack>(weights, sources, reinterpret_cast<Block*>(panel));
    } else {
        pack_by_quads<Unpack>(weights, sources, reinterpret_cast<Block*>(panel));
    }
}

template <class Block, int Columns>
void add_panel_block(const Block& w, const ActivationBlock* const* x, F32 (&sums)[Columns][panel_vectors]) {
    F32 terms[Columns][panel_vectors] = {};
    unroll<Block::parts>([&](auto part) {
        constexpr int this_part = decltype(part)::value;
        I32 totals[Columns][panel_vectors];
        w.template dots<this_part>(x, totals);
        unroll<Columns>([&](auto c) {
            unroll<panel_vectors>([&](auto v) {
                F32& term = terms[c][v];
                term = add_to_term<Block::has_offsets, this_part>(
                    term, totals[c][v], w.factors[part][v], w.factors[Block::has_offsets ? Block::parts + part : 0][v],
                    x[c]->summary(Block::sum_of(part)));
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
using RunSums = F32[top_level + 1][panel_vectors];

/// Adds the blocks from `first` to `end`, which count through all the runs, to their partial sums.
template <class Block, int Columns>
[[gnu::flatten, gnu::noinline]] void multiply_slice(const Block* panel, int64_t length, int64_t first, int64_t end,
                                                    const Column* columns, RunSums* sums, StreamPrefetcher& upcoming) {
    StreamPrefetcher prefetcher = upcoming;
    const int64_t run = run_blocks(length);
    const ActivationBlock* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = reinterpret_cast<const ActivationBlock*>(columns[c].input); });
#pragma GCC unroll 1
    for (int lane = 0; lane < lanes; ++lane) {
        const int64_t start = lane * run;
        if (start >= end || start + run <= first) continue;
        const int64_t stop = smaller(end, start + (length / block_elements + lanes - 1 - lane) / lanes);
        F32 own[Columns][panel_vectors] = {};
        const auto for_sums = [&](int level, auto visit) {
            unroll<Columns>(
                [&](auto c) { unroll<panel_vectors>([&](auto v) { visit(own[c][v], sums[c][level][v]); }); });
        };
        if (first > start) for_sums(top_level, [](F32& held, F32 stored) { held = stored; });
        for (int64_t block = first > start ? first : start; block < stop; ++block) {
            const ActivationBlock* x[Columns];
            unroll<Columns>([&](auto c) { x[c] = inputs[c] + block; });
            prefetcher.fetch();
            add_panel_block(panel[block], x, own);
        }
        int level = start + run <= end ? 0 : top_level;
        for (; (lane >> level & 1) != 0; ++level) for_sums(level, [](F32& held, F32 stored) { held += stored; });
        for_sums(level, [](F32 held, F32& stored) { stored = held; });
    }
    upcoming = prefetcher;
}

template <class Block>
void multiply_panel(const std::byte* panel, int64_t length, const Tile& tile, Upcoming upcoming) {
    constexpr int step = Block::step_columns;
    // A slice of the panel is used for every column while it is in the first-level cache.
    constexpr int64_t slice_bytes = 24 << 10;
    const int64_t end = lanes * run_blocks(length);
    const int64_t blocks = length / block_elements;
    const int64_t slice = divide_up(end, divide_up(blocks * static_cast<int64_t>(sizeof(Block)), slice_bytes));
    StreamPrefetcher prefetcher(upcoming, blocks * divide_up(tile.column_count, step));
    RunSums sums[max_tile_columns];
    for (int64_t first = 0; first < end; first += slice) {
        const bool is_last = first + slice >= end;
        int count = 0;
        for (int64_t column = 0; column < tile.column_count; column += count) {
            // The last two steps share their columns, since one or two would leave the multiplier waiting.
            const int64_t left = tile.column_count - column;
            count = static_cast<int>(left <= step ? left : smaller(step, divide_up(left, 2)));
            RunSums* const own = slice == end ? sums : sums + column;
            if (is_last) fetch_results(tile, column, count);
            with_count<step>(count, [&](auto columns) {
                multiply_slice<Block, columns>(reinterpret_cast<const Block*>(panel), length, first, first + slice,
                                               tile.columns + column, own, prefetcher);
            });
            if (is_last) finish(tile, column, count, own[0][top_level], sizeof(RunSums) / vector_bytes);
        }
    }
}

}  // namespace tenon::cpu::TENON_ISA
