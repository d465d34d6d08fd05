#pragma once

#include <span>
#include <vector>

#include "ir/op.h"

namespace tenon::reference {

/// A small tensor. Axes that are left out have length 1.
struct Values {
    Values(std::initializer_list<int64_t> lengths, std::initializer_list<float> elements, Type stored_as = Type::f32);

    ir::TensorType type;
    std::vector<float> values;
};

/// An op applied to small inputs, with the result worked out by hand.
struct Example {
    template <class Op>
    Example(const Op& op, std::initializer_list<Values> given, std::initializer_list<float> result)
        : operation(ir::Operation::of(op)), inputs(given), expected(result) {}

    ir::Operation operation;
    std::vector<Values> inputs;
    std::vector<float> expected;
};

std::span<const Example> examples();

}  // namespace tenon::reference
