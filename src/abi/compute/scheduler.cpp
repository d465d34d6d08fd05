#include "abi/compute/scheduler.h"

#include <algorithm>
#include <utility>

#include "abi/compute/allocation_files.h"
#include "abi/compute/run_record.h"
#include "abi/tensor.h"
#include "base/log.h"
#include "device/sharded_memory.h"

namespace tenon::abi {
namespace {

/// One for each back end that computes. Inputs, and copies between devices, need host memory even if none does there.
std::vector<ggml_backend_buffer_type_t> arena_types(Backends backends,
                                                    std::span<const ggml_backend_buffer_type_t> given) {
    std::vector<ggml_backend_buffer_type_t> bufts;
    for (size_t i = 0; i < backends.size(); ++i) {
        if (backends[i]->members.empty()) bufts.push_back(given[i]);
        for (const auto& member : backends[i]->members) bufts.push_back(member->device->buft);
    }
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

Scheduler::Scheduler(std::vector<ggml_backend_t> backends, std::vector<ggml_backend_buffer_type_t> bufts, bool offloads,
                     bool pipelines)
    : given_(std::move(backends)),
      bufts_(std::move(bufts)),
      offloads_(offloads),
      // A plug-in's queued work refers to the graph's tensors.
      pipelines_(pipelines && !has_plugins()),
      arenas_(arena_types(given_, bufts_)) {
    for (int i = 0; i < std::ssize(given_); ++i) {
        const device::Device& device = *given_[i]->device->device;
        require(device.can_access(*bufts_[i]->kind), "{} cannot compute in {} memory", device.name(), bufts_[i]->name);
        if (given_[i]->members.empty()) backends_.push_back(given_[i]);
        for (const auto& member : given_[i]->members) backends_.push_back(member.get());
        given_index_.resize(backends_.size(), i);
    }
    for (ggml_backend_t backend : backends_) {
        if (pipelines_ || backend->device->device->is_remote()) lagging_.push_back(backend->backend);
    }
}

std::vector<size_t> Scheduler::by_backend(const Sizes& sizes) const {
    const std::vector<size_t> by_type = arenas_.by_type(sizes);
    std::vector<size_t> counted(given_.size());
    for (size_t i = 0; i < backends_.size(); ++i) counted[given_index_[i]] += by_type[i];
    return counted;
}

ggml_cgraph* Scheduler::scheduled_graph() {
    if (allocation_ && !current_.added.empty()) copy_.show(nodes_with_copies(*copy_.get(), current_));
    return copy_.get();
}

int Scheduler::index_of(ggml_backend_t backend) const {
    const auto found = std::ranges::find(given_, companion(backend));
    require(found != given_.end(), "this back end is not one of the scheduler's {}", given_.size());
    return static_cast<int>(found - given_.begin());
}

void Scheduler::prefer(const ggml_tensor& node, ggml_backend_t backend) {
    preferences_[&node] =
        static_cast<int16_t>(std::ranges::find(given_index_, index_of(backend)) - given_index_.begin());
}

ggml_backend_t Scheduler::backend_of(const ggml_tensor& tensor) const {
    const ir::TensorId id = current_.tensors.find(&tensor);
    if (id != ir::none && current_.is_added(tensor)) return backend_of(*tensor.src[0]);
    if (id != ir::none && current_.compiled().writers[id] != ir::none)
        return given_[given_index_[current_.compiled().writers[id]]];
    if (const auto preferred = preferences_.find(&tensor); preferred != preferences_.end()) {
        return given_[given_index_[preferred->second]];
    }
    if (id == ir::none) return nullptr;
    return tensor.view_src != nullptr ? backend_of(*tensor.view_src) : given_.back();
}

void Scheduler::observe(ggml_backend_sched_eval_callback callback, void* user_data) {
    observer_ = callback;
    observer_data_ = user_data;
}

runtime::Target Scheduler::target() const {
    return {devices_of(backends_), arenas_.memory().kinds(), true, observer_ != nullptr, offloads_};
}

void Scheduler::forget_graph() {
    // The next graph will use the same arenas. A device takes its work in order, but may report a failure only when
    // waited for.
    try {
        if (allocation_ && !pipelines_) current_.cached->execution.release();
    } catch (const Error& error) {
        log_line(LogLevel::error, error.what());
    }
    allocation_.reset();
    promised_.reset();
    arenas_.vacate();
    copy_.restore();
    current_ = {};
}

LoweredGraph Scheduler::lower_next(const ggml_cgraph& graph) {
    forget_graph();
    LoweredGraph lowered = lower(graph, &arenas_);
    copy_.assign(graph);
    if (preferences_.empty()) return lowered;
    for (ir::Op& op : lowered.source.program.ops) {
        const auto preferred = preferences_.find(&lowered.client.tensors[op.output]);
        if (preferred != preferences_.end()) op.device = preferred->second;
    }
    return lowered;
}

void Scheduler::adopt(PlannedGraph planned) {
    current_ = std::move(planned);
    segment_count_ = current_.compiled().segments;
}

void Scheduler::split(const ggml_cgraph& graph) {
    LoweredGraph lowered = lower_next(graph);
    runtime::CachedProgram placed{runtime::place(std::move(lowered.source), target(), lowered.client.naming())};
    adopt({std::move(lowered.client), std::make_shared<runtime::CachedProgram>(std::move(placed)),
           arenas_.memory().kinds()});
}

void Scheduler::plan(const ggml_cgraph& graph, const Sizes& spare) {
    LoweredGraph lowered = lower_next(graph);
    auto program = cache_.get(std::move(lowered.source), target(), spare, lowered.client.naming());
    adopt({std::move(lowered.client), std::move(program), arenas_.memory().kinds()});
    last_size_ = graph.n_nodes + graph.n_leafs;
    // Before the arenas grow, since a plan that cannot be met is the one that users most want to see.
    current_.map_number = map_if_asked(graph, current_, arenas_);
}

std::vector<size_t> Scheduler::measure(const ggml_cgraph& graph) {
    adopt(plan_once(lower_next(graph), target(), {}));
    return by_backend(current_.compiled().sizes);
}

void Scheduler::reserve(const ggml_cgraph& graph) {
    plan(graph, {});
    wait_before_growing();
    arenas_.reserve(current_);
    reserve_workspaces(current_, backends_);
    reset();
}

void Scheduler::allocate(const ggml_cgraph& graph) {
    const int earlier_size = last_size_;
    plan(graph, arenas_.memory().sizes());
    if (growth_report_ && !arenas_.memory().can_hold(current_.compiled().sizes))
        growth_report_(*copy_.get(), last_size_ != earlier_size);
    wait_before_growing();
    arenas_.house(current_);
    allocation_.emplace(Allocation{Snapshot(graph, current_.tensors), target()});
}

ggml_status Scheduler::compute(const ggml_cgraph& graph, Wait wait) {
    if (!allocation_) allocate(graph);
    // A Program that could be observed still serves when the observer has gone.
    const bool suits =
        allocation_->target.devices == devices_of(backends_) && (allocation_->target.observed || observer_ == nullptr);
    return suits && allocation_->snapshot.matches(graph) ? compute_planned(graph, wait)
                                                         : compute_replanned(graph, wait);
}

ggml_status Scheduler::compute_replanned(const ggml_cgraph& graph, Wait wait) {
    PromisedAddresses promised = promised_ ? std::move(*promised_) : PromisedAddresses(current_, arenas_);
    allocate(graph);
    if (!promised.can_take(current_) || !promised.differs_from(current_, arenas_)) return compute_planned(graph, wait);
    const ggml_status status = compute_planned(graph, Wait::yes);
    promised.return_from(current_, arenas_);
    promised_ = std::move(promised);
    return status;
}

ggml_status Scheduler::compute_planned(const ggml_cgraph& graph, Wait wait) {
    const ggml_status status = observer_ != nullptr ? compute_observed(graph) : run(current_, backends_, wait);
    record_run(graph, current_.map_number);
    return status;
}

void Scheduler::synchronize() {
    if (allocation_) current_.cached->execution.finish();
    for (const auto& stream : lagging_) stream->wait(stream->record());
}

void Scheduler::wait_before_growing() {
    if (!arenas_.memory().can_hold(current_.compiled().sizes)) synchronize();
}

ggml_status Scheduler::compute_observed(const ggml_cgraph& graph) {
    const ir::Program& program = current_.program();
    // For each node: how many ops have run once its result is in its place.
    std::vector<size_t> ends(program.tensors.size());
    for (size_t index = 0, end_of_step = 0; index < program.ops.size(); ++index) {
        if (index == end_of_step) end_of_step += program.ops[index].step_size;
        const ir::TensorId output = program.ops[index].output;
        const ir::TensorId node = current_.compiled().origins.of(output);
        const ir::BufferId home = program.tensors[node].buffer;
        const ir::BufferId written = program.tensors[output].buffer;
        const bool is_its_share = device::as_sharded(current_.compiled().homes[home]) != nullptr &&
                                  program.buffers[written].storage == ir::Storage::external;
        if (written == home || is_its_share) ends[node] = end_of_step;
    }
    size_t done = 0;
    size_t due = 0;
    const auto run_pending = [&] {
        const std::span pending = std::span(program.ops).subspan(done, due - done);
        done = due;
        runtime::Execution execution;
        return run(execution, current_, pending, backends_, Wait::yes);
    };
    for (ggml_tensor* node : nodes_of(graph)) {
        due = std::max(due, ends[current_.tensors.find(node)]);
        if (!observer_(node, true, observer_data_)) continue;
        if (const ggml_status status = run_pending(); status != GGML_STATUS_SUCCESS) return status;
        // As in ggml, an observer that has seen enough ends the run without making it a failure.
        if (!observer_(node, false, observer_data_)) return GGML_STATUS_SUCCESS;
    }
    due = program.ops.size();
    return run_pending();
}

void Scheduler::reset() {
    forget_graph();
    preferences_.clear();
}

}  // namespace tenon::abi
