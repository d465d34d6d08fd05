#pragma once

namespace tenon::ir {

/// Whether a row's mean and spread can be trusted, having been summed in single precision. They cannot if squares have
/// overflowed or vanished, or if the mean is so large that its rounding error shows in the deviations. Every back end
/// then measures the row again, with more care. Vulkan's shaders have the same rule in norm.glsl.
[[gnu::always_inline]] constexpr bool is_well_conditioned(float mean, float spread) {
    return spread >= 0x1p-50F && spread <= 0x1p64F && mean <= 4 * spread && mean >= -4 * spread;
}

}  // namespace tenon::ir
