#include "abi/compute/lower.h"

#include <algorithm>
#include <cctype>

#include "abi/compute/arena.h"
#include "abi/compute/client_memory.h"
#include "abi/graph.h"
#include "abi/ops/lower_op.h"
#include "abi/tensor.h"
#include "device/sharded_memory.h"
#include "ir/ops.h"

namespace tenon::abi {
namespace {

/// Until the end, a tensor in the client's memory has no buffer, and its address for an offset.
class Lowering {
public:
    Lowering(const ggml_cgraph& graph, const Arenas* arenas)
        : graph_(graph), arenas_(arenas), client_{TensorIndex(graph.n_nodes + graph.n_leafs)} {
        program().tensors.reserve(graph.n_nodes + graph.n_leafs);
        program().ops.reserve(graph.n_nodes);
    }

    LoweredGraph run() && {
        for (ggml_tensor* leaf : leaves_of(graph_)) id_of(leaf);
        for (ggml_tensor* node : nodes_of(graph_)) add_node(*node);
        client_memory_.bind(bound_);
        client_.owners.resize(program().buffers.size());
        keep_what_the_client_may_read();
        if (has_plugins()) keep_nodes();
        for (ir::BufferId id = 0; id < std::ssize(program().buffers); ++id) {
            const ir::Buffer& buffer = program().buffers[id];
            if (buffer.filled_by_client() || buffer.read_by_client()) client_.exchanged.push_back(id);
        }
        return {std::move(client_), std::move(bound_)};
    }

private:
    ir::Program& program() { return bound_.program; }
    ir::Buffer& buffer_of(ir::TensorId id) { return program().buffers[program().tensors[id].buffer]; }
    bool is_planned(ir::BufferId buffer) { return buffer != ir::none && program().buffers[buffer].planned(); }

    bool was_planned_here(const ggml_tensor& tensor) const {
        return arenas_ != nullptr && planned_arena(tensor) != nullptr && tensor.buffer->arenas == arenas_;
    }

    ir::TensorId id_of(const ggml_tensor* tensor) {
        const ir::TensorId known = client_.tensors.find(tensor);
        return known != ir::none ? known : add_tensor(const_cast<ggml_tensor&>(*tensor));
    }

    ir::TensorId add_tensor(ggml_tensor& tensor) {
        ir::Tensor lowered{layout_of(tensor)};
        auto* address = static_cast<std::byte*>(tensor.data);
        if (tensor.view_src != nullptr) {
            const ir::Tensor source = program().tensors[id_of(tensor.view_src)];
            lowered.buffer = source.buffer;
            lowered.offset = source.offset + static_cast<int64_t>(tensor.view_offs);
            if (address == nullptr && source.buffer == ir::none) address = reinterpret_cast<std::byte*>(lowered.offset);
        }
        const bool in_plan = tensor.view_src != nullptr ? is_planned(lowered.buffer) : was_planned_here(tensor);
        if (address != nullptr && !in_plan) {
            lowered.buffer = ir::none;
            lowered.offset = reinterpret_cast<intptr_t>(address);
            client_memory_.note(client_.tensors.size(), address, lowered.extent(), abi::buffer_of(tensor));
        } else if (lowered.buffer == ir::none) {
            // A buffer without data marks weights that are only being measured.
            const bool measured = tensor.buffer != nullptr && !in_plan;
            lowered.buffer =
                bound_.add_buffer({lowered.extent(), measured ? ir::Storage::external : ir::Storage::input},
                                  measured ? tensor.buffer->buft->kind : nullptr);
            program().buffers.back().holds_weights =
                measured && tensor.buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
            if (measured && device::as_sharded(tensor.buffer->buft->kind) != nullptr)
                bound_.measured_shares[lowered.buffer] = ownership_in(*tensor.buffer->buft, tensor);
            client_.owners.push_back(&tensor);
            touched_.push_back(false);
        }
        program().tensors.push_back(lowered);
        consumed_.push_back(false);
        return client_.tensors.add(&tensor);
    }

    void add_node(ggml_tensor& node) {
        for (const ggml_tensor* source : node.src) {
            if (source == nullptr || source == &node) continue;
            const ir::TensorId id = id_of(source);
            consumed_[id] = true;
        }
        const ir::TensorId output = id_of(&node);
        if (runs(node)) {
            for (const LoweredOp& update : lower_side_effects(node)) add_op(update, id_of(update.inputs[0]), false);
            add_op(lower_op(node), output, node.view_src == nullptr);
            ++client_.node_ops;
        } else if (node.op != GGML_OP_NONE && node.view_src == nullptr) {
            set_wholly_written(program().tensors[output].buffer);
        }
    }

    void add_op(const LoweredOp& lowered, ir::TensorId output, bool owns_output) {
        ir::Op op{lowered.operation};
        op.output = output;
        if (op.operation.is<ir::HostCall>()) {
            auto call = op.operation.as<ir::HostCall>();
            call.function = output;
            op.operation = ir::Operation::of(call);
        }
        for (int i = 0; i < ir::max_inputs; ++i) {
            if (lowered.inputs[i] == nullptr) continue;
            op.inputs[i] = id_of(lowered.inputs[i]);
            if (const ir::BufferId read = program().tensors[op.inputs[i]].buffer; read != ir::none)
                touched_[read] = true;
        }
        program().ops.push_back(op);

        const ir::Tensor& written = program().tensors[output];
        if (written.buffer == ir::none) return;
        const bool fills_buffer = owns_output || (op.operation.is<ir::Copy>() && written.is_dense() &&
                                                  written.extent() == buffer_of(output).size);
        if (fills_buffer && !touched_[written.buffer]) set_wholly_written(written.buffer);
        touched_[written.buffer] = true;
    }

    /// The graph fills this buffer before reading it, so it needs no bytes until then.
    void set_wholly_written(ir::BufferId buffer) {
        if (is_planned(buffer) && (client_.owners[buffer]->flags & GGML_TENSOR_FLAG_INPUT) == 0) {
            program().buffers[buffer].storage = ir::Storage::transient;
        }
    }

    void keep_nodes() {
        std::vector<ir::Node>& nodes = program().nodes;
        nodes.resize(client_.tensors.size());
        const auto find = [&](const ggml_tensor* tensor) {
            return tensor != nullptr ? client_.tensors.find(tensor) : ir::none;
        };
        for (ir::TensorId id = 0; id < client_.tensors.size(); ++id) {
            const ggml_tensor& tensor = client_.tensors[id];
            ir::Node& node = nodes[id];
            node.op = tensor.op;
            node.flags = tensor.flags;
            std::ranges::copy(tensor.op_params, node.parameters.begin());
            std::ranges::transform(tensor.src, node.sources.begin(), find);
            node.viewed = find(tensor.view_src);
            node.only_views = tensor.op != GGML_OP_NONE && !computes(tensor) && node.sources[0] != ir::none;
            for (const ir::TensorId source : node.sources) {
                if (source != ir::none) ++nodes[source].uses;
            }
        }
        for (ir::Op& op : program().ops) {
            if (!op.operation.is<ir::Moment>() && means_the_same_in_ggml(client_.tensors[op.output]))
                op.node = op.output;
        }
    }

    // Output flags are incomplete in practice: whisper.cpp flags neither its logits nor its encoder's result.
    void keep_what_the_client_may_read() {
        for (ir::TensorId id = 0; id < client_.tensors.size(); ++id) {
            if (!consumed_[id] || (client_.tensors[id].flags & GGML_TENSOR_FLAG_OUTPUT) != 0)
                runtime::keep_for_client(buffer_of(id));
        }
        // Under ggml the input of a final product outlasts the run, and clients read embeddings from it.
        // A batch that gives no logits ends in empty nodes, and to fetch anything of it would stall a pipeline.
        if (!program().ops.empty() && program().ops.back().operation.is<ir::MulMat>() &&
            !layout_of(*nodes_of(graph_).back()).empty()) {
            const ir::TensorId input = program().ops.back().inputs[1];
            const bool is_attention = op_of(client_.tensors[input]) == GGML_OP_SOFT_MAX;
            if (!is_attention) runtime::keep_for_client(buffer_of(input));
        }
    }

    const ggml_cgraph& graph_;
    const Arenas* arenas_;
    ClientTensors client_;
    runtime::BoundProgram bound_;
    ClientMemory client_memory_;
    /// For each tensor: whether a node has it as a source.
    std::vector<bool> consumed_;
    /// For each buffer: whether an op has read or written it yet.
    std::vector<bool> touched_;
};

}  // namespace

runtime::Naming ClientTensors::naming() const {
    // In ggml's words, which tell the functions of a unary op apart.
    const auto op_name = [this](ir::TensorId id) {
        std::string name = ggml_op_desc(&tensors[id]);
        for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
        return name;
    };
    return {[this](ir::TensorId id) { return label(tensors[id]); }, op_name};
}

bool runs(const ggml_tensor& node) {
    return (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && computes(node) &&
           std::ranges::find(node.ne, 0) == std::end(node.ne);
}

LoweredGraph lower(const ggml_cgraph& graph, const Arenas* arenas) {
    return Lowering(graph, arenas).run();
}

}  // namespace tenon::abi
