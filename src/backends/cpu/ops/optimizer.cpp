// Moment, AdamW and Sgd.

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

void add_update(const BoundStep& step, Phases& phases) {
    const ir::Operation operation = step.op().operation;
    const bool is_adamw = operation.is<ir::AdamW>();
    View out = step.output();
    View first = step.input(1);
    View second = step.input(is_adamw ? 2 : 1);
    regroup_rows({&out, &first, &second});
    const std::byte* const settings = step.input(is_adamw ? 3 : 2).data;
    const int64_t count = out.shape[0];

    phases.push_back(each_row(out.shape, 16, 0, [=, kernels = &step.kernels](const RowIndex& row, Worker&) {
        if (operation.is<ir::Sgd>()) {
            const auto& sgd = *reinterpret_cast<const ir::SgdSettings*>(settings);
            const std::array<const float*, 2> terms{row.in(out), row.in(first)};
            const std::array factors{1 - sgd.rate * sgd.decay, -sgd.rate};
            return kernels->rows.weighted_sum(terms.data(), factors.data(), 2, row.in(out), count);
        }
        const auto& adamw = *reinterpret_cast<const ir::AdamWSettings*>(settings);
        if (is_adamw) {
            return kernels->training.adamw(1 - adamw.rate * adamw.decay, adamw.rate * adamw.correction1,
                                           adamw.correction2, adamw.epsilon, row.in(first), row.in(second), row.in(out),
                                           count);
        }
        const bool squared = operation.as<ir::Moment>().second;
        kernels->training.update_moment(squared, squared ? adamw.beta2 : adamw.beta1, row.in(first), row.in(out),
                                        count);
    }));
}

bool accepts(const StepLayout& step) {
    return step.all_have_float_rows() &&
           step.program.tensors[step.op().inputs[0]] == step.program.tensors[step.op().output];
}

}  // namespace

const OpKernel optimizer_kernel{accepts, add_update};

}  // namespace tenon::cpu
