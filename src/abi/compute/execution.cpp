#include "abi/compute/execution.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <mutex>
#include <set>

#include "abi/ops/lower_op.h"
#include "abi/tensor.h"
#include "base/log.h"
#include "ir/ops.h"
#include "runtime/checked_run.h"
#include "runtime/registry.h"

namespace tenon::abi {
namespace {

bool is_set(const char* variable) {
    const char* const value = std::getenv(variable);
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

bool checks_values() {
    const char* const value = std::getenv("TENON_CHECK");
    return value != nullptr && is_set("TENON_CHECK") && std::string_view(value) != "plans";
}

/// In ggml's words, which tell the functions of a unary op apart.
compile::TensorLabel op_names_of(const LoweredGraph& graph) {
    return [&graph](ir::TensorId id) {
        std::string name = ggml_op_desc(&graph.tensors[graph.origins.of(id)]);
        for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
        return name;
    };
}

ggml_status status_of(device::Outcome outcome) {
    return outcome == device::Outcome::finished ? GGML_STATUS_SUCCESS : GGML_STATUS_ABORTED;
}

/// Layers are alike, so it speaks once for each device, op and types.
void show_fallback(const LoweredGraph& graph, const ir::Op& op, const device::Device& refuser, const char* taker) {
    std::string key = format("{} {} {}", refuser.name(), op.operation.id(), graph.program.tensors[op.output].type);
    for (const ir::TensorId input : op.inputs) {
        if (input != ir::none) key += format(" {}", graph.program.tensors[input].type);
    }
    static std::mutex mutex;
    static auto* const shown = new std::set<std::string>;
    if (const std::lock_guard lock(mutex); !shown->insert(key).second) return;
    log(LogLevel::warning, "{}, so {} does", compile::describe_refusal(op, refuser.name(), labels_of(graph)), taker);
}

void require_usable(const LoweredGraph& graph, ir::TensorId id, const device::Device* user) {
    if (id == ir::none) return;
    const ir::Tensor& tensor = graph.program.tensors[id];
    const ir::Storage storage = graph.program.buffers[tensor.buffer].storage;
    if (storage == ir::Storage::elided || tensor.empty()) return;
    if (graph.addresses[tensor.buffer] == nullptr) {
        fail("cannot compute: {} has no memory. Allocate the graph first.", labels_of(graph)(id));
    }
    if (user != nullptr && storage == ir::Storage::external && !user->can_access(*graph.homes[tensor.buffer])) {
        fail("{} cannot reach {}, which is in {}. A scheduler would copy it.", user->name(), labels_of(graph)(id),
             graph.homes[tensor.buffer]->name());
    }
}

void require_usable(const LoweredGraph& graph, std::span<const ir::Op> ops, compile::Devices devices) {
    for (const ir::Op& op : ops) {
        const device::Device* const user = op.transfer == ir::Transfer::no ? devices[op.device] : nullptr;
        for (const ir::TensorId input : op.inputs) require_usable(graph, input, user);
        require_usable(graph, op.output, user);
    }
}

const std::shared_ptr<device::Backend>& stream_of(const ggml_backend& backend) {
    static const auto* const reference = new std::shared_ptr<device::Backend>(runtime::reference_device().open());
    return backend.use_ref ? *reference : backend.backend;
}

/// The client's function finds its operands through the node, so if they are mirrors it gets a node of those.
void call_on_host(const LoweredGraph& graph, ir::TensorId node, int part, int parts) {
    if (graph.added.empty()) return call_custom_op(graph.tensors[node], part, parts);
    const ir::Op& op = *std::ranges::find_if(graph.program.ops, [&](const ir::Op& candidate) {
        return candidate.transfer == ir::Transfer::no && graph.origins.of(candidate.output) == node;
    });
    ggml_tensor moved = graph.tensors[node];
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
    if (wanted <= known_cpus || is_set("TENON_OVERSUBSCRIBE")) return wanted;
    const auto is_shared_call = [](const ir::Op& op) {
        return op.operation.is<ir::HostCall>() && op.operation.as<ir::HostCall>().max_parts != 1;
    };
    if (std::ranges::any_of(ops, is_shared_call)) return wanted;
    return std::min(wanted, std::max(known_cpus, available_cpus()));
}

device::RunOptions options_of(const ggml_backend& backend, const LoweredGraph& graph, std::span<const ir::Op> ops) {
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

compile::TensorLabel labels_of(const LoweredGraph& graph) {
    return [&graph](ir::TensorId id) {
        const ir::TensorId origin = graph.origins.of(id);
        const bool is_clients = origin < graph.tensors.size() - std::ssize(graph.added);
        return is_clients ? label(graph.tensors[origin]) : "scratch memory";
    };
}

void place(LoweredGraph& graph, Backends backends) {
    const std::vector<const device::Device*> devices = devices_of(backends);
    compile::place(graph.program, devices, labels_of(graph), graph.homes,
                   [&](const ir::Op& op, const device::Device& refuser) {
                       if (is_set("TENON_SHOW_FALLBACKS"))
                           show_fallback(graph, op, refuser, devices[op.device]->name());
                   });
}

void form_steps(LoweredGraph& graph, Backends backends, bool fused) {
    const std::vector<const device::Device*> devices = devices_of(backends);
    if (fused) compile::fuse(graph.program, devices);
    compile::add_scratch(graph.program, devices);
}

Sizes plan_memory(LoweredGraph& graph, const Sizes& spare) {
    Sizes sizes;
    for (int arena = 0; arena < std::ssize(spare); ++arena) {
        sizes.push_back(compile::plan_memory(graph.program, spare[arena], arena));
        if (is_set("TENON_CHECK")) compile::validate_plan(graph.program, sizes.back(), labels_of(graph), arena);
    }
    return sizes;
}

void reserve_workspaces(const LoweredGraph& graph, Backends backends) {
    const ir::Program& program = graph.program;
    for (size_t index = 0; index < program.ops.size(); index += program.ops[index].step_size) {
        if (program.ops[index].transfer != ir::Transfer::no) continue;
        const ggml_backend& backend = *backends[program.ops[index].device];
        stream_of(backend)->reserve(program, program.step_at(index), graph.addresses, backend.n_threads);
    }
}

ggml_status Execution::run(const LoweredGraph& graph, std::span<const ir::Op> ops, Backends backends, Wait wait) {
    const std::vector<const device::Device*> devices = devices_of(backends);
    std::vector<runtime::Stream> streams;
    std::vector<device::RunOptions> options;
    for (size_t i = 0; i < backends.size(); ++i) {
        streams.push_back({devices[i], stream_of(*backends[i]), backends[i]->abort_callback != nullptr});
        options.push_back(options_of(*backends[i], graph, ops));
    }
    const bool checked = checks_values();
    if (!loaded_ || streams != streams_ || checked) {
        loaded_.reset();
        require_usable(graph, ops, devices);
        if (checked) {
            return status_of(runtime::run_checked(graph.program, ops, graph.addresses, streams, options,
                                                  runtime::reference_device(),
                                                  {graph.origins, labels_of(graph), op_names_of(graph)}));
        }
        loaded_.emplace(graph.program, ops, graph.addresses, streams);
        streams_ = std::move(streams);
    }
    const device::Outcome outcome = loaded_->start(options);
    if (wait == Wait::yes) finish();
    return status_of(outcome);
}

void Execution::finish() {
    if (loaded_) loaded_->finish();
}

}  // namespace tenon::abi
