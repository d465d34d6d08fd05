#include "models/graph/runner.h"

#include <algorithm>

#include "models/library.h"

namespace tenon::models {
namespace {

std::vector<ggml_backend_ptr> open_backends(const Placement& placement, int threads) {
    std::vector<ggml_backend_ptr> backends;
    for (ggml_backend_dev_t device : placement.devices()) {
        backends.push_back(open_device(ggml_backend_dev_name(device)));
        if (const auto set = device_function<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads")) {
            set(backends.back().get(), threads);
        }
    }
    return backends;
}

void set_stop(ggml_backend_t backend, const std::function<bool()>& stop) {
    const auto set = device_function<ggml_backend_set_abort_callback_t>(ggml_backend_get_device(backend),
                                                                        "ggml_backend_set_abort_callback");
    const ggml_abort_callback poll = [](void* data) { return (*static_cast<std::function<bool()>*>(data))(); };
    if (set != nullptr) set(backend, stop ? poll : nullptr, const_cast<std::function<bool()>*>(&stop));
}

bool pipelines(const Placement& placement) {
    return placement.shares.size() > 1 && placement.split == Placement::Split::layer;
}

/// Only on the CPU has a token the same bits in any batch, so elsewhere guesses could change the text.
int64_t drafted_on(const Placement& placement, const SessionOptions& options) {
    const auto is_cpu = [](ggml_backend_dev_t device) {
        return ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
    };
    return placement.layers == 0 || std::ranges::all_of(placement.devices(), is_cpu) ? options.drafted : 0;
}

}  // namespace

GraphRunner::GraphRunner(const Weights& weights, const SessionOptions& options)
    : weights_(weights),
      batch_(options.batch),
      drafted_(drafted_on(weights.placement(), options)),
      backends_(open_backends(weights.placement(), options.threads)),
      cache_(weights, options, drafted_ > 0),
      reserved_(backends_.size()) {
    std::vector<ggml_backend_t> handles(backends_.size());
    std::ranges::transform(backends_, handles.begin(), &ggml_backend_ptr::get);
    const size_t nodes = GraphBuilder::most_nodes(weights.hyperparameters());
    scheduler_.reset(checked(
        ggml_backend_sched_new(handles.data(), nullptr, handles.size(), nodes, pipelines(weights.placement()), true)));
    reserve();
}

// A smaller graph can need more memory than a larger one, since kernels choose their scratch by shape. So the graphs
// of one token, which `prepare` falls back on, are measured too.
void GraphRunner::reserve() {
    // For each back end, the graph that needs most there.
    std::vector<std::shared_ptr<Graph>> largest(backends_.size());
    const int64_t cells = cache_.cells();
    std::vector<GraphShape> shapes{{batch_, cells, Logits::last},
                                   {batch_, cells, Logits::none},
                                   {1, cells, Logits::last},
                                   {1, cells, Logits::none}};
    if (drafted_ > 0) shapes.push_back({drafted_ + 1, cells, Logits::each});
    for (const GraphShape& shape : shapes) {
        const auto graph = std::make_shared<Graph>(GraphBuilder::build(weights_, cache_, shape));
        const std::vector<size_t> sizes = measure(*graph);
        for (size_t i = 0; i < sizes.size(); ++i) {
            if (sizes[i] <= reserved_[i]) continue;
            reserved_[i] = sizes[i];
            largest[i] = graph;
        }
    }
    for (const std::shared_ptr<Graph>& graph : largest) {
        if (!graph || weights_.backing() == Backing::measured) continue;
        checked(ggml_backend_sched_reserve(scheduler_.get(), graph->nodes), "cannot prepare to compute");
    }
}

std::vector<size_t> GraphRunner::measure(const Graph& graph) {
    std::vector<size_t> sizes(backends_.size());
    ggml_backend_sched_reserve_size(scheduler_.get(), graph.nodes, sizes.data());
    ggml_backend_sched_reset(scheduler_.get());
    return sizes;
}

MemoryUse GraphRunner::memory() const {
    const bool real = weights_.backing() == Backing::real;
    MemoryUse use;
    for (size_t i = 0; i < backends_.size(); ++i) {
        ggml_backend_t backend = backends_[i].get();
        ggml_backend_dev_t device = ggml_backend_get_device(backend);
        use.devices.push_back(
            {.device = ggml_backend_dev_name(device),
             .weights = weights_.bytes(device),
             .kv_cache = cache_.kv_bytes(device),
             .recurrent_state = cache_.state_bytes(device),
             .compute = real ? ggml_backend_sched_get_buffer_size(scheduler_.get(), backend) : reserved_[i],
             .mapped = maps_host_memory(device),
             .own_memory = has_own_memory(device)});
    }
    return use;
}

Graph GraphRunner::build_fitting(GraphShape shape, int64_t start) {
    while (true) {
        Graph graph = GraphBuilder::build(weights_, cache_, shape);
        if (std::ranges::find(fitting_, shape) != fitting_.end()) {
            ggml_backend_sched_reset(scheduler_.get());
            return graph;
        }
        if (std::ranges::equal(measure(graph), reserved_, std::less_equal())) {
            std::erase_if(fitting_, [&](const GraphShape& known) { return known.cells != shape.cells; });
            fitting_.push_back(shape);
            return graph;
        }
        if (shape.tokens > 1) {
            shape = {shape.tokens / 2, Cache::cells_for(start + shape.tokens / 2),
                     shape.logits == Logits::each ? Logits::each : Logits::none};
        } else if (shape.cells < cache_.cells()) {
            shape.cells = std::min(2 * shape.cells, cache_.cells());
        } else {
            return graph;
        }
    }
}

const Graph& GraphRunner::prepare(int64_t start, int64_t count, Logits logits) {
    const int64_t tokens = std::min(count, batch_);
    const GraphShape wanted = {tokens, Cache::cells_for(start + tokens), tokens == count ? logits : Logits::none};
    if (wanted == wanted_) return graph_;

    wanted_ = {};
    Graph next = build_fitting(wanted, start);
    checked(ggml_backend_sched_alloc_graph(scheduler_.get(), next.nodes), "cannot prepare to compute");
    graph_ = std::move(next);
    cache_.expose(graph_.shape.cells);
    // The cells of a part of a batch do not serve every start that the whole would.
    if (graph_.shape.tokens == tokens) wanted_ = wanted;
    return graph_;
}

bool GraphRunner::compute(const std::function<bool()>& stop) {
    for (const ggml_backend_ptr& backend : backends_) set_stop(backend.get(), stop);
    // The later devices can go on with this batch while the earlier ones start the next.
    const bool goes_on = graph_.logits == nullptr && pipelines(weights_.placement());
    const ggml_status status = (goes_on ? ggml_backend_sched_graph_compute_async : ggml_backend_sched_graph_compute)(
        scheduler_.get(), graph_.nodes);
    checked(status == GGML_STATUS_SUCCESS || status == GGML_STATUS_ABORTED, "cannot compute");
    return status == GGML_STATUS_SUCCESS;
}

}  // namespace tenon::models
