#include <algorithm>

#include "abi/boundary.h"
#include "abi/compute/run_record.h"
#include "abi/compute/scheduler.h"
#include "abi/tensor.h"

using namespace tenon;
using namespace tenon::abi;

struct ggml_backend_sched : Scheduler {
    using Scheduler::Scheduler;
};

namespace {

Scheduler& scheduler(ggml_backend_sched_t sched) {
    return deref(sched, "the scheduler");
}

}  // namespace

ggml_backend_sched_t ggml_backend_sched_new(ggml_backend_t* backends, ggml_backend_buffer_type_t* bufts, int n_backends,
                                            size_t /*graph_size*/, bool parallel, bool op_offload) {
    return guard([&] {
        require(backends != nullptr && n_backends > 0, "a scheduler needs at least one back end");
        std::vector<ggml_backend_t> own;
        std::vector<ggml_backend_buffer_type_t> types;
        for (int i = 0; i < n_backends; ++i) {
            own.push_back(&deref(backends[i], "a back end"));
            types.push_back(bufts != nullptr ? companion(bufts[i]) : own.back()->device->buft);
        }
        return new ggml_backend_sched(std::move(own), std::move(types), op_offload, parallel);
    });
}

void ggml_backend_sched_free(ggml_backend_sched_t sched) {
    update_run_record();
    delete sched;
}

void ggml_backend_sched_reserve_size(ggml_backend_sched_t sched, ggml_cgraph* measure_graph, size_t* sizes) {
    guard([&] {
        scheduler(sched).reset();
        std::ranges::copy(sched->measure(deref(measure_graph, "the graph")), &deref(sizes, "the list of sizes"));
    });
}

bool ggml_backend_sched_reserve(ggml_backend_sched_t sched, ggml_cgraph* measure_graph) {
    return guard_reporting(false, [&] {
        scheduler(sched).reserve(deref(measure_graph, "the graph"));
        return true;
    });
}

int ggml_backend_sched_get_n_backends(ggml_backend_sched_t sched) {
    return guard([&] { return static_cast<int>(scheduler(sched).backends().size()); });
}

ggml_backend_t ggml_backend_sched_get_backend(ggml_backend_sched_t sched, int i) {
    return guard([&] {
        const Backends backends = scheduler(sched).backends();
        require(i >= 0 && i < std::ssize(backends), "the scheduler has {} back ends, so none is {}", backends.size(),
                i);
        return shown(backends[i]);
    });
}

int ggml_backend_sched_get_n_splits(ggml_backend_sched_t sched) {
    return guard([&] { return scheduler(sched).segment_count(); });
}

int ggml_backend_sched_get_n_copies(ggml_backend_sched_t /*sched*/) {
    return 1;
}

ggml_cgraph* ggml_backend_sched_get_graph_copy(ggml_backend_sched_t sched) {
    return guard([&] { return scheduler(sched).scheduled_graph(); });
}

ggml_backend_buffer_type_t ggml_backend_sched_get_buffer_type(ggml_backend_sched_t sched, ggml_backend_t backend) {
    return guard([&] { return shown(scheduler(sched).buffer_type(sched->index_of(backend))); });
}

size_t ggml_backend_sched_get_buffer_size(ggml_backend_sched_t sched, ggml_backend_t backend) {
    return guard([&] { return scheduler(sched).buffer_sizes()[sched->index_of(backend)]; });
}

void ggml_backend_sched_set_tensor_backend(ggml_backend_sched_t sched, ggml_tensor* node, ggml_backend_t backend) {
    guard([&] { scheduler(sched).prefer(deref(node, "the tensor"), backend); });
}

ggml_backend_t ggml_backend_sched_get_tensor_backend(ggml_backend_sched_t sched, ggml_tensor* node) {
    return guard([&] { return shown(scheduler(sched).backend_of(deref(node, "the tensor"))); });
}

void ggml_backend_sched_split_graph(ggml_backend_sched_t sched, ggml_cgraph* graph) {
    guard([&] { scheduler(sched).split(deref(graph, "the graph")); });
}

bool ggml_backend_sched_alloc_graph(ggml_backend_sched_t sched, ggml_cgraph* graph) {
    return guard_reporting(false, [&] {
        scheduler(sched).allocate(deref(graph, "the graph"));
        return true;
    });
}

ggml_status ggml_backend_sched_graph_compute(ggml_backend_sched_t sched, ggml_cgraph* graph) {
    return guard_status([&] { return scheduler(sched).compute(deref(graph, "the graph"), Wait::yes); });
}

ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t sched, ggml_cgraph* graph) {
    return guard_status([&] { return scheduler(sched).compute(deref(graph, "the graph"), Wait::no); });
}

void ggml_backend_sched_synchronize(ggml_backend_sched_t sched) {
    guard([&] { scheduler(sched).synchronize(); });
}

void ggml_backend_sched_reset(ggml_backend_sched_t sched) {
    guard([&] { scheduler(sched).reset(); });
}

void ggml_backend_sched_set_eval_callback(ggml_backend_sched_t sched, ggml_backend_sched_eval_callback callback,
                                          void* user_data) {
    guard([&] { scheduler(sched).observe(callback, user_data); });
}

void ggml_backend_sched_set_realloc_callback(ggml_backend_sched_t sched, ggml_backend_sched_realloc_callback callback,
                                             void* user_data) {
    guard([&] {
        const auto report = [=](ggml_cgraph& graph, bool resized) {
            callback(sched, &graph, false, resized, user_data);
        };
        scheduler(sched).report_growth(callback != nullptr ? Scheduler::GrowthReport(report) : nullptr);
    });
}

// The callback may take over the copying of weights to a device for one graph. Here they are transfers of the Program.
void ggml_backend_sched_set_copy_callback(ggml_backend_sched_t /*sched*/, ggml_backend_sched_copy_callback /*callback*/,
                                          void* /*user_data*/) {}
