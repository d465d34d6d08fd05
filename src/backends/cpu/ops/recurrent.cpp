// GatedDeltaNet and its gradient.

#include <cmath>

#include "backends/cpu/ops/indexed_rows.h"
#include "base/arithmetic.h"
#include "ir/fusion.h"

namespace tenon::cpu {
namespace {

bool accepts_delta_net(const StepLayout& step) {
    const ir::Recurrence form = ir::read_recurrence(step.ops);
    const StepLayout rule{step.program, {form.rule, 1}, step.kernels};
    return rule.all_have_float_rows() && rule.layout(rule.op().output).is_dense() &&
           rule.op().operation.as<ir::GatedDeltaNet>().state_as_rows(rule.input_layout(5)) &&
           (form.gather == nullptr || step.has_float_rows(form.gather->inputs[0]));
}

DeltaRule inputs_of_head(const device::Operands& operands, int64_t head, int64_t sequence) {
    const ir::Shape& shape = operands.in[2].shape;
    const auto rows_of = [&](int input) {
        const View& view = operands.in[input];
        return TokenRows{view.row<float>(head % view.shape[1], 0, sequence / (shape[3] / view.shape[3])),
                         float_stride(view, 2)};
    };
    DeltaRule rule{};
    rule.length = shape[0];
    rule.tokens = shape[2];
    rule.queries = rows_of(0);
    rule.keys = rows_of(1);
    rule.values = rows_of(2);
    rule.gates = rows_of(3);
    rule.rates = rows_of(4);
    rule.gate_per_element = operands.in[3].shape[0] > 1;
    rule.output_scale = 1 / std::sqrt(static_cast<float>(shape[0]));
    return rule;
}

void add_delta_net(const BoundStep& step, Phases& phases) {
    const ir::Recurrence form = ir::read_recurrence(step.ops);
    const device::Operands operands = device::operands_of(step.program, *form.rule, step.addresses);
    const auto op = form.rule->operation.as<ir::GatedDeltaNet>();
    const View table = form.gather != nullptr ? step.input(0) : View{};
    const View indices = form.gather != nullptr ? step.input(1) : View{};
    const View states{*op.state_as_rows(operands.in[5]), operands.in[5].data};
    const RecurrentKernels* kernels = &step.kernels.recurrent;
    const ir::Shape shape = operands.in[2].shape;
    const int64_t length = shape[0];
    const int64_t tokens = shape[2];
    const ir::Shape slabs{kernels->delta_rows * length * (tokens + 4), divide_up(length, kernels->delta_rows), shape[1],
                          shape[3]};
    auto* const outputs = reinterpret_cast<float*>(operands.out.data);
    const int64_t token_floats = length * shape[1];
    const int64_t snapshot_floats = shape[3] * length * token_floats;
    float* const new_states = form.store != nullptr
                                  ? reinterpret_cast<float*>(step.view(form.store->output).data)
                                  : outputs + shape[3] * tokens * token_floats + op.snapshot_of(0) * snapshot_floats;

    phases.push_back(
        each_row(slabs, 2, kernels->delta_workspace_bytes(length), [=](const RowIndex& slab, Worker& worker) {
            const int64_t first_row = slab.i1 * kernels->delta_rows;
            const int64_t head = slab.i2;
            const int64_t sequence = slab.i3;
            const int64_t within_state = (head * length + first_row) * length;

            DeltaRule rule = inputs_of_head(operands, head, sequence);
            rule.rows = std::min(kernels->delta_rows, length - first_row);
            rule.values.data += first_row;
            const std::byte* const state =
                table ? indexed_row(ir::GetRows::name, table, indices, {0, 0, 0}) : states.row(0, sequence, 0);
            rule.state = reinterpret_cast<const float*>(state) + within_state;
            rule.outputs = outputs + sequence * tokens * token_floats + head * length + first_row;
            rule.output_stride = token_floats;
            rule.snapshots = op.snapshots;
            rule.final_state = new_states + sequence * length * token_floats + within_state;
            rule.snapshot_stride = op.newest_first ? snapshot_floats : -snapshot_floats;
            kernels->delta_rule(rule, worker.workspace);
        }));
}

bool accepts_delta_net_back(const StepLayout& step) {
    return step.all_have_float_rows() && step.input_layout(5).is_dense() && step.input_layout(6).is_dense();
}

void add_delta_net_back(const BoundStep& step, Phases& phases) {
    const device::Operands o = device::operands_of(step.program, step.op(), step.addresses);
    const ir::Shape shape = o.in[2].shape;
    const int64_t length = shape[0];
    const int64_t tokens = shape[2];
    phases.push_back(each_row(
        {length * length * tokens, shape[1], 1, shape[3]}, 8, row_bytes(Type::f32, length * (tokens + 2)),
        [=, kernels = &step.kernels.training](const RowIndex& index, Worker& worker) {
            const int64_t head = index.i1;
            const int64_t sequence = index.i3;
            DeltaRuleBack back{inputs_of_head(o, head, sequence),
                               {o.in[6].row<float>(sequence * tokens) + head * length, o.in[6].shape[0]},
                               o.in[6].row<float>(shape[3] * tokens + sequence * length) + head * length * length,
                               o.out.row<float>(head, 0, sequence),
                               float_stride(o.out, 2)};
            back.forward.state = o.in[5].row<float>(0, head, sequence);
            for (int64_t token = 0; token < tokens; ++token)
                std::fill_n(back.results + token * back.result_stride, o.out.shape[0], 0.0F);
            kernels->delta_rule_back(back, worker.floats());
        }));
}

}  // namespace

const OpKernel delta_net_back_kernel{accepts_delta_net_back, add_delta_net_back};
const OpKernel delta_net_kernel{accepts_delta_net, add_delta_net};

}  // namespace tenon::cpu
