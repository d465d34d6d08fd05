#pragma once

#include <optional>
#include <vector>

#include "abi/compute/planned_graph.h"

namespace tenon::abi {

/// Where one of a graph's tensors lies, and when. docs/memory-map.md says what the fields mean.
struct Allocation {
    const ggml_tensor* tensor;
    const char* storage = "unallocated";
    const ggml_backend_buffer* buffer = nullptr;
    int64_t offset = 0;

    struct Span {
        int64_t first;
        int64_t last;
    };
    /// In indices of nodes, both included.
    std::optional<Span> use = std::nullopt;

    struct Range {
        int64_t offset;
        int64_t size;
    };
    std::optional<Range> scratch = std::nullopt;
};

/// The leaves and then the nodes, as planned for `arenas`, which need not have been allocated yet.
std::vector<Allocation> list_allocations(const ggml_cgraph& graph, const PlannedGraph& plan, const Arenas& arenas);

/// The same for a graph that was allocated in any way, or not at all.
std::vector<Allocation> list_allocations(const ggml_cgraph& graph);

}  // namespace tenon::abi
