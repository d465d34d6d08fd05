#pragma once

#include "types/half.h"

enum class __nv_bfloat16 : uint16_t {};

inline uint16_t __bfloat16_as_ushort(__nv_bfloat16 value) {
    return static_cast<uint16_t>(value);
}

inline __nv_bfloat16 __float2bfloat16_rn(float value) {
    return __nv_bfloat16{tenon::to_bf16(value)};
}
