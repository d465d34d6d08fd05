#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "abi/compute/arena.h"
#include "abi/compute/execution.h"
#include "abi/compute/promised_addresses.h"
#include "abi/compute/snapshot.h"
#include "abi/graph.h"

namespace tenon::abi {

/// A graph's lists of tensors, which outlive the graph.
class GraphCopy {
public:
    void assign(const ggml_cgraph& original);
    /// Shows these nodes in place of the original's, until `assign` or `restore`.
    void show(std::vector<ggml_tensor*> nodes);
    void restore();
    ggml_cgraph* get() { return &graph_; }

private:
    ggml_cgraph graph_{};
    std::vector<ggml_tensor*> nodes_;
    std::vector<ggml_tensor*> leaves_;
    std::vector<ggml_tensor*> shown_;
};

/// Takes graphs through placing, planning and running, which clients ask for in separate calls.
class Scheduler {
public:
    /// With `pipelines`, a graph is started while devices still work on the one before.
    Scheduler(std::vector<ggml_backend_t> backends, std::vector<ggml_backend_buffer_type_t> bufts, bool offloads,
              bool pipelines);

    /// Is told, before it happens, that a graph makes the arenas grow.
    using GrowthReport = std::function<void(ggml_cgraph& graph, bool size_changed)>;

    Backends backends() const { return given_; }
    /// Throws for a back end that the scheduler was not given.
    int index_of(ggml_backend_t backend) const;
    ggml_backend_buffer_type_t buffer_type(int backend) const { return bufts_[backend]; }
    /// For each back end. An arena that several share is counted for the first, and a meta back end has its members'
    /// sum.
    std::vector<size_t> buffer_sizes() const { return by_backend(arenas_.memory().sizes()); }
    int segment_count() const { return segment_count_; }
    /// The last that was split and, while it is allocated, its copies between devices.
    ggml_cgraph* scheduled_graph();

    void prefer(const ggml_tensor& node, ggml_backend_t backend);
    /// Null for a tensor that is not in the current graph.
    ggml_backend_t backend_of(const ggml_tensor& tensor) const;
    void observe(ggml_backend_sched_eval_callback callback, void* user_data);
    void report_growth(GrowthReport report) { growth_report_ = std::move(report); }

    /// Only chooses each node's back end.
    void split(const ggml_cgraph& graph);
    /// The `buffer_sizes` that the graph would need.
    std::vector<size_t> measure(const ggml_cgraph& graph);
    void reserve(const ggml_cgraph& graph);
    void allocate(const ggml_cgraph& graph);
    /// Allocates first, unless this very graph is allocated already.
    ggml_status compute(const ggml_cgraph& graph, Wait wait);
    void synchronize();
    /// Forgets the graph and the preferences. The arenas keep their contents, and the cache its Programs.
    void reset();

private:
    /// What the current graph was allocated from.
    struct Allocation {
        Snapshot snapshot;
        runtime::Target target;
    };

    runtime::Target target() const;
    /// Forgets the current graph.
    LoweredGraph lower_next(const ggml_cgraph& graph);
    void adopt(PlannedGraph planned);
    void plan(const ggml_cgraph& graph, const Sizes& spare);
    std::vector<size_t> by_backend(const Sizes& sizes) const;
    void forget_graph();
    void wait_before_growing();
    ggml_status compute_replanned(const ggml_cgraph& graph, Wait wait);
    ggml_status compute_planned(const ggml_cgraph& graph, Wait wait);
    ggml_status compute_observed(const ggml_cgraph& graph);

    std::vector<ggml_backend_t> given_;
    std::vector<ggml_backend_buffer_type_t> bufts_;
    /// Those that Programs are compiled for: the given ones, with a meta back end's members in its place.
    std::vector<ggml_backend_t> backends_;
    /// For each of those: which of the given ones it stands for.
    std::vector<int> given_index_;
    bool offloads_;
    bool pipelines_;
    /// Those that may still have an earlier graph's work. Clients may free the back ends first.
    std::vector<std::shared_ptr<device::Backend>> lagging_;
    Arenas arenas_;
    std::unordered_map<const ggml_tensor*, int16_t> preferences_;
    ggml_backend_sched_eval_callback observer_ = nullptr;
    void* observer_data_ = nullptr;
    GrowthReport growth_report_;

    runtime::ProgramCache cache_;
    PlannedGraph current_;
    GraphCopy copy_;
    int segment_count_ = 0;
    /// The nodes and leaves of the last graph that was planned.
    int last_size_ = 0;
    std::optional<Allocation> allocation_;
    /// Set once `compute` has had to replace the plan that the client allocated.
    std::optional<PromisedAddresses> promised_;
};

}  // namespace tenon::abi
