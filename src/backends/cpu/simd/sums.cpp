// Sums of rows, and along them.

#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/vector.h"

namespace tenon::cpu::TENON_ISA {
namespace {

using Doubles = double __attribute__((vector_size(vector_bytes)));

Doubles load_as_doubles(const float* x) {
#if defined(__AVX512F__)
    // GCC would convert each half by itself.
    return _mm512_maskz_cvtps_pd(0xff, load<__m256>(x));
#else
    using Floats = float __attribute__((vector_size(vector_bytes / 2)));
    return __builtin_convertvector(load<Floats>(x), Doubles);
#endif
}

/// The sum of `terms` rows, each times `factor(term, part)`.
template <class Factor>
void add_rows(const float* const* rows, Factor factor, int64_t terms, float* out, int64_t count) {
    int64_t at = 0;
    const auto take = [&]<int Vectors>(Index<Vectors>) {
        for (; at + Vectors * width <= count; at += Vectors * width) {
            F32 sums[Vectors] = {};
            for (int64_t term = 0; term < terms; ++term) {
                unroll<Vectors>([&](auto i) {
                    const Part<true> part{at + i * width, width};
                    sums[i] = fma(part.load(rows[term]), factor(term, part), sums[i]);
                });
            }
            unroll<Vectors>([&](auto i) { store(out + at + i * width, sums[i]); });
        }
    };
    // Each sum waits for its last product, so several take no longer than one.
    take(Index<4>{});
    take(Index<2>{});
    for_parts(at, count, [&](auto part) {
        F32 sum{};
        for (int64_t term = 0; term < terms; ++term) sum = fma(part.load(rows[term]), factor(term, part), sum);
        part.store(out, sum);
    });
}

}  // namespace

[[gnu::flatten]] void weighted_sum(const float* const* rows, const float* weights, int64_t terms, float* out,
                                   int64_t count) {
    const auto weight = [&](int64_t term, auto /*part*/) { return splat(weights[term]); };
    add_rows(rows, weight, terms, out, count);
}

[[gnu::flatten]] void sum_of_products(const float* const* a, const float* const* b, int64_t terms, float* out,
                                      int64_t count) {
    const auto partner = [&](int64_t term, auto part) { return part.load(b[term]); };
    add_rows(a, partner, terms, out, count);
}

[[gnu::flatten]] void add_to_doubles(const float* x, double* sums, int64_t count) {
    int64_t at = 0;
    for (; at + width / 2 <= count; at += width / 2)
        store(sums + at, load<Doubles>(sums + at) + load_as_doubles(x + at));
    for (; at < count; ++at) sums[at] += x[at];
}

[[gnu::flatten]] double sum_in_doubles(const float* x, int64_t count) {
    double total = 0;
    int64_t at = 0;
    if (count >= 2 * width) {
        Doubles sums[4] = {};
        for (; at + 2 * width <= count; at += 2 * width)
            unroll<4>([&](auto i) { sums[i] += load_as_doubles(x + at + i * width / 2); });
        const Doubles all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        unroll<width / 2>([&](int i) { total += all[i]; });
    }
    for (; at < count; ++at) total += x[at];
    return total;
}

}  // namespace tenon::cpu::TENON_ISA
