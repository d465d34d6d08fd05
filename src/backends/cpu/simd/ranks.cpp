// The loops of sorts.

#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/vector.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// A bit for each element that is at least `bound`.
uint32_t are_at_least(F32 values, float bound) {
#if defined(__AVX512F__)
    return _mm512_cmp_ps_mask(values, splat(bound), _CMP_GE_OQ);
#elif defined(__AVX2__)
    return _mm256_movemask_ps(as<__m256>(values >= bound));
#else
    const I32 bits = (values >= bound) & I32{1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

}  // namespace

[[gnu::flatten]] int64_t find_at_least(const float* x, float bound, int32_t* indices, int64_t count) {
    int32_t* next = indices;
    // A branch is mispredicted once for 64 values at most.
    for (int64_t first = 0; first < count; first += 64) {
        uint64_t found = 0;
        for_parts(first, smaller(first + 64, count), [&](auto part) {
            found |= uint64_t{are_at_least(part.within(part.load(x), __builtin_nanf("")), bound)} << (part.at - first);
        });
        for (; found != 0; found &= found - 1) *next++ = static_cast<int32_t>(first) + __builtin_ctzll(found);
    }
    return next - indices;
}

[[gnu::flatten]] void count_earlier(const float* x, bool descending, int32_t* counts, int64_t count) {
    int32_t keys[longest_counted_row];
    for_parts(count, [&](auto part) {
        const auto bits = as<I32>((descending ? -part.load(x) : part.load(x)) + 0.0F);
        const I32 magnitude = bits & 0x7fffffff;
        store(keys + part.at, magnitude > 0x7f800000 ? splat(INT32_MAX) : bits < 0 ? -magnitude : magnitude);
    });
    for_parts(count, [&](auto part) {
        const auto own = load<I32>(keys + part.at);
        I32 earlier{};
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) earlier -= splat(keys[i]) < own;
        part.store(counts, as<F32>(earlier));
    });
}

}  // namespace tenon::cpu::TENON_ISA
