#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/vector.h"

// Elementary functions of vectors. NaN goes through all of them.
namespace tenon::cpu::TENON_ISA {

inline constexpr float log2_e = 1.44269504F;

/// Turns each x into 2^(x - less) within two units in the last place, for a whole number `less` from 0 to 64. That is
/// zero from about 2^-126 down, since subnormal results are slow to use. Each step waits for the one before, so several
/// vectors take little longer than one.
template <bool MayOverflow, int Count>
inline void exp2_each(F32 (&x)[Count], float less = 0) {
    F32 fractions[Count];
    unroll<Count>([&](auto i) {
#if defined(__AVX512F__)
        fractions[i] = _mm512_reduce_ps(x[i], _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#else
        const F32 bounded = max(splat(less - 127), MayOverflow ? min(splat(128.0F), x[i]) : x[i]);
        // The sum is rounded to a whole number, and has that number's exponent field in its lowest bits.
        const F32 shifted = bounded + (0x1.8p23F + 127 - less);
        fractions[i] = bounded - (shifted - (0x1.8p23F + 127 - less));
        x[i] = as<F32>(as<U32>(shifted) << 23);
#endif
    });
    // There are no registers for these too.
    if constexpr (Count > 1 && !many_registers) __asm__ volatile("" : "+m"(x));
    // The polynomial with the least relative error on [-1/2, 1/2] among those that are 1 at 0.
    F32 powers[Count];
    unroll<Count>([&](auto i) { powers[i] = splat(0.00132647273F); });
    constexpr float coefficients[] = {0.00967151305F, 0.0555073375F, 0.240222421F, 0.693146978F, 1.0F};
    unroll<5 * Count>([&](auto i) {
        F32& power = powers[i % Count];
        power = fma(fractions[i % Count], power, splat(coefficients[i / Count]));
        if constexpr (Count > 1) power = in_order(power);
    });
    unroll<Count>([&](auto i) {
#if defined(__AVX512F__)
        x[i] = _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x[i], splat(less - 125), _CMP_NLT_UQ), powers[i],
                                      x[i] - fractions[i] - less);
#else
        x[i] *= powers[i];
#endif
    });
}

inline F32 exp2(F32 x, float less = 0) {
    F32 one[] = {x};
    exp2_each<true>(one, less);
    return one[0];
}

/// e^x over the whole range of floats, and without the error that x * log2_e would have.
inline F32 exp(F32 x) {
    const F32 bounded = max(splat(-105.0F), min(splat(89.0F), x));
    const I32 twos = round_to_int(bounded * log2_e);
    // The first part of log 2 is so short that its products are exact.
    const F32 rest = bounded - to_float(twos) * 0.693145751953125F - to_float(twos) * 1.42860682e-6F;
    const auto power = [](I32 exponent) { return as<F32>(as<U32>(exponent + 127) << 23); };
    return exp2(rest * log2_e) * power(twos >> 1) * power(twos - (twos >> 1));
}

inline F32 expm1(F32 x) {
    // Near zero the difference cancels.
    F32 series = splat(1.0F);
    unroll<7>([&](auto i) { series = fma(series, x * (1.0F / (8 - i)), splat(1.0F)); });
    return x * x < 0.25F ? x * series : exp(x) - 1;
}

/// Added to a magnitude before it is truncated, this rounds ties up. A half would also carry this very number over.
inline constexpr float below_a_half = 0x1.fffffep-2F;

inline F32 with_sign_of(F32 x, F32 magnitude) {
    return as<F32>(as<I32>(magnitude) | (as<I32>(x) & INT32_MIN));
}

inline F32 trunc(F32 x) {
    const I32 may_have_fraction = max(x, -x) < 0x1p23F;
    const F32 whole = to_float(__builtin_convertvector(may_have_fraction ? x : F32{}, I32));
    return may_have_fraction ? with_sign_of(x, whole) : x;
}

/// log(1 + e^x).
inline F32 softplus(F32 x) {
    // That is max(x, 0) + log(1 + t), with t at most 1. The logarithm is 2 atanh(z), whose series is short.
    const F32 t = exp(min(x, -x));
    const F32 z = t / (2 + t);
    F32 series = splat(2.0F / 13);
    unroll<6>([&](auto i) { series = fma(series, z * z, splat(2.0F / (11 - 2 * i))); });
    return fma(series, z, max(F32{}, x));
}

/// x * sigmoid(argument).
inline F32 times_sigmoid(F32 x, F32 argument) {
    return x / (1 + exp2(argument * -log2_e));
}

inline F32 tanh(F32 x) {
    // Near zero the sigmoid form cancels, and the series is exact to rounding.
    const F32 square = x * x;
    const F32 series =
        fma(x * square, fma(square, fma(square, splat(-17.0F / 315), splat(2.0F / 15)), splat(-1.0F / 3)), x);
    return square < 0.04F ? series : times_sigmoid(splat(2.0F), x + x) - 1;
}

/// The tanh form of GELU is x * sigmoid(linear * (x + cubic * x^3)). The first is sqrt(8 / pi).
inline constexpr float gelu_linear = 1.5957691F;
inline constexpr float gelu_cubic = 0.044715F;

/// The chance that a standard normal variable is below x.
inline F32 normal_distribution(F32 x) {
    // Half of erfc(|x| / sqrt 2), by formula 7.1.26 of Abramowitz and Stegun: the error is below 1e-7.
    const F32 t = 1 / fma(max(x, -x), splat(0.3275911F * 0.70710678F), splat(1.0F));
    F32 series = fma(t, splat(1.061405429F / 2), splat(-1.453152027F / 2));
    series = fma(t, series, splat(1.421413741F / 2));
    series = fma(t, series, splat(-0.284496736F / 2));
    series = fma(t, series, splat(0.254829592F / 2));
    const F32 tail = t * series * exp2(x * x * (-log2_e / 2));
    return x > 0 ? 1 - tail : tail;
}

/// Calls `body` with the function that an Activation names.
template <class Body>
inline void with_activation(Activation activation, Body body) {
    switch (activation) {
        case Activation::identity: return body([](F32 x) { return x; });
        case Activation::relu: return body([](F32 x) { return max(x, F32{}); });
        case Activation::sigmoid: return body([](F32 x) { return times_sigmoid(splat(1.0F), x); });
        case Activation::silu: return body([](F32 x) { return times_sigmoid(x, x); });
        case Activation::gelu_quick: return body([](F32 x) { return times_sigmoid(x, x * 1.702F); });
        case Activation::gelu_erf: return body([](F32 x) { return x * normal_distribution(x); });
        case Activation::gelu:
            return body([](F32 x) {
                return times_sigmoid(x, x * fma(x * x, splat(gelu_linear * gelu_cubic), splat(gelu_linear)));
            });
    }
}

}  // namespace tenon::cpu::TENON_ISA
