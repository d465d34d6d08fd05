// Ops over rows of logits: CrossEntropy, its gradient, and ArgMax.

#include <cmath>
#include <numeric>

#include "backends/cpu/ops/rows.h"
#include "base/error.h"

namespace tenon::cpu {
namespace {

constexpr int64_t logit_cost = 16;

bool accepts_logits(const StepLayout& step, int logits) {
    const ir::Op& op = step.op();
    return step.has_float_rows(op.inputs[0]) && step.has_float_rows(op.inputs[logits]) &&
           step.has_float_rows(op.output) &&
           (step.input_layout(logits + 1).type == Type::i32 || step.has_float_rows(op.inputs[logits + 1]));
}

/// Negative if the row has none.
int32_t class_of(const View& labels, int64_t row, int64_t classes) {
    const int32_t label = *reinterpret_cast<const int32_t*>(labels.data + row * labels.strides[0]);
    require(label < classes, "cross_entropy_loss: class {} is not one of {}", label, classes);
    return label;
}

float loss_of_row(const TrainingKernels& kernels, const View& logits, const View& labels, int64_t row) {
    const float* const x = logits.row<float>(row);
    const int64_t classes = logits.shape[0];
    const bool named = labels.type == Type::i32;
    const int32_t label = named ? class_of(labels, row, classes) : 0;
    if (label < 0) return 0;
    // The two terms stay apart, since a small loss would be lost beside a large logit.
    const float largest = kernels.largest(x, classes);
    const float rest = std::log(kernels.sum_of_exponentials(x, largest, classes));
    if (named) return largest - x[label] + rest;
    const float* const weights = labels.row<float>(row);
    return kernels.labelled_distance(x, weights, largest, classes) + rest * kernels.sum(weights, classes);
}

void add_cross_entropy(const BoundStep& step, Phases& phases) {
    const View logits = step.input(0);
    const View labels = step.input(1);
    const int64_t rows = logits.rows();
    auto* const losses = reinterpret_cast<float*>(step.scratch());
    phases.push_back(
        each_item(rows, logit_cost * logits.shape[0], 0, [=, kernels = &step.kernels.training](int64_t row, Worker&) {
            losses[row] = loss_of_row(*kernels, logits, labels, row);
        }));
    phases.push_back(each_item(1, rows, 0, [=, out = step.output()](int64_t, Worker&) {
        *out.row<float>(0) =
            static_cast<float>(std::accumulate(losses, losses + rows, 0.0) / static_cast<double>(rows));
    }));
}

void gradient_of_row(const Kernels& kernels, const device::Operands& o, int64_t row, float* chances) {
    const int64_t classes = o.out.shape[0];
    const float share = *o.in[0].row<float>(0) / static_cast<float>(o.out.rows());
    const View& labels = o.in[2];
    float* const out = o.out.row<float>(row);
    const int32_t label = labels.type == Type::i32 ? class_of(labels, row, classes) : 0;
    if (label < 0) return void(std::fill_n(out, classes, 0.0F));
    kernels.rows.softmax(o.in[1].row<float>(row), 1, nullptr, 0, -INFINITY, chances, classes);
    if (labels.type == Type::i32) {
        chances[label] -= 1;
        return kernels.rows.scale(chances, share, 0, out, classes);
    }
    const std::array<const float*, 2> terms{chances, labels.row<float>(row)};
    const std::array factors{share * kernels.training.sum(terms[1], classes), -share};
    kernels.rows.weighted_sum(terms.data(), factors.data(), 2, out, classes);
}

void add_cross_entropy_back(const BoundStep& step, Phases& phases) {
    const device::Operands o = device::operands_of(step.program, step.op(), step.addresses);
    const int64_t classes = o.out.shape[0];
    phases.push_back(each_item(o.out.rows(), logit_cost * classes, row_bytes(Type::f32, classes),
                               [=, kernels = &step.kernels](int64_t row, Worker& worker) {
                                   gradient_of_row(*kernels, o, row, worker.floats());
                               }));
}

void add_argmax(const BoundStep& step, Phases& phases) {
    const View x = step.input(0);
    const View out = step.output();
    phases.push_back(
        each_item(x.shape[1], 8 * x.shape[0], 0, [=, largest = step.kernels.training.largest](int64_t row, Worker&) {
            constexpr int64_t stretch = 1024;
            const float* const values = x.row<float>(row);
            float peak = -INFINITY;
            int64_t end = 0;
            for (int64_t at = 0; at < x.shape[0]; at += stretch) {
                const int64_t count = std::min(stretch, x.shape[0] - at);
                if (const float local = largest(values + at, count); local >= peak) {
                    peak = local;
                    end = at + count;
                }
            }
            while (end > 0 && values[end - 1] != peak) --end;
            // A row of NaNs gives its last place.
            *reinterpret_cast<int32_t*>(out.data + row * out.strides[0]) =
                static_cast<int32_t>((end > 0 ? end : x.shape[0]) - 1);
        }));
}

}  // namespace

const OpKernel cross_entropy_kernel{
    [](const StepLayout& step) { return accepts_logits(step, 0); }, add_cross_entropy,
    [](const StepLayout& step) { return row_bytes(Type::f32, step.input_layout(0).rows()); }};
const OpKernel cross_entropy_back_kernel{[](const StepLayout& step) { return accepts_logits(step, 1); },
                                         add_cross_entropy_back};
const OpKernel argmax_kernel{[](const StepLayout& step) { return step.has_float_rows(step.op().inputs[0]); },
                             add_argmax};

}  // namespace tenon::cpu
