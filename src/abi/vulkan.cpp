#include <cstdio>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/plugins/loader.h"
#include "abi/tensor.h"
#include "ggml-vulkan.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

ggml_backend_dev_t vulkan_device(int64_t index) {
    const int count = ggml_backend_vk_get_device_count();
    require(index >= 0 && index < count, "there is no Vulkan device {}: there are {}", index, count);
    return ggml_backend_reg_dev_get(ggml_backend_vk_reg(), index);
}

}  // namespace

ggml_backend_reg_t ggml_backend_vk_reg() {
    TENON_PASS_TO_PLUGIN("vk", ggml_backend_vk_reg);
    return ggml_backend_reg_by_name(GGML_VK_NAME);
}

int ggml_backend_vk_get_device_count() {
    TENON_PASS_TO_PLUGIN("vk", ggml_backend_vk_get_device_count);
    ggml_backend_reg_t reg = ggml_backend_vk_reg();
    return reg != nullptr ? static_cast<int>(ggml_backend_reg_dev_count(reg)) : 0;
}

void ggml_backend_vk_get_device_description(int device, char* description, size_t description_size) {
    TENON_PASS_TO_PLUGIN("vk", ggml_backend_vk_get_device_description, device, description, description_size);
    guard([&] {
        const char* const text = vulkan_device(device)->device->description();
        if (description_size > 0) std::snprintf(&deref(description, "the description"), description_size, "%s", text);
    });
}

void ggml_backend_vk_get_device_memory(int device, size_t* free, size_t* total) {
    TENON_PASS_TO_PLUGIN("vk", ggml_backend_vk_get_device_memory, device, free, total);
    guard([&] { ggml_backend_dev_memory(vulkan_device(device), free, total); });
}

ggml_backend_t ggml_backend_vk_init(size_t dev_num) {
    TENON_PASS_TO_PLUGIN("vk", ggml_backend_vk_init, dev_num);
    return guard_reporting<ggml_backend_t>(nullptr, [&] { return open_backend(vulkan_device(dev_num)).release(); });
}

bool ggml_backend_is_vk(ggml_backend_t backend) {
    TENON_PASS_TO_PLUGIN("vk", ggml_backend_is_vk, backend);
    return backend != nullptr && companion(backend)->device->reg == ggml_backend_vk_reg();
}

ggml_backend_buffer_type_t ggml_backend_vk_buffer_type(size_t dev_num) {
    TENON_PASS_TO_PLUGIN("vk", ggml_backend_vk_buffer_type, dev_num);
    return guard([&] { return vulkan_device(dev_num)->buft; });
}

ggml_backend_buffer_type_t ggml_backend_vk_host_buffer_type() {
    TENON_PASS_TO_PLUGIN("vk", ggml_backend_vk_host_buffer_type);
    ggml_backend_reg_t reg = ggml_backend_vk_reg();
    ggml_backend_buffer_type_t pinned = reg != nullptr ? ggml_backend_dev_host_buffer_type(reg->devices[0]) : nullptr;
    return pinned != nullptr ? pinned : ggml_backend_cpu_buffer_type();
}
