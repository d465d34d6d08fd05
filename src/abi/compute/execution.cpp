#include "abi/compute/execution.h"

#include <algorithm>

#include "abi/ops/lower_op.h"
#include "ir/ops.h"
#include "runtime/registry.h"
#include "runtime/switches.h"

namespace tenon::abi {
namespace {

const std::shared_ptr<device::Backend>& stream_of(const ggml_backend& backend) {
    static const auto* const reference = new std::shared_ptr<device::Backend>(runtime::reference_device().open());
    return backend.use_ref ? *reference : backend.backend;
}

/// The client's function finds its operands through the node, so if they are mirrors it gets a node of those.
void call_on_host(const PlannedGraph& graph, ir::TensorId node, int part, int parts) {
    if (graph.added.empty()) return call_custom_op(graph.tensors[node], part, parts);
    const ir::Op& op = *std::ranges::find_if(graph.program().ops, [&](const ir::Op& candidate) {
        return candidate.transfer == ir::Transfer::no && graph.compiled().origins.of(candidate.output) == node;
    });
    LooseTensor moved(graph.tensors[node]);
    moved.data = graph.tensors[op.output].data;
    moved.buffer = graph.tensors[op.output].buffer;
    moved.view_src = graph.tensors[op.output].view_src;
    for (int i = 0; i < ir::max_inputs; ++i) {
        if (op.inputs[i] != ir::none) moved.src[i] = &graph.tensors[op.inputs[i]];
    }
    call_custom_op(moved, part, parts);
}

/// Threads without a CPU would only hold up the others, and results do not depend on how many there are. But a custom
/// op is told the count, and its parts may wait for each other.
int threads_to_wake(const ggml_backend& backend, std::span<const ir::Op> ops) {
    const ggml_threadpool* const pool = backend.threadpool;
    const int wanted = pool != nullptr ? std::min(backend.n_threads, pool->n_threads) : backend.n_threads;
    // Workers keep their CPUs if the caller has since been pinned to one.
    const int known_cpus = std::max(backend.cpus, pool != nullptr ? pool->cpus : 0);
    if (wanted <= known_cpus || runtime::is_set("TENON_OVERSUBSCRIBE")) return wanted;
    const auto is_shared_call = [](const ir::Op& op) {
        return op.operation.is<ir::HostCall>() && op.operation.as<ir::HostCall>().max_parts != 1;
    };
    if (std::ranges::any_of(ops, is_shared_call)) return wanted;
    return std::min(wanted, std::max(known_cpus, available_cpus()));
}

device::RunOptions options_of(const ggml_backend& backend, const PlannedGraph& graph, std::span<const ir::Op> ops) {
    device::RunOptions options;
    options.threads = threads_to_wake(backend, ops);
    if (backend.threadpool != nullptr) options.pool = &backend.threadpool->pool;
    if (backend.abort_callback != nullptr) {
        options.should_stop = [&backend] { return backend.abort_callback(backend.abort_callback_data); };
    }
    options.host_call = [&graph](int function, int part, int parts) { call_on_host(graph, function, part, parts); };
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

void reserve_workspaces(const PlannedGraph& graph, Backends backends) {
    const ir::Program& program = graph.program();
    for (size_t index = 0; index < program.ops.size(); index += program.ops[index].step_size) {
        if (program.ops[index].transfer != ir::Transfer::no) continue;
        const ggml_backend& backend = *backends[program.ops[index].device];
        stream_of(backend)->reserve(program, program.step_at(index), graph.compiled().addresses, backend.n_threads);
    }
}

ggml_status run(runtime::Execution& execution, const PlannedGraph& graph, std::span<const ir::Op> ops,
                Backends backends, Wait wait) {
    const std::vector<const device::Device*> devices = devices_of(backends);
    runtime::Run run{{}, {}, graph.naming()};
    for (size_t i = 0; i < backends.size(); ++i) {
        run.streams.push_back({devices[i], stream_of(*backends[i]), backends[i]->abort_callback != nullptr});
        run.options.push_back(options_of(*backends[i], graph, ops));
    }
    const device::Outcome outcome = execution.start(graph.compiled(), ops, run);
    if (wait == Wait::yes) execution.finish();
    return outcome == device::Outcome::finished ? GGML_STATUS_SUCCESS : GGML_STATUS_ABORTED;
}

}  // namespace tenon::abi
