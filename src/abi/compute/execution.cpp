#include "abi/compute/execution.h"

#include "abi/ops/lower_op.h"
#include "abi/tensor.h"
#include "compile/compile.h"
#include "runtime/registry.h"

namespace tenon::abi {
namespace {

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
    compile::place(graph.program, devices_of(backends), [&](ir::TensorId id) { return label(graph.tensors[id]); });
}

int64_t plan(LoweredGraph& graph, Backends backends, bool fused, int64_t spare) {
    const std::vector<const device::Device*> devices = devices_of(backends);
    if (fused) compile::fuse(graph.program, devices);
    compile::add_scratch(graph.program, devices);
    return compile::plan_memory(graph.program, spare);
}

runtime::LoadedProgram load(const LoweredGraph& graph, std::span<const ir::Op> ops, Backends backends) {
    for (const ir::Op& op : ops) {
        for (const ir::TensorId input : op.inputs) require_memory(graph, input);
        require_memory(graph, op.output);
    }
    std::vector<device::Backend*> streams;
    for (const ggml_backend* backend : backends) {
        streams.push_back(backend->use_ref ? &reference_backend() : backend->backend.get());
    }
    return {graph.program, ops, graph.addresses, streams};
}

ggml_status run(const runtime::LoadedProgram& loaded, const LoweredGraph& graph, Backends backends) {
    std::vector<device::RunOptions> options;
    for (const ggml_backend* backend : backends) options.push_back(options_of(*backend, graph));
    return loaded.run(options) == device::Outcome::finished ? GGML_STATUS_SUCCESS : GGML_STATUS_ABORTED;
}

}  // namespace tenon::abi
