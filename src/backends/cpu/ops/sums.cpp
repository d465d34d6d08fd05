// Sum, SumRows and Mean, in double precision.

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

constexpr int64_t sum_cost = 8;

void add_row_sums(const BoundStep& step, Phases& phases) {
    const View x = step.input(0);
    const View out = step.output();
    const double divisor = step.op().operation.is<ir::Mean>() ? static_cast<double>(x.shape[0]) : 1;
    phases.push_back(
        each_row(x.shape, sum_cost, 0, [=, sum = step.kernels.rows.sum_in_doubles](const RowIndex& row, Worker&) {
            *row.in(out) = static_cast<float>(sum(row.in(x), x.shape[0]) / divisor);
        }));
}

void add_sum(const BoundStep& step, Phases& phases) {
    View x = step.input(0);
    regroup_rows({&x});
    phases.push_back(each_item(1, sum_cost * x.elements(), 0,
                               [x, out = step.output(), sum = step.kernels.rows.sum_in_doubles](int64_t, Worker&) {
                                   double total = 0;
                                   for (int64_t row = 0; row < x.rows(); ++row)
                                       total += sum(x.row<float>(row), x.shape[0]);
                                   *out.row<float>(0) = static_cast<float>(total);
                               }));
}

bool accepts(const StepLayout& step) {
    return step.all_have_float_rows();
}

}  // namespace

const OpKernel row_sums_kernel{accepts, add_row_sums};
const OpKernel sum_kernel{accepts, add_sum};

}  // namespace tenon::cpu
