// Included before each file of the CPU back end's inner loops, to make it see a processor with VNNI.
#pragma once

#include <immintrin.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE
#include <simde/x86/avx512.h>

// What SIMDe 0.7 lacks or misdeclares.
namespace emulated {

template <class T, int Count>
using Vector __attribute__((vector_size(sizeof(T) * Count))) = T;

template <class From, class To, class Result, class Source>
Result convert(Source source) {
    return (Result) __builtin_convertvector((Vector<From, 16>)source, Vector<To, 16>);
}

/// Applies a 256-bit intrinsic to both halves.
template <class Result, class Half, class Source, class Function>
Result by_halves(Source source, Function function) {
    Half halves[2];
    std::memcpy(halves, &source, sizeof halves);
    const decltype(function(halves[0])) results[2] = {function(halves[0]), function(halves[1])};
    return __builtin_bit_cast(Result, results);
}

inline void copy_masked(void* to, const void* from, uint64_t mask) {
    for (int i = 0; i < 64; ++i) {
        if ((mask >> i & 1) != 0) static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
    }
}

inline __m512i load_masked(uint64_t mask, const void* source) {
    __m512i bytes{};
    copy_masked(&bytes, source, mask);
    return bytes;
}

inline void store_masked(void* destination, uint64_t mask, __m512i bytes) {
    copy_masked(destination, &bytes, mask);
}

inline __m512 fraction(__m512 x) {
    for (int i = 0; i < 16; ++i) x[i] = std::isinf(x[i]) ? 0 : x[i] - std::nearbyint(x[i]);
    return x;
}

/// The upper pair first, as the instruction has it. Subnormal values are not flushed.
inline __m512 add_bf16_pairs(__m512 sum, __m512bh a, __m512bh b) {
    const auto value = [](__m512bh pairs, int i) {
        return __builtin_bit_cast(float, uint32_t{((Vector<uint16_t, 32>)pairs)[i]} << 16);
    };
    for (int i = 31; i >= 0; --i) sum[i / 2] = std::fma(value(a, i), value(b, i), sum[i / 2]);
    return sum;
}

}  // namespace emulated

#undef _mm512_dpbf16_ps
#undef _mm512_madd_epi16
#undef _mm512_maskz_cvtps_ph
#undef _mm512_reduce_ps
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_cvtepi32_epi8 emulated::convert<int32_t, int8_t, __m128i>
#define _mm512_cvtepi8_epi32 emulated::convert<int8_t, int32_t, __m512i>
#define _mm512_cvtepu16_epi32 emulated::convert<uint16_t, int32_t, __m512i>
#undef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16(x) \
    emulated::by_halves<__m512i, __m128i>(x, [](__m128i h) { return _mm256_cvtepu8_epi16(h); })
#define _mm512_cvtph_ps(x) emulated::by_halves<__m512, __m128i>(x, [](__m128i h) { return _mm256_cvtph_ps(h); })
#define _mm512_cvtps_epi32(x) emulated::by_halves<__m512i, __m256>(x, [](__m256 h) { return _mm256_cvtps_epi32(h); })
#define _mm512_maskz_cvtps_ph(all, x, mode) \
    emulated::by_halves<__m256i, __m256>(x, [](__m256 h) { return _mm256_cvtps_ph(h, mode); })
#define _mm512_moveldup_ps(x) emulated::by_halves<__m512, __m256>(x, [](__m256 h) { return _mm256_moveldup_ps(h); })
#define _mm512_movehdup_ps(x) emulated::by_halves<__m512, __m256>(x, [](__m256 h) { return _mm256_movehdup_ps(h); })
#define _mm512_dpbf16_ps emulated::add_bf16_pairs
#define _mm512_maskz_loadu_epi8 emulated::load_masked
#define _mm512_mask_storeu_epi8 emulated::store_masked
#define _mm512_reduce_ps(x, to_nearest) emulated::fraction(x)

#ifdef EMULATED_VBMI
#define __AVX512VBMI__ 1
#endif
#if EMULATED_BITS == 512
#define __AVX512F__ 1
#define __AVX512VNNI__ 1
// The kernels' `__asm__ volatile` statements are empty, but ask for registers that this processor lacks.
#define volatile(...) ("")
#else
#define __AVXVNNI__ 1
#endif
