// A MulMat by a Hadamard matrix, as the fast Walsh-Hadamard transform.

#include <bit>

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

bool accepts(const StepLayout& step) {
    const ir::Shape& matrix = step.input_layout(0).shape;
    return matrix == ir::Shape{matrix[0], matrix[0], 1, 1} && matrix[0] >= shortest_hadamard &&
           std::has_single_bit(static_cast<uint64_t>(matrix[0])) && FloatRows::suit(step.input_layout(1)) &&
           step.has_float_rows(step.op().output);
}

void add_hadamard(const BoundStep& step, Phases& phases) {
    const View x = step.input(1);
    const View out = step.output();
    const FloatRows rows(step.kernels, x.type);
    phases.push_back(
        each_row(x.shape, 16, 0, [=, transform = step.kernels.rows.hadamard](const RowIndex& row, Worker&) {
            transform(rows.read(row.in<std::byte>(x), x.shape[0], row.in(out)), row.in(out), x.shape[0]);
        }));
}

}  // namespace

const OpKernel hadamard_kernel{accepts, add_hadamard};

}  // namespace tenon::cpu
