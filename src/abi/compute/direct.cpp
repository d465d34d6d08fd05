// Computing graphs that the client has already given memory.

#include <algorithm>
#include <list>

#include "abi/compute/arena.h"
#include "abi/compute/execution.h"
#include "abi/compute/snapshot.h"
#include "abi/graph.h"
#include "abi/release.h"
#include "abi/tensor.h"
#include "ggml-cpu.h"

namespace tenon::abi {
namespace {

/// Lowers a graph so that all that the client can read stays where it is.
LoweredGraph lower_in_place(const ggml_cgraph& graph) {
    // A scheduler may have allocated the graph, and given some intermediates no bytes. Then they are planned anew.
    const auto nodes = nodes_of(graph);
    const auto elided = std::ranges::find_if(nodes, [](ggml_tensor* node) { return is_elided(*node) && runs(*node); });
    LoweredGraph lowered = lower(graph, elided != nodes.end() ? (*elided)->buffer->arenas : nullptr);
    for (size_t id = 0; id < lowered.owners.size(); ++id) {
        ir::Buffer& buffer = lowered.program.buffers[id];
        const ggml_tensor* owner = lowered.owners[id];
        if (!buffer.planned() || (buffer.storage == ir::Storage::transient && owner->data != nullptr)) continue;
        buffer.storage = ir::Storage::external;
        lowered.homes[id] = owner->buffer != nullptr ? owner->buffer->buft->kind : &device::host_memory();
        lowered.addresses[id] = is_elided(*owner) ? nullptr : static_cast<std::byte*>(owner->data);
    }
    return lowered;
}

}  // namespace

/// Keeps the Programs of a back end's most recent graphs, and the scratch memory that they share.
class DirectRunner {
public:
    explicit DirectRunner(ggml_backend_t backend) : backend_(backend), scratch_({&backend->device->buft, 1}) {}

    ggml_status compute(const ggml_cgraph& graph, Wait wait) {
        const Backends backends(&backend_, 1);
        const auto cached = std::ranges::find_if(recent_, [&](const Compiled& known) {
            return known.use_ref == backend_->use_ref && known.snapshot.matches(graph);
        });
        if (cached != recent_.end()) {
            recent_.splice(recent_.begin(), recent_, cached);
        } else {
            compile(graph, backends);
        }
        Compiled& compiled = recent_.front();
        return compiled.execution.run(compiled.lowered, compiled.lowered.program.ops, backends, wait);
    }

private:
    static constexpr size_t programs_kept = 8;

    struct Compiled {
        LoweredGraph lowered;
        Execution execution;
        Snapshot snapshot;
        bool use_ref;
    };

    void compile(const ggml_cgraph& graph, Backends backends) {
        LoweredGraph lowered = lower_in_place(graph);
        place(lowered, backends);
        form_steps(lowered, backends, true);
        const Sizes sizes = plan_memory(lowered, scratch_.sizes());
        if (sizes[0] > scratch_.sizes()[0]) recent_.clear();
        scratch_.reserve(sizes);
        scratch_.bind(lowered);
        Snapshot snapshot(graph, lowered);
        recent_.push_front({std::move(lowered), Execution(), std::move(snapshot), backend_->use_ref});
        if (recent_.size() > programs_kept) recent_.pop_back();
    }

    ggml_backend_t backend_;
    Arenas scratch_;
    std::list<Compiled> recent_;
};

namespace {

ggml_status compute(ggml_backend& backend, const ggml_cgraph* graph, Wait wait = Wait::yes) {
    if (!backend.direct) backend.direct = std::make_shared<DirectRunner>(&backend);
    return backend.direct->compute(deref(graph, "the graph"), wait);
}

ggml_cplan default_plan(int threads, ggml_threadpool* pool) {
    ggml_cplan plan{};
    plan.threadpool = pool;
    plan.n_threads = threads > 0 ? threads : pool != nullptr ? pool->n_threads : available_cpus();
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
    // Older releases had a smaller struct, which this one would overrun.
    guard([] { require_client_since({0, 9, 7}, "ggml_graph_plan"); });
    return default_plan(n_threads, threadpool);
}

ggml_status ggml_graph_compute(ggml_cgraph* cgraph, ggml_cplan* cplan) {
    return guard_status([&] { return compute_on_cpu(cgraph, deref(cplan, "the plan")); });
}

ggml_status ggml_graph_compute_with_ctx(ggml_context* /*ctx*/, ggml_cgraph* cgraph, int n_threads) {
    ggml_cplan plan = default_plan(n_threads, nullptr);
    return ggml_graph_compute(cgraph, &plan);
}
