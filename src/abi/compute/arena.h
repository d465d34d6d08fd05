#pragma once

#include <memory>

#include "abi/compute/lower.h"
#include "abi/handles.h"

namespace tenon::abi {

/// The one allocation that holds a Program's planned buffers. It only ever grows.
class Arena {
public:
    explicit Arena(ggml_backend_buffer_type_t buft);

    /// The same for the arena's whole life, so that tensors placed by an earlier plan can be recognised.
    const ggml_backend_buffer* buffer() const { return buffer_.get(); }
    int64_t size() const { return static_cast<int64_t>(buffer_->memory->size()); }

    /// Growing loses the contents. Throws OutOfMemory, leaving the arena as it was.
    void reserve(int64_t bytes);

    /// Fills in the addresses of a planned graph's buffers. The arena must be large enough.
    void bind(LoweredGraph& graph) const;

    /// Reserves and binds, and writes `data` and `buffer` into the client's tensors. Inputs that an earlier plan put
    /// here may have been filled since, so their contents move with them. `graph` must stay until `vacate`.
    void house(LoweredGraph& graph, int64_t bytes);
    void vacate() { buffer_->tenant = nullptr; }

private:
    void publish(const LoweredGraph& graph) const;
    std::unique_ptr<ggml_backend_buffer> buffer_;
};

/// The arena that a plan put this tensor in, unless the client has pointed it elsewhere since.
const ggml_backend_buffer* planned_arena(const ggml_tensor& tensor);

/// Whether the plan gave the tensor no bytes. Its `data` is then only a placeholder.
bool is_elided(const ggml_tensor& tensor);

}  // namespace tenon::abi
