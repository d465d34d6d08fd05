#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/row_sum.h"
#include "ir/conditioning.h"

namespace tenon::cpu::TENON_ISA {
namespace {

template <class Operand>
void combine_with(Arithmetic op, const float* a, Operand b, float* out, int64_t count) {
    const auto each = [&](auto f) { for_parts(count, [&](auto part) { part.store(out, f(part.load(a), b(part))); }); };
    switch (op) {
        case Arithmetic::add: return each([](F32 x, F32 y) { return x + y; });
        case Arithmetic::subtract: return each([](F32 x, F32 y) { return x - y; });
        case Arithmetic::multiply: return each([](F32 x, F32 y) { return x * y; });
        case Arithmetic::divide: return each([](F32 x, F32 y) { return x / y; });
        case Arithmetic::larger: return each([](F32 x, F32 y) { return max(x, y); });
    }
}

[[gnu::flatten]] void combine(Arithmetic op, const float* a, const float* b, float* out, int64_t count) {
    const auto operand = [&](auto part) { return part.load(b); };
    combine_with(op, a, operand, out, count);
}

[[gnu::flatten]] void combine_scalar(Arithmetic op, const float* a, float b, float* out, int64_t count) {
    const auto operand = [&](auto /*part*/) { return splat(b); };
    combine_with(op, a, operand, out, count);
}

[[gnu::flatten]] void scale(const float* x, float factor, float bias, float* out, int64_t count) {
    for_parts(count, [&](auto part) { part.store(out, fma(part.load(x), splat(factor), splat(bias))); });
}

[[gnu::flatten]] void activate(Activation activation, const float* x, const float* factors, float* out, int64_t count) {
    with_activation(activation, [&](auto f) {
        for_parts(count, [&](auto part) {
            const F32 y = f(part.load(x));
            part.store(out, factors != nullptr ? y * part.load(factors) : y);
        });
    });
}

/// A NaN stays.
F32 clamped(F32 x, float low, float high) {
    return max(splat(low), x > high ? splat(high) : x);
}

[[gnu::flatten]] bool apply(ir::UnaryFunction function, float slope, const float* in, float* out, int64_t count) {
    using Function = ir::UnaryFunction;
    const auto each = [&](auto f) {
        for_parts(count, [&](auto part) { part.store(out, f(part.load(in))); });
        return true;
    };
    const auto step = [](F32 x) { return x > 0 ? splat(1.0F) : F32{}; };
    const auto hard_sigmoid = [](F32 x) { return clamped((x + 3) / 6, 0, 1); };
    switch (function) {
        case Function::abs: return each([](F32 x) { return as<F32>(as<I32>(x) & 0x7fffffff); });
        case Function::sign: return each([&](F32 x) { return step(x) - step(-x); });
        case Function::negate: return each([](F32 x) { return -x; });
        case Function::step: return each(step);
        case Function::floor: return each([](F32 x) { return trunc(x) > x ? trunc(x) - 1 : trunc(x); });
        case Function::ceil: return each([](F32 x) { return trunc(x) < x ? trunc(x) + 1 : trunc(x); });
        case Function::round: return each([](F32 x) { return trunc(x + with_sign_of(x, splat(below_a_half))); });
        case Function::trunc: return each([](F32 x) { return trunc(x); });
        case Function::sqrt: return each([](F32 x) { return square_root(x); });
        case Function::exp: return each([](F32 x) { return exp(x); });
        case Function::expm1: return each([](F32 x) { return expm1(x); });
        case Function::softplus: return each([](F32 x) { return softplus(x); });
        case Function::elu: return each([](F32 x) { return x > 0 ? x : expm1(x); });
        case Function::square: return each([](F32 x) { return x * x; });
        case Function::leaky_relu: return each([&](F32 x) { return x > 0 ? x : x * slope; });
        case Function::hard_sigmoid: return each(hard_sigmoid);
        case Function::hard_swish: return each([&](F32 x) { return x * hard_sigmoid(x); });
        case Function::tanh: return each([](F32 x) { return tanh(x); });
        default: return false;
    }
}

[[gnu::flatten]] void capped_swiglu(const CappedGate& gate, const float* gates, const float* values, float* out,
                                    int64_t count) {
    for_parts(count, [&, cap = gate](auto part) {
        const F32 capped = clamped(part.load(gates), -infinity, cap.limit);
        const F32 value = clamped(part.load(values), -cap.limit, cap.limit) + cap.shift;
        part.store(out, times_sigmoid(capped, capped * cap.alpha) * value);
    });
}

[[gnu::flatten]] void clamp(const float* x, float low, float high, float* out, int64_t count) {
    for_parts(count, [&](auto part) { part.store(out, clamped(part.load(x), low, high)); });
}

/// For the rare rows that `normalize` cannot measure in single precision.
[[gnu::noinline, gnu::cold]] void normalize_in_doubles(const Normalization& norm, const float* x, float* out,
                                                       int64_t count) {
    const auto length = static_cast<double>(count);
    double mean = 0;
    for (int64_t i = 0; i < count && norm.kind == Normalization::Kind::centered; ++i) mean += x[i];
    mean /= length;
    double squares = 0;
    for (int64_t i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const double spread = norm.kind == Normalization::Kind::length ? max<double>(norm.epsilon, __builtin_sqrt(squares))
                                                                   : __builtin_sqrt(squares / length + norm.epsilon);
    const double factor = 1 / spread;
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<float>((x[i] - mean) * factor);
    if (norm.weight != nullptr) combine(Arithmetic::multiply, out, norm.weight, out, count);
    if (norm.bias != nullptr) combine(Arithmetic::add, out, norm.bias, out, count);
}

[[gnu::flatten]] void normalize(const Normalization& norm, const float* x, float* out, int64_t count) {
    const auto length = static_cast<float>(count);
    const float mean = norm.kind == Normalization::Kind::centered
                           ? sum_over(count, [&](auto part) { return part.load(x); }) / length
                           : 0;
    const float squares = sum_over(count, [&](auto part) {
        const F32 deviation = part.load(x) - mean;
        return deviation * deviation;
    });
    const float spread = norm.kind == Normalization::Kind::length ? max(norm.epsilon, __builtin_sqrtf(squares))
                                                                  : __builtin_sqrtf(squares / length + norm.epsilon);
    if (!ir::is_well_conditioned(mean, spread)) return normalize_in_doubles(norm, x, out, count);
    const float factor = 1 / spread;
    for_parts(count, [&, weight = norm.weight, bias = norm.bias](auto part) {
        F32 y = (part.load(x) - mean) * factor;
        if (weight != nullptr) y *= part.load(weight);
        if (bias != nullptr) y += part.load(bias);
        part.store(out, y);
    });
}

[[gnu::flatten]] void softmax(const float* x, float factor, const float* mask, float slope, float sink, float* out,
                              int64_t count) {
    F32 largest = splat(sink);
    for_parts(count, [&](auto part) {
        F32 logits = part.load(x) * factor;
        if (mask != nullptr) logits = fma(part.load(mask), splat(slope), logits);
        part.store(out, logits);
        largest = max(part.within(logits, -infinity), largest);
    });
    const float peak = reduce(largest, Larger{});
    const float shift = peak == -infinity ? 0 : peak;
    const float sum = exp2(splat((sink - shift) * log2_e))[0] + sum_over(count, [&](auto part) {
                          const F32 weights = exp2((part.load(out) - shift) * log2_e);
                          part.store(out, weights);
                          return weights;
                      });
    scale(out, sum == 0 ? 0 : 1 / sum, 0, out, count);
}

[[gnu::flatten]] void rotate_adjacent(const float* x, const float* cosines, const float* sines, float* out,
                                      int64_t pairs) {
    for_parts(2 * pairs, [&](auto part) {
        const F32 own = part.load(x);
        const F32 partners = shuffle(own, [](int i) { return i ^ 1; });
        part.store(out, fma(own, part.load(cosines), partners * part.load(sines)));
    });
}

[[gnu::flatten]] void rotate_halves(const float* x, const float* cosines, const float* sines, float* out,
                                    int64_t pairs) {
    for_parts(pairs, [&](auto part) {
        const F32 a = part.load(x);
        const F32 b = part.load(x + pairs);
        part.store(out, fma(a, part.load(cosines), -b * part.load(sines)));
        part.store(out + pairs, fma(b, part.load(cosines), a * part.load(sines)));
    });
}

[[gnu::flatten]] void hadamard(const float* x, float* out, int64_t count) {
    const float scale = 1 / __builtin_sqrtf(static_cast<float>(count));
    for (int64_t at = 0; at < count; at += width) {
        F32 values = load(x + at) * scale;
        unroll<__builtin_ctz(width)>([&](auto stage) {
            const auto signs = generate<F32>([&](int i) { return 1 - 2 * (i >> stage & 1); });
            values = fma(values, signs, shuffle(values, [](int i) { return i ^ (1 << decltype(stage)::value); }));
        });
        store(out + at, values);
    }
    for (int64_t distance = width; distance < count; distance *= 2) {
        for (int64_t pair = 0; pair < count / 2; pair += width) {
            float* const first = out + pair + (pair & -distance);
            const F32 a = load(first);
            const F32 b = load(first + distance);
            store(first, a + b);
            store(first + distance, a - b);
        }
    }
}

}  // namespace

RowKernels row_kernels() {
    return {widen,          narrow,        combine,       combine_scalar, scale,           activate,
            apply,          capped_swiglu, clamp,         weighted_sum,   sum_of_products, add_to_doubles,
            sum_in_doubles, normalize,     softmax,       balance,        rotate_adjacent, rotate_halves,
            hadamard,       find_at_least, count_earlier, transpose_rows, copy_rows};
}

}  // namespace tenon::cpu::TENON_ISA
