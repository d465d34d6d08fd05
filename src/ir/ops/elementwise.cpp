#include "ir/ops/elementwise.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace tenon::ir {
namespace {

float sigmoid(float x) {
    return 1 / (1 + std::exp(-x));
}

float hard_sigmoid(float x) {
    return std::clamp((x + 3) / 6, 0.0f, 1.0f);
}

float relu(float x) {
    return x > 0 ? x : 0;
}

constexpr float twice_sqrt_2_over_pi = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

float gelu(float x) {
    // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
    return x * sigmoid(twice_sqrt_2_over_pi * (x + 0.044715f * x * x * x));
}

float gelu_erf(float x) {
    return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<float>);
}

float gelu_quick(float x) {
    return x * sigmoid(1.702f * x);
}

float silu(float x) {
    return x * sigmoid(x);
}

/// Of x * sigmoid(u), given u and its slope.
float gated_slope(float x, float u, float u_slope) {
    return sigmoid(u) * (1 + x * sigmoid(-u) * u_slope);
}

}  // namespace

TensorType broadcast_result(const Input& a, const Input& b) {
    require(tiles(b, a), "{} cannot be repeated to the shape of {}", b, a);
    return a;
}

TensorType AddId::result(const Input& x, const Input& biases, const Input& ids) const {
    require(x.shape[0] == biases.shape[0], "rows of {} and {} differ in length", x, biases);
    require_type(ids, Type::i32, "the ids");
    require(ids.shape[0] == x.shape[1] && ids.shape[1] == x.shape[2], "{} needs an id for each row, not {}", x, ids);
    require(x.empty() || !(biases.empty() || ids.empty()), "{} needs biases and ids, not {} and {}", x, biases, ids);
    return x;
}

TensorType Unary::result(const Input& x) const {
    require(function >= UnaryFunction::abs && function <= UnaryFunction::hard_swish, "there is no function {}",
            static_cast<int>(function));
    return x;
}

void Unary::apply(std::span<const float> x, std::span<float> y) const {
    const auto each = [&](auto f) { std::transform(x.begin(), x.end(), y.begin(), f); };
    using F = UnaryFunction;
    switch (function) {
        case F::abs: return each([](float v) { return std::abs(v); });
        case F::sign: return each([](float v) { return static_cast<float>(int{v > 0} - int{v < 0}); });
        case F::negate: return each([](float v) { return -v; });
        case F::step: return each([](float v) { return v > 0 ? 1.0f : 0.0f; });
        case F::floor: return each([](float v) { return std::floor(v); });
        case F::ceil: return each([](float v) { return std::ceil(v); });
        case F::round: return each([](float v) { return std::round(v); });
        case F::trunc: return each([](float v) { return std::trunc(v); });
        case F::square: return each([](float v) { return v * v; });
        case F::sqrt: return each([](float v) { return std::sqrt(v); });
        case F::exp: return each([](float v) { return std::exp(v); });
        case F::expm1: return each([](float v) { return std::expm1(v); });
        case F::log: return each([](float v) { return std::log(v); });
        case F::sin: return each([](float v) { return std::sin(v); });
        case F::cos: return each([](float v) { return std::cos(v); });
        case F::tanh: return each([](float v) { return std::tanh(v); });
        case F::sigmoid: return each(sigmoid);
        case F::hard_sigmoid: return each(hard_sigmoid);
        case F::softplus: return each([](float v) { return relu(v) + std::log1p(std::exp(-std::abs(v))); });
        case F::relu: return each(relu);
        case F::leaky_relu: return each([this](float v) { return v > 0 ? v : negative_weight * v; });
        case F::elu: return each([](float v) { return v > 0 ? v : std::expm1(v); });
        case F::xielu:
            return each([this](float v) {
                const float curve =
                    v > 0 ? square_weight * v * v : negative_weight * (std::expm1(std::min(v, max_exponent)) - v);
                return curve + linear_weight * v;
            });
        case F::gelu: return each(gelu);
        case F::gelu_erf: return each(gelu_erf);
        case F::gelu_quick: return each(gelu_quick);
        case F::silu: return each(silu);
        case F::hard_swish: return each([](float v) { return v * hard_sigmoid(v); });
    }
}

float Unary::slope(float x) const {
    using F = UnaryFunction;
    switch (function) {
        case F::sign:
        case F::step:
        case F::floor:
        case F::ceil:
        case F::round:
        case F::trunc: return 0;
        case F::abs: return static_cast<float>(int{x > 0} - int{x < 0});
        case F::negate: return -1;
        case F::square: return 2 * x;
        case F::sqrt: return 0.5f / std::sqrt(x);
        case F::exp:
        case F::expm1: return std::exp(x);
        case F::log: return 1 / x;
        case F::sin: return std::cos(x);
        case F::cos: return -std::sin(x);
        case F::tanh: return 4 * sigmoid(2 * x) * sigmoid(-2 * x);
        case F::sigmoid: return sigmoid(x) * sigmoid(-x);
        case F::hard_sigmoid: return std::abs(x) < 3 ? 1.0f / 6 : 0;
        case F::softplus: return sigmoid(x);
        case F::relu: return x > 0 ? 1 : 0;
        case F::leaky_relu: return x > 0 ? 1 : negative_weight;
        case F::elu: return x > 0 ? 1 : std::exp(x);
        case F::xielu:
            if (x > 0) return linear_weight + 2 * square_weight * x;
            return linear_weight + negative_weight * (x < max_exponent ? std::expm1(x) : -1);
        case F::gelu:
            return gated_slope(x, twice_sqrt_2_over_pi * (x + 0.044715f * x * x * x),
                               twice_sqrt_2_over_pi * (1 + 3 * 0.044715f * x * x));
        case F::gelu_erf:
            return std::erfc(-x / std::numbers::sqrt2_v<float>) / 2 +
                   x * std::exp(-x * x / 2) * twice_sqrt_2_over_pi / 4;
        case F::gelu_quick: return gated_slope(x, 1.702f * x, 1.702f);
        case F::silu: return gated_slope(x, x, 1);
        case F::hard_swish: return x <= -3 ? 0 : x < 3 ? x / 3 + 0.5f : 1;
    }
    return 0;
}

TensorType Glu::result(const Input& gate, const OptionalInput& value) const {
    require(function >= GluFunction::reglu && function <= GluFunction::swiglu_clamp, "there is no function {}",
            static_cast<int>(function));
    TensorType out = gate;
    if (value) {
        require_same_shape(gate, *value);
        require_type(*value, gate.type, "the value, like the gate,");
    } else {
        out.shape[0] /= 2;
    }
    return out;
}

void Glu::apply(std::span<const float> gate, std::span<const float> value, std::span<float> y) const {
    const auto each = [&](auto f) { std::transform(gate.begin(), gate.end(), value.begin(), y.begin(), f); };
    switch (function) {
        case GluFunction::reglu: return each([](float g, float v) { return g > 0 ? g * v : 0; });
        case GluFunction::geglu: return each([](float g, float v) { return gelu(g) * v; });
        case GluFunction::geglu_erf: return each([](float g, float v) { return gelu_erf(g) * v; });
        case GluFunction::geglu_quick: return each([](float g, float v) { return gelu_quick(g) * v; });
        case GluFunction::swiglu: return each([](float g, float v) { return silu(g) * v; });
        case GluFunction::swiglu_oai:
            return each([this](float g, float v) {
                const float capped = std::min(g, limit);
                return capped * sigmoid(alpha * capped) * (std::max(std::min(v, limit), -limit) + 1);
            });
        case GluFunction::swiglu_clamp:
            return each(
                [this](float g, float v) { return silu(std::min(g, limit)) * std::max(std::min(v, limit), -limit); });
    }
}

}  // namespace tenon::ir
