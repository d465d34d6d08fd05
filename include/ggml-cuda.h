// NVIDIA GPUs. These functions exist in every build. Without a device they return NULL, false, zero or an empty text.
#pragma once

#include "ggml-backend.h"
#include "ggml.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GGML_CUDA_NAME "CUDA"
#define GGML_CUBLAS_NAME "cuBLAS"
/// For clients that size arrays by it. Tenon has no limit.
#define GGML_CUDA_MAX_DEVICES 16

// ---- Devices --------------------------------------------------------------------------------------------------------

GGML_BACKEND_API ggml_backend_reg_t ggml_backend_cuda_reg(void);
GGML_BACKEND_API int ggml_backend_cuda_get_device_count(void);
GGML_BACKEND_API void ggml_backend_cuda_get_device_description(int device, char* description, size_t description_size);
GGML_BACKEND_API void ggml_backend_cuda_get_device_memory(int device, size_t* free, size_t* total);

GGML_BACKEND_API ggml_backend_t ggml_backend_cuda_init(int device);
GGML_BACKEND_API bool ggml_backend_is_cuda(ggml_backend_t backend);

/// Replaces each tensor by the sum of all, once each back end has finished its work. The tensors must be contiguous,
/// F32 and of one shape. The sum is made in host memory.
GGML_BACKEND_API bool ggml_backend_cuda_allreduce_tensor(ggml_backend_t* backends, struct ggml_tensor** tensors,
                                                         size_t n_backends);

// ---- Memory ---------------------------------------------------------------------------------------------------------

GGML_BACKEND_API ggml_backend_buffer_type_t ggml_backend_cuda_buffer_type(int device);
/// Divides each matrix's rows among the devices, by one share for each. With NULL, the shares follow their memory.
GGML_BACKEND_API ggml_backend_buffer_type_t ggml_backend_cuda_split_buffer_type(int main_device,
                                                                                const float* tensor_split);
/// Host memory that is pinned if it can be. Without a device, this is the CPU's buffer type.
GGML_BACKEND_API ggml_backend_buffer_type_t ggml_backend_cuda_host_buffer_type(void);

/// NULL if the memory cannot be pinned.
GGML_BACKEND_API void* ggml_cuda_host_malloc(size_t size);
GGML_BACKEND_API void ggml_cuda_host_free(void* ptr);

/// Pins memory that the caller owns, until it is unregistered.
GGML_BACKEND_API bool ggml_backend_cuda_register_host_buffer(void* buffer, size_t size);
GGML_BACKEND_API void ggml_backend_cuda_unregister_host_buffer(void* buffer);

#ifdef __cplusplus
}
#endif
