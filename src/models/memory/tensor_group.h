#pragma once

#include <ggml-cpp.h>

#include <span>
#include <vector>

namespace tenon::models {

/// Measured tensors have no memory. Graphs of them can be planned, but not run.
enum class Backing { real, measured };

/// Whether the device computes on host memory where it lies.
bool maps_host_memory(ggml_backend_dev_t device);

/// Tensors that share one buffer on a device. Declare them in `context()`, then call `allocate` or `map`.
class TensorGroup {
public:
    /// With a `split_type`, other devices hold parts of them.
    TensorGroup(ggml_backend_dev_t device, size_t most_tensors, ggml_backend_buffer_type_t split_type = nullptr);

    ggml_context* context() const { return context_.get(); }
    /// Null for a real group without tensors.
    ggml_backend_buffer_t buffer() const { return buffer_.get(); }

    /// Returns false if the device has no room, and leaves the reason with the library.
    [[nodiscard]] bool allocate(Backing backing);
    /// Puts the tensors at these offsets in `size` bytes of host memory. Without `memory` they are only measured.
    void map(const std::byte* memory, size_t size, std::span<const size_t> offsets);

    /// The size that the buffer has on a device, or would have.
    uint64_t bytes(ggml_backend_dev_t device) const;

private:
    void mark_as_measured(uint64_t bytes);

    ggml_backend_dev_t device_;
    ggml_backend_buffer_type_t split_type_;
    ggml_context_ptr context_;
    ggml_backend_buffer_ptr buffer_;
    uint64_t measured_bytes_ = 0;
};

uint64_t bytes_on(ggml_backend_dev_t device, const std::vector<TensorGroup>& groups);

}  // namespace tenon::models
