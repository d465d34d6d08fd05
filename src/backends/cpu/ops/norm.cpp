#include "backends/cpu/ops/norm.h"

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

constexpr int64_t norm_cost = 12;

void normalize_rows(const BoundStep& step, const View& x, const View& out, const Normalization& norm, Phases& phases) {
    phases.push_back(
        each_row(x.shape, norm_cost, 0, [=, normalize = step.kernels.rows.normalize](const RowIndex& row, Worker&) {
            normalize(norm, row.in(x), row.in(out), x.shape[0]);
        }));
}

void add_norm(const BoundStep& step, Phases& phases) {
    const ir::ScaledNorm form = ir::read_scaled_norm(step.ops);
    normalize_rows(step, step.view(form.input), step.view(form.output), bind_norm(step, form), phases);
}

void add_l2_norm(const BoundStep& step, Phases& phases) {
    const Normalization norm{Normalization::Kind::length, step.op().operation.as<ir::L2Norm>().epsilon, nullptr,
                             nullptr};
    normalize_rows(step, step.input(0), step.output(), norm, phases);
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
    return {norm.centered ? Normalization::Kind::centered : Normalization::Kind::rms, norm.epsilon,
            reinterpret_cast<const float*>(step.view(norm.weight).data),
            reinterpret_cast<const float*>(step.view(norm.bias).data)};
}

const OpKernel norm_kernel{[](const StepLayout& step) { return accepts_norm(step, ir::read_scaled_norm(step.ops)); },
                           add_norm};
const OpKernel l2_norm_kernel{[](const StepLayout& step) { return step.all_have_float_rows(); }, add_l2_norm};

}  // namespace tenon::cpu
