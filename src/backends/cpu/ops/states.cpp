#include "backends/cpu/ops/states.h"

#include "backends/cpu/ops/indexed_rows.h"

namespace tenon::cpu {

StatePlaces::StatePlaces(const BoundStep& step, const ir::Recurrence& form, const Sizes& sizes)
    : sizes_(sizes),
      table_(form.gather != nullptr ? step.view(form.gather->inputs[0]) : View{}),
      indices_(form.gather != nullptr ? step.view(form.gather->inputs[1]) : View{}),
      outputs_(step.view(form.rule->output).row<float>(0)),
      snapshot_floats_(sizes.length * sizes.rows * sizes.heads * sizes.sequences) {
    new_states_ = form.store != nullptr ? step.view(form.store->output).row<float>(0)
                                        : outputs_ + sizes.rows * sizes.heads * sizes.tokens * sizes.sequences +
                                              (sizes.newest_first ? 0 : sizes.snapshots - 1) * snapshot_floats_;
}

bool StatePlaces::accepts(const StepLayout& step, const ir::Recurrence& form) {
    return step.layout(form.rule->output).is_dense() &&
           (form.gather == nullptr || step.has_float_rows(form.gather->inputs[0]));
}

void StatePlaces::place(Scan& scan, const float* old_states, int64_t sequence, int64_t first_row, int64_t rows) const {
    const int64_t all_rows = sizes_.rows * sizes_.heads;
    const int64_t sequence_start = sequence * all_rows * sizes_.length;
    if (table_) {
        old_states = reinterpret_cast<const float*>(indexed_row(ir::GetRows::name, table_, indices_, {0, 0, 0})) +
                     sequence_start;
    }
    scan.length = sizes_.length;
    scan.rows = rows;
    scan.tokens = sizes_.tokens;
    scan.state = old_states + first_row * sizes_.length;
    scan.outputs = outputs_ + sequence * sizes_.tokens * all_rows + first_row;
    scan.output_stride = all_rows;
    scan.final_state = new_states_ + sequence_start + first_row * sizes_.length;
    scan.snapshots = sizes_.snapshots;
    scan.snapshot_stride = sizes_.newest_first ? snapshot_floats_ : -snapshot_floats_;
}

}  // namespace tenon::cpu
