// OutProd and ExpertsBack: sums of outer products. The rows of the first factor are already as a panel has them, and
// those of the second are transposed.

#include <utility>

#include "backends/cpu/ops/rows.h"
#include "backends/cpu/ops/small_product.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::cpu {
namespace {

constexpr int64_t stretch = SmallProduct::stretch;

/// An item is a block of the result. It is tall, so that each widened row of the first factor serves many products.
struct Blocks {
    Blocks(Type widened, const ir::Shape& result)
        : length(std::max<int64_t>(info(widened).block_elements, 2 * SmallProduct::widest_panel)),
          across(divide_up(result[0], length)),
          rows(divide_up(result[1], divide_up(result[1], 6 * max_tile_columns))),
          shape{std::min(length, result[0]) * rows, across * divide_up(result[1], rows), result[2], result[3]} {}

    int64_t workspace_bytes(const Kernels& kernels) const {
        return row_bytes(Type::f32, SmallProduct::panel_floats(kernels) + stretch * (length + rows));
    }

    int64_t length;
    int64_t across;
    int64_t rows;
    /// For `each_row`.
    ir::Shape shape;
};

/// A thread's work on one block.
class Block {
public:
    Block(const Blocks& blocks, const RowIndex& index, const View& out, const Kernels& kernels, float* workspace)
        : first(index.i1 % blocks.across * blocks.length),
          length(std::min(blocks.length, out.shape[0] - first)),
          first_row(index.i1 / blocks.across * blocks.rows),
          rows(std::min(blocks.rows, out.shape[1] - first_row)),
          widened_{workspace + SmallProduct::panel_floats(kernels), blocks.length},
          sums_{out.row<float>(first_row, index.i2, index.i3) + first, out.strides[1] / 4},
          product_(kernels, workspace) {}

    /// Takes a row of the first factor.
    void set_term(int64_t term, const std::byte* row, Type type, Widen widen) const {
        widen(row + row_bytes(type, first), widened_[term], length);
        std::fill(widened_[term] + length, widened_[term + 1], 0.0F);
    }

    /// Room for a stretch of the second factor, transposed.
    Matrix spare() const { return {widened_[stretch], stretch}; }

    void add(Matrix factors, int64_t terms) {
        product_.multiply(factors, widened_, sums_, {rows, length, terms}, result_);
        result_ = SmallProduct::increased;
    }

    void clear() const {
        for (int64_t row = 0; row < rows; ++row) std::fill_n(sums_[row], length, 0.0F);
    }

    const int64_t first;
    const int64_t length;
    const int64_t first_row;
    const int64_t rows;

private:
    Matrix widened_;
    Matrix sums_;
    SmallProduct product_;
    SmallProduct::Result result_ = SmallProduct::replaced;
};

bool has_wide_rows(const ir::Layout& factor) {
    return factor.has_dense_rows() && holds_floats(factor.type);
}

bool accepts(const StepLayout& step) {
    const ir::Layout& b = step.input_layout(1);
    return has_wide_rows(step.input_layout(0)) && b.type == Type::f32 &&
           (b.has_dense_rows() || b.strides[1] == sizeof(float)) && step.has_float_rows(step.op().output);
}

/// The second factor with its terms along the rows, if it is not stored so.
std::optional<ir::Layout> transposed_copy(const ir::Layout& b) {
    if (b.strides[1] == sizeof(float)) return std::nullopt;
    // An odd number of cache lines, so that neighbouring rows do not compete for a set.
    return ir::Layout::dense({Type::f32, {round_up(b.shape[1], 32) + 16, b.shape[0], b.shape[2], b.shape[3]}});
}

int64_t transposed_bytes(const StepLayout& step) {
    const std::optional<ir::Layout> copy = transposed_copy(step.input_layout(1));
    return copy ? copy->extent() : 0;
}

View add_transposition(const BoundStep& step, Phases& phases) {
    View b = step.input(1);
    const std::optional<ir::Layout> layout = transposed_copy(b);
    if (!layout) {
        std::swap(b.strides[0], b.strides[1]);
        return b;
    }
    constexpr int64_t band = 64;
    const View copy{*layout, step.scratch()};
    const ir::Shape bands{band * b.shape[1], divide_up(b.shape[0], band), b.shape[2], b.shape[3]};
    phases.push_back(each_row(bands, 8, 0, [=, transpose = step.kernels.rows.transpose](const RowIndex& at, Worker&) {
        const int64_t first = at.i1 * band;
        transpose(b.row<float>(0, at.i2, at.i3) + first, b.strides[1] / 4, copy.row<float>(first, at.i2, at.i3),
                  copy.strides[1] / 4, std::min(band, b.shape[0] - first), b.shape[1]);
    }));
    return copy;
}

void add_outer_product(const BoundStep& step, Phases& phases) {
    const View a = step.input(0);
    const View b = add_transposition(step, phases);
    const View out = step.output();
    const Blocks blocks(a.type, out.shape);
    const Widen widen = widen_for(step.kernels, a.type);
    phases.push_back(
        each_row(blocks.shape, 4 + a.shape[1] / 8, blocks.workspace_bytes(step.kernels),
                 [=, kernels = &step.kernels](const RowIndex& index, Worker& worker) {
                     Block block(blocks, index, out, *kernels, worker.floats());
                     const std::byte* const matrix =
                         a.row(0, index.i2 / (out.shape[2] / a.shape[2]), index.i3 / (out.shape[3] / a.shape[3]));
                     const Matrix factors{b.row<float>(block.first_row, index.i2, index.i3), b.strides[1] / 4};
                     for (int64_t term = 0; term < a.shape[1]; term += stretch) {
                         const int64_t terms = std::min(stretch, a.shape[1] - term);
                         for (int64_t i = 0; i < terms; ++i)
                             block.set_term(i, matrix + (term + i) * a.strides[1], a.type, widen);
                         block.add(factors.from(0, term), terms);
                     }
                 }));
}

bool accepts_experts(const StepLayout& step) {
    return step.has_float_rows(step.op().inputs[0]) && has_wide_rows(step.input_layout(1)) &&
           step.has_float_rows(step.op().output);
}

void add_experts_back(const BoundStep& step, Phases& phases) {
    const View gradient = step.input(0);
    const View x = step.input(1);
    const View ids = step.input(2);
    const View out = step.output();
    const Blocks blocks(x.type, out.shape);
    const Widen widen = widen_for(step.kernels, x.type);
    phases.push_back(each_row(blocks.shape, 4 + ids.elements() / out.shape[2] / 8, blocks.workspace_bytes(step.kernels),
                              [=, kernels = &step.kernels](const RowIndex& index, Worker& worker) {
                                  Block block(blocks, index, out, *kernels, worker.floats());
                                  block.clear();
                                  const Matrix factors = block.spare();
                                  int64_t terms = 0;
                                  for (int64_t use = 0; use < ids.elements(); ++use) {
                                      const int64_t slot = use % ids.shape[0];
                                      const int64_t token = use / ids.shape[0];
                                      const int32_t id =
                                          *reinterpret_cast<const int32_t*>(ids.row(token) + slot * ids.strides[0]);
                                      require(id >= ir::no_expert && id < out.shape[2],
                                              "mul_mat_id_back: expert {} is not one of {}", id, out.shape[2]);
                                      if (id != index.i2) continue;
                                      block.set_term(terms, x.row(slot % x.shape[1], token, 0), x.type, widen);
                                      const float* const row = gradient.row<float>(slot, token, 0) + block.first_row;
                                      for (int64_t i = 0; i < block.rows; ++i) factors[i][terms] = row[i];
                                      if (++terms == stretch) block.add(factors, std::exchange(terms, 0));
                                  }
                                  if (terms > 0) block.add(factors, terms);
                              }));
}

}  // namespace

const OpKernel outer_product_kernel{accepts, add_outer_product, transposed_bytes};
const OpKernel experts_back_kernel{accepts_experts, add_experts_back};

}  // namespace tenon::cpu
