#include "abi/training/storage.h"

#include "abi/compute/lower.h"
#include "abi/handles.h"
#include "abi/tensor.h"

namespace tenon::abi {

ggml_backend_buffer_ptr allocate_zeroed(ggml_context& context, ggml_backend_buffer_type_t type) {
    ggml_backend_buffer_ptr buffer(allocate_tensors(context, type).release());
    if (buffer) ggml_backend_buffer_clear(buffer.get(), 0);
    return buffer;
}

ggml_backend_buffer_type_t buffer_type_beside(const ggml_tensor& tensor) {
    const ggml_backend_buffer* const buffer = buffer_of(tensor);
    return buffer == nullptr || buffer->buft->kind->is_host() ? ggml_backend_cpu_buffer_type() : buffer->buft;
}

void write_tensor(ggml_tensor& tensor, const void* bytes, size_t offset, size_t size) {
    require(tensor.data != nullptr, "{} has no memory yet", label(tensor));
    if (buffer_of(tensor) != nullptr) return ggml_backend_tensor_set(&tensor, bytes, offset, size);
    std::memcpy(static_cast<std::byte*>(tensor.data) + offset, bytes, size);
}

}  // namespace tenon::abi
