// Products with F32, F16 and BF16 weights. Activations and sums are F32.

#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/product.h"

namespace tenon::cpu::TENON_ISA {
namespace {

template <class Format>
struct FloatQuad {
    static constexpr int most_columns = row_columns;

    template <int Columns>
    static void dots(const Weights& weights, const std::byte* const* rows, const std::byte* const (&columns)[Columns],
                     F32* out) {
        F32 sums[Columns][4] = {};
        for_parts(weights.length, [&](auto part) {
            F32 x[Columns];
            unroll<Columns>([&](auto c) { x[c] = part.load(columns[c]); });
            unroll<4>([&](auto r) {
                look_ahead<sizeof(typename Format::Packed)>(rows[r] +
                                                            part.at * (sizeof(typename Format::Packed) / width));
                const F32 w = part.template load<Format>(rows[r]);
                unroll<Columns>([&](auto c) { sums[c][r] = fma(w, x[c], sums[c][r]); });
            });
        });
        unroll<Columns>([&](auto c) { out[c] = fold_within_lanes(sums[c], Plus{}); });
    }
};

int64_t prepared_bytes(int64_t length) {
    return length * static_cast<int64_t>(sizeof(float));
}

// A panel has, for each position along the rows, that element of every row.
int64_t panel_bytes(int64_t length) {
    return (length + width) * panel_vectors * vector_bytes;
}

template <class Format>
[[gnu::flatten]] void pack_panel(const Weights& weights, int64_t first_row, int64_t rows, std::byte* panel) {
    for (int vector = 0; vector < panel_vectors; ++vector) {
        const std::byte* sources[width];
        for (int i = 0; i < width; ++i) {
            sources[i] = weights.data + (first_row + smaller(vector * width + i, rows - 1)) * weights.stride;
        }
        F32* out = reinterpret_cast<F32*>(panel) + vector;
        for_parts(weights.length, [&](auto part) {
            F32 square[width];
            unroll<width>([&](auto i) { square[i] = part.template load<Format>(sources[i]); });
            transpose(square);
            unroll<width>([&](auto i) { out[(part.at + i) * panel_vectors] = square[i]; });
        });
    }
}

constexpr int step_columns = many_registers ? 8 : 6;

template <int Columns>
[[gnu::flatten]] void accumulate(const F32* panel, int64_t first, int64_t end, const Column* columns, F32* totals,
                                 Trickle& upcoming) {
    Trickle trickle = upcoming;
    F32 sums[Columns][panel_vectors] = {};
    const float* inputs[Columns];
    unroll<Columns>([&](auto c) { inputs[c] = reinterpret_cast<const float*>(columns[c].input); });
    for (int64_t k = first; k < end; ++k) {
        trickle.fetch();
        unroll<Columns>([&](auto c) {
            const F32 x = splat(inputs[c][k]);
            unroll<panel_vectors>([&](auto v) { sums[c][v] = fma(panel[k * panel_vectors + v], x, sums[c][v]); });
        });
    }
    upcoming = trickle;
    unroll<Columns * panel_vectors>([&](auto i) {
        const F32 sum = sums[i / panel_vectors][i % panel_vectors];
        totals[i] = first == 0 ? sum : totals[i] + sum;
    });
}

void multiply_panel(const std::byte* panel, int64_t length, const Tile& tile, Upcoming upcoming) {
    Trickle trickle(upcoming, length * divide_up(tile.column_count, step_columns));
    // A stretch of the panel is used for every column while it is in cache. Summing by stretches also keeps
    // rounding errors small in long rows.
    constexpr int64_t stretch = 1024;
    F32 totals[max_tile_columns * panel_vectors];
    for (int64_t first = 0; first < length; first += stretch) {
        const int64_t end = smaller(first + stretch, length);
        for (int64_t column = 0; column < tile.column_count; column += step_columns) {
            F32* const sums = totals + column * panel_vectors;
            with_count<step_columns>(tile.column_count - column, [&](auto count) {
                accumulate<count>(reinterpret_cast<const F32*>(panel), first, end, tile.columns + column, sums,
                                  trickle);
                if (end == length) finish(tile, column, count, sums, panel_vectors);
            });
        }
    }
}

template <class Format>
constexpr ProductKernels kernels_for{prepared_bytes,     nullptr,       multiply_rows<FloatQuad<Format>>,
                                     4 * row_columns,    panel_rows,    panel_bytes,
                                     pack_panel<Format>, multiply_panel};

}  // namespace

const ProductKernels* float_product(const TypeInfo& type) {
    switch (type.type) {
        case Type::f32: return &kernels_for<AsF32>;
        case Type::f16: return &kernels_for<AsF16>;
        case Type::bf16: return &kernels_for<AsBf16>;
        default: return nullptr;
    }
}

}  // namespace tenon::cpu::TENON_ISA
