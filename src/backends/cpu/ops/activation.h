#pragma once

#include <optional>

#include "backends/cpu/kernels.h"
#include "ir/ops/elementwise.h"

// Which of the op table's functions can gate a product.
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
