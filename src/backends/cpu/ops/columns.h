#pragma once

#include <array>
#include <optional>

#include "backends/cpu/ops/rows.h"
#include "ir/fusion.h"

// How rows of activations become the columns that the product kernels take.
namespace tenon::cpu {

/// For one of the step's weights. Null if their type or strides have no kernel.
const ProductKernels* product_kernels(const StepLayout& step, const ir::Projection& form, ir::TensorId weights);

/// This depends on layouts alone.
struct ColumnPlan {
    enum class Place {
        /// They are plain floats already.
        input,
        /// There are few, so each thread prepares them all for itself, which is quicker than meeting to share them.
        workspace,
        /// A phase of its own prepares them.
        scratch,
    };

    ColumnPlan() = default;
    ColumnPlan(const StepLayout& step, const ir::Projection& form);
    static bool accepts(const ir::Layout& x);

    Place place = Place::scratch;
    /// A column holds its row once for each way in which the step's kernels round it.
    std::array<const ProductKernels*, ir::Projection::max_products> forms{};
    int form_count = 0;
    int64_t form_bytes = 0;
    /// Of each product's form within a column.
    std::array<int64_t, ir::Projection::max_products> offsets{};
    /// Bytes from one column to the next.
    int64_t stride = 0;
    int64_t scratch_bytes = 0;
};

/// Turns a row of activations into a column.
class Preparer {
public:
    Preparer(const ColumnPlan& plan, const View& input, const std::optional<Normalization>& norm,
             const Kernels& kernels, bool for_panels);

    int64_t workspace_bytes() const;
    void operator()(int64_t row, std::byte* column, std::byte* workspace) const;

private:
    int64_t float_bytes() const;

    ColumnPlan plan_;
    View input_;
    std::optional<Normalization> norm_;
    Widen widen_;
    decltype(RowKernels::normalize) normalize_;
    bool deals_;
};

}  // namespace tenon::cpu
