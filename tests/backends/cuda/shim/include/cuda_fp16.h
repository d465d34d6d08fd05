#pragma once

#include "types/half.h"

enum class __half : uint16_t {};

inline __half __ushort_as_half(uint16_t bits) {
    return __half{bits};
}

inline uint16_t __half_as_ushort(__half value) {
    return static_cast<uint16_t>(value);
}

inline float __half2float(__half value) {
    return tenon::from_f16(__half_as_ushort(value));
}

inline __half __float2half_rn(float value) {
    return __half{tenon::to_f16(value)};
}
