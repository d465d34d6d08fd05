#pragma once

#include <unordered_map>

#include "abi/compute/arena.h"

namespace tenon::abi {

/// Where an allocation put a graph's tensors. The client may keep those pointers until it resets or allocates, yet a
/// computation in between can need another plan: an observer has come, or a node has changed. The tensors then visit
/// their places in that plan for the run, and return.
class PromisedAddresses {
public:
    /// It reads none of the client's tensors, which may be gone.
    PromisedAddresses(const PlannedGraph& allocated, const Arenas& arenas);

    /// Whether each tensor of the plan that the client fills or reads has a promised place that can take it.
    bool can_take(const PlannedGraph& plan) const;
    /// Whether any of those is elsewhere in the plan, or an arena has been replaced.
    bool differs_from(const PlannedGraph& plan, const Arenas& arenas) const;
    /// After the run: moves what outlasts it to the promised places, and points the client's tensors at those.
    void return_from(const PlannedGraph& plan, Arenas& arenas) const;

private:
    struct Place {
        ir::Buffer buffer;
        std::byte* address;
    };

    const Place* place_of(const PlannedGraph& plan, ir::BufferId buffer) const;

    std::unordered_map<const ggml_tensor*, Place> places_;
    /// For each arena. This keeps it alive when the other plan outgrows it.
    std::vector<std::shared_ptr<device::Memory>> memories_;
};

}  // namespace tenon::abi
