#pragma once

#include <new>
#include <optional>
#include <span>
#include <vector>

#include "abi/boundary.h"
#include "abi/compute/arena.h"
#include "abi/handles.h"
#include "base/error.h"
#include "runtime/loaded_program.h"

// What the scheduler and direct computation share: compiling a lowered graph for back ends, and running it.
namespace tenon::abi {

using Backends = std::span<const ggml_backend_t>;

/// The device that does each back end's work: its own, or the reference if the client asked for that.
std::vector<const device::Device*> devices_of(Backends backends);

compile::TensorLabel labels_of(const LoweredGraph& graph);

/// With TENON_SHOW_FALLBACKS set, it warns of each kind of op that a device leaves to another.
void place(LoweredGraph& graph, Backends backends);

/// Cuts a placed graph into steps, fused if asked, and gives them their scratch memory.
void form_steps(LoweredGraph& graph, Backends backends, bool fused);

/// Returns the size of each arena. `spare` is what they have already. With TENON_CHECK set, the plan is validated.
Sizes plan_memory(LoweredGraph& graph, const Sizes& spare);

/// Has the back ends set aside their threads' own memory for a planned and bound graph.
void reserve_workspaces(const LoweredGraph& graph, Backends backends);

/// Whether a call waits for the work that it has given to devices.
enum class Wait { yes, no };

/// Runs the same ops of a bound graph any number of times, and loads them only when it must.
class Execution {
public:
    /// Throws if one of `ops` needs a tensor that has no memory, or that its device cannot reach; and with TENON_CHECK
    /// set, at the first that gives a NaN or an unexpected infinity.
    ggml_status run(const LoweredGraph& graph, std::span<const ir::Op> ops, Backends backends, Wait wait);
    /// Waits for what is still queued.
    void finish();

private:
    std::vector<runtime::Stream> streams_;
    std::optional<runtime::LoadedProgram> loaded_;
};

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
        } catch (const std::bad_alloc&) {
            failure = GGML_STATUS_ALLOC_FAILED;
            throw;
        }
    });
    return status == GGML_STATUS_FAILED ? failure : status;
}

}  // namespace tenon::abi
