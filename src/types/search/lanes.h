#pragma once

#include <cstdint>
#include <cstring>

namespace tenon {

/// Four floats in the vector registers that every 64-bit processor has. Each operation is exact IEEE arithmetic in a
/// fixed order, so an encoder gives the same bytes on every machine.
struct Lanes {
    static constexpr int count = 4;
    using Floats = float __attribute__((vector_size(16)));
    using Mask = int32_t __attribute__((vector_size(16)));

    Floats v;

    Lanes() : v{} {}
    Lanes(Floats floats) : v(floats) {}
    Lanes(float value) : v{value, value, value, value} {}

    static Lanes load(const float* values) {
        Floats floats;
        std::memcpy(&floats, values, sizeof floats);
        return floats;
    }
    void store(float* values) const { std::memcpy(values, &v, sizeof v); }

    float operator[](int lane) const { return v[lane]; }
    Lanes& operator+=(Lanes other) { return *this = *this + other; }

    friend Lanes operator+(Lanes a, Lanes b) { return a.v + b.v; }
    friend Lanes operator-(Lanes a, Lanes b) { return a.v - b.v; }
    friend Lanes operator*(Lanes a, Lanes b) { return a.v * b.v; }
    friend Lanes operator/(Lanes a, Lanes b) { return a.v / b.v; }
    friend Mask operator<(Lanes a, Lanes b) { return a.v < b.v; }
    friend Mask operator>(Lanes a, Lanes b) { return a.v > b.v; }
};

inline Lanes select(Lanes::Mask condition, Lanes yes, Lanes no) {
    return condition ? yes.v : no.v;
}

/// `b` where `a` is NaN.
inline Lanes min(Lanes a, Lanes b) {
#ifdef __SSE2__
    return __builtin_ia32_minps(a.v, b.v);
#else
    return select(a < b, a, b);
#endif
}

/// `b` where `a` is NaN.
inline Lanes max(Lanes a, Lanes b) {
#ifdef __SSE2__
    return __builtin_ia32_maxps(a.v, b.v);
#else
    return select(a > b, a, b);
#endif
}

inline Lanes clamp(Lanes x, Lanes low, Lanes high) {
    return min(max(x, low), high);
}

inline Lanes abs(Lanes x) {
    return __builtin_bit_cast(Lanes::Floats, __builtin_bit_cast(Lanes::Mask, x.v) & 0x7fffffff);
}

inline Lanes without_nan(Lanes x) {
    return select(abs(x) > -1.0F, x, 0.0F);
}

/// Rounds to nearest, ties to even, for magnitudes under 2^22: the sum has no bits left for a fraction.
inline Lanes round(Lanes x) {
    return (x + 0x1.8p23F) - 0x1.8p23F;
}

inline float sum(Lanes x) {
    return (x[0] + x[2]) + (x[1] + x[3]);
}

/// Lane i of the result is the sum of the i-th argument.
inline Lanes sums(Lanes a, Lanes b, Lanes c, Lanes d) {
    const auto halves = [](Lanes::Floats x, Lanes::Floats y) {
        return __builtin_shufflevector(x, y, 0, 1, 4, 5) + __builtin_shufflevector(x, y, 2, 3, 6, 7);
    };
    const Lanes::Floats ab = halves(a.v, b.v);
    const Lanes::Floats cd = halves(c.v, d.v);
    return __builtin_shufflevector(ab, cd, 0, 2, 4, 6) + __builtin_shufflevector(ab, cd, 1, 3, 5, 7);
}

/// Rounds towards zero.
inline Lanes::Mask to_integers(Lanes x) {
    return __builtin_convertvector(x.v, Lanes::Mask);
}

/// The least and greatest of some values.
struct Extent {
    float low;
    float high;

    float magnitude() const { return high > -low ? high : -low; }
    /// The end that is further from zero.
    float extreme() const { return high > -low ? high : low; }
};

inline Extent extent_of(const float* values, int count) {
    Lanes low = Lanes::load(values);
    Lanes high = low;
    for (int i = Lanes::count; i < count; i += Lanes::count) {
        low = min(low, Lanes::load(values + i));
        high = max(high, Lanes::load(values + i));
    }
    return {min(min(low[0], low[1]), min(low[2], low[3]))[0], max(max(high[0], high[1]), max(high[2], high[3]))[0]};
}

/// The first of the values that are furthest from zero, or +0 if all are zeros.
inline float first_extreme(const float* values, int count) {
    const Extent extent = extent_of(values, count);
    if (extent.high != -extent.low) return extent.extreme();
    while (__builtin_fabsf(*values) != extent.high) ++values;
    return *values + 0.0F;
}

/// 1 / x, or zero where that would not be a finite number.
inline float reciprocal_or_zero(float x) {
    return __builtin_fabsf(x) >= 0x1p-126F ? 1.0F / x : 0.0F;
}

}  // namespace tenon
