#include <cstring>

#include "backends/cpu/ops/activation.h"
#include "backends/cpu/ops/rows.h"
#include "base/error.h"

namespace tenon::cpu {
namespace {

constexpr int64_t arithmetic_cost = 8;
constexpr int64_t activation_cost = 24;

/// A phase that calls `function(a, b, out)` with rows as floats. `b` is repeated to the shape of the others.
template <class Function>
std::unique_ptr<Phase> map_pairs_of_rows(const Kernels& kernels, const View& a, const View& b, const View& out,
                                         int64_t element_cost, Function function) {
    const FloatRows first(kernels, a.type);
    const FloatRows second(kernels, b.type);
    const FloatRows results(kernels, out.type);
    const int64_t count = out.shape[0];
    const int64_t b_count = std::min(count, b.shape[0]);
    const int64_t spare = std::max(first.spare_floats(count), results.spare_floats(count));
    return each_row(
        out.shape, element_cost, row_bytes(Type::f32, spare + second.spare_floats(b_count)),
        [=](const RowIndex& row, Worker& worker) {
            const float* const x = first.read(row.in<std::byte>(a), count, worker.floats());
            const float* const y = second.read(row.in_repeated<std::byte>(b), b_count, worker.floats() + spare);
            results.write(row.in<std::byte>(out), count, worker.floats(), [&](float* z) { function(x, y, z); });
        });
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
    phases.push_back(map_pairs_of_rows(step.kernels, a, b, out, arithmetic_cost,
                                       [kernels, op = arithmetic_of(step.op().operation), count = out.shape[0],
                                        period = b.shape[0]](const float* x, const float* y, float* z) {
                                           if (period == 1) return kernels->combine_scalar(op, x, *y, z, count);
                                           for (int64_t at = 0; at < count; at += period)
                                               kernels->combine(op, x + at, y, z + at, period);
                                       }));
}

bool accepts_add_id(const StepLayout& step) {
    const ir::Op& op = step.op();
    return step.has_float_rows(op.inputs[0]) && step.has_float_rows(op.inputs[1]) && step.has_float_rows(op.output);
}

void add_expert_biases(const BoundStep& step, Phases& phases) {
    const View x = step.input(0);
    const View biases = step.input(1);
    const View ids = step.input(2);
    const View out = step.output();
    phases.push_back(
        each_row(out.shape, arithmetic_cost, 0, [=, combine = step.kernels.rows.combine](const RowIndex& row, Worker&) {
            const int32_t expert = *reinterpret_cast<const int32_t*>(ids.row(row.i2, 0, 0) + row.i1 * ids.strides[0]);
            if (expert == ir::no_expert) {
                std::memmove(row.in(out), row.in(x), row_bytes(Type::f32, out.shape[0]));
                return;
            }
            require(expert >= 0 && expert < biases.shape[1], "add_id: expert {} is out of range: there are {}", expert,
                    biases.shape[1]);
            combine(Arithmetic::add, row.in(x), biases.row<float>(expert, 0, 0), row.in(out), out.shape[0]);
        }));
}

/// Adds a phase that calls `function(x, out, count)` on pieces of the only input.
template <class Function>
void add_map(const BoundStep& step, Phases& phases, int64_t cost, Function function) {
    View x = step.input(0);
    View out = step.output();
    regroup_rows({&out, &x});
    phases.push_back(map_rows(step.kernels, x, out, cost, function));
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

void add_unary(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::Unary>();
    const std::optional<Activation> activation = activation_of(op.function);
    add_map(step, phases, activation_cost,
            [=, kernels = &step.kernels.rows](const float* x, float* out, int64_t count) {
                if (activation) return kernels->activate(*activation, x, nullptr, out, count);
                if (!kernels->apply(op.function, op.negative_weight, x, out, count))
                    op.apply({x, x + count}, {out, out + count});
            });
}

void add_glu(const BoundStep& step, Phases& phases) {
    const auto glu = step.op().operation.as<ir::Glu>();
    View out = step.output();
    View gate = step.input(0);
    View value = step.input(1);
    if (!value) {
        value = gate;
        (glu.swapped ? gate : value).data += row_bytes(gate.type, out.shape[0]);
    } else {
        regroup_rows({&out, &gate, &value});
    }
    const std::optional<Activation> activation = activation_of(glu.function);
    const CappedGate cap =
        glu.function == ir::GluFunction::swiglu_oai ? CappedGate{glu.limit, glu.alpha, 1} : CappedGate{glu.limit, 1, 0};
    phases.push_back(map_pairs_of_rows(step.kernels, gate, value, out, activation_cost,
                                       [=, kernels = &step.kernels.rows, count = out.shape[0]](
                                           const float* gates, const float* values, float* results) {
                                           if (activation)
                                               return kernels->activate(*activation, gates, values, results, count);
                                           kernels->capped_swiglu(cap, gates, values, results, count);
                                       }));
}

}  // namespace

const OpKernel arithmetic_kernel{all_suit_float_rows, add_arithmetic};
const OpKernel add_id_kernel{accepts_add_id, add_expert_biases};
const OpKernel scale_kernel{all_suit_float_rows, add_scale};
const OpKernel clamp_kernel{all_suit_float_rows, add_clamp};
const OpKernel unary_kernel{all_suit_float_rows, add_unary};
const OpKernel glu_kernel{all_suit_float_rows, add_glu};

}  // namespace tenon::cpu
