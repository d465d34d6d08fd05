// Computing graphs that the client has already given memory.

#include <algorithm>
#include <optional>

#include "abi/boundary.h"
#include "abi/compute/allocation_files.h"
#include "abi/compute/arena.h"
#include "abi/compute/execution.h"
#include "abi/compute/run_record.h"
#include "abi/compute/snapshot.h"
#include "abi/graph.h"
#include "abi/release.h"
#include "abi/tensor.h"
#include "ggml-cpu.h"

namespace tenon::abi {
namespace {

/// Lowers a graph so that all that the client can read stays where it is.
LoweredGraph lower_in_place(const ggml_cgraph& graph) {
    // An allocator or a scheduler may have given some intermediates no bytes. Then they are planned anew.
    const auto nodes = nodes_of(graph);
    const auto elided = std::ranges::find_if(nodes, [](ggml_tensor* node) { return is_elided(*node) && runs(*node); });
    LoweredGraph lowered = lower(graph, elided != nodes.end() ? (*elided)->buffer->arenas : nullptr);
    runtime::BoundProgram& source = lowered.source;
    for (size_t id = 0; id < source.program.buffers.size(); ++id) {
        ir::Buffer& buffer = source.program.buffers[id];
        const ggml_tensor* owner = lowered.client.owners[id];
        if (!buffer.planned() || (buffer.storage == ir::Storage::transient && owner->data != nullptr)) continue;
        buffer.storage = ir::Storage::external;
        source.homes[id] = owner->buffer != nullptr ? owner->buffer->buft->kind : &device::host_memory();
        source.addresses[id] = is_elided(*owner) ? nullptr : static_cast<std::byte*>(owner->data);
        if (owner->buffer != nullptr) source.allocations[id].serial = owner->buffer->memory->serial;
    }
    return lowered;
}

/// Those in which an allocator has placed the graph, or null.
const Arenas* arenas_of(const ggml_cgraph& graph) {
    const auto nodes = nodes_of(graph);
    const auto planned = std::ranges::find_if(nodes, [](ggml_tensor* node) { return planned_arena(*node) != nullptr; });
    return planned != nodes.end() ? (*planned)->buffer->arenas : nullptr;
}

/// The Program that an allocator has made of the graph for the CPU, if the graph is still the same.
const PlannedGraph* compiled_by_allocator(const ggml_cgraph& graph) {
    const Arenas* const arenas = arenas_of(graph);
    return arenas != nullptr && arenas->offers_to_cpu(graph) ? arenas->tenant() : nullptr;
}

}  // namespace

/// Keeps the Programs of a back end's most recent graphs, and the scratch memory that they share.
class DirectRunner {
public:
    explicit DirectRunner(ggml_backend_t backend) : backend_(backend), scratch_({&backend->device->buft, 1}) {}

    ggml_status compute(const ggml_cgraph& graph, Wait wait) {
        const Backends backends(&backend_, 1);
        if (backend_->device == cpu_device_handle() && !backend_->use_ref) {
            if (const PlannedGraph* const compiled = compiled_by_allocator(graph))
                return run(*compiled, backends, wait);
        }
        if (!snapshot_ || !snapshot_->matches(graph) || use_ref_ != backend_->use_ref) prepare(graph, backends);
        return run(current_, backends, wait);
    }

private:
    void prepare(const ggml_cgraph& graph, Backends backends) {
        snapshot_.reset();
        LoweredGraph lowered = lower_in_place(graph);
        const runtime::Target target{devices_of(backends), scratch_.memory().kinds()};
        auto program =
            cache_.get(std::move(lowered.source), target, scratch_.memory().sizes(), lowered.client.naming());
        // Work that is still queued may be using the scratch memory that growing would free.
        if (!scratch_.memory().can_hold(program->compiled.sizes)) backend_->backend->wait(backend_->backend->record());
        current_ = {std::move(lowered.client), std::move(program), target.arenas};
        scratch_.reserve(current_);
        use_ref_ = backend_->use_ref;
        snapshot_.emplace(graph, current_.tensors);
    }

    ggml_backend_t backend_;
    Arenas scratch_;
    runtime::ProgramCache cache_;
    PlannedGraph current_;
    /// What `current_` was made from.
    std::optional<Snapshot> snapshot_;
    bool use_ref_ = false;
};

namespace {

ggml_status compute(ggml_backend& backend, const ggml_cgraph* graph, Wait wait = Wait::yes) {
    require(backend.members.empty(), "{} computes only through a scheduler", backend.device->device->name());
    if (!backend.direct) backend.direct = std::make_shared<DirectRunner>(&backend);
    const ggml_status status = backend.direct->compute(deref(graph, "the graph"), wait);
    if (map_folder() != nullptr) {
        const Arenas* const arenas = arenas_of(*graph);
        record_run(*graph,
                   arenas != nullptr && arenas->tenant() != nullptr ? arenas->tenant()->map_number : std::nullopt);
    }
    return status;
}

ggml_cplan default_plan(int threads, ggml_threadpool* pool) {
    ggml_cplan plan{};
    plan.threadpool = pool;
    plan.n_threads = threads > 0 ? threads : pool != nullptr ? pool->n_threads : default_threads();
    return plan;
}

/// The functions of ggml-cpu.h name no back end, so each calling thread has one for them.
ggml_status compute_on_cpu(const ggml_cgraph* graph, const ggml_cplan& plan) {
    thread_local std::unique_ptr<ggml_backend> idle;
    // Taken out while in use, in case a custom op computes a graph of its own.
    std::unique_ptr<ggml_backend> backend = idle ? std::move(idle) : open_backend(cpu_device_handle());
    backend->n_threads = plan.n_threads;
    backend->threadpool = plan.threadpool;
    backend->abort_callback = plan.abort_callback;
    backend->abort_callback_data = plan.abort_callback_data;
    backend->use_ref = plan.use_ref;
    const ggml_status status = compute(*backend, graph);
    idle = std::move(backend);
    return status;
}

}  // namespace
}  // namespace tenon::abi

using namespace tenon::abi;

ggml_status ggml_backend_graph_compute(ggml_backend_t backend, ggml_cgraph* cgraph) {
    return guard_status([&] { return compute(deref(backend, "the back end"), cgraph); });
}

ggml_status ggml_backend_graph_compute_async(ggml_backend_t backend, ggml_cgraph* cgraph) {
    return guard_status([&] { return compute(deref(backend, "the back end"), cgraph, Wait::no); });
}

// Programs are cached by content, so a plan needs only to say which nodes it covers.
ggml_backend_graph_plan_t ggml_backend_graph_plan_create(ggml_backend_t /*backend*/, ggml_cgraph* cgraph) {
    return guard_reporting<ggml_cgraph*>(nullptr, [&] { return new ggml_cgraph(deref(cgraph, "the graph")); });
}

void ggml_backend_graph_plan_free(ggml_backend_t /*backend*/, ggml_backend_graph_plan_t plan) {
    delete static_cast<ggml_cgraph*>(plan);
}

ggml_status ggml_backend_graph_plan_compute(ggml_backend_t backend, ggml_backend_graph_plan_t plan) {
    return ggml_backend_graph_compute(backend, static_cast<ggml_cgraph*>(plan));
}

ggml_cplan ggml_graph_plan(const ggml_cgraph* /*cgraph*/, int n_threads, ggml_threadpool* threadpool) {
    // This struct would overrun a shorter one.
    guard([] { require_client_has(tenon::releases::longer_plan, "ggml_graph_plan"); });
    return default_plan(n_threads, threadpool);
}

ggml_status ggml_graph_compute(ggml_cgraph* cgraph, ggml_cplan* cplan) {
    return guard_status([&] { return compute_on_cpu(cgraph, deref(cplan, "the plan")); });
}

ggml_status ggml_graph_compute_with_ctx(ggml_context* /*ctx*/, ggml_cgraph* cgraph, int n_threads) {
    ggml_cplan plan = default_plan(n_threads, nullptr);
    return ggml_graph_compute(cgraph, &plan);
}
