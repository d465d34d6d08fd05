#pragma once

#include <cstdint>
#include <optional>

namespace tenon::vulkan {

/// What a device can multiply with, besides F32 arithmetic.
struct Multipliers {
    /// A subgroup multiplies m by k elements of F16 with k by n, and sums in F32.
    struct Matrices {
        uint32_t m;
        uint32_t n;
        uint32_t k;
        uint32_t subgroup_size;
    };

    /// Of four signed bytes.
    bool integer_dots = false;
    std::optional<Matrices> matrices;
};

}  // namespace tenon::vulkan
