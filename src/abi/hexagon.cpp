#include "abi/boundary.h"
#include "abi/compute/arena.h"
#include "abi/graph.h"
#include "abi/tensor.h"
#include "ggml-hexagon.h"
#include "runtime/decoder.h"
#include "tenon.h"

namespace tenon::abi {
namespace {

device::SteppingBackend& stepping_backend(ggml_backend_t backend) {
    require(ggml_backend_is_hexagon(backend), "{} is not a Hexagon back end", ggml_backend_name(backend));
    return static_cast<device::SteppingBackend&>(*backend->backend);
}

void require_support(const LoweredGraph& lowered, const device::Device& device) {
    const ir::Program& program = lowered.source.program;
    for (const ir::Op& op : program.ops) {
        if (device.supports(op.operation, program.inputs_of(op), program.tensors[op.output])) continue;
        const ggml_tensor& node = lowered.client.tensors[op.output];
        std::string sources;
        for (const ggml_tensor* source : node.src) {
            if (source != nullptr) sources += (sources.empty() ? " from " : ", ") + label(*source);
        }
        fail("{}: {} cannot compute {}{}", ggml_op_desc(&node), device.name(), label(node), sources);
    }
}

runtime::Origin origin_of(const ggml_tensor& tensor, const device::Device& device) {
    // A scheduler or a graph allocator will use its arena for something else.
    const bool stays = tensor.data != nullptr && tensor.buffer != nullptr && planned_arena(tensor) == nullptr &&
                       device.can_access(*tensor.buffer->buft->kind);
    return {std::string(name_of(tensor)),
            label(tensor),
            (tensor.flags & GGML_TENSOR_FLAG_INPUT) != 0,
            static_cast<std::byte*>(tensor.data),
            stays,
            tensor.data != nullptr && !is_elided(tensor) &&
                (tensor.buffer == nullptr || tensor.buffer->buft->kind->is_host())};
}

/// Whatever memory the client gave to the nodes is set aside, so that it does not matter how the graph was allocated.
runtime::TokenGraph lower_for_steps(const ggml_cgraph& graph, const ggml_tensor* logits, const device::Device& device) {
    require(graph.n_nodes > 0, "the graph is empty");
    if (logits == nullptr) logits = nodes_of(graph).back();
    LoweredGraph lowered = lower(graph, nullptr);
    require_support(lowered, device);
    const TensorIndex& tensors = lowered.client.tensors;
    runtime::TokenGraph result{std::move(lowered.source.program), {}, tensors.find(logits)};
    ir::Program& program = result.program;

    program.buffers.clear();
    for (ir::TensorId id = 0; id < tensors.size(); ++id) {
        const ggml_tensor& source = tensors[id];
        ir::Tensor& tensor = program.tensors[id];
        if (source.view_src != nullptr) {
            const ir::Tensor& whole = program.tensors[tensors.find(source.view_src)];
            tensor.buffer = whole.buffer;
            tensor.offset = whole.offset + static_cast<int64_t>(source.view_offs);
            continue;
        }
        tensor.buffer = static_cast<ir::BufferId>(program.buffers.size());
        tensor.offset = 0;
        program.buffers.push_back({tensor.extent(), ir::Storage::external});
        result.origins.push_back(origin_of(source, device));
    }

    bool makes_logits = false;
    for (const ir::Op& op : program.ops) {
        const ir::BufferId buffer = program.tensors[op.output].buffer;
        if (tensors[op.output].view_src == nullptr) program.buffers[buffer].storage = ir::Storage::transient;
        makes_logits |= result.logits != ir::none && buffer == program.tensors[result.logits].buffer;
    }
    require(makes_logits, "the graph does not compute the logits {}", label(*logits));
    require(logits->type == GGML_TYPE_F32 && layout_of(*logits).is_dense(), "the logits {} are not contiguous f32",
            label(*logits));
    return result;
}

}  // namespace
}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

ggml_backend_reg_t ggml_backend_hexagon_reg() {
    return guard([] { return hexagon_device_handle() != nullptr ? hexagon_device_handle()->reg : nullptr; });
}

ggml_backend_t ggml_backend_hexagon_init() {
    return guard_reporting<ggml_backend_t>(nullptr, [] {
        require(hexagon_device_handle() != nullptr,
                "there is no Hexagon DSP. It needs libcdsprpc.so, and libtenon_skel.so beside Tenon's libraries; "
                "TENON_HEXAGON_EMULATOR=1 emulates one.");
        return open_backend(hexagon_device_handle()).release();
    });
}

bool ggml_backend_is_hexagon(ggml_backend_t backend) {
    return backend != nullptr && !is_plugins(backend) && backend->device == hexagon_device_handle();
}

int ggml_backend_hexagon_qwen35_compile(ggml_backend_t backend, ggml_cgraph* cgraph, ggml_tensor* logits_tensor) {
    return guard_reporting(-1, [&] {
        device::SteppingBackend& stream = stepping_backend(backend);
        const device::Device& device = *backend->device->device;
        runtime::TokenGraph graph = lower_for_steps(deref(cgraph, "the graph"), logits_tensor, device);
        backend->decoder = std::make_shared<runtime::Decoder>(std::move(graph), device, stream);
        return 0;
    });
}

int ggml_backend_hexagon_qwen35_step(ggml_backend_t backend, uint32_t input_token_id, int32_t position,
                                     float* logits_out, size_t n_logits) {
    return guard_reporting(-1, [&] {
        stepping_backend(backend);
        require(backend->decoder != nullptr, "there is no graph to step: compile one first");
        backend->decoder->step(input_token_id, position, {&deref(logits_out, "the place for the logits"), n_logits});
        return 0;
    });
}

bool tenon_hexagon_traffic(ggml_backend_t backend, tenon_traffic* traffic) {
    return guard_reporting(false, [&] {
        const device::Traffic sent = stepping_backend(backend).traffic();
        deref(traffic, "the place for the counts") = {sent.messages, sent.bytes, sent.buffers_registered};
        return true;
    });
}
