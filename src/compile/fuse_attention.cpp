// Finds attention that is written as a product, a softmax and a product, so that its scores are never stored.

#include <algorithm>

#include "compile/compile.h"
#include "compile/regrouping.h"
#include "ir/fusion.h"

namespace tenon::compile {
namespace {

// Two products and a softmax; scale, tanh and scale for a cap; one more scale; and a mask.
constexpr size_t most_members = 8;

/// Indices of ops, of which each is the only reader of the one before.
using Chain = std::vector<int32_t>;

/// From a product, through a softmax, to the product that takes its result as activations. Empty if there is none.
Chain follow_scores(const ir::Program& program, const Dataflow& flow, int32_t first) {
    const auto& ops = program.ops;
    Chain chain{first};
    while (chain.size() < most_members) {
        const ir::Op& op = ops[chain.back()];
        const std::span<const int32_t> readers = flow.readers(op.output);
        if (readers.size() != 1 || readers[0] <= chain.back() || ops[readers[0]].device != op.device) break;
        const ir::Op& next = ops[readers[0]];
        chain.push_back(readers[0]);
        if (op.operation.is<ir::SoftMax>()) {
            return next.operation.is<ir::MulMat>() && next.inputs[1] == op.output ? chain : Chain();
        }
        if (next.operation.is<ir::MulMat>() || program.tensors[next.output].shape != program.tensors[op.output].shape)
            break;
    }
    return {};
}

bool overwrites_input(ir::Step step, const Dataflow& flow) {
    return std::ranges::any_of(step, [&](const ir::Op& op) {
        return std::ranges::any_of(op.inputs,
                                   [&](ir::TensorId input) { return flow.overlap(input, step.back().output); });
    });
}

}  // namespace

void fuse_attention(ir::Program& program, Devices devices) {
    const auto& ops = program.ops;
    if (std::ranges::none_of(ops, [](const ir::Op& op) { return op.operation.is<ir::SoftMax>(); })) return;
    const Dataflow flow(program);
    Regrouping regrouping(program);
    const auto is_taken = [&](int32_t index) { return regrouping.is_taken(index); };
    for (int32_t index = 0; index < std::ssize(ops); ++index) {
        if (is_taken(index) || !ops[index].operation.is<ir::MulMat>()) continue;
        const Chain chain = follow_scores(program, flow, index);
        if (chain.empty() || std::ranges::any_of(chain, is_taken)) continue;

        std::vector<ir::Op> step = regrouping.step_of(chain, ir::Fusion::attention);
        std::vector<ir::TensorId> scores;
        for (const ir::Op& op : std::span(step).first(step.size() - 1)) scores.push_back(op.output);
        // By its last op, the values are ready.
        if (!flow.are_private(scores) || !ir::read_attention(step) || overwrites_input(step, flow) ||
            !regrouping.can_meet_at(chain.back(), chain, flow) ||
            !devices[step.front().device]->supports_fused(program, step)) {
            continue;
        }
        for (const ir::TensorId tensor : scores)
            program.buffers[program.tensors[tensor].buffer].storage = ir::Storage::elided;
        regrouping.add(chain.back(), chain, std::move(step));
    }
    regrouping.apply();
}

}  // namespace tenon::compile
