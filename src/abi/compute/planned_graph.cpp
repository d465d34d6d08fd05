#include "abi/compute/planned_graph.h"

#include <algorithm>

#include "abi/graph.h"
#include "ir/ops.h"

namespace tenon::abi {
namespace {

/// The first tensor in a new buffer owns it, and is named for its memory and its origin, as in "Vulkan0#inp_pos".
void describe_added_tensors(PlannedGraph& graph, compile::Homes arenas) {
    const ir::Program& program = graph.program();
    const compile::Origins& origins = graph.compiled().origins;
    graph.added.resize(program.tensors.size() - graph.tensors.size());
    graph.owners.resize(program.buffers.size());
    for (ggml_tensor& tensor : graph.added) {
        const ir::TensorId id = graph.tensors.add(&tensor);
        const ir::Tensor& placed = program.tensors[id];
        const ir::Buffer& buffer = program.buffers[placed.buffer];
        tensor.type = to_ggml(placed.type);
        std::ranges::copy(placed.shape, tensor.ne);
        std::ranges::copy(placed.strides, tensor.nb);
        const ir::TensorId origin = origins.of(id);
        if (origin == id) continue;

        ggml_tensor& original = graph.tensors[origin];
        set_op(tensor, GGML_OP_DUP);
        tensor.src[0] = &original;
        ggml_tensor*& owner = graph.owners[placed.buffer];
        if (placed.buffer == program.tensors[origin].buffer) {
            tensor.view_src = original.view_src != nullptr ? original.view_src : &original;
            tensor.view_offs = original.view_offs + placed.offset - program.tensors[origin].offset;
            set_name(tensor, name_of(original));
        } else if (owner != nullptr) {
            tensor.op = original.op;
            std::ranges::copy(original.op_params, tensor.op_params);
            tensor.view_src = owner;
            tensor.view_offs = placed.offset;
            set_name(tensor, name_of(*owner));
        } else if (buffer.storage != ir::Storage::external) {
            owner = &tensor;
            set_name(tensor, std::string(arenas[buffer.arena % arenas.size()]->name()) + '#', name_of(original));
        }
    }
    for (const ir::Op& op : program.ops) {
        const bool is_part = op.output != origins.of(op.output) && op.operation.is<ir::MulMat>();
        if (is_part) set_op(graph.tensors[op.output], GGML_OP_MUL_MAT);
    }
}

}  // namespace

PlannedGraph::PlannedGraph(ClientTensors client, std::shared_ptr<runtime::CachedProgram> program, compile::Homes arenas)
    : ClientTensors(std::move(client)), cached(std::move(program)) {
    if (!compiled().origins.empty()) describe_added_tensors(*this, arenas);
}

PlannedGraph plan_once(LoweredGraph lowered, const runtime::Target& target, const runtime::Sizes& spare) {
    runtime::CachedProgram program{runtime::compile(std::move(lowered.source), target, spare, lowered.client.naming())};
    return {std::move(lowered.client), std::make_shared<runtime::CachedProgram>(std::move(program)), target.arenas};
}

std::vector<ggml_tensor*> nodes_with_copies(const ggml_cgraph& graph, const PlannedGraph& plan) {
    std::vector<bool> waiting(plan.tensors.size());
    for (const ggml_tensor* node : nodes_of(graph)) waiting[plan.tensors.find(node)] = true;
    for (const ir::Op& op : plan.program().ops) {
        // AdamW writes its moments, which are leaves all the same.
        if (plan.is_added(plan.tensors[op.output])) waiting[op.output] = true;
        const ggml_tensor* const source = plan.tensors[op.output].view_src;
        if (source != nullptr && plan.is_added(*source)) waiting[plan.tensors.find(source)] = true;
    }

    std::vector<ggml_tensor*> nodes;
    const auto list = [&](const auto& self, const ggml_tensor* tensor) -> void {
        const ir::TensorId id = tensor != nullptr ? plan.tensors.find(tensor) : ir::none;
        if (id == ir::none || !waiting[id]) return;
        waiting[id] = false;
        self(self, tensor->view_src);
        if (!runs(*tensor) && !plan.is_added(*tensor)) self(self, tensor->src[0]);
        nodes.push_back(&plan.tensors[id]);
    };
    for (const ir::Op& op : plan.program().ops) {
        for (const ir::TensorId input : op.inputs) {
            if (input != ir::none) list(list, &plan.tensors[plan.compiled().origins.of(input)]);
        }
        list(list, &plan.tensors[op.output]);
    }
    for (const ggml_tensor* node : nodes_of(graph)) list(list, node);
    return nodes;
}

}  // namespace tenon::abi
