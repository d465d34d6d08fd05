#pragma once

#include <span>

#include "ir/ops/input.h"
#include "ir/ops/unary_function.h"

// Ops that compute each element of the result from the matching elements of their inputs.
namespace tenon::ir {

/// The rule of the four arithmetic ops: `b` is repeated along each axis to the shape of `a`.
TensorType broadcast_result(const Input& a, const Input& b);

/// a + b.
struct Add {
    static constexpr std::string_view name = "add";
    static constexpr bool may_overwrite_input = true;

    /// The result's type, where it is not that of `a`.
    std::optional<Type> cast = std::nullopt;

    TensorType result(const Input& a, const Input& b) const {
        return {cast.value_or(a.type), broadcast_result(a, b).shape};
    }
    bool operator==(const Add&) const = default;
};

/// a - b.
struct Sub {
    static constexpr std::string_view name = "sub";
    static constexpr bool may_overwrite_input = true;

    TensorType result(const Input& a, const Input& b) const { return broadcast_result(a, b); }
};

/// a * b.
struct Mul {
    static constexpr std::string_view name = "mul";
    static constexpr bool may_overwrite_input = true;

    TensorType result(const Input& a, const Input& b) const { return broadcast_result(a, b); }
};

/// a / b.
struct Div {
    static constexpr std::string_view name = "div";
    static constexpr bool may_overwrite_input = true;

    TensorType result(const Input& a, const Input& b) const { return broadcast_result(a, b); }
};

/// Adds row ids[slot, token] of `biases` to row (slot, token) of `x`: each chosen expert's bias. An id of
/// `no_expert` adds nothing.
struct AddId {
    static constexpr std::string_view name = "add_id";
    static constexpr bool may_overwrite_input = true;

    TensorType result(const Input& x, const Input& biases, const Input& ids) const;
};

/// x * scale + bias.
struct Scale {
    static constexpr std::string_view name = "scale";
    static constexpr bool may_overwrite_input = true;

    float scale;
    float bias;

    TensorType result(const Input& x) const { return x; }
};

/// Limits each element to [low, high].
struct Clamp {
    static constexpr std::string_view name = "clamp";
    static constexpr bool may_overwrite_input = true;

    float low;
    float high;

    TensorType result(const Input& x) const { return x; }
};

/// A constant, with the type and shape of an input whose values are not read.
struct Fill {
    static constexpr std::string_view name = "fill";
    static constexpr bool may_overwrite_input = true;

    float value;

    TensorType result(const Input& like) const { return like; }
};

/// A function of each element.
struct Unary {
    static constexpr std::string_view name = "unary";
    static constexpr bool may_overwrite_input = true;

    UnaryFunction function;
    /// leaky_relu's slope below zero, and xielu's weight on its exponential part there.
    float negative_weight = 0;
    /// xielu's weight on x squared above zero, its weight on x everywhere, and the largest exponent.
    float square_weight = 0;
    float linear_weight = 0;
    float max_exponent = 0;

    TensorType result(const Input& x) const;

    /// The definition of each function. `y` may be `x`.
    void apply(std::span<const float> x, std::span<float> y) const;

    /// Its derivative. At a corner or a jump it is what PyTorch takes.
    float slope(float x) const;
};

enum class GluFunction : int32_t { reglu, geglu, geglu_erf, geglu_quick, swiglu, swiglu_oai, swiglu_clamp };

/// A gated linear unit: activation(gate) * value. With one input, its rows hold the gate and then the value.
struct Glu {
    static constexpr std::string_view name = "glu";

    GluFunction function;
    /// With one input, the value comes first. With two, it has no effect.
    bool swapped = false;
    /// swiglu_oai is g * sigmoid(alpha * g) * (v + 1), and swiglu_clamp is swiglu. Both first cap g and |v| at `limit`.
    float alpha = 0;
    float limit = 0;

    TensorType result(const Input& gate, const OptionalInput& value) const;

    /// The definition of each function. `y` may be either input.
    void apply(std::span<const float> gate, std::span<const float> value, std::span<float> y) const;
    bool operator==(const Glu&) const = default;
};

}  // namespace tenon::ir
