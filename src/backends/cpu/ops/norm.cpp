#include "backends/cpu/ops/norm.h"

#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

constexpr int64_t norm_cost = 12;

void normalize_rows(const BoundStep& step, const View& x, const View& out, const Normalization& norm, Phases& phases) {
    phases.push_back(
        map_rows(step.kernels, x, out, norm_cost,
                 [=, normalize = step.kernels.rows.normalize](const float* values, float* results, int64_t count) {
                     normalize(norm, values, results, count);
                 }));
}

void add_norm(const BoundStep& step, Phases& phases) {
    const ir::ScaledNorm form = ir::read_scaled_norm(step.ops);
    normalize_rows(step, step.view(form.input), step.view(form.output), bind_norm(step, form), phases);
}

void add_l2_norm(const BoundStep& step, Phases& phases) {
    normalize_rows(step, step.input(0), step.output(), plain_norm(step.op().operation), phases);
}

bool accepts_group_norm(const StepLayout& step) {
    return step.all_have_float_rows() && step.input_layout(0).is_dense() && step.layout(step.op().output).is_dense();
}

/// A group of dense channels is one long row.
void add_group_norm(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::GroupNorm>();
    const View x = step.input(0);
    const View out = step.output();
    const int64_t plane = x.shape[0] * x.shape[1];
    const int64_t channels = divide_up(x.shape[2], op.groups);
    const ir::Shape groups{plane * channels, 1, divide_up(x.shape[2], channels), x.shape[3]};
    phases.push_back(
        each_row(groups, norm_cost, 0, [=, normalize = step.kernels.rows.normalize](RowIndex row, Worker&) {
            row.i2 *= channels;
            normalize({Normalization::Kind::centered, op.epsilon, nullptr, nullptr}, row.in(x), row.in(out),
                      plane * std::min(channels, x.shape[2] - row.i2));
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

Normalization plain_norm(const ir::Operation& norm) {
    if (norm.is<ir::L2Norm>()) return {Normalization::Kind::length, norm.as<ir::L2Norm>().epsilon, nullptr, nullptr};
    return {Normalization::Kind::rms, norm.as<ir::RmsNorm>().epsilon, nullptr, nullptr};
}

Normalization bind_norm(const BoundStep& step, const ir::ScaledNorm& norm) {
    return {norm.centered ? Normalization::Kind::centered : Normalization::Kind::rms, norm.epsilon,
            reinterpret_cast<const float*>(step.view(norm.weight).data),
            reinterpret_cast<const float*>(step.view(norm.bias).data)};
}

const OpKernel norm_kernel{[](const StepLayout& step) {
                               return all_suit_float_rows(step) || accepts_norm(step, ir::read_scaled_norm(step.ops));
                           },
                           add_norm};
const OpKernel group_norm_kernel{accepts_group_norm, add_group_norm};
const OpKernel l2_norm_kernel{all_suit_float_rows, add_l2_norm};

}  // namespace tenon::cpu
