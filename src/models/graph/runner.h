#pragma once

#include <vector>

#include "models/graph/builder.h"
#include "models/memory/use.h"

namespace tenon::models {

/// All of a session's memory, and the back ends that compute in it. On measured weights it only measures, which is
/// why a plan and a session cannot differ.
class GraphRunner {
public:
    /// The weights must outlive it, and the options be resolved.
    GraphRunner(const Weights& weights, const SessionOptions& options);

    Cache& cache() { return cache_; }
    MemoryUse memory() const;
    int64_t most_drafted() const { return drafted_; }

    /// A graph for the first of `count` tokens that follow `start` others, ready for its inputs. Its shape says how
    /// many it takes. It gives the last logits only if that is all of them. It never needs more memory than was
    /// reserved.
    const Graph& prepare(int64_t start, int64_t count, Logits logits);

    /// Runs the prepared graph. Returns false if `stop`, which may be empty, ended it midway.
    bool compute(const std::function<bool()>& stop);

private:
    void reserve();
    /// For each back end, the compute buffer that a graph needs.
    std::vector<size_t> measure(const Graph& graph);
    /// If the shape needs more than was reserved, takes fewer tokens or, for one, reads more cells.
    Graph build_fitting(GraphShape shape, int64_t start);

    const Weights& weights_;
    int64_t batch_;
    int64_t drafted_;
    std::vector<ggml_backend_ptr> backends_;
    Cache cache_;
    /// What `graph_` was prepared for, if it can be used again.
    GraphShape wanted_;
    Graph graph_;
    ggml_backend_sched_ptr scheduler_;
    std::vector<size_t> reserved_;
    /// Recent shapes that are known to fit in that, since drafts go back and forth between a few.
    std::vector<GraphShape> fitting_;
};

}  // namespace tenon::models
