#include "backends/cpu/simd/product.h"

#include "backends/cpu/simd/functions.h"

namespace tenon::cpu::TENON_ISA {

[[gnu::flatten]] void finish(const Tile& tile, int64_t first_column, int64_t columns, const F32* sums, int vectors) {
    const int64_t end_row = tile.first_row + tile.rows;
    const auto each = [&](auto value_of) {
        for (int64_t i = 0; i < columns; ++i) {
            const Column column = tile.columns[first_column + i];
            const F32* sum = sums + i * vectors;
            for_parts(tile.first_row, end_row, [&](auto part) {
                const F32 value = column.addend != nullptr ? *sum + part.load(column.addend) : *sum;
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

}  // namespace tenon::cpu::TENON_ISA
