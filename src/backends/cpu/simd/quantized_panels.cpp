// Products of quantised weights with many columns. A thread unpacks a few rows once, exactly, into a panel in which
// each vector element is a row, so that the loop over columns has no unpacking and no horizontal sums.

#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/quad_groups.h"
#include "backends/cpu/simd/summation.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Where the dot product takes any byte, all types with a zero are raised to the same one and share their kernels.
constexpr Coding panel_coding(Coding coding) {
    if (unsigned_weights) return {8, coding.zero == 0 ? 0 : -sum_factor, coding.by_halves, coding.has_offsets};
    return {coding.bits < 4 ? 4 : coding.bits, coding.zero, coding.by_halves, coding.has_offsets};
}

/// Whether signed weights are kept as magnitudes. A negative one then meets the complement of its activation, which is
/// one less than the negative and quicker to make.
template <Coding C>
constexpr bool keeps_magnitudes = sums_pairs&& C.bits == 8;

/// What the dot products are multiplied by, and the scales divided by, so that a stored sum undoes the zero as it is.
template <Coding C>
constexpr int dot_factor = sums_pairs&& C.zero != 0 ? -sum_factor / C.zero : 1;

template <int Parts>
struct Signs {
    /// All ones where the weight is negative.
    U8 flips[8][panel_vectors];
    /// What the complements take from each dot product: the sum of the negative weights' magnitudes.
    I32 shortfalls[Parts][panel_vectors];
};
struct NoSigns {};

/// One block of 32 weights from each of the panel's rows.
template <Coding C>
struct PanelBlock {
    static constexpr int parts = C.by_halves ? 2 : 1;
    /// Four weights of each row at a time.
    U8 codes[8][panel_vectors];
    /// Scales, then offsets divided by `sum_factor`.
    F32 factors[C.has_offsets ? 2 * parts : parts][panel_vectors];
    [[no_unique_address]] std::conditional_t<keeps_magnitudes<C>, Signs<parts>, NoSigns> signs;
};

template <Coding C>
void take_out_signs(PanelBlock<C>& block, int vector) {
    constexpr int steps = 8 / PanelBlock<C>::parts;
    unroll<PanelBlock<C>::parts>([&](auto part) {
        Dot<1> shortfall(I32{});
        unroll<steps>([&](auto step) {
            U8& codes = block.codes[part * steps + step][vector];
            const auto flips = as<U8>(codes >= 128);
            codes = (codes ^ flips) - flips;
            block.signs.flips[part * steps + step][vector] = flips;
            shortfall.add<step, steps>(codes, flips);
        });
        block.signs.shortfalls[part][vector] = -shortfall.total();
    });
}

/// A panel is made of stretches of this many blocks.
constexpr int stretch_blocks = 2 * padded_blocks;

/// Whether a partial sum takes all its blocks of a stretch in one run, and so can stay in registers. Storing wide
/// vectors after each block slows the multiplier by a tenth. The blocks of a stretch then lie in that order.
constexpr bool sums_in_runs = many_registers && unsigned_weights;
constexpr int run_blocks = sums_in_runs ? stretch_blocks / lanes : 1;

template <Coding C>
int64_t panel_bytes(int64_t length) {
    return round_up(length / block_elements, stretch_blocks) * static_cast<int64_t>(sizeof(PanelBlock<C>));
}

/// Puts a group of four rows into `lanes` blocks, as lane `place` of their vectors of rows.
template <Coding C>
void store_quad(const QuadGroup& quad, uint8_t raise, int place, PanelBlock<C>* blocks) {
    constexpr int parts = PanelBlock<C>::parts;
    const auto scatter = [&](U32 values, void* in_first_block) {
        unroll<lanes>([&](auto block) {
            store(static_cast<std::byte*>(in_first_block) + block * run_blocks * sizeof(PanelBlock<C>) + 16 * place,
                  lane_of<block>(values));
        });
    };
    unroll<2>([&](auto half) {
        U32 four[4];
        unroll<4>([&](auto r) { four[r] = as<U32>(quad.codes[r][half] + raise); });
        transpose_within_lanes(four);
        unroll<4>([&](auto i) { scatter(four[i], blocks->codes[4 * half + i]); });
    });
    unroll<parts>([&](auto part) {
        scatter(as<U32>(quad.factors[part].scales * (1.0F / dot_factor<C>)), blocks->factors[part]);
        if constexpr (C.has_offsets) scatter(as<U32>(quad.factors[part].offsets), blocks->factors[parts + part]);
    });
}

template <class Unpack>
[[gnu::flatten]] void pack_panel(const Weights& matrix, int64_t first_row, int64_t rows, std::byte* panel) {
    constexpr Coding coding = panel_coding(Unpack::coding);
    // Each four rows fill only part of a cache line, so a stretch of the panel is finished while it is in cache.
    constexpr int64_t stretch = stretch_blocks * block_elements;
    Weights weights = matrix;
    for (int64_t first = 0; first < matrix.length; first += stretch) {
        auto* const blocks = reinterpret_cast<PanelBlock<coding>*>(panel) + first / block_elements;
        weights.length = smaller(stretch, matrix.length - first);
#pragma GCC unroll 1
        for (int place = 0; place < panel_rows / 4; ++place) {
            const std::byte* sources[4];
            unroll<4>([&](auto r) {
                sources[r] = weights.data + (first_row + smaller(4 * place + r, rows - 1)) * weights.stride;
            });
            for_quad_groups<Unpack>(weights, sources, [&](int64_t group, const QuadGroup& quad) {
                store_quad<coding>(quad, coding.zero - Unpack::coding.zero, place,
                                   blocks + group * (sums_in_runs ? 1 : lanes));
            });
        }
        if constexpr (keeps_magnitudes<coding>) {
            for (int64_t block = 0; block < weights.length / block_elements; ++block)
                unroll<panel_vectors>([&](auto vector) { take_out_signs(blocks[block], vector); });
        }
        weights.data += stretch / (Unpack::blocks * block_elements) * unit_bytes<Unpack>(weights);
    }
}

/// A block of activations within its ActivationGroup.
struct ActivationBlock {
    const std::byte* lane;

    I32 summary(int which) const {
        return splat(load<int32_t>(lane + offsetof(ActivationGroup, summaries) + 4 * which));
    }
};

template <Coding C, int Columns>
void add_panel_block(const PanelBlock<C>& w, const ActivationBlock* x, F32 (&sums)[Columns][panel_vectors]) {
    constexpr int parts = PanelBlock<C>::parts;
    constexpr int steps = 8 / parts;
    F32 terms[Columns][panel_vectors] = {};
    unroll<parts>([&](auto part) {
        constexpr int sum = C.by_halves ? first_half_sum + part : block_sum;
        I32 totals[Columns][panel_vectors];
        unroll<Columns * panel_vectors>([&](auto i) {
            I32& total = totals[i / panel_vectors][i % panel_vectors];
            if constexpr (keeps_magnitudes<C>) {
                total = w.signs.shortfalls[part][i % panel_vectors];
            } else {
                total = correction<C.zero * dot_factor<C>>(x[i / panel_vectors].summary(sum));
            }
        });
        const auto run = [&](int c, int half) { return x[c].lane + (part + half) * vector_bytes; };
        if constexpr (keeps_magnitudes<C>) {
            add_outer_products<7, 1, steps>(w.codes + part * steps, w.signs.flips + part * steps, run, totals);
        } else {
            add_outer_products<C.bits, dot_factor<C>, steps>(w.codes + part * steps, nullptr, run, totals);
        }
        unroll<Columns>([&](auto c) {
            unroll<panel_vectors>([&](auto v) {
                F32& term = terms[c][v];
                term = add_to_term<C.has_offsets, decltype(part)::value>(term, totals[c][v], w.factors[part][v],
                                                                         w.factors[C.has_offsets ? parts + part : 0][v],
                                                                         x[c].summary(sum));
                if (part + 1 == parts) sums[c][v] = fma(term, as<F32>(x[c].summary(block_scale)), sums[c][v]);
            });
        });
    });
}

/// Called once for each block.
using BlockPrefetcher = PacedPrefetcher<lanes>;

template <Coding C, int Columns>
[[gnu::flatten]] void multiply_columns(const PanelBlock<C>* panel, int64_t blocks, const Column* columns, F32* out,
                                       BlockPrefetcher& upcoming) {
    BlockPrefetcher prefetcher = upcoming;
    F32 sums[lanes][Columns][panel_vectors];
    const std::byte* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = columns[c].input; });
    const auto add = [&](const PanelBlock<C>& block, uint64_t offset, F32(&own)[Columns][panel_vectors]) {
        ActivationBlock x[Columns];
        unroll<Columns>([&](auto c) { x[c] = {inputs[c] + offset}; });
        prefetcher.fetch();
        add_panel_block<C, Columns>(block, x, own);
    };
    const auto for_sums = [](auto visit) {
        unroll<Columns * panel_vectors>([&](auto i) { visit(i / panel_vectors, i % panel_vectors); });
    };
    if constexpr (!sums_in_runs) {
        unroll<lanes>([&](auto lane) { for_sums([&](int c, int v) { sums[lane][c][v] = F32{}; }); });
        for (uint64_t block = 0; block < static_cast<uint64_t>(blocks); ++block)
            add(panel[block], block / lanes * sizeof(ActivationGroup) + block % lanes * 16, sums[block % lanes]);
    } else {
        int64_t first = 0;
        do {
            for (int lane = 0; lane < lanes; ++lane) {
                F32 own[Columns][panel_vectors] = {};
                if (first > 0) for_sums([&](int c, int v) { own[c][v] = sums[lane][c][v]; });
                const PanelBlock<C>* block = panel + first + lane * run_blocks;
                const PanelBlock<C>* const end = block + smaller(run_blocks, divide_up(blocks - first - lane, lanes));
                uint64_t offset = first / lanes * sizeof(ActivationGroup) + lane * 16;
                for (; block < end; ++block, offset += sizeof(ActivationGroup)) add(*block, offset, own);
                for_sums([&](int c, int v) { sums[lane][c][v] = own[c][v]; });
            }
        } while ((first += stretch_blocks) < blocks);
    }
    upcoming = prefetcher;
    unroll<Columns * panel_vectors>([&](auto i) {
        out[i] = add_in_pairs<lanes>([&](int lane) { return sums[lane][i / panel_vectors][i % panel_vectors]; });
    });
}

/// As many as there are registers for.
constexpr int step_columns(Coding coding) {
    if (!many_registers) return 4;
    // Each result needs its dot product, its partial sum, and with halves its term.
    if (sums_in_runs) return coding.by_halves ? 4 : 6;
    // Without a dot product, weights of more than four bits need two registers for each sum.
    return coding.bits <= 4 && lanes > 1 ? 8 : 6;
}

template <Coding C>
void multiply_panel(const std::byte* panel, int64_t length, const Tile& tile, Upcoming upcoming) {
    constexpr int step = step_columns(C);
    BlockPrefetcher prefetcher(upcoming, length / block_elements * divide_up(tile.column_count, step));
    for (int64_t column = 0; column < tile.column_count; column += step) {
        with_count<step>(tile.column_count - column, [&](auto count) {
            fetch_results(tile, column, count);
            F32 sums[count * panel_vectors];
            multiply_columns<C, count>(reinterpret_cast<const PanelBlock<C>*>(panel), length / block_elements,
                                       tile.columns + column, sums, prefetcher);
            finish(tile, column, count, sums, panel_vectors);
        });
    }
}

}  // namespace

const ProductKernels* quantized_product(const TypeInfo& type) {
    return with_unpacker(type.type, [&](auto unpacker) -> const ProductKernels* {
        using Unpack = typename decltype(unpacker)::type;
        constexpr Coding coding = panel_coding(Unpack::coding);
        static const ProductKernels kernels{quantized_bytes,
                                            quantize,
                                            quantized_multiply_rows<Unpack>(),
                                            quantized_row_columns + 1,
                                            panel_rows,
                                            panel_bytes<coding>,
                                            pack_panel<Unpack>,
                                            multiply_panel<coding>};
        return type.has_offsets == coding.has_offsets ? &kernels : nullptr;
    });
}

}  // namespace tenon::cpu::TENON_ISA
