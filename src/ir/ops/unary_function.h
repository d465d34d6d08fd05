#pragma once

#include <cstdint>

// Apart from its op, for the kernels that are compiled for each instruction set.
namespace tenon::ir {

enum class UnaryFunction : int32_t {
    abs,
    sign,
    negate,
    step,
    floor,
    ceil,
    round,
    trunc,
    square,
    sqrt,
    exp,
    expm1,
    log,
    sin,
    cos,
    tanh,
    sigmoid,
    hard_sigmoid,
    softplus,
    relu,
    leaky_relu,
    elu,
    xielu,
    /// The tanh approximation.
    gelu,
    gelu_erf,
    /// x * sigmoid(1.702 x).
    gelu_quick,
    silu,
    hard_swish,
};

}  // namespace tenon::ir
