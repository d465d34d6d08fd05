// Loops that do nothing but read or multiply, to find what the machine can do.

#include "backends/cpu/simd/dot.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/product.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Enough independent sums to hide the multiplier's latency.
constexpr int chains = 12;

/// Makes the compiler compute the value, and forget what it is.
template <class V>
V obscured(V value) {
#if defined(__x86_64__)
    __asm__ volatile("" : "+v"(value));
#elif defined(__aarch64__)
    __asm__ volatile("" : "+w"(value));
#else
    __asm__ volatile("" : "+m"(value));
#endif
    return value;
}

[[gnu::flatten]] int64_t read(const std::byte* memory, int64_t bytes) {
    U32 sum{};
    const int64_t band_bytes = bytes / Bands::count;
    for (int64_t at = 0; at < band_bytes; at += 64) {
        unroll<Bands::count>([&](auto band) {
            const std::byte* const line = memory + band * band_bytes + at;
            look_ahead<64>(line);
            unroll<64 / vector_bytes>([&](auto i) { sum ^= load<U32>(line + i * vector_bytes); });
        });
    }
    obscured(sum);
    return bytes;
}

/// Applies `step(sum, operand)` to each of the sums, `repeats` times.
template <class Sum, class Step>
void repeat_steps(int64_t repeats, Step step) {
    Sum sums[chains];
    unroll<chains>([&](auto i) { sums[i] = obscured(Sum{}); });
    Sum operand{};
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
        unroll<chains>([&](auto i) {
            operand = obscured(operand);
            sums[i] = step(sums[i], operand);
        });
    }
    unroll<chains>([&](auto i) { obscured(sums[i]); });
}

[[gnu::flatten]] int64_t multiply_bytes(int64_t repeats) {
    // Weights of four bits are the quickest: where pairs are summed in 16 bits, eight of them share one widening.
    constexpr int steps = sums_pairs ? 8 : 1;
    repeat_steps<I32>(repeats, [](I32 sum, I32 bytes) {
        Dot<4> dot(sum);
        unroll<steps>([&](auto step) {
            if constexpr (step > 0) bytes = obscured(bytes);
            dot.add<step, steps>(as<U8>(bytes), as<U8>(bytes));
        });
        return dot.total();
    });
    return repeats * chains * steps * vector_bytes;
}

[[gnu::flatten]] int64_t multiply_floats(int64_t repeats) {
    repeat_steps<F32>(repeats, [](F32 sum, F32 factor) { return fma(factor, factor, sum); });
    return repeats * chains * width;
}

}  // namespace

PeakKernels peak_kernels() {
    return {read, multiply_bytes, multiply_floats};
}

}  // namespace tenon::cpu::TENON_ISA
