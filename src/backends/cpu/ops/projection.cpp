// MulMat, alone or as a fused projection.

#include "backends/cpu/ops/activation.h"
#include "backends/cpu/ops/norm.h"
#include "backends/cpu/ops/product.h"

namespace tenon::cpu {
namespace {

/// Each matrix of the weights serves a run of neighbouring matrices of the activations, along axis 2 and along axis 3.
class BatchRouting final : public Routing {
public:
    BatchRouting(const ir::Shape& weights, const ir::Shape& x, int64_t columns)
        : Routing(weights[2] * weights[3], columns, columns),
          matrices_(weights[2]),
          run_(x[1] * (x[2] / weights[2])),
          runs_(x[3] / weights[3]) {}

    bool is_fixed() const override { return true; }
    Group group(int64_t index) const override { return {index, most_columns}; }

    void routes(int64_t group, int64_t first, int64_t count, Route* out) const override {
        int64_t within = first % run_;
        int64_t start = ((group / matrices_ * runs_ + first / run_) * matrices_ + group % matrices_) * run_;
        for (int64_t i = 0; i < count; ++i, ++within) {
            if (within == run_) {
                within = 0;
                start += matrices_ * run_;
            }
            out[i] = {start + within, start + within};
        }
    }

private:
    int64_t matrices_;
    /// A matrix has `runs_` runs of `run_` consecutive rows.
    int64_t run_;
    int64_t runs_;
};

bool has_even_float_rows(const StepLayout& step, ir::TensorId id) {
    return step.has_float_rows(id) && even_row_stride(step.layout(id));
}

bool accepts_addend(const StepLayout& step, const ir::Projection::Product& product) {
    if (product.addend == ir::none) return true;
    const ir::Shape& result = step.layout(product.output).shape;
    const ir::Shape& addend = step.layout(product.addend).shape;
    return has_even_float_rows(step, product.addend) && (addend == result || addend == ir::Shape{result[0], 1, 1, 1});
}

bool accepts(const StepLayout& step) {
    const ir::Projection form = ir::read_projection(step.ops);
    if (!ColumnPlan::accepts(step.layout(form.input)) || (form.norm && !accepts_norm(step, *form.norm))) return false;
    if (form.glu && !(activation_of(form.glu->function) && has_even_float_rows(step, form.gated_output))) return false;

    const ir::Layout& first = step.layout(form.products[0].weights);
    const ProductKernels* shared = product_kernels(step.kernels, first);
    return shared != nullptr &&
           std::ranges::all_of(std::span(form.products).first(form.product_count), [&](const auto& product) {
               const ir::Layout& weights = step.layout(product.weights);
               const ProductKernels* kernels = product_kernels(step.kernels, weights);
               return kernels != nullptr && kernels->prepare == shared->prepare && weights.shape[2] == first.shape[2] &&
                      weights.shape[3] == first.shape[3] && has_even_float_rows(step, product.output) &&
                      accepts_addend(step, product);
           });
}

int64_t scratch(const StepLayout& step) {
    const ir::Projection form = ir::read_projection(step.ops);
    const ProductKernels& kernels = *product_kernels(step.kernels, step.layout(form.products[0].weights));
    return ColumnPlan(step.layout(form.input), kernels, form.norm.has_value()).scratch_bytes;
}

void add_projection(const BoundStep& step, Phases& phases) {
    const ir::Projection form = ir::read_projection(step.ops);
    Product product;
    product.input = step.view(form.input);
    product.scratch = step.scratch();
    if (form.norm) product.norm = bind_norm(step, *form.norm);
    if (form.glu) product.gate = *activation_of(form.glu->function);
    for (const ir::Projection::Product& part : std::span(form.products).first(form.product_count)) {
        const View weights = step.view(part.weights);
        product.factors.push_back({weights, product_kernels(step.kernels, weights), EvenRows(step.view(part.addend)),
                                   EvenRows(step.view(form.glu ? form.gated_output : part.output))});
    }
    const ir::Shape& weights = product.factors.front().weights.shape;
    product.routing =
        std::make_unique<BatchRouting>(weights, product.input.shape, product.input.rows() / (weights[2] * weights[3]));
    add_product(std::move(product), step.kernels, phases);
}

}  // namespace

const OpKernel projection_kernel{accepts, add_projection, scratch};

}  // namespace tenon::cpu
