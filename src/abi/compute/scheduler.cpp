#include "abi/compute/scheduler.h"

#include <algorithm>
#include <utility>

#include "abi/compute/across_devices.h"
#include "abi/compute/allocation_files.h"
#include "abi/tensor.h"

namespace tenon::abi {
namespace {

/// Inputs, and copies between devices, need host memory even if no back end computes there.
std::vector<ggml_backend_buffer_type_t> with_host_memory(std::vector<ggml_backend_buffer_type_t> bufts) {
    const auto is_host = [](ggml_backend_buffer_type_t buft) { return deref(buft, "a buffer type").kind->is_host(); };
    if (std::ranges::none_of(bufts, is_host)) bufts.push_back(cpu_device_handle()->buft);
    return bufts;
}

}  // namespace

void GraphCopy::assign(const ggml_cgraph& original) {
    if (&original != &graph_) {
        nodes_.assign(original.nodes, original.nodes + original.n_nodes);
        leaves_.assign(original.leafs, original.leafs + original.n_leafs);
        graph_.n_leafs = original.n_leafs;
        graph_.leafs = leaves_.data();
    }
    restore();
}

void GraphCopy::show(std::vector<ggml_tensor*> nodes) {
    shown_ = std::move(nodes);
    graph_.n_nodes = static_cast<int>(shown_.size());
    graph_.nodes = shown_.data();
}

void GraphCopy::restore() {
    graph_.n_nodes = static_cast<int>(nodes_.size());
    graph_.nodes = nodes_.data();
}

Scheduler::Scheduler(std::vector<ggml_backend_t> backends, std::vector<ggml_backend_buffer_type_t> bufts)
    : backends_(std::move(backends)), bufts_(std::move(bufts)), arenas_(with_host_memory(bufts_)) {
    for (size_t i = 0; i < backends_.size(); ++i) {
        const device::Device& device = *backends_[i]->device->device;
        require(device.can_access(*bufts_[i]->kind), "{} cannot compute in {} memory", device.name(), bufts_[i]->name);
    }
}

std::vector<size_t> Scheduler::by_backend(const Sizes& sizes) const {
    std::vector<size_t> counted = arenas_.by_type(sizes);
    counted.resize(backends_.size());
    return counted;
}

ggml_cgraph* Scheduler::scheduled_graph() {
    if (allocation_ && !current_.added.empty()) copy_.show(nodes_with_copies(*copy_.get(), current_));
    return copy_.get();
}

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
    if (id != ir::none && current_.is_added(tensor)) return backend_of(*tensor.src[0]);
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

void Scheduler::forget_graph() {
    allocation_.reset();
    arenas_.vacate();
    copy_.restore();
}

void Scheduler::split(const ggml_cgraph& graph) {
    forget_graph();
    current_ = lower(graph, &arenas_);
    copy_.assign(graph);
    writer_of_tensor_.assign(current_.tensors.size(), ir::none);
    if (!preferences_.empty()) {
        for (ir::Op& op : current_.program.ops) {
            const auto preferred = preferences_.find(&current_.tensors[op.output]);
            if (preferred != preferences_.end()) op.device = preferred->second;
        }
    }
    split_products(current_, backends_);
    place(current_, backends_);
    for (const ir::Op& op : current_.program.ops) writer_of_tensor_[current_.origins.of(op.output)] = op.device;
    segment_count_ = runtime::count_segments(current_.program.ops);
}

Sizes Scheduler::plan(const ggml_cgraph& graph, const Sizes& spare) {
    split(graph);
    form_steps(current_, backends_, may_fuse());
    connect_devices(current_, backends_, arenas_);
    if (observer_ != nullptr) keep_transferred(current_);
    return plan_memory(current_, spare);
}

std::vector<size_t> Scheduler::measure(const ggml_cgraph& graph) {
    return by_backend(plan_tightly(graph));
}

void Scheduler::reserve(const ggml_cgraph& graph) {
    const Sizes sizes = plan_tightly(graph);
    // Before the arenas grow, since a plan that cannot be met is the one that users most want to see.
    map_if_asked(graph, current_, arenas_);
    arenas_.reserve(sizes);
    arenas_.bind(current_);
    reserve_workspaces(current_, backends_);
    reset();
}

void Scheduler::allocate(const ggml_cgraph& graph) {
    const Sizes sizes = plan(graph, arenas_.sizes());
    map_if_asked(graph, current_, arenas_);
    arenas_.house(current_, sizes);
    allocation_.emplace(Allocation{Snapshot(graph, current_), devices_of(backends_), may_fuse(), Execution()});
}

ggml_status Scheduler::compute(const ggml_cgraph& graph, Wait wait) {
    if (!allocation_ || (allocation_->fused && !may_fuse()) || allocation_->devices != devices_of(backends_) ||
        !allocation_->snapshot.matches(graph)) {
        allocate(graph);
    }
    if (observer_ != nullptr) return compute_observed(graph);
    return allocation_->execution.run(current_, current_.program.ops, backends_, wait);
}

void Scheduler::synchronize() {
    if (allocation_) allocation_->execution.finish();
}

ggml_status Scheduler::compute_observed(const ggml_cgraph& graph) {
    const ir::Program& program = current_.program;
    // For each node: how many ops have run once its result is in its place.
    std::vector<size_t> ends(program.tensors.size());
    for (size_t index = 0; index < program.ops.size(); ++index) {
        const ir::TensorId output = program.ops[index].output;
        const ir::TensorId node = current_.origins.of(output);
        if (program.tensors[output].buffer == program.tensors[node].buffer) ends[node] = index + 1;
    }
    size_t done = 0;
    size_t due = 0;
    const auto run_pending = [&] {
        const std::span pending = std::span(program.ops).subspan(done, due - done);
        done = due;
        return Execution().run(current_, pending, backends_, Wait::yes);
    };
    for (ggml_tensor* node : nodes_of(graph)) {
        due = std::max(due, ends[current_.tensors.find(node)]);
        if (!observer_(node, true, observer_data_)) continue;
        if (const ggml_status status = run_pending(); status != GGML_STATUS_SUCCESS) return status;
        // As in ggml, an observer that has seen enough ends the run without making it a failure.
        if (!observer_(node, false, observer_data_)) return GGML_STATUS_SUCCESS;
    }
    return run_pending();
}

void Scheduler::reset() {
    forget_graph();
    current_ = LoweredGraph();
    preferences_.clear();
}

}  // namespace tenon::abi
