#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

// What can be told without the loader, and so also by a build without Vulkan.
namespace tenon::vulkan {

inline bool is_disabled() {
    return std::getenv("GGML_DISABLE_VULKAN") != nullptr;
}

/// The loader maps every installed driver, which is slow, so it is left alone on a machine that has no GPU.
inline bool may_have_gpu() {
    const auto exists = [](const char* path) { return access(path, F_OK) == 0; };
    return std::getenv("VK_ICD_FILENAMES") != nullptr || std::getenv("VK_DRIVER_FILES") != nullptr ||
           std::ranges::any_of(
               std::array{"/dev/dri", "/dev/nvidiactl", "/dev/dxg", "/dev/kgsl-3d0", "/dev/mali0", "/dev/nvmap"},
               exists);
}

}  // namespace tenon::vulkan
