// Takes the place of this whole folder in a build that cannot compile shaders.

#include "backends/vulkan/device.h"

namespace tenon::vulkan {

const std::vector<const device::Device*>& devices() {
    static const std::vector<const device::Device*> none;
    return none;
}

}  // namespace tenon::vulkan
