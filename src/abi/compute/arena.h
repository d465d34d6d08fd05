#pragma once

#include <memory>
#include <span>
#include <vector>

#include "abi/compute/lower.h"
#include "abi/handles.h"

namespace tenon::abi {

/// Bytes, for each arena.
using Sizes = std::vector<int64_t>;

/// The allocations that hold a Program's planned buffers: one for each kind of memory. They only ever grow.
class Arenas {
public:
    explicit Arenas(std::span<const ggml_backend_buffer_type_t> bufts);
    Arenas(const Arenas&) = delete;
    Arenas& operator=(const Arenas&) = delete;

    std::span<const device::MemoryKind* const> kinds() const { return kinds_; }
    /// The arena of one of the buffer types that it was made with, by position.
    int16_t arena_of(size_t type) const { return arena_of_type_[type]; }
    /// The same for the arena's whole life, so that tensors placed by an earlier plan can be recognised.
    const ggml_backend_buffer* buffer(int arena) const { return buffers_[arena].get(); }
    Sizes sizes() const;
    /// For each of those buffer types. An arena that several share is counted for the first.
    std::vector<size_t> by_type(const Sizes& sizes) const;

    /// Growing loses the contents. Throws OutOfMemory, leaving all as they were.
    void reserve(const Sizes& sizes);

    /// Fills in the addresses of a planned graph's buffers. The arenas must be large enough.
    void bind(LoweredGraph& graph) const;

    /// Reserves and binds, and writes `data` and `buffer` into the client's tensors. Inputs that an earlier plan put
    /// here may have been filled since, so their contents move with them. `graph` must stay until `vacate`.
    void house(LoweredGraph& graph, const Sizes& sizes);
    void vacate() { tenant_ = nullptr; }
    /// The graph that is housed, or null.
    const LoweredGraph* tenant() const { return tenant_; }

private:
    void publish(const LoweredGraph& graph) const;

    std::vector<const device::MemoryKind*> kinds_;
    std::vector<std::unique_ptr<ggml_backend_buffer>> buffers_;
    std::vector<int16_t> arena_of_type_;
    const LoweredGraph* tenant_ = nullptr;
};

/// The arena that a plan put this tensor in, unless the client has pointed it elsewhere since.
const ggml_backend_buffer* planned_arena(const ggml_tensor& tensor);

/// Whether the plan gave the tensor no bytes. Its `data` is then only a placeholder.
bool is_elided(const ggml_tensor& tensor);

}  // namespace tenon::abi
