#pragma once

#include "backends/cpu/simd/butterfly.h"

// Dot products of bytes: the part of the integer products that each instruction set does its own way.
namespace tenon::cpu::TENON_ISA {

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
/// Whether the dot product takes any unsigned byte as a weight, and so no negative one.
inline constexpr bool unsigned_weights = true;
#else
inline constexpr bool unsigned_weights = false;
#endif

#if defined(__AVX2__)
/// Whether the dot product goes through 16-bit sums of pairs, and takes no negative weight.
inline constexpr bool sums_pairs = !unsigned_weights;
#else
inline constexpr bool sums_pairs = false;
#endif

#if defined(__AVX2__)
template <class V>
inline V in_register(V value) {
    __asm__("" : "+v"(value));
    return value;
}

/// Each element is the sum of two neighbours, times `factor`.
inline I32 widen_pairs(I16 values, int16_t factor = 1) {
#if defined(__AVX512F__)
    return as<I32>(_mm512_madd_epi16(as<__m512i>(values), _mm512_set1_epi16(factor)));
#else
    return as<I32>(_mm256_madd_epi16(as<__m256i>(values), _mm256_set1_epi16(factor)));
#endif
}

/// Each element is the sum of two products. The instruction takes no negative weight, so those of 8 `Bits` hand their
/// signs to the activations.
template <int Bits>
inline I16 multiply_pairs(U8 weights, U8 activations) {
#if defined(__AVX512F__)
    const auto w = as<__m512i>(weights);
    const auto x = as<__m512i>(activations);
    if constexpr (Bits < 8) return as<I16>(_mm512_maddubs_epi16(w, x));
    const __m512i signed_x = _mm512_mask_sub_epi8(x, _mm512_movepi8_mask(w), __m512i{}, x);
    return as<I16>(_mm512_maddubs_epi16(_mm512_abs_epi8(w), signed_x));
#else
    const auto w = as<__m256i>(weights);
    const auto x = as<__m256i>(activations);
    if constexpr (Bits < 8) return as<I16>(_mm256_maddubs_epi16(w, x));
    return as<I16>(_mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(x, w)));
#endif
}
#endif

/// A running sum in which each element takes the dot products of its four weights and four signed activations.
/// Weights of fewer than 8 `Bits` are not negative; those of 8 are signed unless `unsigned_weights`. Where it
/// `sums_pairs`, the products can be multiplied by a `Factor` for nothing.
template <int Bits, int Factor = 1>
class Dot {
    static_assert(Factor == 1 || sums_pairs);

public:
    Dot() = default;
    explicit Dot(I32 start) { total_ = start; }

    /// To be called for each `Step` from 0 to `Steps - 1`.
    template <int Step, int Steps>
    void add(U8 weights, U8 x) {
#if defined(__AVX512VNNI__)
        total_ = as<I32>(_mm512_dpbusd_epi32(as<__m512i>(total_), as<__m512i>(weights), as<__m512i>(x)));
#elif defined(__AVXVNNI__)
        total_ = as<I32>(_mm256_dpbusd_avx_epi32(as<__m256i>(total_), as<__m256i>(weights), as<__m256i>(x)));
#elif defined(__AVX2__)
        // vpmaddubsw sums pairs in 16 bits. With 4-bit weights a pair is at most 2 * 15 * 127, so eight pairs can be
        // added before widening; each further bit halves that.
        constexpr int run = Bits < 7 ? 128 >> Bits : 1;
        const I16 pairs = multiply_pairs<Bits>(weights, x);
        pending_ = Step % run == 0 ? pairs : pending_ + pairs;
        if constexpr ((Step + 1) % run == 0 || Step + 1 == Steps) {
            total_ += widen_pairs(pending_, Factor);
            // Left alone, GCC reorders the additions so that every product is alive at once, and spills them.
            total_ = in_register(total_);
        } else {
            pending_ = in_register(pending_);
        }
#elif defined(__ARM_FEATURE_DOTPROD)
        total_ = vdotq_s32(total_, as<int8x16_t>(weights), as<int8x16_t>(x));
#elif defined(__aarch64__)
        const auto w = as<int8x16_t>(weights);
        const auto bytes = as<int8x16_t>(x);
        // Activations stop at 127, so two products fit in 16 bits.
        total_ = vpadalq_s16(total_, vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(bytes)), vmull_high_s8(w, bytes)));
#else
        const auto even = [](U8 bytes) { return as<I16>(as<U16>(bytes) << 8) >> 8; };
        const auto odd = [](U8 bytes) { return as<I16>(bytes) >> 8; };
        // Activations stop at 127, so two products fit in 16 bits.
        const auto pairs = as<I32>(even(weights) * even(x) + odd(weights) * odd(x));
        total_ += (as<I32>(as<U32>(pairs) << 16) >> 16) + (pairs >> 16);
#endif
    }

    I32 total() const {
        return total_;
    }

private:
    I32 total_;
#if defined(__AVX2__) && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
    I16 pending_;
#endif
};

/// Four dot products at once. Element i of each lane sums that lane of `weights(i, step)` times `x(i, step)`, over
/// `Steps` steps. Weights are as for Dot.
template <int Bits, int Steps, class WeightsOf, class ActivationsOf>
inline I32 four_dots(WeightsOf weights, ActivationsOf x) {
    // How many products fit in 16 bits.
    [[maybe_unused]] constexpr int room = 256 >> Bits;
    I32 sums[4];
#if defined(__AVX2__) && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
    // Sums stay in 16 bits for as long as they fit, since widening them takes the multiplier.
    if constexpr (4 * Steps <= room) {
        unroll<4>([&](auto i) {
            I16 pairs{};
            unroll<Steps>([&](auto step) { pairs += multiply_pairs<Bits>(weights(i, step), x(i, step)); });
            sums[i] = as<I32>(pairs);
        });
        const auto add_narrow = [](I32 a, I32 b) { return as<I32>(as<I16>(a) + as<I16>(b)); };
        const auto widen = [](I32 a) { return widen_pairs(as<I16>(a)); };
        const I32 first = interleave<1>(sums[0], sums[1], add_narrow);
        const I32 second = interleave<1>(sums[2], sums[3], add_narrow);
        if constexpr (8 * Steps <= room) return widen(interleave<2>(first, second, add_narrow));
        return interleave<2>(widen(first), widen(second), Plus{});
    }
#endif
    unroll<4>([&](auto i) {
        Dot<Bits> dot(I32{});
        unroll<Steps>([&](auto step) { dot.template add<step, Steps>(weights(i, step), x(i, step)); });
        sums[i] = dot.total();
    });
#if defined(__AVX2__)
    // Sums of pairs of these still fit in 16 bits, which saves shuffles. A multiplication by one adds the last two.
    if constexpr (8 * Steps <= room) {
        const auto pack = [](I32 a, I32 b) {
#if defined(__AVX512F__)
            return as<F32>(_mm512_packs_epi32(as<__m512i>(a), as<__m512i>(b)));
#else
            return as<F32>(_mm256_packs_epi32(as<__m256i>(a), as<__m256i>(b)));
#endif
        };
        const F32 first = pack(sums[0], sums[1]);
        const F32 second = pack(sums[2], sums[3]);
        const F32 even = shuffle(first, second, [](int i) { return i % 4 / 2 * width + i / 4 * 4 + i % 2 * 2; });
        const F32 odd = shuffle(first, second, [](int i) { return i % 4 / 2 * width + i / 4 * 4 + i % 2 * 2 + 1; });
        return widen_pairs(as<I16>(even) + as<I16>(odd));
    }
#endif
    return fold_within_lanes(sums, Plus{});
}

/// Adds to `totals[c][v]` the products of `Steps` vectors of weights `codes(step, v)`, which have four weights of a
/// row in each element, with the matching activations of column `c`. `run(c, n)` points to its n-th 16 activations.
/// Unless `flips` is null, its bits are flipped in the activations that meet each weight.
template <int Bits, int Factor, int Steps, int Columns, int Vectors, class Codes, class Flips, class Run>
inline void add_outer_products(Codes codes, [[maybe_unused]] Flips flips, Run run, I32 (&totals)[Columns][Vectors]) {
#if defined(__ARM_FEATURE_MATMUL_INT8)
    // One instruction multiplies eight bytes of two columns with eight bytes of two rows.
    constexpr int pairs = (Columns + 1) / 2;
    int32x4_t sums[pairs][Vectors][2] = {};
    unroll<Steps / 2>([&](auto eight) {
        unroll<pairs>([&](auto pair) {
            const auto bytes_of = [&](int c) {
                return load<int8x8_t>(run(c < Columns ? c : c - 1, eight / 2) + eight % 2 * 8);
            };
            const int8x16_t x = vcombine_s8(bytes_of(2 * pair), bytes_of(2 * pair + 1));
            unroll<Vectors>([&](auto v) {
                const auto first = as<int32x4_t>(codes(2 * eight, v));
                const auto second = as<int32x4_t>(codes(2 * eight + 1, v));
                sums[pair][v][0] = vmmlaq_s32(sums[pair][v][0], x, as<int8x16_t>(vzip1q_s32(first, second)));
                sums[pair][v][1] = vmmlaq_s32(sums[pair][v][1], x, as<int8x16_t>(vzip2q_s32(first, second)));
            });
        });
    });
    unroll<Columns>([&](auto c) {
        unroll<Vectors>([&](auto v) {
            totals[c][v] += shuffle(sums[c / 2][v][0], sums[c / 2][v][1],
                                    [](int i) { return i / 2 * 4 + decltype(c)::value % 2 * 2 + i % 2; });
        });
    });
#elif defined(__ARM_FEATURE_DOTPROD)
    unroll<Steps>([&](auto step) {
        unroll<Columns>([&](auto c) {
            const auto x = load<int8x16_t>(run(c, step / 4));
            unroll<Vectors>([&](auto v) {
                totals[c][v] =
                    vdotq_laneq_s32(totals[c][v], as<int8x16_t>(codes(step, v)), x, decltype(step)::value % 4);
            });
        });
    });
#else
    Dot<Bits, Factor> dots[Columns][Vectors];
    unroll<Columns * Vectors>(
        [&](auto i) { dots[i / Vectors][i % Vectors] = Dot<Bits, Factor>(totals[i / Vectors][i % Vectors]); });
    unroll<Steps>([&](auto step) {
        unroll<Columns>([&](auto c) {
            const auto four = as<U8>(splat(load<int32_t>(run(c, step / 4) + step % 4 * 4)));
            unroll<Vectors>([&](auto v) {
                U8 x = four;
                if constexpr (!std::is_null_pointer_v<Flips>) x ^= flips(step, v);
                dots[c][v].template add<step, Steps>(codes(step, v), x);
            });
        });
    });
    unroll<Columns * Vectors>(
        [&](auto i) { totals[i / Vectors][i % Vectors] = dots[i / Vectors][i % Vectors].total(); });
#endif
}

}  // namespace tenon::cpu::TENON_ISA
