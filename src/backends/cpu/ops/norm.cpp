#include "backends/cpu/ops/norm.h"

#include <cmath>

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

constexpr int64_t norm_cost = 12;

void add_norm(const BoundStep& step, Phases& phases) {
    const ir::ScaledNorm form = ir::read_scaled_norm(step.ops);
    const View x = step.view(form.input);
    const View out = step.view(form.output);
    const Normalization norm = bind_norm(step, form);
    phases.push_back(
        each_row(x.shape, norm_cost, 0, [=, normalize = step.kernels.rows.normalize](const RowIndex& row, Worker&) {
            normalize(norm, row.in(x), row.in(out), x.shape[0]);
        }));
}

void add_l2_norm(const BoundStep& step, Phases& phases) {
    const View x = step.input(0);
    const View out = step.output();
    const float epsilon = step.op().operation.as<ir::L2Norm>().epsilon;
    phases.push_back(each_row(x.shape, norm_cost, 0, [=, kernels = &step.kernels.rows](const RowIndex& row, Worker&) {
        const float length = std::sqrt(kernels->sum_of_squares(row.in(x), x.shape[0]));
        kernels->scale(row.in(x), 1 / std::max(length, epsilon), 0, row.in(out), x.shape[0]);
    }));
}

}  // namespace

bool accepts_norm(const StepLayout& step, const ir::ScaledNorm& norm) {
    const auto is_one_row = [&](ir::TensorId id) {
        return id == ir::none || (step.has_float_rows(id) &&
                                  step.layout(id).shape == ir::Shape{step.layout(norm.input).shape[0], 1, 1, 1});
    };
    return step.has_float_rows(norm.input) && step.has_float_rows(norm.output) && is_one_row(norm.weight) &&
           is_one_row(norm.bias);
}

Normalization bind_norm(const BoundStep& step, const ir::ScaledNorm& norm) {
    return {norm.centered, norm.epsilon, reinterpret_cast<const float*>(step.view(norm.weight).data),
            reinterpret_cast<const float*>(step.view(norm.bias).data)};
}

const OpKernel norm_kernel{[](const StepLayout& step) { return accepts_norm(step, ir::read_scaled_norm(step.ops)); },
                           add_norm};
const OpKernel l2_norm_kernel{[](const StepLayout& step) { return step.all_have_float_rows(); }, add_l2_norm};

}  // namespace tenon::cpu
