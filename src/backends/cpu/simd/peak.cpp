// Loops that do nothing but read or multiply, to find what the machine can do.

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/product.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Enough independent sums to hide the multiplier's latency.
constexpr int chains = 12;

/// Makes the compiler compute the value, and forget what it is.
template <class V>
TENON_INLINE void obscure(V& value) {
#if defined(__x86_64__)
    __asm__ volatile("" : "+v"(value));
#elif defined(__aarch64__)
    __asm__ volatile("" : "+w"(value));
#else
    __asm__ volatile("" : "+m"(value));
#endif
}

[[gnu::flatten]] int64_t read(const std::byte* memory, int64_t bytes) {
    U32 sum{};
    Lookahead lookahead(memory);
    for (int64_t at = 0; at < bytes; at += 256) {
        lookahead.advance<256>();
        unroll<256 / vector_bytes>([&](auto i) { sum ^= load<U32>(memory + at + i * vector_bytes); });
    }
    obscure(sum);
    return bytes;
}

[[gnu::flatten]] int64_t multiply_bytes(int64_t repeats) {
    I32 sums[chains] = {};
    U8 bytes{};
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        unroll<chains>([&](auto i) {
            obscure(bytes);
            // Seven bits is the most that every instruction set multiplies without extra steps for the sign.
            Dot<7> dot(sums[i]);
            dot.add<0, 1>(bytes, bytes);
            sums[i] = dot.total();
            obscure(sums[i]);
        });
    }
    return repeats * chains * vector_bytes;
}

[[gnu::flatten]] int64_t multiply_floats(int64_t repeats) {
    F32 sums[chains] = {};
    F32 factor{};
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        unroll<chains>([&](auto i) {
            obscure(factor);
            sums[i] = fma(factor, factor, sums[i]);
            obscure(sums[i]);
        });
    }
    return repeats * chains * width;
}

}  // namespace

PeakKernels peak_kernels() {
    return {read, multiply_bytes, multiply_floats};
}

}  // namespace tenon::cpu::TENON_ISA
