#pragma once

#include "backends/cpu/simd/functions.h"

// What the two attention kernels share. Scores are in units of log 2, so that a weight is a plain power of two.
namespace tenon::cpu::TENON_ISA {

inline constexpr uint16_t f16_minus_infinity = 0xfc00;

/// What queries are multiplied by, so that `cap_scores` of a dot product is a score.
inline float query_factor(const Attention& attention) {
    return attention.softcap != 0 ? attention.scale / attention.softcap : attention.scale * log2_e;
}

inline F32 cap_scores(const Attention& attention, F32 products) {
    return attention.softcap != 0 ? tanh(products) * (attention.softcap * log2_e) : products;
}

/// What to subtract from scores, given their maximum. While all are masked it is zero, which avoids a NaN.
inline F32 shift_for(F32 largest) {
    return largest == -infinity ? F32{} : largest;
}

}  // namespace tenon::cpu::TENON_ISA
