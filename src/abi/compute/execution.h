#pragma once

#include <span>
#include <vector>

#include "abi/compute/planned_graph.h"
#include "abi/handles.h"

// What the scheduler and direct computation share: running a planned graph on the client's back ends.
namespace tenon::abi {

using Backends = std::span<const ggml_backend_t>;

/// The device that does each back end's work: its own, or the reference if the client asked for that.
std::vector<const device::Device*> devices_of(Backends backends);

/// Has the back ends set aside their threads' own memory for a bound graph.
void reserve_workspaces(const PlannedGraph& graph, Backends backends);

/// Whether a call waits for the work that it has given to devices.
enum class Wait { yes, no };

/// `execution` must always be given the same ops.
ggml_status run(runtime::Execution& execution, const PlannedGraph& graph, std::span<const ir::Op> ops,
                Backends backends, Wait wait);

inline ggml_status run(const PlannedGraph& graph, Backends backends, Wait wait) {
    return run(graph.cached->execution, graph, graph.program().ops, backends, wait);
}

}  // namespace tenon::abi
