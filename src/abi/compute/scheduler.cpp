#include "abi/compute/scheduler.h"

#include <algorithm>
#include <utility>

#include "abi/compute/allocation_files.h"

namespace tenon::abi {

void GraphCopy::assign(const ggml_cgraph& original) {
    if (&original == &graph_) return;
    tensors_.assign(original.nodes, original.nodes + original.n_nodes);
    tensors_.insert(tensors_.end(), original.leafs, original.leafs + original.n_leafs);
    graph_.n_nodes = original.n_nodes;
    graph_.n_leafs = original.n_leafs;
    graph_.nodes = tensors_.data();
    graph_.leafs = tensors_.data() + original.n_nodes;
}

Scheduler::Scheduler(std::vector<ggml_backend_t> backends, std::vector<ggml_backend_buffer_type_t> bufts)
    : backends_(std::move(backends)), bufts_(std::move(bufts)), arena_(bufts_.front()) {}

int Scheduler::index_of(ggml_backend_t backend) const {
    const auto found = std::ranges::find(backends_, backend);
    require(found != backends_.end(), "this back end is not one of the scheduler's {}", backends_.size());
    return static_cast<int>(found - backends_.begin());
}

void Scheduler::prefer(const ggml_tensor& node, ggml_backend_t backend) {
    preferences_[&node] = static_cast<int16_t>(index_of(backend));
}

ggml_backend_t Scheduler::backend_of(const ggml_tensor& tensor) const {
    const ir::TensorId id = current_.tensors.find(&tensor);
    if (id != ir::none && writer_of_tensor_[id] != ir::none) return backends_[writer_of_tensor_[id]];
    if (const auto preferred = preferences_.find(&tensor); preferred != preferences_.end()) {
        return backends_[preferred->second];
    }
    if (id == ir::none) return nullptr;
    return tensor.view_src != nullptr ? backend_of(*tensor.view_src) : backends_.back();
}

void Scheduler::observe(ggml_backend_sched_eval_callback callback, void* user_data) {
    observer_ = callback;
    observer_data_ = user_data;
}

void Scheduler::split(const ggml_cgraph& graph) {
    allocation_.reset();
    arena_.vacate();
    current_ = lower(graph, arena_.buffer());
    copy_.assign(graph);
    writer_of_tensor_.assign(current_.tensors.size(), ir::none);
    if (!preferences_.empty()) {
        for (ir::Op& op : current_.program.ops) {
            const auto preferred = preferences_.find(&current_.tensors[op.output]);
            if (preferred != preferences_.end()) op.device = preferred->second;
        }
    }
    place(current_, backends_);
    for (const ir::Op& op : current_.program.ops) writer_of_tensor_[op.output] = op.device;
    segment_count_ = runtime::count_segments(current_.program.ops);
}

int64_t Scheduler::measure(const ggml_cgraph& graph) {
    split(graph);
    return plan(current_, backends_, may_fuse(), 0);
}

void Scheduler::reserve(const ggml_cgraph& graph) {
    const int64_t bytes = measure(graph);
    // Before the arena grows, since a plan that cannot be met is the one that users most want to see.
    map_if_asked(graph, current_, arena_);
    arena_.reserve(bytes);
    arena_.bind(current_);
    reserve_workspaces(current_, backends_);
    reset();
}

void Scheduler::allocate(const ggml_cgraph& graph) {
    split(graph);
    const int64_t bytes = plan(current_, backends_, may_fuse(), arena_.size());
    map_if_asked(graph, current_, arena_);
    arena_.house(current_, bytes);
    allocation_ = Allocation{Snapshot(graph, current_), devices_of(backends_), may_fuse(), std::nullopt};
}

ggml_status Scheduler::compute(const ggml_cgraph& graph) {
    if (!allocation_ || (allocation_->fused && !may_fuse()) || allocation_->devices != devices_of(backends_) ||
        !allocation_->snapshot.matches(graph)) {
        allocate(graph);
    }
    if (observer_ != nullptr) return compute_observed(graph);
    if (!allocation_->loaded) allocation_->loaded = load(current_, current_.program.ops, backends_);
    return run(*allocation_->loaded, current_, backends_);
}

ggml_status Scheduler::compute_observed(const ggml_cgraph& graph) {
    std::span<const ir::Op> remaining = current_.program.ops;
    size_t pending = 0;
    const auto run_pending = [&] {
        const std::span<const ir::Op> ops = remaining.first(pending);
        remaining = remaining.subspan(std::exchange(pending, 0));
        return run(load(current_, ops, backends_), current_, backends_);
    };
    for (ggml_tensor* node : nodes_of(graph)) {
        if (runs(*node)) ++pending;
        if (!observer_(node, true, observer_data_)) continue;
        if (const ggml_status status = run_pending(); status != GGML_STATUS_SUCCESS) return status;
        // As in ggml, an observer that has seen enough ends the run without making it a failure.
        if (!observer_(node, false, observer_data_)) return GGML_STATUS_SUCCESS;
    }
    return run_pending();
}

void Scheduler::reset() {
    allocation_.reset();
    arena_.vacate();
    current_ = LoweredGraph();
    preferences_.clear();
}

}  // namespace tenon::abi
