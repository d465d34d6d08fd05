#pragma once

#include "ggml-cpp.h"

// Memory for the tensors of training, which a client may have in a buffer or in a context's pool. All of it throws.
namespace tenon::abi {

/// For all the context's tensors.
ggml_backend_buffer_ptr allocate_zeroed(ggml_context& context, ggml_backend_buffer_type_t type);

/// Where tensors belong that are used with this one.
ggml_backend_buffer_type_t buffer_type_beside(const ggml_tensor& tensor);

void write_tensor(ggml_tensor& tensor, const void* bytes, size_t offset, size_t size);

}  // namespace tenon::abi
