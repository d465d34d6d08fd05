#pragma once

#include <vector>

#include "ggml.h"
#include "runtime/compile.h"

namespace tenon::abi {

/// Turns the addresses of a client's tensors into external buffers and offsets: a buffer for each allocation, and for
/// each tensor that is in none. Those that share bytes become one, so that offsets show how all tensors overlap.
class ClientMemory {
public:
    /// `buffer` is the one that the tensor names, and may be null.
    void note(ir::TensorId id, const std::byte* data, int64_t bytes, const ggml_backend_buffer* buffer);

    /// Adds the buffers, and sets the buffer and the offset of each tensor that was noted.
    void bind(runtime::BoundProgram& bound);

private:
    struct Region {
        const device::MemoryKind* kind;
        /// Null, except where addresses mean something within one allocation only.
        const device::Memory* space;
        uintptr_t begin;
        uintptr_t end;
        /// Null unless the region is exactly this allocation.
        const device::Memory* memory;
        bool holds_weights = false;

        bool operator==(const Region&) const = default;
    };
    struct Use {
        ir::TensorId tensor;
        uintptr_t address;
        size_t region;
    };

    std::vector<Region> regions_;
    std::vector<Use> uses_;
};

}  // namespace tenon::abi
