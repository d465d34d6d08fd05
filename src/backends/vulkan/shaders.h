#pragma once

#include <cstdint>
#include <span>

namespace tenon::vulkan {

struct Shader {
    const char* name;
    /// Empty if it needs an extension that the build's compiler lacks.
    std::span<const uint32_t> spirv;
};

/// One for each file in shaders/, defined by cmake/vulkan.cmake.
namespace shaders {
extern const Shader attention, attention_merge, delta_net, elementwise, move, narrow, norm, peak, product_integers,
    product_matrices, product_streamed, product_tiled, rank, rope, round, route, softmax, ssm_conv, sum;
}

}  // namespace tenon::vulkan
