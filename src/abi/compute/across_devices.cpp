#include "abi/compute/across_devices.h"

#include <algorithm>

#include "abi/graph.h"
#include "abi/tensor.h"
#include "device/split_memory.h"
#include "ir/ops.h"

namespace tenon::abi {
namespace {

int16_t index_of(const device::Device& device, Backends backends, const ggml_tensor& weights) {
    const auto found = std::ranges::find(backends, &device, [](ggml_backend_t open) { return open->device->device; });
    if (found == backends.end()) fail("{} is split with {}, which the scheduler lacks", label(weights), device.name());
    return static_cast<int16_t>(found - backends.begin());
}

/// Adds a tensor and a buffer for each device's rows.
compile::RowSplit slice_weights(LoweredGraph& graph, const ir::Op& op, Backends backends) {
    ir::Program& program = graph.program;
    if (!op.operation.is<ir::MulMat>()) return {};
    const ir::Tensor whole = program.tensors[op.inputs[0]];
    const device::SplitMemoryKind* const kind = device::as_split(graph.homes[whole.buffer]);
    if (kind == nullptr || !device::SplitMemoryKind::can_hold(whole)) return {};

    const ggml_tensor& weights = graph.tensors[op.inputs[0]];
    const ggml_backend_buffer& buffer = *buffer_of(weights);
    compile::RowSplit split{index_of(kind->main(), backends, weights), {}};
    for (const auto& [device, first, count] : kind->divide(whole.shape[1])) {
        const ir::Layout rows = ir::Layout::dense({whole.type, {whole.shape[0], count, 1, 1}});
        const auto id = static_cast<ir::BufferId>(program.buffers.size());
        program.buffers.push_back({rows.extent(), ir::Storage::external});
        graph.homes.resize(id + 1);
        graph.homes[id] = &device->memory();
        graph.addresses.resize(id + 1);
        if (weights.data != nullptr) {
            graph.addresses[id] =
                static_cast<const device::SplitMemory&>(*buffer.memory)
                    .slice_at(offset_in(buffer, weights, weights.data) + first * rows.strides[1], rows.extent());
        }
        split.slices.push_back(
            {graph.origins.add(program, {rows, id}, op.inputs[0]), first, index_of(*device, backends, weights)});
    }
    return split;
}

/// The first tensor in a new buffer owns it, and is named for its memory and its origin, as in "Vulkan0#inp_pos".
void describe_added_tensors(LoweredGraph& graph, const Arenas& arenas) {
    const ir::Program& program = graph.program;
    graph.added.resize(program.tensors.size() - graph.tensors.size());
    graph.owners.resize(program.buffers.size());
    for (ggml_tensor& tensor : graph.added) {
        const ir::TensorId id = graph.tensors.add(&tensor);
        const ir::Tensor& placed = program.tensors[id];
        const ir::Buffer& buffer = program.buffers[placed.buffer];
        tensor.type = to_ggml(placed.type);
        std::ranges::copy(placed.shape, tensor.ne);
        std::ranges::copy(placed.strides, tensor.nb);
        const ir::TensorId origin = graph.origins.of(id);
        if (origin == id) continue;

        ggml_tensor& original = graph.tensors[origin];
        tensor.op = GGML_OP_DUP;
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
            set_name(tensor, std::string(arenas.kinds()[buffer.arena]->name()) + '#', name_of(original));
        }
    }
    for (const ir::Op& op : program.ops) {
        const bool is_part = op.output != graph.origins.of(op.output) && op.operation.is<ir::MulMat>();
        if (is_part) graph.tensors[op.output].op = GGML_OP_MUL_MAT;
    }
}

}  // namespace

void split_products(LoweredGraph& graph, Backends backends) {
    if (std::ranges::none_of(graph.homes, device::as_split)) return;
    compile::split_rows(
        graph.program, [&](const ir::Op& op) { return slice_weights(graph, op, backends); }, graph.origins);
    graph.homes.resize(graph.program.buffers.size());
}

void connect_devices(LoweredGraph& graph, Backends backends, const Arenas& arenas) {
    compile::add_transfers(graph.program, devices_of(backends), graph.homes, arenas.kinds(), graph.origins,
                           labels_of(graph));
    if (!graph.origins.empty()) describe_added_tensors(graph, arenas);
}

void keep_transferred(LoweredGraph& graph) {
    ir::Program& program = graph.program;
    for (const ir::Op& op : program.ops) {
        if (graph.origins.of(op.output) == op.output) continue;
        for (const ir::TensorId input : op.inputs) {
            if (input != ir::none) keep_for_client(program.buffers[program.tensors[graph.origins.of(input)].buffer]);
        }
    }
}

std::vector<ggml_tensor*> nodes_with_copies(const ggml_cgraph& graph, const LoweredGraph& plan) {
    std::vector<bool> waiting(plan.tensors.size());
    for (const ggml_tensor* node : nodes_of(graph)) waiting[plan.tensors.find(node)] = true;
    for (const ir::Op& op : plan.program.ops) {
        waiting[op.output] = true;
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
    for (const ir::Op& op : plan.program.ops) {
        for (const ir::TensorId input : op.inputs) {
            if (input != ir::none) list(list, &plan.tensors[plan.origins.of(input)]);
        }
        list(list, &plan.tensors[op.output]);
    }
    for (const ggml_tensor* node : nodes_of(graph)) list(list, node);
    return nodes;
}

}  // namespace tenon::abi
