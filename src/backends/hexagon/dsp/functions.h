#pragma once

#include <cstdint>

// Arithmetic without a library, in single precision and within a few units in the last place.
namespace tenon::hexagon::dsp {

inline constexpr float infinity = __builtin_inff();

template <class T>
T min(T a, T b) {
    return b < a ? b : a;
}

template <class T>
T max(T a, T b) {
    return a < b ? b : a;
}

constexpr uint32_t parts_of(uint32_t whole, uint32_t part) {
    return (whole + part - 1) / part;
}

inline float fma(float a, float b, float c) {
    return __builtin_fmaf(a, b, c);
}

/// A sum that also keeps what each addition rounds away (Knuth's two-sum), since terms may be many, or cancel.
class CompensatedSum {
public:
    void add(float term) {
        const float sum = sum_ + term;
        const float taken = sum - sum_;
        error_ += (sum_ - (sum - taken)) + (term - taken);
        sum_ = sum;
    }

    float total() const { return __builtin_fabsf(sum_) == infinity ? sum_ : sum_ + error_; }

private:
    float sum_ = 0;
    float error_ = 0;
};

/// Ties go to even.
inline int32_t nearest(float x) {
    return __builtin_HEXAGON_F2_conv_sf2w(x);
}

/// The coefficients start with the constant.
template <class... Rest>
float polynomial(float x, float first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
        return first;
    } else {
        return fma(x, polynomial(x, rest...), first);
    }
}

inline float sqrt(float x) {
    if (!(x > 0) || x == infinity) return x < 0 ? __builtin_nanf("") : x;
    if (x < 0x1p-100F) return sqrt(x * 0x1p100F) * 0x1p-50F;
    // Halving and negating the exponent gives the inverse to 4%. Each of Newton's steps squares the error.
    auto inverse = __builtin_bit_cast(float, 0x5f375a86U - (__builtin_bit_cast(uint32_t, x) >> 1));
    for (int step = 0; step < 2; ++step) inverse *= fma(-0.5F * x * inverse, inverse, 1.5F);
    const float root = x * inverse;
    return fma(fma(-root, root, x), 0.5F * inverse, root);
}

/// For |x| up to ln(2) / 2.
inline float small_expm1(float x) {
    return x * polynomial(x, 1, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040);
}

inline float exp(float x) {
    if (x < -104) return 0;
    if (!(x < 89)) return x * infinity;
    const int32_t power = nearest(x * 0x1.715476p0F);
    const auto steps = static_cast<float>(power);
    const float rest = fma(steps, 0x1.05c61p-29F, fma(steps, -0x1.62e43p-1F, x));
    // In two halves, because the power itself may lie outside the exponent's range.
    const auto two_to = [](int32_t n) { return __builtin_bit_cast(float, (n + 127) << 23); };
    return (1 + small_expm1(rest)) * two_to(power >> 1) * two_to(power - (power >> 1));
}

inline float sigmoid(float x) {
    return 1 / (1 + exp(-x));
}

inline float tanh(float x) {
    if (__builtin_fabsf(x) > 0.17F) return 1 - 2 / (exp(2 * x) + 1);
    const float grown = small_expm1(2 * x);
    return grown / (grown + 2);
}

inline float softplus(float x) {
    // ln(1 + u) is 2 artanh(s), and s is at most 1/3.
    const float u = exp(-__builtin_fabsf(x));
    const float s = u / (2 + u);
    return max(x, 0.F) + 2 * s * polynomial(s * s, 1, 1.F / 3, 1.F / 5, 1.F / 7, 1.F / 9, 1.F / 11, 1.F / 13);
}

struct Rotation {
    float cosine;
    float sine;
};

inline Rotation rotation_by(float angle) {
    const int32_t quarters = nearest(angle * 0x1.45f306p-1F);
    const auto steps = static_cast<float>(quarters);
    const float x = fma(steps, 0x1.777a5cp-25F, fma(steps, -0x1.921fb6p0F, angle));
    const float sine = x * polynomial(x * x, 1, -1.F / 6, 1.F / 120, -1.F / 5040, 1.F / 362880);
    const float cosine = polynomial(x * x, 1, -1.F / 2, 1.F / 24, -1.F / 720, 1.F / 40320);
    const float sign = (quarters & 2) != 0 ? -1 : 1;
    return (quarters & 1) != 0 ? Rotation{-sign * sine, sign * cosine} : Rotation{sign * cosine, sign * sine};
}

}  // namespace tenon::hexagon::dsp
