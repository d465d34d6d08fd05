// From the fused form of a projection to the factors of a Product.

#include "backends/cpu/ops/activation.h"
#include "backends/cpu/ops/norm.h"
#include "backends/cpu/ops/product.h"

namespace tenon::cpu {
namespace {

bool has_even_float_rows(const StepLayout& step, ir::TensorId id) {
    return step.has_float_rows(id) && even_row_stride(step.layout(id));
}

bool accepts_addend(const StepLayout& step, const ir::Projection::Product& product) {
    if (product.addend == ir::none) return true;
    const ir::Shape& result = step.layout(product.output).shape;
    const ir::Shape& addend = step.layout(product.addend).shape;
    return has_even_float_rows(step, product.addend) && (addend == result || addend == ir::Shape{result[0], 1, 1, 1});
}

/// Quantised weights may differ in how their activations are rounded, and a column then holds each rounding.
bool can_share_columns(const ProductKernels& a, const ProductKernels& b) {
    return a.prepare == b.prepare || (a.deal != nullptr && b.deal != nullptr);
}

}  // namespace

bool accepts_factors(const StepLayout& step, const ir::Projection& form) {
    if (!ColumnPlan::accepts(step.layout(form.input)) || (form.norm && !accepts_norm(step, *form.norm))) return false;
    if (form.glu && !(activation_of(form.glu->function) && has_even_float_rows(step, form.gated_output))) return false;

    const ir::Layout& first = step.layout(form.products[0].weights);
    const ProductKernels* shared = product_kernels(step, form, form.products[0].weights);
    return shared != nullptr &&
           std::ranges::all_of(std::span(form.products).first(form.product_count), [&](const auto& product) {
               const ir::Layout& weights = step.layout(product.weights);
               const ProductKernels* kernels = product_kernels(step, form, product.weights);
               return kernels != nullptr && can_share_columns(*kernels, *shared) &&
                      weights.shape[2] == first.shape[2] && weights.shape[3] == first.shape[3] &&
                      has_even_float_rows(step, product.output) && accepts_addend(step, product);
           });
}

Product bind_factors(const BoundStep& step, const ir::Projection& form) {
    Product product;
    product.plan = ColumnPlan(step, form);
    product.input = step.view(form.input);
    product.scratch = step.scratch();
    if (form.norm) product.norm = bind_norm(step, *form.norm);
    if (form.glu) product.gate = *activation_of(form.glu->function);
    for (const ir::Projection::Product& part : std::span(form.products).first(form.product_count)) {
        const View weights = step.view(part.weights);
        product.factors.push_back({weights, product_kernels(step, form, part.weights), EvenRows(step.view(part.addend)),
                                   EvenRows(step.view(form.glu ? form.gated_output : part.output))});
    }
    return product;
}

}  // namespace tenon::cpu
