// MulMat, alone or as a fused projection.

#include "backends/cpu/ops/product.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

/// Each matrix of the weights serves a run of neighbouring matrices of the activations, along axis 2 and along axis 3.
/// Its columns make `parts` groups.
class BatchRouting final : public Routing {
public:
    BatchRouting(const ir::Shape& weights, const ir::Shape& x, int64_t columns, int64_t parts)
        : Routing(weights[2] * weights[3] * parts, divide_up(columns, parts), divide_up(columns, parts)),
          columns_(columns),
          parts_(parts),
          matrices_(weights[2]),
          run_(x[1] * (x[2] / weights[2])),
          runs_(x[3] / weights[3]) {}

    bool is_fixed() const override { return true; }
    Group group(int64_t index) const override {
        if (parts_ == 1) return {index, columns_};
        return {index / parts_, std::min(most_columns, columns_ - index % parts_ * most_columns)};
    }

    void routes(int64_t group, int64_t first, int64_t count, Route* out) const override {
        if (parts_ > 1) {
            first += group % parts_ * most_columns;
            group /= parts_;
        }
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
    int64_t columns_;
    int64_t parts_;
    int64_t matrices_;
    /// A matrix has `runs_` runs of `run_` consecutive rows.
    int64_t run_;
    int64_t runs_;
};

bool accepts(const StepLayout& step) {
    return accepts_factors(step, ir::read_projection(step.ops));
}

int64_t scratch(const StepLayout& step) {
    return ColumnPlan(step, ir::read_projection(step.ops)).scratch_bytes;
}

/// With small weights, fetching the activations that other cores wrote is much of the work. If each half of the threads
/// takes half of the tokens, as it does in the ops around, that saves more than packing the weights twice costs.
int64_t column_parts(const Product& product, int64_t columns) {
    int64_t bytes = 0;
    for (const Factor& factor : product.factors) bytes += factor.weights.extent();
    return info(product.factors.front().weights.type).quantized && bytes <= 4 << 20 && columns >= 4 * max_tile_columns
               ? 2
               : 1;
}

void add_projection(const BoundStep& step, Phases& phases) {
    Product product = bind_factors(step, ir::read_projection(step.ops));
    const ir::Shape& weights = product.factors.front().weights.shape;
    const int64_t columns = product.input.rows() / (weights[2] * weights[3]);
    product.routing =
        std::make_unique<BatchRouting>(weights, product.input.shape, columns, column_parts(product, columns));
    add_product(std::move(product), step.kernels, phases);
}

}  // namespace

const OpKernel projection_kernel{accepts, add_projection, scratch};

}  // namespace tenon::cpu
