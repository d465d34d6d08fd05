#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/ops/columns.h"

// The machinery of matrix products, shared by projections and expert products.
namespace tenon::cpu {

/// Rows of floats at an even distance, which may be 0.
struct EvenRows {
    std::byte* data = nullptr;
    int64_t stride = 0;

    EvenRows() = default;
    explicit EvenRows(const View& view) : data(view.data), stride(view ? even_row_stride(view).value() : 0) {}
    float* operator[](int64_t row) const { return reinterpret_cast<float*>(data + row * stride); }
};

/// One weight tensor, and where its products go.
struct Factor {
    View weights;
    const ProductKernels* kernels;
    EvenRows addend;
    EvenRows output;
};

/// Which columns each matrix of the weights is multiplied with.
class Routing {
public:
    /// Rows of the activations and of the result.
    struct Route {
        int64_t input;
        int64_t output;
    };
    struct Group {
        /// Counted through axes 2 and 3 of the weights.
        int64_t matrix;
        int64_t columns;
    };

    Routing(int64_t group_count, int64_t most, int64_t usual)
        : groups(group_count), most_columns(most), usual_columns(usual) {}
    virtual ~Routing() = default;

    /// Whether the groups are known before the step runs.
    virtual bool is_fixed() const = 0;
    virtual Group group(int64_t index) const = 0;
    virtual void routes(int64_t group, int64_t first, int64_t count, Route* out) const = 0;

    const int64_t groups;
    const int64_t most_columns;
    const int64_t usual_columns;
};

struct Product {
    ColumnPlan plan;
    View input;
    std::optional<Normalization> norm;
    std::vector<Factor> factors;
    /// Unless `identity`, there are two factors with one output, and the first is the gate of the second.
    Activation gate = Activation::identity;
    std::unique_ptr<Routing> routing;
    /// At least ColumnPlan::scratch_bytes.
    std::byte* scratch = nullptr;
};

/// Whether a projection's weights can share columns, and its other tensors suit the kernels.
bool accepts_factors(const StepLayout& step, const ir::Projection& form);

/// All but the routing.
Product bind_factors(const BoundStep& step, const ir::Projection& form);

void add_product(Product product, const Kernels& kernels, Phases& phases);

}  // namespace tenon::cpu
