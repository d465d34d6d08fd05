#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "abi/compute/arena.h"
#include "abi/compute/execution.h"
#include "abi/compute/snapshot.h"
#include "abi/graph.h"

namespace tenon::abi {

/// A graph's lists of tensors, which outlive the graph.
class GraphCopy {
public:
    void assign(const ggml_cgraph& original);
    ggml_cgraph* get() { return &graph_; }

private:
    ggml_cgraph graph_{};
    std::vector<ggml_tensor*> tensors_;
};

/// Takes graphs through placing, planning and running, which clients ask for in separate calls.
class Scheduler {
public:
    Scheduler(std::vector<ggml_backend_t> backends, std::vector<ggml_backend_buffer_type_t> bufts);

    Backends backends() const { return backends_; }
    /// Throws for a back end that the scheduler was not given.
    int index_of(ggml_backend_t backend) const;
    ggml_backend_buffer_type_t buffer_type(int backend) const { return bufts_[backend]; }
    /// All back ends share one arena in host memory, which is counted for the first.
    int64_t arena_size() const { return arena_.size(); }
    int segment_count() const { return segment_count_; }
    /// The last that was split. All back ends share the arena, so it has no copies.
    ggml_cgraph* scheduled_graph() { return copy_.get(); }

    void prefer(const ggml_tensor& node, ggml_backend_t backend);
    /// Null for a tensor that is not in the current graph.
    ggml_backend_t backend_of(const ggml_tensor& tensor) const;
    void observe(ggml_backend_sched_eval_callback callback, void* user_data);

    /// Only chooses each node's back end.
    void split(const ggml_cgraph& graph);
    /// The arena that the graph would need.
    int64_t measure(const ggml_cgraph& graph);
    void reserve(const ggml_cgraph& graph);
    void allocate(const ggml_cgraph& graph);
    /// Allocates first, unless this very graph is allocated already.
    ggml_status compute(const ggml_cgraph& graph);
    /// Forgets the graph and the preferences. The arena keeps its contents.
    void reset();

private:
    struct Allocation {
        Snapshot snapshot;
        std::vector<const device::Device*> devices;
        bool fused;
        std::optional<runtime::LoadedProgram> loaded;
    };

    /// An observer may look at any node and at its sources, so then none can be fused away.
    bool may_fuse() const { return observer_ == nullptr; }
    ggml_status compute_observed(const ggml_cgraph& graph);

    std::vector<ggml_backend_t> backends_;
    std::vector<ggml_backend_buffer_type_t> bufts_;
    Arena arena_;
    std::unordered_map<const ggml_tensor*, int16_t> preferences_;
    ggml_backend_sched_eval_callback observer_ = nullptr;
    void* observer_data_ = nullptr;

    LoweredGraph current_;
    GraphCopy copy_;
    /// For each tensor of the current graph: the back end that computes it, if one does.
    std::vector<int16_t> writer_of_tensor_;
    int segment_count_ = 0;
    std::optional<Allocation> allocation_;
};

}  // namespace tenon::abi
