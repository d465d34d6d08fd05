#include "ir/fusion.h"

#include <algorithm>

namespace tenon::ir {

ScaledNorm read_scaled_norm(Step step) {
    const Operation& first = step.front().operation;
    ScaledNorm norm;
    norm.input = step.front().inputs[0];
    norm.centered = first.is<Norm>();
    norm.epsilon = norm.centered ? first.as<Norm>().epsilon : first.as<RmsNorm>().epsilon;
    norm.output = step.front().output;
    for (const Op& op : step.subspan(1)) {
        (op.operation.is<Mul>() ? norm.weight : norm.bias) = other_input(op, norm.output);
        norm.output = op.output;
    }
    return norm;
}

Projection read_projection(Step step) {
    const auto first_product = std::ranges::find_if(step, [](const Op& op) { return op.operation.is<MulMat>(); });
    Projection projection;
    projection.input = first_product->inputs[1];
    if (first_product != step.begin()) {
        projection.norm = read_scaled_norm({step.begin(), first_product});
        projection.input = projection.norm->input;
    }
    auto& products = projection.products;
    for (const Op& op : Step(first_product, step.end())) {
        if (op.operation.is<MulMat>()) {
            products[projection.product_count++] = {op.inputs[0], none, op.output};
        } else if (op.operation.is<Add>()) {
            Projection::Product& product = products[projection.product_count - 1];
            product.addend = other_input(op, product.output);
            product.output = op.output;
        } else {
            if (op.inputs[0] != products[0].output) std::swap(products[0], products[1]);
            projection.glu = op.operation.as<Glu>();
            projection.gated_output = op.output;
        }
    }
    return projection;
}

}  // namespace tenon::ir
