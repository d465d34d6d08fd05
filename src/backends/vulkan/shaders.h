#pragma once

#include <cstdint>
#include <span>

namespace tenon::vulkan {

struct Shader {
    const char* name;
    std::span<const uint32_t> spirv;
};

/// One for each file in shaders/, defined by cmake/vulkan.cmake.
namespace shaders {
extern const Shader attention, attention_merge, delta_net, elementwise, move, norm, peak, product_streamed,
    product_tiled, rank, rope, route, softmax, ssm_conv, sum;
}

}  // namespace tenon::vulkan
