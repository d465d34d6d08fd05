#pragma once

#include <optional>

#include "backends/cpu/kernels.h"
#include "ir/ops/elementwise.h"

// Which of the op table's functions have a vector loop.
namespace tenon::cpu {

inline std::optional<Activation> activation_of(ir::UnaryFunction function) {
    switch (function) {
        case ir::UnaryFunction::relu: return Activation::relu;
        case ir::UnaryFunction::sigmoid: return Activation::sigmoid;
        case ir::UnaryFunction::silu: return Activation::silu;
        case ir::UnaryFunction::gelu: return Activation::gelu;
        case ir::UnaryFunction::gelu_erf: return Activation::gelu_erf;
        case ir::UnaryFunction::gelu_quick: return Activation::gelu_quick;
        default: return std::nullopt;
    }
}

inline std::optional<Function> function_of(ir::UnaryFunction function) {
    switch (function) {
        case ir::UnaryFunction::abs: return Function::abs;
        case ir::UnaryFunction::sign: return Function::sign;
        case ir::UnaryFunction::negate: return Function::negate;
        case ir::UnaryFunction::step: return Function::step;
        case ir::UnaryFunction::floor: return Function::floor;
        case ir::UnaryFunction::ceil: return Function::ceil;
        case ir::UnaryFunction::round: return Function::round;
        case ir::UnaryFunction::trunc: return Function::trunc;
        case ir::UnaryFunction::sqrt: return Function::sqrt;
        case ir::UnaryFunction::exp: return Function::exp;
        case ir::UnaryFunction::expm1: return Function::expm1;
        case ir::UnaryFunction::softplus: return Function::softplus;
        case ir::UnaryFunction::elu: return Function::elu;
        case ir::UnaryFunction::square: return Function::square;
        case ir::UnaryFunction::leaky_relu: return Function::leaky_relu;
        case ir::UnaryFunction::hard_sigmoid: return Function::hard_sigmoid;
        case ir::UnaryFunction::hard_swish: return Function::hard_swish;
        case ir::UnaryFunction::tanh: return Function::tanh;
        default: return std::nullopt;
    }
}

inline std::optional<Activation> activation_of(ir::GluFunction function) {
    switch (function) {
        case ir::GluFunction::reglu: return Activation::relu;
        case ir::GluFunction::swiglu: return Activation::silu;
        case ir::GluFunction::geglu: return Activation::gelu;
        case ir::GluFunction::geglu_erf: return Activation::gelu_erf;
        case ir::GluFunction::geglu_quick: return Activation::gelu_quick;
        default: return std::nullopt;
    }
}

}  // namespace tenon::cpu
