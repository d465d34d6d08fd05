#pragma once

#include <span>
#include <vector>

#include "abi/boundary.h"
#include "abi/compute/lower.h"
#include "abi/handles.h"
#include "base/error.h"
#include "runtime/loaded_program.h"

// What the scheduler and direct computation share: compiling a lowered graph for back ends, and running it.
namespace tenon::abi {

using Backends = std::span<const ggml_backend_t>;

/// The device that does each back end's work: its own, or the reference if the client asked for that.
std::vector<const device::Device*> devices_of(Backends backends);

void place(LoweredGraph& graph, Backends backends);

/// Fuses if asked, then plans a placed graph and returns the size of its arena.
int64_t plan(LoweredGraph& graph, Backends backends, bool fused, int64_t spare);

/// Only the last part of that. With TENON_CHECK set, the plan is validated.
int64_t plan_memory(LoweredGraph& graph, int64_t spare);

/// Has the back ends set aside their threads' own memory for a planned and bound graph.
void reserve_workspaces(const LoweredGraph& graph, Backends backends);

/// Throws if one of `ops` needs a tensor that has no memory.
runtime::LoadedProgram load(const LoweredGraph& graph, std::span<const ir::Op> ops, Backends backends);

ggml_status run(const runtime::LoadedProgram& loaded, const LoweredGraph& graph, Backends backends);

/// The guard for functions that return a ggml_status.
template <class Body>
ggml_status guard_status(Body&& body) {
    ggml_status failure = GGML_STATUS_FAILED;
    const ggml_status status = guard_reporting(GGML_STATUS_FAILED, [&] {
        try {
            return body();
        } catch (const OutOfMemory&) {
            failure = GGML_STATUS_ALLOC_FAILED;
            throw;
        }
    });
    return status == GGML_STATUS_FAILED ? failure : status;
}

}  // namespace tenon::abi
