// Backward ops that work a row at a time.

#include <functional>

#include "backends/cpu/ops/activation.h"
#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

bool has_float_rows(const StepLayout& step) {
    return step.all_have_float_rows();
}

/// `loop(gradient, x, out, count)` does a row.
template <class Loop>
void add_row_pairs(const View& gradient, const View& x, const View& out, Phases& phases, Loop loop) {
    constexpr int64_t element_cost = 24;
    phases.push_back(each_row(out.shape, element_cost, 0, [=](const RowIndex& row, Worker&) {
        loop(row.in(gradient), row.in(x), row.in(out), out.shape[0]);
    }));
}

std::optional<Activation> activation_in(const StepLayout& step) {
    return activation_of(step.op().operation.as<ir::UnaryBack>().forward.function);
}

void add_unary_back(const BoundStep& step, Phases& phases) {
    View gradient = step.input(0);
    View x = step.input(1);
    View out = step.output();
    regroup_rows({&gradient, &x, &out});
    add_row_pairs(gradient, x, out, phases, std::bind_front(step.kernels.training.activate_back, *activation_in(step)));
}

void add_norm_back(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::NormBack>();
    add_row_pairs(step.input(0), step.input(1), step.output(), phases,
                  std::bind_front(step.kernels.training.normalize_back, op.centered, op.epsilon));
}

void add_softmax_back(const BoundStep& step, Phases& phases) {
    add_row_pairs(step.input(0), step.input(1), step.output(), phases,
                  std::bind_front(step.kernels.training.softmax_back, step.op().operation.as<ir::SoftMaxBack>().scale));
}

bool accepts_repeat_back(const StepLayout& step) {
    const int64_t length = step.layout(step.op().output).shape[0];
    return step.all_have_float_rows() && (length == 1 || length == step.input_layout(0).shape[0]);
}

/// An item is a stretch of a row of the result.
void add_repeat_back(const BoundStep& step, Phases& phases) {
    static constexpr int64_t stretch = 512;
    const View whole = step.input(0);
    const View out = step.output();
    const int64_t stretches = divide_up(out.shape[0], stretch);
    const int64_t cost = row_bytes(Type::f32, whole.elements() / (out.rows() * stretches));
    phases.push_back(each_item(out.rows() * stretches, cost, 0, [=, kernels = &step.kernels](int64_t item, Worker&) {
        const RowIndex row(out.shape, item / stretches);
        const int64_t first = item % stretches * stretch;
        const int64_t count = std::min(stretch, out.shape[0] - first);
        std::array<double, stretch> sums;
        std::fill_n(sums.begin(), count, 0);
        for (int64_t i3 = row.i3; i3 < whole.shape[3]; i3 += out.shape[3]) {
            for (int64_t i2 = row.i2; i2 < whole.shape[2]; i2 += out.shape[2]) {
                for (int64_t i1 = row.i1; i1 < whole.shape[1]; i1 += out.shape[1]) {
                    const float* const x = whole.row<float>(i1, i2, i3) + first;
                    if (out.shape[0] == 1) {
                        sums[0] += kernels->training.sum(x, whole.shape[0]);
                    } else {
                        kernels->rows.add_to_doubles(x, sums.data(), count);
                    }
                }
            }
        }
        std::copy_n(sums.begin(), count, row.in(out) + first);
    }));
}

}  // namespace

const OpKernel unary_back_kernel{
    [](const StepLayout& step) { return step.all_have_float_rows() && activation_in(step); }, add_unary_back};
const OpKernel norm_back_kernel{has_float_rows, add_norm_back};
const OpKernel softmax_back_kernel{has_float_rows, add_softmax_back};
const OpKernel repeat_back_kernel{accepts_repeat_back, add_repeat_back};

}  // namespace tenon::cpu
