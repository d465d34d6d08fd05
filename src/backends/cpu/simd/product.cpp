#include "backends/cpu/simd/product.h"

#include "backends/cpu/simd/functions.h"

namespace tenon::cpu::TENON_ISA {

[[gnu::flatten, gnu::noinline]] void finish(const Tile& tile, int64_t first_column, int64_t columns, const F32* sums,
                                            int vectors) {
    const int64_t end_row = tile.first_row + tile.rows;
    const auto each = [&](auto value_of) {
        for (int64_t i = 0; i < columns; ++i) {
            const Column column = tile.columns[first_column + i];
            const F32* sum = sums + i * vectors;
            for_parts(tile.first_row, end_row, [&](auto part) {
                // Some kernels add the zeros that pad a row, which turns a sum of -0 into 0. So all do here.
                const F32 product = *sum + 0.0F;
                const F32 value = column.addend != nullptr ? product + part.load(column.addend) : product;
                part.store(column.output, value_of(value, part, column.output));
                ++sum;
            });
        }
    };
    if (tile.gate == Activation::identity) {
        each([](F32 value, auto /*part*/, const float* /*gates*/) { return value; });
        return;
    }
    with_activation(tile.gate, [&](auto activation) {
        each([&](F32 value, auto part, const float* gates) { return activation(part.load(gates)) * value; });
    });
}

[[gnu::flatten]] void finish_quads(const Tile& tile, Bands bands, int64_t row, int64_t rows, const F32* quads,
                                   int64_t stride) {
    const int vectors = static_cast<int>(divide_up(rows, width));
    F32 sums[Bands::count][most_quads / width];
    for (int64_t column = 0; column < tile.column_count; ++column) {
        for (int v = 0; v < vectors; ++v) {
            F32 four[4];
            unroll<4>([&](auto i) {
                F32 own[lanes];
                unroll<lanes>([&](auto lane) {
                    own[lane] = quads[smaller(v * width + 4 * lane + i, rows - 1) * stride + column];
                });
                four[i] = fold_across_lanes(own, Plus{});
            });
            transpose_within_lanes(four);
            unroll<4>([&](auto band) { sums[band][column * vectors + v] = four[band]; });
        }
    }
    for (int band = 0; band < Bands::count; ++band) {
        Tile part = tile;
        part.first_row = band * bands.band_rows + row;
        part.rows = smaller(rows, bands.matrix_rows - part.first_row);
        finish(part, 0, tile.column_count, sums[band], vectors);
    }
}

}  // namespace tenon::cpu::TENON_ISA
