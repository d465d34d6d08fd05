// Takes the place of this whole folder in a build that cannot compile shaders.

#include <dlfcn.h>

#include "backends/vulkan/device.h"
#include "backends/vulkan/environment.h"
#include "base/log.h"

namespace tenon::vulkan {

const std::vector<const device::Device*>& devices() {
    static const auto none = [] {
        if (!is_disabled() && may_have_gpu() && dlopen("libvulkan.so.1", RTLD_LAZY) != nullptr) {
            log(LogLevel::warning,
                "Vulkan is not used: Tenon was built without it. Install glslc and Vulkan's headers, and build again.");
        }
        return std::vector<const device::Device*>();
    }();
    return none;
}

}  // namespace tenon::vulkan
