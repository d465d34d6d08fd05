#include "abi/compute/execution.h"

#include <cstdlib>

#include "abi/ops/lower_op.h"
#include "abi/tensor.h"
#include "compile/compile.h"
#include "runtime/registry.h"

namespace tenon::abi {
namespace {

bool checks_enabled() {
    const char* const value = std::getenv("TENON_CHECK");
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

compile::TensorLabel labels_of(const LoweredGraph& graph) {
    return
        [&graph](ir::TensorId id) { return id < graph.tensors.size() ? label(graph.tensors[id]) : "scratch memory"; };
}

void require_memory(const LoweredGraph& graph, ir::TensorId id) {
    if (id == ir::none) return;
    const ir::Tensor& tensor = graph.program.tensors[id];
    if (graph.addresses[tensor.buffer] != nullptr || tensor.empty()) return;
    if (graph.program.buffers[tensor.buffer].storage == ir::Storage::elided) return;
    fail("cannot compute: {} has no memory. Allocate the graph first.", label(graph.tensors[id]));
}

device::Backend& reference_backend() {
    static device::Backend* const backend = runtime::reference_device().open().release();
    return *backend;
}

device::Backend& stream_of(const ggml_backend& backend) {
    return backend.use_ref ? reference_backend() : *backend.backend;
}

/// Planned tensors are to lie in the first back end's memory.
std::vector<const device::MemoryKind*> find_homes(const LoweredGraph& graph, Backends backends) {
    std::vector<const device::MemoryKind*> homes(graph.tensors.size(), backends.front()->device->buft->kind);
    for (ir::TensorId id = 0; id < graph.tensors.size(); ++id) {
        if (graph.program.buffers[graph.program.tensors[id].buffer].planned()) continue;
        const ggml_backend_buffer* buffer = buffer_of(graph.tensors[id]);
        homes[id] = buffer != nullptr ? buffer->buft->kind : &device::host_memory();
    }
    return homes;
}

device::RunOptions options_of(const ggml_backend& backend, const LoweredGraph& graph) {
    device::RunOptions options;
    options.threads = backend.n_threads;
    if (backend.threadpool != nullptr) {
        options.pool = &backend.threadpool->pool;
        options.threads = std::min(options.threads, backend.threadpool->n_threads);
    }
    if (backend.abort_callback != nullptr) {
        options.should_stop = [&backend] { return backend.abort_callback(backend.abort_callback_data); };
    }
    options.host_call = [&graph](int function, int part, int parts) {
        call_custom_op(graph.tensors[function], part, parts);
    };
    return options;
}

}  // namespace

std::vector<const device::Device*> devices_of(Backends backends) {
    std::vector<const device::Device*> devices;
    for (const ggml_backend* backend : backends) {
        devices.push_back(backend->use_ref ? &runtime::reference_device() : backend->device->device);
    }
    return devices;
}

void place(LoweredGraph& graph, Backends backends) {
    compile::place(graph.program, devices_of(backends), labels_of(graph), find_homes(graph, backends));
}

int64_t plan(LoweredGraph& graph, Backends backends, bool fused, int64_t spare) {
    const std::vector<const device::Device*> devices = devices_of(backends);
    if (fused) compile::fuse(graph.program, devices);
    compile::add_scratch(graph.program, devices);
    return plan_memory(graph, spare);
}

int64_t plan_memory(LoweredGraph& graph, int64_t spare) {
    const int64_t bytes = compile::plan_memory(graph.program, spare);
    if (checks_enabled()) compile::validate_plan(graph.program, bytes, labels_of(graph));
    return bytes;
}

void reserve_workspaces(const LoweredGraph& graph, Backends backends) {
    const ir::Program& program = graph.program;
    for (size_t index = 0; index < program.ops.size(); index += program.ops[index].step_size) {
        const ggml_backend& backend = *backends[program.ops[index].device];
        stream_of(backend).reserve(program, program.step_at(index), graph.addresses, backend.n_threads);
    }
}

runtime::LoadedProgram load(const LoweredGraph& graph, std::span<const ir::Op> ops, Backends backends) {
    for (const ir::Op& op : ops) {
        for (const ir::TensorId input : op.inputs) require_memory(graph, input);
        require_memory(graph, op.output);
    }
    std::vector<device::Backend*> streams;
    for (const ggml_backend* backend : backends) streams.push_back(&stream_of(*backend));
    return {graph.program, ops, graph.addresses, streams};
}

ggml_status run(const runtime::LoadedProgram& loaded, const LoweredGraph& graph, Backends backends) {
    std::vector<device::RunOptions> options;
    for (const ggml_backend* backend : backends) options.push_back(options_of(*backend, graph));
    return loaded.run(options) == device::Outcome::finished ? GGML_STATUS_SUCCESS : GGML_STATUS_ABORTED;
}

}  // namespace tenon::abi
