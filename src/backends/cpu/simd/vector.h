#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "types/half.h"

// The vector layer: the compiler's vector types at the widest size that this compilation may use, and the operations
// that they lack. Every file in this folder is compiled once per instruction set, into the namespace TENON_ISA.
// None may call an inline function from outside that is not always inlined: the linker could keep this copy of it,
// and hand it to a processor that cannot run it.
//
// Kernels are marked `flatten`, which inlines all their helpers and lambdas. Helpers are not `always_inline`, because
// GCC stops flattening at such a function.

namespace tenon::cpu::TENON_ISA {

#if defined(__AVX512F__)
inline constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
inline constexpr int vector_bytes = 32;
#else
inline constexpr int vector_bytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr bool many_registers = true;
#else
inline constexpr bool many_registers = false;
#endif

/// 32-bit elements in a vector.
inline constexpr int width = vector_bytes / 4;
/// A lane is 16 bytes, or four elements. Shuffles within lanes are the cheap ones.
inline constexpr int lanes = vector_bytes / 16;

using F32 = float __attribute__((vector_size(vector_bytes)));
using I32 = int32_t __attribute__((vector_size(vector_bytes)));
using U32 = uint32_t __attribute__((vector_size(vector_bytes)));
using U64 = uint64_t __attribute__((vector_size(vector_bytes)));
using I16 = int16_t __attribute__((vector_size(vector_bytes)));
using U16 = uint16_t __attribute__((vector_size(vector_bytes)));
using U8 = uint8_t __attribute__((vector_size(vector_bytes)));
/// As many 16-bit elements as F32 has floats.
using Halves = uint16_t __attribute__((vector_size(vector_bytes / 2)));
using Lane = uint32_t __attribute__((vector_size(16)));

inline constexpr float infinity = __builtin_inff();

template <int N>
using Index = std::integral_constant<int, N>;

/// Calls `body(Index<0>)` to `body(Index<N - 1>)`, so that arrays indexed by it can stay in registers.
template <int N, class Body>
inline void unroll(Body body) {
    [&]<int... I>(std::integer_sequence<int, I...>) {
        (body(Index<I>{}), ...);
    }
    (std::make_integer_sequence<int, N>{});
}

/// Calls `body(Index<count>)` for a count from 1 to Max that is known only at run time.
template <int Max, class Body>
inline void with_count(int64_t count, Body body) {
    if (Max == 1 || count >= Max) {
        body(Index<Max>{});
    } else if constexpr (Max > 1) {
        with_count<Max - 1>(count, body);
    }
}

inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

template <class To, class From>
inline To as(From value) {
    return __builtin_bit_cast(To, value);
}

template <class V = F32>
inline V load(const void* source) {
    V value;
    std::memcpy(&value, source, sizeof value);
    return value;
}

template <class V>
inline void store(void* destination, V value) {
    std::memcpy(destination, &value, sizeof value);
}

/// Their values are the compiler's degrees of locality.
enum class Cache : uint8_t { first = 3, second = 2 };

template <Cache Into = Cache::first>
inline void prefetch(const void* address) {
    __builtin_prefetch(address, 0, static_cast<int>(Into));
    // GCC drops calls to a function that does nothing but prefetch.
    __asm__ volatile("");
}

/// The first `bytes` bytes, then zeros. Touches no memory beyond them.
template <class V>
inline V load_bytes(const void* source, int64_t bytes) {
#if defined(__AVX512F__)
    const __m512i wide = _mm512_maskz_loadu_epi8(_bzhi_u64(~0ULL, bytes), source);
    return load<V>(&wide);
#else
    V value{};
    std::memcpy(&value, source, bytes);
    return value;
#endif
}

template <class V>
inline void store_bytes(void* destination, V value, int64_t bytes) {
#if defined(__AVX512F__)
    if constexpr (sizeof value == 64) {
        _mm512_mask_storeu_epi8(destination, _bzhi_u64(~0ULL, bytes), as<__m512i>(value));
        return;
    }
#endif
    std::memcpy(destination, &value, bytes);
}

/// A vector whose element i is `element(i)`.
template <class V, class Element>
constexpr V generate(Element element) {
    using T = std::remove_cvref_t<decltype(V{}[0])>;
    return [&]<int... I>(std::integer_sequence<int, I...>) {
        return V{static_cast<T>(element(I))...};
    }
    (std::make_integer_sequence<int, sizeof(V) / sizeof(T)>{});
}

inline F32 splat(float value) {
    return value - F32{};
}

inline I32 splat(int32_t value) {
    return value - I32{};
}

/// Element i is element `source(i)` of `a` followed by `b`. `source` is a lambda without captures.
template <class V, class Source>
inline V shuffle(V a, V b, Source /*source*/) {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
        return __builtin_shufflevector(a, b, Source{}(I)...);
    }
    (std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>{});
}

template <class V, class Source>
inline V shuffle(V a, Source source) {
    return shuffle(a, a, source);
}

inline F32 to_float(I32 value) {
    return __builtin_convertvector(value, F32);
}

/// a * b + c, rounded once where the processor can.
inline F32 fma(F32 a, F32 b, F32 c) {
#if defined(__AVX512F__)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

inline F32 square_root(F32 x) {
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#elif defined(__aarch64__)
    return vsqrtq_f32(x);
#else
    return F32{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]), __builtin_sqrtf(x[3])};
#endif
}

/// Gives `b` if either is NaN.
template <class V>
inline V max(V a, V b) {
#if defined(__AVX512F__)
    if constexpr (std::is_same_v<V, F32>) return _mm512_max_ps(a, b);
#elif defined(__AVX2__)
    if constexpr (std::is_same_v<V, F32>) return _mm256_max_ps(a, b);
#endif
    return a > b ? a : b;
}

/// Gives `b` if either is a NaN.
inline F32 min(F32 a, F32 b) {
#if defined(__AVX512F__)
    return _mm512_min_ps(a, b);
#elif defined(__AVX2__)
    return _mm256_min_ps(a, b);
#else
    return a < b ? a : b;
#endif
}

/// Keeps GCC from moving the work for this value to its use, which would undo an interleaving of several chains.
inline F32 in_order(F32 value) {
#if defined(__AVX2__)
    __asm__ volatile("" : "+v"(value));
#endif
    return value;
}

/// To nearest, for magnitudes below 2^22.
inline I32 round_to_int(F32 value) {
#if defined(__AVX512F__)
    return as<I32>(_mm512_cvtps_epi32(value));
#elif defined(__AVX2__)
    return as<I32>(_mm256_cvtps_epi32(value));
#elif defined(__aarch64__)
    return vcvtnq_s32_f32(value);
#else
    return as<I32>(as<U32>(value + 0x1.8p23F) - as<uint32_t>(0x1.8p23F));
#endif
}

template <class V>
inline bool any_bit(V value) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask(as<__m512i>(value), as<__m512i>(value)) != 0;
#elif defined(__AVX2__)
    return _mm256_testz_si256(as<__m256i>(value), as<__m256i>(value)) == 0;
#else
    const auto words = as<U32>(value);
    return (words[0] | words[1] | words[2] | words[3]) != 0;
#endif
}

/// Of a comparison's result.
template <class V>
inline int count_true(V truths) {
#if defined(__AVX512F__)
    const int bytes = __builtin_popcountll(_mm512_movepi8_mask(as<__m512i>(truths)));
#elif defined(__AVX2__)
    const int bytes = __builtin_popcount(_mm256_movemask_epi8(as<__m256i>(truths)));
#else
    const int bytes = (__builtin_popcountll(as<U64>(truths)[0]) + __builtin_popcountll(as<U64>(truths)[1])) / 8;
#endif
    return bytes / static_cast<int>(sizeof truths[0]);
}

inline U32 zero_extend(Halves halves) {
#if defined(__AVX512F__)
    return as<U32>(_mm512_cvtepu16_epi32(as<__m256i>(halves)));
#elif defined(__AVX2__)
    return as<U32>(_mm256_cvtepu16_epi32(as<__m128i>(halves)));
#else
    return __builtin_convertvector(halves, U32);
#endif
}

/// Loads `width` signed bytes.
inline I32 sign_extend(const void* bytes) {
#if defined(__AVX512F__)
    return as<I32>(_mm512_cvtepi8_epi32(load<__m128i>(bytes)));
#elif defined(__AVX2__)
    return as<I32>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(bytes))));
#else
    return generate<I32>([&](int i) { return static_cast<const int8_t*>(bytes)[i]; });
#endif
}

// The float formats. Each says how `width` of its elements become floats, and all but the last how they go back.

struct AsF32 {
    using Packed = F32;
    static F32 widen(Packed packed) { return packed; }
    static Packed narrow(F32 values) { return values; }
};

struct AsF16 {
    using Packed = Halves;

    static F32 widen(Packed packed) {
#if defined(__AVX512F__)
        return _mm512_cvtph_ps(as<__m256i>(packed));
#elif defined(__AVX2__)
        return _mm256_cvtph_ps(as<__m128i>(packed));
#elif defined(__aarch64__)
        return vcvt_f32_f16(as<float16x4_t>(packed));
#else
        const U32 bits = zero_extend(packed);
        const I32 magnitude = as<I32>(bits & 0x7fff);
        const I32 normal = (magnitude << 13) + (magnitude >= 0x7c00 ? splat(224 << 23) : splat(112 << 23));
        const F32 value = magnitude < 0x400 ? to_float(magnitude) * 0x1p-24F : as<F32>(normal);
        return as<F32>(as<U32>(value) | (bits & 0x8000) << 16);
#endif
    }

    static Packed narrow(F32 values) {
#if defined(__AVX512F__)
        return as<Packed>(_mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
        return as<Packed>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
        return as<Packed>(vcvt_f16_f32(values));
#else
        return generate<Packed>([&](int i) { return to_f16(values[i]); });
#endif
    }
};

struct AsBf16 {
    using Packed = Halves;

    static F32 widen(Packed packed) { return as<F32>(zero_extend(packed) << 16); }

    static Packed narrow(F32 values) {
        const auto bits = as<U32>(values);
        const U32 rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        return __builtin_convertvector((bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40 : rounded, Packed);
    }
};

struct AsF8 {
    using Packed = int8_t __attribute__((vector_size(width)));

    /// Through the halves with the same exponents and mantissas, which stand for values 256 times smaller.
    static F32 widen(Packed packed) {
#if defined(__AVX512F__)
        const auto extended = as<Halves>(_mm256_cvtepi8_epi16(as<__m128i>(packed)));
#elif defined(__AVX2__)
        const auto extended = as<Halves>(_mm_cvtepi8_epi16(_mm_cvtsi64_si128(as<int64_t>(packed))));
#else
        const auto extended = __builtin_convertvector(packed, Halves);
#endif
        // The sign is now in the top two bits. Adding one to a NaN's magnitude carries into the lower of them, which
        // completes a half's NaN.
        const Halves bits = extended << 7;
        return AsF16::widen((bits & 0xbfff) | (((bits & 0x3f80) + 0x80) & 0x4000)) * 256;
    }
};

/// A vector's worth of a row, starting at element `at`. Only the last part of a row is not `Whole`.
template <bool Whole>
struct Part {
    int64_t at;
    int64_t count;

    template <class Format = AsF32>
    F32 load(const void* row) const {
        using Packed = typename Format::Packed;
        constexpr int64_t element = sizeof(Packed) / width;
        const std::byte* source = static_cast<const std::byte*>(row) + at * element;
        return Format::widen(Whole ? TENON_ISA::load<Packed>(source) : load_bytes<Packed>(source, count * element));
    }

    template <class Format = AsF32>
    void store(void* row, F32 values) const {
        constexpr int64_t element = sizeof(typename Format::Packed) / width;
        std::byte* destination = static_cast<std::byte*>(row) + at * element;
        if constexpr (Whole) {
            TENON_ISA::store(destination, Format::narrow(values));
        } else {
            store_bytes(destination, Format::narrow(values), count * element);
        }
    }

    /// `values`, with `filler` past the end of the row.
    F32 within(F32 values, float filler) const {
        if constexpr (Whole) return values;
        return generate<I32>([](int i) { return i; }) < static_cast<int32_t>(count) ? values : splat(filler);
    }
};

/// Calls `body` with each Part of the elements from `first` to `end`.
template <class Body>
inline void for_parts(int64_t first, int64_t end, Body body) {
    for (; first + width <= end; first += width) body(Part<true>{first, width});
    if (first < end) body(Part<false>{first, end - first});
}

template <class Body>
inline void for_parts(int64_t count, Body body) {
    for_parts(0, count, body);
}

}  // namespace tenon::cpu::TENON_ISA
