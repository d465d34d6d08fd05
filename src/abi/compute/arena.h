#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "abi/compute/planned_graph.h"
#include "abi/compute/snapshot.h"
#include "abi/handles.h"
#include "runtime/arenas.h"

namespace tenon::abi {

using runtime::Sizes;

/// The runtime's arenas as a client sees them: as buffers, which its tensors point into.
class Arenas {
public:
    explicit Arenas(std::span<const ggml_backend_buffer_type_t> bufts);
    Arenas(const Arenas&) = delete;
    Arenas& operator=(const Arenas&) = delete;

    const runtime::Arenas& memory() const { return memory_; }
    /// The first arena of one of the buffer types that it was made with, by position.
    int16_t arena_of(size_t type) const { return arena_of_type_[type]; }
    /// The same for the arena's whole life, so that tensors placed by an earlier plan can be recognised.
    const ggml_backend_buffer* buffer(int arena) const { return buffers_[arena].get(); }
    /// For each of those buffer types. An arena that several share is counted for the first.
    std::vector<size_t> by_type(const Sizes& sizes) const;

    /// Makes room for the graph, and binds its Program. Growing loses the contents. Throws OutOfMemory, leaving all
    /// as they were.
    void reserve(const PlannedGraph& graph);

    /// Reserves, and writes `data` and `buffer` into the client's tensors. Inputs that an earlier plan put here may
    /// have been filled since, so their contents move with them. `graph` must stay until `vacate`.
    void house(const PlannedGraph& graph);
    void vacate() {
        tenant_ = nullptr;
        offered_.reset();
    }
    /// The graph that is housed, or null.
    const PlannedGraph* tenant() const { return tenant_; }
    /// Notes that the tenant is this graph as it is now, compiled for the CPU alone.
    void offer_to_cpu(const ggml_cgraph& graph) { offered_.emplace(graph, tenant_->tensors); }
    bool offers_to_cpu(const ggml_cgraph& graph) const { return offered_ && offered_->matches(graph); }

    /// Makes the buffers stand for this memory, one for each arena, until the next `reserve`.
    void show(std::span<const std::shared_ptr<device::Memory>> memories);
    /// Puts a tensor at an address in an arena, or with null marks it as elided.
    void point(ggml_tensor& tensor, int arena, std::byte* address) const;

private:
    void add_buffer(ggml_backend_buffer_type_t buft);
    void publish(const PlannedGraph& graph) const;

    runtime::Arenas memory_;
    std::vector<std::unique_ptr<ggml_backend_buffer>> buffers_;
    std::vector<int16_t> arena_of_type_;
    const PlannedGraph* tenant_ = nullptr;
    std::optional<Snapshot> offered_;
};

/// The arena that a plan put this tensor in, unless the client has pointed it elsewhere since.
const ggml_backend_buffer* planned_arena(const ggml_tensor& tensor);

/// Whether the plan gave the tensor no bytes. Its `data` is then only a placeholder.
bool is_elided(const ggml_tensor& tensor);

}  // namespace tenon::abi
