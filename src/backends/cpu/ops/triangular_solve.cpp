// SolveTriangular: each row of the result takes a weighted sum of those before it.

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

/// Columns are independent. So many of each row stay in the nearest caches.
constexpr int64_t most_columns = 128;

void add_triangular_solve(const BoundStep& step, Phases& phases) {
    const View a = step.input(0);
    const View b = step.input(1);
    const View out = step.output();
    const int64_t rows = out.shape[1];
    const ir::Shape blocks{std::min(out.shape[0], most_columns) * rows * rows, divide_up(out.shape[0], most_columns),
                           out.shape[2], out.shape[3]};
    phases.push_back(each_row(blocks, 1, rows * int64_t{sizeof(float*)},
                              [=, kernels = &step.kernels.rows](const RowIndex& block, Worker& worker) {
                                  auto* const solved = reinterpret_cast<const float**>(worker.workspace);
                                  const int64_t first = block.i1 * most_columns;
                                  const int64_t count = std::min(most_columns, out.shape[0] - first);
                                  std::array<float, most_columns> rest;
                                  for (RowIndex row(0, block.i2, block.i3); row.i1 < rows; ++row.i1) {
                                      const float* const coefficients = row.in(a);
                                      kernels->weighted_sum(solved, coefficients, row.i1, rest.data(), count);
                                      kernels->combine(Arithmetic::subtract, row.in(b) + first, rest.data(),
                                                       rest.data(), count);
                                      kernels->combine_scalar(Arithmetic::divide, rest.data(), coefficients[row.i1],
                                                              row.in(out) + first, count);
                                      solved[row.i1] = row.in(out) + first;
                                  }
                              }));
}

}  // namespace

const OpKernel triangular_solve_kernel{[](const StepLayout& step) { return step.all_have_float_rows(); },
                                       add_triangular_solve};

}  // namespace tenon::cpu
