#include "backends/cpu/ops/activation.h"
#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

constexpr int64_t arithmetic_cost = 8;
constexpr int64_t activation_cost = 24;

bool accepts_float_rows(const StepLayout& step) {
    return step.all_have_float_rows();
}

Arithmetic arithmetic_of(const ir::Operation& operation) {
    if (operation.is<ir::Add>()) return Arithmetic::add;
    if (operation.is<ir::Sub>()) return Arithmetic::subtract;
    return operation.is<ir::Mul>() ? Arithmetic::multiply : Arithmetic::divide;
}

void add_arithmetic(const BoundStep& step, Phases& phases) {
    View a = step.input(0);
    View b = step.input(1);
    View out = step.output();
    regroup_rows({&out, &a, &b});
    // A bias or a factor for each channel of an image is the same along a whole plane.
    if (b.shape[0] * b.shape[1] == 1 && a.is_dense() && out.is_dense() && out.shape[2] * out.shape[3] >= 16) {
        for (View* view : {&a, &out})
            *view = {
                ir::Layout::dense({view->type, {view->shape[0] * view->shape[1], 1, view->shape[2], view->shape[3]}}),
                view->data};
    }
    const RowKernels* kernels = &step.kernels.rows;
    phases.push_back(each_row(
        out.shape, arithmetic_cost, 0, [=, op = arithmetic_of(step.op().operation)](const RowIndex& row, Worker&) {
            const float* repeated = row.in_repeated(b);
            if (b.shape[0] == 1) return kernels->combine_scalar(op, row.in(a), *repeated, row.in(out), out.shape[0]);
            for (int64_t at = 0; at < out.shape[0]; at += b.shape[0]) {
                kernels->combine(op, row.in(a) + at, repeated, row.in(out) + at, b.shape[0]);
            }
        }));
}

/// Adds a phase that calls `function(x, out, count)` on pieces of the only input.
template <class Function>
void add_map(const BoundStep& step, Phases& phases, int64_t cost, Function function) {
    View x = step.input(0);
    View out = step.output();
    regroup_rows({&out, &x});
    phases.push_back(each_row(out.shape, cost, 0,
                              [=](const RowIndex& row, Worker&) { function(row.in(x), row.in(out), out.shape[0]); }));
}

void add_scale(const BoundStep& step, Phases& phases) {
    add_map(step, phases, arithmetic_cost,
            [scale = step.kernels.rows.scale, op = step.op().operation.as<ir::Scale>()](
                const float* x, float* out, int64_t count) { scale(x, op.scale, op.bias, out, count); });
}

void add_clamp(const BoundStep& step, Phases& phases) {
    add_map(step, phases, arithmetic_cost,
            [clamp = step.kernels.rows.clamp, op = step.op().operation.as<ir::Clamp>()](
                const float* x, float* out, int64_t count) { clamp(x, op.low, op.high, out, count); });
}

bool accepts_unary(const StepLayout& step) {
    const ir::UnaryFunction function = step.op().operation.as<ir::Unary>().function;
    return step.all_have_float_rows() && (activation_of(function) || function_of(function));
}

void add_unary(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::Unary>();
    add_map(step, phases, activation_cost,
            [slope = op.negative_weight, activation = activation_of(op.function), function = function_of(op.function),
             kernels = &step.kernels.rows](const float* x, float* out, int64_t count) {
                if (activation) return kernels->activate(*activation, x, nullptr, out, count);
                if (function) kernels->apply(*function, slope, x, out, count);
            });
}

void add_glu(const BoundStep& step, Phases& phases) {
    const auto glu = step.op().operation.as<ir::Glu>();
    const View out = step.output();
    View gate = step.input(0);
    View value = step.input(1);
    if (!value) {
        value = gate;
        (glu.swapped ? gate : value).data += out.shape[0] * sizeof(float);
    }
    const std::optional<Activation> activation = activation_of(glu.function);
    const CappedGate cap =
        glu.function == ir::GluFunction::swiglu_oai ? CappedGate{glu.limit, glu.alpha, 1} : CappedGate{glu.limit, 1, 0};
    phases.push_back(
        each_row(out.shape, activation_cost, 0, [=, kernels = &step.kernels.rows](const RowIndex& row, Worker&) {
            if (activation)
                return kernels->activate(*activation, row.in(gate), row.in(value), row.in(out), out.shape[0]);
            kernels->capped_swiglu(cap, row.in(gate), row.in(value), row.in(out), out.shape[0]);
        }));
}

}  // namespace

const OpKernel arithmetic_kernel{accepts_float_rows, add_arithmetic};
const OpKernel scale_kernel{accepts_float_rows, add_scale};
const OpKernel clamp_kernel{accepts_float_rows, add_clamp};
const OpKernel unary_kernel{accepts_unary, add_unary};
const OpKernel glu_kernel{accepts_float_rows, add_glu};

}  // namespace tenon::cpu
