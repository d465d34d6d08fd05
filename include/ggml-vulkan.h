// The Vulkan back end. Device 0 is named "Vulkan0", and so on. These functions exist in every build, and find no
// device if it has no shaders or the machine has no driver.
#pragma once

#include "ggml-backend.h"
#include "ggml.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GGML_VK_NAME "Vulkan"
/// For clients that size arrays by it. Tenon has no such limit.
#define GGML_VK_MAX_DEVICES 16

/// NULL if there is no device.
GGML_BACKEND_API ggml_backend_reg_t ggml_backend_vk_reg(void);
GGML_BACKEND_API int ggml_backend_vk_get_device_count(void);
/// Cuts the text to fit, and always ends it with a zero.
GGML_BACKEND_API void ggml_backend_vk_get_device_description(int device, char* description, size_t description_size);
/// In bytes.
GGML_BACKEND_API void ggml_backend_vk_get_device_memory(int device, size_t* free, size_t* total);

/// NULL on failure.
GGML_BACKEND_API ggml_backend_t ggml_backend_vk_init(size_t dev_num);
GGML_BACKEND_API bool ggml_backend_is_vk(ggml_backend_t backend);

/// The device's own memory.
GGML_BACKEND_API ggml_backend_buffer_type_t ggml_backend_vk_buffer_type(size_t dev_num);
/// Host memory that device 0 reads and writes without staging. Without a device, ordinary memory.
GGML_BACKEND_API ggml_backend_buffer_type_t ggml_backend_vk_host_buffer_type(void);

#ifdef __cplusplus
}
#endif
