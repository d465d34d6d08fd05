// The fused sum that mixes the results of experts.

#include "backends/cpu/ops/rows.h"
#include "ir/fusion.h"

namespace tenon::cpu {
namespace {

constexpr int64_t max_terms = 64;

bool accepts(const StepLayout& step) {
    const ir::WeightedSum form = ir::read_weighted_sum(step.program, step.ops);
    const ir::Shape& terms = step.layout(form.terms).shape;
    const ir::Shape result{terms[0], terms[2], 1, 1};
    return terms[1] <= max_terms && step.layout(form.weights).type == Type::f32 && step.has_float_rows(form.terms) &&
           step.has_float_rows(form.addend) && step.layout(form.output).shape == result &&
           (form.addend == ir::none || step.layout(form.addend).shape == result) &&
           std::ranges::all_of(step.ops, [&](const ir::Op& op) { return step.has_float_rows(op.output); });
}

void add_weighted_sum(const BoundStep& step, Phases& phases) {
    const ir::WeightedSum form = ir::read_weighted_sum(step.program, step.ops);
    const View terms = step.view(form.terms);
    const View weights = step.view(form.weights);
    const View addend = step.view(form.addend);
    const View out = step.view(form.output);
    phases.push_back(each_row(out.shape, 4 * terms.shape[1], 0,
                              [=, sum = step.kernels.rows.weighted_sum](const RowIndex& token, Worker&) {
                                  std::array<const float*, max_terms + 1> rows;
                                  std::array<float, max_terms + 1> factors;
                                  int64_t count = 0;
                                  for (; count < terms.shape[1]; ++count) {
                                      rows[count] = terms.row<float>(count, token.i1, 0);
                                      factors[count] = *weights.row<float>(count, token.i1, 0);
                                  }
                                  if (addend) {
                                      rows[count] = token.in(addend);
                                      factors[count++] = 1;
                                  }
                                  sum(rows.data(), factors.data(), count, token.in(out), out.shape[0]);
                              }));
}

}  // namespace

const OpKernel weighted_sum_kernel{accepts, add_weighted_sum};

}  // namespace tenon::cpu
