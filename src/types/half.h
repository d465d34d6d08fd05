#pragma once

#include <cstdint>

// The 16-bit and 8-bit float formats, in portable code. Narrowing rounds to nearest, ties to even.
// These are always inlined, so a file built for a wider instruction set never supplies the copy that others call.
namespace tenon {

inline constexpr float f16_max = 65504.0F;

[[gnu::always_inline]] inline float from_f16(uint16_t half) {
    const uint32_t sign = static_cast<uint32_t>(half & 0x8000U) << 16;
    const uint32_t magnitude = half & 0x7fffU;
    uint32_t bits = (magnitude << 13) + ((127U - 15U) << 23);
    if (magnitude < 0x400U) {
        bits = __builtin_bit_cast(uint32_t, static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
    } else if (magnitude >= 0x7c00U) [[unlikely]] {
        bits |= magnitude == 0x7c00U ? 0x7f800000U : 0x7fc00000U;
    }
    return __builtin_bit_cast(float, sign | bits);
}

[[gnu::always_inline]] inline uint16_t to_f16(float value) {
    const auto bits = __builtin_bit_cast(uint32_t, value);
    const uint32_t magnitude = bits & 0x7fffffffU;
    uint32_t half = 0;
    if (magnitude >= (127U + 16U) << 23) [[unlikely]] {
        half = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < (127U - 14U) << 23) {
        // Floats in [0.5, 1) are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
        half = __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, magnitude) + 0.5F) - (126U << 23);
    } else {
        // A carry out of the mantissa raises the exponent, if need be to infinity.
        half = (magnitude - ((127U - 15U) << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    return static_cast<uint16_t>(half | ((bits >> 16) & 0x8000U));
}

[[gnu::always_inline]] inline float from_bf16(uint16_t half) {
    return __builtin_bit_cast(float, static_cast<uint32_t>(half) << 16);
}

[[gnu::always_inline]] inline uint16_t to_bf16(float value) {
    const auto bits = __builtin_bit_cast(uint32_t, value);
    const uint32_t upper = bits >> 16;
    // Rounding a NaN could carry into the sign, and cutting it could leave infinity.
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return static_cast<uint16_t>(is_nan ? upper | 0x40U : (bits + 0x7fffU + (upper & 1U)) >> 16);
}

/// E4M3 has no infinities. Its NaNs have all bits but the sign set, and the next magnitude down is 448.
inline constexpr uint8_t f8_nan = 0x7f;

[[gnu::always_inline]] inline float from_f8(uint8_t byte) {
    // In a half, the same exponent and mantissa stand for a value 256 times smaller.
    const uint32_t magnitude = (byte & f8_nan) == f8_nan ? 0x7e00U : (byte & 0x7fU) << 7;
    return from_f16(static_cast<uint16_t>((byte & 0x80U) << 8 | magnitude)) * 256;
}

/// What is too large, even an infinity, becomes the largest value.
[[gnu::always_inline]] inline uint8_t to_f8(float value) {
    const auto bits = __builtin_bit_cast(uint32_t, value);
    const uint32_t magnitude = bits & 0x7fffffffU;
    uint32_t byte = 0;
    if (magnitude >= __builtin_bit_cast(uint32_t, 448.0F)) [[unlikely]] {
        if (magnitude > 0x7f800000U) return f8_nan;
        byte = f8_nan - 1U;
    } else if (magnitude < (127U - 6U) << 23) {
        // Floats from 2^14 on are 2^-9 apart, as the subnormals are.
        byte = __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, magnitude) + 0x1p14F) - ((127U + 14U) << 23);
    } else {
        byte = (magnitude - ((127U - 7U) << 23) + 0x7ffffU + ((magnitude >> 20) & 1U)) >> 20;
    }
    return static_cast<uint8_t>(byte | ((bits >> 24) & 0x80U));
}

}  // namespace tenon
