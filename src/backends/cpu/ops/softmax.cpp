#include <limits>

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

bool accepts(const StepLayout& step) {
    return step.has_float_rows(step.op().inputs[0]) && step.has_float_rows(step.op().output) &&
           (!step.has_input(1) || step.input_layout(1).has_dense_rows()) && step.has_float_rows(step.op().inputs[2]);
}

void add_softmax(const BoundStep& step, Phases& phases) {
    constexpr int64_t element_cost = 32;
    const auto op = step.op().operation.as<ir::SoftMax>();
    const View x = step.input(0);
    const View mask = step.input(1);
    const auto* sinks = reinterpret_cast<const float*>(step.input(2).data);
    const View out = step.output();
    const int64_t length = x.shape[0];
    const Widen widen = mask && mask.type != Type::f32 ? step.kernels.rows.widen(mask.type) : nullptr;
    const int64_t workspace_bytes = widen != nullptr ? row_bytes(Type::f32, length) : 0;

    phases.push_back(each_row(x.shape, element_cost, workspace_bytes,
                              [=, softmax = step.kernels.rows.softmax](const RowIndex& row, Worker& worker) {
                                  const float* biases = mask ? row.in_repeated(mask) : nullptr;
                                  if (widen != nullptr) {
                                      widen(biases, worker.floats(), length);
                                      biases = worker.floats();
                                  }
                                  const float sink =
                                      sinks != nullptr ? sinks[row.i2] : -std::numeric_limits<float>::infinity();
                                  softmax(row.in(x), op.scale, biases, ir::alibi_slope(op.max_bias, row.i2, x.shape[2]),
                                          sink, row.in(out), length);
                              }));
}

}  // namespace

const OpKernel softmax_kernel{accepts, add_softmax};

}  // namespace tenon::cpu
