// SsmScan, RwkvWkv6, RwkvWkv7 and GatedLinearAttention.

#include "backends/cpu/ops/states.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::cpu {
namespace {

/// What a state's journey from memory and back costs, in tokens.
constexpr int64_t journey_cost = 4;

bool accepts_ssm_scan(const StepLayout& step) {
    const ir::Recurrence form = ir::read_recurrence(step.ops);
    const auto& inputs = form.rule->inputs;
    const ir::Layout& x = step.layout(inputs[1]);
    return StatePlaces::accepts(step, form) &&
           std::all_of(inputs.begin(), inputs.begin() + 6, [&](ir::TensorId id) { return step.has_float_rows(id); }) &&
           step.layout(inputs[0]).is_dense() && step.layout(inputs[3]).is_dense() &&
           (x.shape[0] > 1 || x.shape[1] == 1 || x.strides[1] == sizeof(float));
}

void add_ssm_scan(const BoundStep& step, Phases& phases) {
    const ir::Recurrence form = ir::read_recurrence(step.ops);
    const device::Operands o = device::operands_of(step.program, *form.rule, step.addresses);
    const int64_t length = o.in[0].shape[0];
    const ir::Shape shape = o.in[1].shape;
    const StatePlaces places(
        step, form, {length, shape[0], shape[1], shape[2], shape[3], form.rule->operation.as<ir::SsmScan>().snapshots});
    const RecurrentKernels* kernels = &step.kernels.recurrent;
    const int64_t group_heads = shape[1] / o.in[4].shape[1];
    // A slab lies within a run, which is a head or, where heads have one row, a group of them.
    const bool row_per_head = shape[0] == 1;
    const int64_t run_heads = row_per_head ? group_heads : 1;
    const int64_t run_rows = run_heads * shape[0];
    const ir::Shape slabs{std::min(kernels->slab_rows, run_rows) * length * (shape[2] + journey_cost),
                          divide_up(run_rows, kernels->slab_rows), shape[1] / run_heads, shape[3]};
    phases.push_back(each_row(slabs, 2, 0, [=](const RowIndex& slab, Worker&) {
        const View& states = o.in[0];
        const int64_t sequence = slab.i3;
        const int64_t start = *reinterpret_cast<const int32_t*>(o.in[6].data + sequence * o.in[6].strides[0]);
        require(start >= 0 && start < states.shape[3], "ssm_scan: state {} is out of range: there are {}", start,
                states.shape[3]);
        const int64_t within_run = slab.i1 * kernels->slab_rows;
        const int64_t first_row = slab.i2 * run_rows + within_run;
        const int64_t head = first_row / shape[0];

        SelectiveScan scan{};
        places.place(scan, states.row<float>(0, 0, start), sequence, first_row,
                     std::min(kernels->slab_rows, run_rows - within_run));
        scan.values = {o.in[1].row<float>(head, 0, sequence) + first_row % shape[0], float_stride(o.in[1], 2)};
        scan.steps = {o.in[2].row<float>(0, sequence, 0) + head, float_stride(o.in[2], 1)};
        scan.rates = o.in[3].row<float>(head);
        scan.keys = {o.in[4].row<float>(head / group_heads, 0, sequence), float_stride(o.in[4], 2)};
        scan.queries = {o.in[5].row<float>(head / group_heads, 0, sequence), float_stride(o.in[5], 2)};
        scan.row_per_head = row_per_head;
        scan.rate_per_element = o.in[3].shape[0] > 1;
        kernels->selective_scan(scan);
    }));
}

bool accepts_linear_attention(const StepLayout& step) {
    const ir::Recurrence form = ir::read_recurrence(step.ops);
    const StepLayout rule{step.program, {form.rule, 1}, step.kernels};
    const ir::Shape& keys = rule.input_layout(0).shape;
    // The reference kernel reports a bonus of the wrong size.
    if (rule.op().operation.is<ir::RwkvWkv6>() &&
        !(rule.input_layout(3).is_dense() && rule.input_layout(3).elements() == keys[0] * keys[1])) {
        return false;
    }
    return StatePlaces::accepts(step, form) && rule.all_have_float_rows() &&
           rule.input_layout(ir::recurrent_inputs(rule.op().operation)->states).is_dense();
}

/// Calls `body(scan, rows_of, head)` for slabs of up to `slab_rows` rows. `rows_of(input)` gives the head's rows.
template <class KindOfScan, class Body>
void add_slabs(const BoundStep& step, int64_t slab_rows, Phases& phases, Body body) {
    const ir::Recurrence form = ir::read_recurrence(step.ops);
    const device::Operands o = device::operands_of(step.program, *form.rule, step.addresses);
    const ir::RecurrentInputs inputs = ir::recurrent_inputs(form.rule->operation).value();
    const int64_t length = o.in[0].shape[0];
    const int64_t heads = o.in[0].shape[1];
    const int64_t sequences = o.in[inputs.states].shape[1];
    const int64_t tokens = o.in[0].shape[2] / sequences;
    const StatePlaces places(step, form, {length, length, heads, tokens, sequences});
    slab_rows = std::min(slab_rows, length);
    const ir::Shape slabs{slab_rows * length * (tokens + journey_cost), divide_up(length, slab_rows), heads, sequences};
    phases.push_back(each_row(slabs, 2, 0, [=](const RowIndex& slab, Worker&) {
        const auto rows_of = [&](int input) {
            return TokenRows{o.in[input].row<float>(slab.i2, slab.i3 * tokens, 0), float_stride(o.in[input], 2)};
        };
        const View& states = o.in[inputs.states];
        const int64_t first_row = slab.i1 * slab_rows;
        KindOfScan scan{};
        places.place(scan, states ? states.row<float>(0) + slab.i3 * length * length * heads : nullptr, slab.i3,
                     slab.i2 * length + first_row, std::min(slab_rows, length - first_row));
        scan.values = rows_of(inputs.values);
        scan.values.data += first_row;
        body(scan, rows_of, slab.i2);
    }));
}

void add_linear_attention(const BoundStep& step, Phases& phases) {
    const ir::Op& rule = *ir::read_recurrence(step.ops).rule;
    const bool has_bonus = rule.operation.is<ir::RwkvWkv6>();
    const float* const bonus = has_bonus ? step.view(rule.inputs[3]).row<float>(0) : nullptr;
    const float scale = has_bonus ? 1 : rule.operation.as<ir::GatedLinearAttention>().scale;
    add_slabs<LinearAttention>(
        step, INT64_MAX, phases,
        [=, attend = step.kernels.recurrent.linear_attention](LinearAttention& scan, auto rows_of, int64_t head) {
            scan.keys = rows_of(0);
            scan.queries = rows_of(2);
            scan.decays = rows_of(has_bonus ? 4 : 3);
            scan.bonus = has_bonus ? bonus + head * scan.length : nullptr;
            scan.output_scale = scale;
            attend(scan);
        });
}

void add_rwkv7(const BoundStep& step, Phases& phases) {
    add_slabs<Rwkv7Scan>(step, step.kernels.recurrent.slab_rows, phases,
                         [rwkv7 = step.kernels.recurrent.rwkv7](Rwkv7Scan& scan, auto rows_of, int64_t /*head*/) {
                             scan.queries = rows_of(0);
                             scan.decays = rows_of(1);
                             scan.keys = rows_of(2);
                             scan.probes = rows_of(4);
                             scan.replacements = rows_of(5);
                             rwkv7(scan);
                         });
}

}  // namespace

const OpKernel ssm_scan_kernel{accepts_ssm_scan, add_ssm_scan};
const OpKernel linear_attention_kernel{accepts_linear_attention, add_linear_attention};
const OpKernel rwkv7_kernel{accepts_linear_attention, add_rwkv7};

}  // namespace tenon::cpu
