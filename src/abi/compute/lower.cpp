#include "abi/compute/lower.h"

#include <algorithm>

#include "abi/compute/arena.h"
#include "abi/graph.h"
#include "abi/ops/lower_op.h"
#include "abi/tensor.h"
#include "ir/ops.h"

namespace tenon::abi {
namespace {

class Lowering {
public:
    Lowering(const ggml_cgraph& graph, const Arenas* arenas)
        : graph_(graph), arenas_(arenas), result_{{}, TensorIndex(graph.n_nodes + graph.n_leafs)} {
        program().tensors.reserve(2 * graph.n_nodes + graph.n_leafs);
        program().ops.reserve(graph.n_nodes);
    }

    LoweredGraph run() && {
        for (ggml_tensor* leaf : leaves_of(graph_)) id_of(leaf);
        for (ggml_tensor* node : nodes_of(graph_)) add_node(*node);
        keep_what_the_client_may_read();
        for (const ir::BufferId buffer : client_buffers_) rebase(buffer);
        result_.node_ops = std::ssize(program().ops);
        return std::move(result_);
    }

private:
    ir::Program& program() { return result_.program; }
    ir::Buffer& buffer_of(ir::TensorId id) { return program().buffers[program().tensors[id].buffer]; }

    ir::BufferId add_buffer(const ir::Buffer& buffer, ggml_tensor* owner, const device::MemoryKind* home) {
        program().buffers.push_back(buffer);
        result_.owners.push_back(owner);
        result_.addresses.push_back(nullptr);
        result_.homes.push_back(home);
        return static_cast<ir::BufferId>(program().buffers.size()) - 1;
    }

    /// Devices may give out the same addresses, so each kind of memory has a buffer of its own.
    ir::BufferId client_buffer(const ggml_tensor& tensor) {
        const ggml_backend_buffer* const buffer = abi::buffer_of(tensor);
        const device::MemoryKind* const kind = buffer != nullptr ? buffer->buft->kind : &device::host_memory();
        for (const ir::BufferId id : client_buffers_) {
            if (result_.homes[id] == kind) return id;
        }
        return client_buffers_.emplace_back(add_buffer({}, nullptr, kind));
    }

    bool was_planned_here(const ggml_tensor& tensor) const {
        return arenas_ != nullptr && planned_arena(tensor) != nullptr && tensor.buffer->arenas == arenas_;
    }

    ir::TensorId id_of(const ggml_tensor* tensor) {
        const ir::TensorId known = result_.tensors.find(tensor);
        return known != ir::none ? known : add_tensor(const_cast<ggml_tensor&>(*tensor));
    }

    ir::TensorId add_tensor(ggml_tensor& tensor) {
        ir::Tensor lowered{layout_of(tensor)};
        if (tensor.view_src != nullptr) {
            const ir::Tensor source = program().tensors[id_of(tensor.view_src)];
            lowered.buffer = source.buffer;
            lowered.offset = source.offset + static_cast<int64_t>(tensor.view_offs);
        }
        const bool in_plan =
            lowered.buffer != ir::none ? program().buffers[lowered.buffer].planned() : was_planned_here(tensor);
        if (tensor.data != nullptr && !in_plan) {
            lowered.buffer = client_buffer(tensor);
            lowered.offset = reinterpret_cast<intptr_t>(tensor.data);
        } else if (lowered.buffer == ir::none) {
            // A buffer without data marks weights that are only being measured.
            const bool measured = tensor.buffer != nullptr && !in_plan;
            lowered.buffer = add_buffer({lowered.extent(), measured ? ir::Storage::external : ir::Storage::input},
                                        &tensor, measured ? tensor.buffer->buft->kind : nullptr);
        }
        program().tensors.push_back(lowered);
        consumed_.push_back(false);
        return result_.tensors.add(&tensor);
    }

    void add_node(ggml_tensor& node) {
        for (const ggml_tensor* source : node.src) {
            if (source == nullptr || source == &node) continue;
            const ir::TensorId id = id_of(source);
            consumed_[id] = true;
        }
        const ir::TensorId output = id_of(&node);
        if (runs(node)) {
            add_op(node, output);
        } else if (node.op != GGML_OP_NONE && node.view_src == nullptr) {
            set_wholly_written(output);
        }
    }

    void add_op(const ggml_tensor& node, ir::TensorId output) {
        const LoweredOp lowered = lower_op(node);
        ir::Op op{lowered.operation};
        op.output = output;
        if (op.operation.is<ir::HostCall>()) {
            auto call = op.operation.as<ir::HostCall>();
            call.function = output;
            op.operation = ir::Operation::of(call);
        }
        for (int i = 0; i < ir::max_inputs; ++i) {
            if (lowered.inputs[i] != nullptr) op.inputs[i] = id_of(lowered.inputs[i]);
        }
        touched_.resize(program().buffers.size());
        for (const ir::TensorId input : op.inputs) {
            if (input != ir::none) touched_[program().tensors[input].buffer] = true;
        }
        const ir::Tensor& written = program().tensors[output];
        const bool fills_buffer = node.view_src == nullptr || (op.operation.is<ir::Copy>() && written.is_dense() &&
                                                               written.extent() == buffer_of(output).size);
        if (fills_buffer && !touched_[written.buffer]) set_wholly_written(output);
        touched_[written.buffer] = true;
        program().ops.push_back(op);
    }

    /// The graph fills this tensor's buffer before reading it, so the buffer needs no bytes until then.
    void set_wholly_written(ir::TensorId id) {
        const ir::BufferId buffer = program().tensors[id].buffer;
        if (buffer_of(id).planned() && (result_.owners[buffer]->flags & GGML_TENSOR_FLAG_INPUT) == 0) {
            buffer_of(id).storage = ir::Storage::transient;
        }
    }

    // Output flags are incomplete in practice: whisper.cpp flags neither its logits nor its encoder's result.
    void keep_what_the_client_may_read() {
        for (ir::TensorId id = 0; id < result_.tensors.size(); ++id) {
            if (!consumed_[id] || (result_.tensors[id].flags & GGML_TENSOR_FLAG_OUTPUT) != 0)
                keep_for_client(buffer_of(id));
        }
        // Under ggml the input of a final product outlasts the run, and clients read embeddings from it.
        if (!program().ops.empty() && program().ops.back().operation.is<ir::MulMat>()) {
            const ir::TensorId input = program().ops.back().inputs[1];
            const bool is_attention = result_.tensors[input].op == GGML_OP_SOFT_MAX;
            if (!is_attention) keep_for_client(buffer_of(input));
        }
    }

    void rebase(ir::BufferId client_memory) {
        int64_t lowest = INT64_MAX;
        for (const ir::Tensor& tensor : program().tensors) {
            if (tensor.buffer == client_memory) lowest = std::min(lowest, tensor.offset);
        }
        int64_t& size = program().buffers[client_memory].size;
        for (ir::Tensor& tensor : program().tensors) {
            if (tensor.buffer != client_memory) continue;
            tensor.offset -= lowest;
            size = std::max(size, tensor.offset + tensor.extent());
            result_.addresses[client_memory] = reinterpret_cast<std::byte*>(lowest);
        }
    }

    const ggml_cgraph& graph_;
    const Arenas* arenas_;
    LoweredGraph result_;
    std::vector<ir::BufferId> client_buffers_;
    /// For each tensor: whether a node has it as a source.
    std::vector<bool> consumed_;
    /// For each buffer: whether an op has read or written it yet.
    std::vector<bool> touched_;
};

}  // namespace

bool runs(const ggml_tensor& node) {
    return (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && computes(node) &&
           std::ranges::find(node.ne, 0) == std::end(node.ne);
}

void keep_for_client(ir::Buffer& buffer) {
    if (buffer.storage == ir::Storage::transient) buffer.storage = ir::Storage::output;
    if (buffer.storage == ir::Storage::input) buffer.storage = ir::Storage::input_and_output;
}

LoweredGraph lower(const ggml_cgraph& graph, const Arenas* arenas) {
    return Lowering(graph, arenas).run();
}

}  // namespace tenon::abi
