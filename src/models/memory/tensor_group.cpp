#include "models/memory/tensor_group.h"

#include <tenon.h>

#include "models/library.h"

namespace tenon::models {

bool maps_host_memory(ggml_backend_dev_t device) {
    ggml_backend_dev_props properties{};
    ggml_backend_dev_get_props(device, &properties);
    return properties.caps.buffer_from_host_ptr;
}

TensorGroup::TensorGroup(ggml_backend_dev_t device, size_t most_tensors, ggml_backend_buffer_type_t split_type)
    : device_(device),
      split_type_(split_type),
      context_(checked(ggml_init({most_tensors * ggml_tensor_overhead(), nullptr, true}))) {}

bool TensorGroup::allocate(Backing backing) {
    ggml_backend_buffer_type_t type = split_type_ != nullptr ? split_type_ : ggml_backend_dev_buffer_type(device_);
    const size_t size = ggml_backend_alloc_ctx_tensors_from_buft_size(context(), type);
    if (backing == Backing::measured) {
        buffer_.reset(checked(ggml_backend_buft_alloc_buffer(type, 0)));
        mark_as_measured(size);
    } else {
        buffer_.reset(ggml_backend_alloc_ctx_tensors_from_buft(context(), type));
    }
    return buffer_ || size == 0;
}

void TensorGroup::map(const std::byte* memory, size_t size, std::span<const size_t> offsets) {
    // The API has no read-only buffers, but nothing writes to weights.
    auto* const base = const_cast<std::byte*>(memory);
    buffer_.reset(checked(ggml_backend_dev_buffer_from_host_ptr(device_, base, base != nullptr ? size : 0,
                                                                ggml_get_max_tensor_size(context())),
                          "cannot map the weights"));
    if (base == nullptr) return mark_as_measured(size);
    ggml_tensor* tensor = ggml_get_first_tensor(context());
    for (const size_t offset : offsets) {
        checked(ggml_backend_tensor_alloc(buffer(), tensor, base + offset) == GGML_STATUS_SUCCESS,
                "cannot map the weights");
        tensor = ggml_get_next_tensor(context(), tensor);
    }
}

// The scheduler leaves a tensor that has a buffer out of its plan, even if it has no data.
void TensorGroup::mark_as_measured(uint64_t bytes) {
    measured_bytes_ = bytes;
    for (auto* tensor = ggml_get_first_tensor(context()); tensor; tensor = ggml_get_next_tensor(context(), tensor)) {
        tensor->buffer = buffer();
    }
}

uint64_t TensorGroup::bytes(ggml_backend_dev_t device) const {
    if (split_type_ != nullptr) {
        uint64_t sum = 0;
        for (auto* tensor = ggml_get_first_tensor(context()); tensor;
             tensor = ggml_get_next_tensor(context(), tensor)) {
            sum += tenon_split_bytes(split_type_, tensor, device);
        }
        return sum;
    }
    if (device != device_) return 0;
    return measured_bytes_ != 0 || !buffer_ ? measured_bytes_ : ggml_backend_buffer_get_size(buffer());
}

uint64_t bytes_on(ggml_backend_dev_t device, const std::vector<TensorGroup>& groups) {
    uint64_t sum = 0;
    for (const TensorGroup& group : groups) sum += group.bytes(device);
    return sum;
}

}  // namespace tenon::models
