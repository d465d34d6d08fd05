#include "backends/cpu/ops/small_product.h"

#include <algorithm>
#include <array>

namespace tenon::cpu {

int64_t SmallProduct::panel_floats(const Kernels& kernels) {
    return kernels.plain_product->panel_bytes(stretch) / 4;
}

template <class Pack>
void SmallProduct::by_panels(Matrix a, Matrix out, Size size, Result result, Pack pack) const {
    const ProductKernels& product = *kernels_.plain_product;
    std::array<Column, max_tile_columns> columns;
    for (int64_t term = 0; term < size.terms; term += stretch) {
        const int64_t terms = std::min(stretch, size.terms - term);
        for (int64_t at = 0; at < size.length; at += product.panel_rows) {
            const int64_t lanes = std::min(product.panel_rows, size.length - at);
            pack(term, terms, at, lanes);
            for (int64_t row = 0; row < size.rows; row += max_tile_columns) {
                const int64_t count = std::min(max_tile_columns, size.rows - row);
                for (int64_t i = 0; i < count; ++i) {
                    float* const sums = out[row + i];
                    columns[i] = {reinterpret_cast<const std::byte*>(a[row + i] + term), sums,
                                  term > 0 || result == increased ? sums : nullptr};
                }
                product.multiply_panel(panel_, terms, {at, lanes, columns.data(), count, Activation::identity},
                                       {panel_, 0});
            }
        }
    }
}

void SmallProduct::multiply(Matrix a, Matrix b, Matrix out, Size size, Result result) const {
    const int64_t bytes = row_bytes(Type::f32, kernels_.plain_product->panel_rows);
    by_panels(a, out, size, result, [&](int64_t term, int64_t terms, int64_t at, int64_t /*lanes*/) {
        kernels_.rows.copy(reinterpret_cast<const std::byte*>(b[term] + at), row_bytes(Type::f32, b.stride), panel_,
                           bytes, terms, bytes);
    });
}

void SmallProduct::multiply_transposed(Matrix a, Matrix b, Matrix out, Size size) const {
    by_panels(a, out, size, replaced, [&](int64_t term, int64_t terms, int64_t at, int64_t lanes) {
        const Weights rows{reinterpret_cast<const std::byte*>(b.data + term), row_bytes(Type::f32, b.stride), terms,
                           reinterpret_cast<const std::byte*>(b[size.length - 1] + size.terms), &info(Type::f32)};
        kernels_.plain_product->pack_panel(rows, at, lanes, panel_);
    });
}

}  // namespace tenon::cpu
