// Hyper-connections: how their streams mix, and reading and writing those.

#include "backends/cpu/ops/rows.h"

namespace tenon::cpu {
namespace {

/// Models have four.
constexpr int64_t most_streams = Sinkhorn::most_side;

/// The terms of a weighted sum of rows.
class Mixture {
public:
    void add(const float* row, float weight) {
        rows_[count_] = row;
        weights_[count_++] = weight;
    }
    void sum(const RowKernels& kernels, float* out, int64_t length) const {
        kernels.weighted_sum(rows_.data(), weights_.data(), count_, out, length);
    }

private:
    std::array<const float*, most_streams + 1> rows_;
    std::array<float, most_streams + 1> weights_;
    int64_t count_ = 0;
};

template <int streams_input>
bool accepts(const StepLayout& step) {
    return step.all_have_float_rows() && step.input_layout(streams_input).shape[1] <= most_streams;
}

bool accepts_mixing(const StepLayout& step) {
    const ir::Layout& out = step.layout(step.op().output);
    return step.all_have_float_rows() && out.is_dense() && out.shape[0] <= most_streams;
}

void add_mixing(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::HyperConnectionWeights>();
    const View mixes = step.input(0);
    const float* const scales = step.input(1).row<float>(0);
    const float* const base = step.input(2).row<float>(0);
    const View out = step.output();
    const int64_t side = out.shape[0];
    constexpr int64_t block_tokens = 16;
    phases.push_back(each_item(divide_up(out.shape[2], block_tokens), 64 * side * side * op.iterations, 0,
                               [=, balance = step.kernels.rows.balance](int64_t block, Worker&) {
                                   const int64_t first = block * block_tokens;
                                   balance({side, op.iterations, op.epsilon, scales[2], base + 2 * side},
                                           mixes.row<float>(first) + 2 * side, float_stride(mixes, 1),
                                           out.row<float>(0, first, 0), std::min(block_tokens, out.shape[2] - first));
                               }));
}

void add_read(const BoundStep& step, Phases& phases) {
    const auto op = step.op().operation.as<ir::HyperConnectionRead>();
    const View streams = step.input(0);
    const View weights = step.input(1);
    const View out = step.output();
    const int64_t length = out.shape[0];
    const int64_t count = streams.shape[1];
    const int64_t workspace_bytes = op.gated ? row_bytes(Type::f32, count * length) : 0;
    phases.push_back(each_row(out.shape, count * (op.gated ? 24 : 4), workspace_bytes,
                              [=, kernels = &step.kernels.rows](const RowIndex& row, Worker& worker) {
                                  Mixture mixture;
                                  for (int64_t i = 0; i < count; ++i) {
                                      const float* const stream = streams.row<float>(i, row.i1, 0);
                                      if (op.gated) {
                                          float* const gated = worker.floats() + i * length;
                                          kernels->activate(Activation::sigmoid, weights.row<float>(i, row.i1, 0),
                                                            stream, gated, length);
                                          mixture.add(gated, op.scale);
                                      } else {
                                          mixture.add(stream, op.scale * row.in(weights)[i]);
                                      }
                                  }
                                  mixture.sum(*kernels, row.in(out), length);
                              }));
}

void add_write(const BoundStep& step, Phases& phases) {
    const View x = step.input(0);
    const View streams = step.input(1);
    const View shares = step.input(2);
    const View mixing = step.input(3);
    const View out = step.output();
    phases.push_back(each_row(
        out.shape, 8 + 2 * mixing.shape[1], 0, [=, kernels = &step.kernels.rows](const RowIndex& row, Worker&) {
            Mixture mixture;
            mixture.add(x.row<float>(row.i2), shares.row<float>(row.i2)[row.i1]);
            if (!mixing) mixture.add(row.in(streams), 1);
            for (int64_t from = 0; from < mixing.shape[1]; ++from) {
                mixture.add(streams.row<float>(from, row.i2, 0), mixing.row<float>(from, row.i2, 0)[row.i1]);
            }
            mixture.sum(*kernels, row.in(out), out.shape[0]);
        }));
}

}  // namespace

const OpKernel mix_streams_kernel{accepts_mixing, add_mixing};
const OpKernel read_streams_kernel{accepts<0>, add_read};
const OpKernel write_streams_kernel{accepts<1>, add_write};

}  // namespace tenon::cpu
