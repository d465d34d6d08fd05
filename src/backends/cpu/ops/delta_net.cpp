// GatedDeltaNet and its gradient.

#include <cmath>
#include <utility>

#include "backends/cpu/ops/norm.h"
#include "backends/cpu/ops/states.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

/// Of a head's queries or keys, which each thread normalises for itself. More would not stay in its cache.
constexpr int64_t most_normalized_floats = 128 << 10;

bool accepts_norm_of_heads(const StepLayout& step, const ir::Recurrence::Norm& form) {
    if (form.norm == nullptr) return true;
    const ir::Shape& shape = step.layout(form.norm->output).shape;
    return step.has_float_rows(form.norm->inputs[0]) && shape[0] * shape[2] <= most_normalized_floats;
}

/// The same arithmetic as those ops have alone.
class HeadNorm {
public:
    HeadNorm(const RowKernels& kernels, const ir::Recurrence::Norm& form) : kernels_(&kernels) {
        if (form.norm != nullptr) norm_ = plain_norm(form.norm->operation);
        if (form.scale != nullptr) scale_ = form.scale->operation.as<ir::Scale>();
    }

    /// Points `rows` to `normalized`, which is filled unless it `is_held`.
    void operator()(TokenRows& rows, const DeltaRule& rule, float* normalized, bool is_held) const {
        if (!norm_) return;
        for (int64_t token = 0; !is_held && token < rule.tokens; ++token) {
            // A head's rows lie far apart, where the hardware's prefetcher does not follow.
            const float* const later = rows.data + std::min(token + 8, rule.tokens - 1) * rows.stride;
            for (int64_t i = 0; i < rule.length; i += 16) __builtin_prefetch(later + i);
            kernels_->normalize(*norm_, rows.data + token * rows.stride, normalized + token * rule.length, rule.length);
        }
        if (scale_ && !is_held)
            kernels_->scale(normalized, scale_->scale, scale_->bias, normalized, rule.tokens * rule.length);
        rows = {normalized, rule.length};
    }

private:
    const RowKernels* kernels_;
    std::optional<Normalization> norm_;
    std::optional<ir::Scale> scale_;
};

bool accepts_delta_net(const StepLayout& step) {
    const ir::Recurrence form = ir::read_recurrence(step.ops);
    const StepLayout rule{step.program, {form.rule, 1}, step.kernels};
    return rule.all_have_float_rows() && StatePlaces::accepts(step, form) &&
           rule.op().operation.as<ir::GatedDeltaNet>().state_as_rows(rule.input_layout(5)) &&
           accepts_norm_of_heads(step, form.norms[0]) && accepts_norm_of_heads(step, form.norms[1]);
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
    device::Operands operands = device::operands_of(step.program, *form.rule, step.addresses);
    int64_t normalized_floats = 0;
    for (size_t i = 0; i < form.norms.size(); ++i) {
        if (form.norms[i].norm == nullptr) continue;
        operands.in[i] = step.view(form.norms[i].norm->inputs[0]);
        normalized_floats = round_up(operands.in[i].shape[0] * operands.in[i].shape[2], 16);
    }
    const HeadNorm normalize_queries(step.kernels.rows, form.norms[0]);
    const HeadNorm normalize_keys(step.kernels.rows, form.norms[1]);
    const auto op = form.rule->operation.as<ir::GatedDeltaNet>();
    const View states{*op.state_as_rows(operands.in[5]), operands.in[5].data};
    const RecurrentKernels* kernels = &step.kernels.recurrent;
    const ir::Shape shape = operands.in[2].shape;
    const int64_t length = shape[0];
    const int64_t tokens = shape[2];
    const ir::Shape slabs{kernels->slab_rows * length * (tokens + 4), divide_up(length, kernels->slab_rows), shape[1],
                          shape[3]};
    const StatePlaces places(step, form, {length, length, shape[1], tokens, shape[3], op.snapshots, op.newest_first});

    const int64_t normalized_bytes = row_bytes(Type::f32, 2 * normalized_floats);
    phases.push_back(each_row(
        slabs, 2, normalized_bytes + kernels->delta_workspace_bytes(length), [=](const RowIndex& slab, Worker& worker) {
            const int64_t first_row = slab.i1 * kernels->slab_rows;
            const int64_t head = slab.i2;
            const int64_t sequence = slab.i3;

            DeltaRule rule = inputs_of_head(operands, head, sequence);
            const int64_t head_id = sequence * shape[1] + head;
            const bool is_held = std::exchange(worker.holding, head_id) == head_id;
            normalize_queries(rule.queries, rule, worker.floats(), is_held);
            normalize_keys(rule.keys, rule, worker.floats() + normalized_floats, is_held);
            rule.values.data += first_row;
            places.place(rule, states.row<float>(0, sequence, 0), sequence, head * length + first_row,
                         std::min(kernels->slab_rows, length - first_row));
            kernels->delta_rule(rule, worker.workspace + normalized_bytes);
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
