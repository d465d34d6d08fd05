// Finds attention that is written as a product, a softmax and a product, so that its scores are never stored.

#include <algorithm>

#include "compile/compile.h"
#include "compile/dataflow.h"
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

/// Whether the whole chain can run where its last op stands, by when the values are ready.
bool can_wait_for_last(const ir::Program& program, const Dataflow& flow, const Chain& chain) {
    const auto& ops = program.ops;
    const ir::TensorId result = ops[chain.back()].output;
    return std::ranges::all_of(chain, [&](int32_t member) {
        for (int32_t later = member + 1; later < chain.back(); ++later) {
            if (!std::ranges::binary_search(chain, later) && flow.conflict(ops[member], ops[later])) return false;
        }
        return std::ranges::none_of(ops[member].inputs,
                                    [&](ir::TensorId input) { return flow.overlap(input, result); });
    });
}

}  // namespace

void fuse_attention(ir::Program& program, Devices devices) {
    auto& ops = program.ops;
    if (std::ranges::none_of(ops, [](const ir::Op& op) { return op.operation.is<ir::SoftMax>(); })) return;
    const Dataflow flow(program);
    std::vector<bool> taken(ops.size());
    // For each op: the step that runs in its place.
    std::vector<std::vector<ir::Op>> steps(ops.size());
    for (int32_t index = 0; index < std::ssize(ops); ++index) {
        if (taken[index] || !ops[index].operation.is<ir::MulMat>()) continue;
        const Chain chain = follow_scores(program, flow, index);
        if (chain.empty() || std::ranges::any_of(chain, [&](int32_t member) { return taken[member]; })) continue;

        std::vector<ir::Op> step;
        std::vector<ir::TensorId> scores;
        for (const int32_t member : chain) {
            step.push_back(ops[member]);
            if (member != chain.back()) scores.push_back(ops[member].output);
        }
        step.front().step_size = static_cast<uint16_t>(step.size());
        step.front().fusion = ir::Fusion::attention;
        if (!flow.are_private(scores) || !ir::read_attention(step) || !can_wait_for_last(program, flow, chain) ||
            !devices[step.front().device]->supports_fused(program, step)) {
            continue;
        }
        for (const int32_t member : chain) taken[member] = true;
        for (const ir::TensorId tensor : scores)
            program.buffers[program.tensors[tensor].buffer].storage = ir::Storage::elided;
        steps[chain.back()] = std::move(step);
    }

    std::vector<ir::Op> reordered;
    reordered.reserve(ops.size());
    for (size_t index = 0; index < ops.size(); ++index) {
        if (!taken[index]) reordered.push_back(ops[index]);
        reordered.insert(reordered.end(), steps[index].begin(), steps[index].end());
    }
    ops = std::move(reordered);
}

}  // namespace tenon::compile
