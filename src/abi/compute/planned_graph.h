#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "abi/compute/lower.h"
#include "abi/tensor.h"
#include "runtime/program_cache.h"

namespace tenon::abi {

/// A client's graph, and the Program that it compiles to. Other graphs with the same contents may share that.
struct PlannedGraph : ClientTensors {
    PlannedGraph() = default;
    /// In a Program that spans kinds of memory, this gives each tensor that the compiler added a ggml_tensor too.
    PlannedGraph(ClientTensors client, std::shared_ptr<runtime::CachedProgram> program, compile::Homes arenas);

    const runtime::CompiledProgram& compiled() const { return cached->compiled; }
    const ir::Program& program() const { return compiled().program; }
    bool is_added(const ggml_tensor& tensor) const { return tensors.find(&tensor) >= compiled().client_tensors; }

    /// Null if there is no graph.
    std::shared_ptr<runtime::CachedProgram> cached;
    /// These are in `tensors` and `owners` too.
    std::vector<LooseTensor> added;
    /// The N of the allocsN.csv that shows it, if TENON_MAP has asked for one.
    std::optional<int> map_number;
};

/// Compiles without a cache, for a Program that will not run.
PlannedGraph plan_once(LoweredGraph lowered, const runtime::Target& target, const runtime::Sizes& spare);

/// The graph's nodes and the copies between devices, in the order in which they run.
std::vector<ggml_tensor*> nodes_with_copies(const ggml_cgraph& graph, const PlannedGraph& plan);

}  // namespace tenon::abi
