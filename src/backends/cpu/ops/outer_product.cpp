// OutProd. The rows of its first input are already as a panel has them, and those of its second are transposed.

#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

/// An item is a block of the result: whole blocks of any type along its rows, and a tile's columns across them.
constexpr int64_t block_length = 256;
/// Terms that are summed at a time.
constexpr int64_t stretch = 128;

bool accepts(const StepLayout& step) {
    const ir::Layout& a = step.input_layout(0);
    const ir::Layout& b = step.input_layout(1);
    return a.has_dense_rows() && holds_floats(a.type) && b.type == Type::f32 &&
           (b.has_dense_rows() || b.strides[1] == sizeof(float)) && step.has_float_rows(step.op().output);
}

class OuterProduct {
public:
    explicit OuterProduct(const BoundStep& step)
        : a_(step.input(0)),
          b_(step.input(1)),
          out_(step.output()),
          kernels_(step.kernels),
          widen_(widen_for(kernels_, a_.type)) {}

    int64_t row_blocks() const { return divide_up(out_.shape[0], block_length); }

    void run(const RowIndex& block, float* workspace) const {
        const ProductKernels& product = *kernels_.plain_product;
        const int64_t first = block.i1 % row_blocks() * block_length;
        const int64_t length = std::min(block_length, out_.shape[0] - first);
        const int64_t first_column = block.i1 / row_blocks() * max_tile_columns;
        const int64_t count = std::min(max_tile_columns, out_.shape[1] - first_column);
        float* const rows = workspace;
        float* const factors = rows + stretch * block_length;
        auto* const panel = reinterpret_cast<std::byte*>(factors + stretch * max_tile_columns);

        for (int64_t term = 0; term < a_.shape[1]; term += stretch) {
            const int64_t terms = std::min(stretch, a_.shape[1] - term);
            for (int64_t i = 0; i < terms; ++i) {
                const std::byte* const row = a_.row(term + i, block.i2 / (out_.shape[2] / a_.shape[2]),
                                                    block.i3 / (out_.shape[3] / a_.shape[3]));
                std::fill(rows + i * block_length + length, rows + (i + 1) * block_length, 0.0F);
                widen_(row + row_bytes(a_.type, first), rows + i * block_length, length);
            }
            const std::byte* source = b_.row(term, block.i2, block.i3) + first_column * b_.strides[0];
            int64_t pitch = b_.strides[0];
            if (b_.has_dense_rows()) {
                kernels_.rows.transpose(reinterpret_cast<const float*>(source), b_.strides[1] / 4, factors, stretch,
                                        count, terms);
                source = reinterpret_cast<const std::byte*>(factors);
                pitch = row_bytes(Type::f32, stretch);
            }
            std::array<Column, max_tile_columns> columns;
            for (int64_t i = 0; i < count; ++i) {
                float* const sums = out_.row<float>(first_column + i, block.i2, block.i3) + first;
                columns[i] = {source + i * pitch, sums, term > 0 ? sums : nullptr};
            }
            for (int64_t at = 0; at < length; at += product.panel_rows) {
                const int64_t bytes = row_bytes(Type::f32, product.panel_rows);
                kernels_.rows.copy(reinterpret_cast<const std::byte*>(rows + at), row_bytes(Type::f32, block_length),
                                   panel, bytes, terms, bytes);
                const Tile tile{at, std::min(product.panel_rows, length - at), columns.data(), count,
                                Activation::identity};
                product.multiply_panel(panel, terms, tile, {panel, 0});
            }
        }
    }

private:
    View a_;
    View b_;
    View out_;
    const Kernels& kernels_;
    Widen widen_;
};

void add_outer_product(const BoundStep& step, Phases& phases) {
    const OuterProduct product(step);
    const ir::Shape& out = step.layout(step.op().output).shape;
    const ir::Shape blocks{std::min(out[0], block_length) * std::min(out[1], max_tile_columns),
                           product.row_blocks() * divide_up(out[1], max_tile_columns), out[2], out[3]};
    const int64_t workspace_bytes = row_bytes(Type::f32, stretch * (block_length + max_tile_columns)) +
                                    step.kernels.plain_product->panel_bytes(stretch);
    phases.push_back(
        each_row(blocks, 4 + step.input_layout(0).shape[1] / 8, workspace_bytes,
                 [product](const RowIndex& block, Worker& worker) { product.run(block, worker.floats()); }));
}

}  // namespace

const OpKernel outer_product_kernel{accepts, add_outer_product};

}  // namespace tenon::cpu
