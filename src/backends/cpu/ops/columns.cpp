#include "backends/cpu/ops/columns.h"

#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

constexpr int64_t cache_line = 64;

}  // namespace

const ProductKernels* product_kernels(const StepLayout& step, const ir::Projection& form, ir::TensorId weights) {
    const ir::Layout& matrices = step.layout(weights);
    const int64_t columns = step.layout(form.products[0].output).rows() / (matrices.shape[2] * matrices.shape[3]);
    // So few rows would leave most of a panel empty, however many columns there are.
    const bool has_few_rows =
        std::ranges::all_of(std::span(form.products).first(form.product_count),
                            [&](const auto& product) { return step.layout(product.weights).shape[1] <= 8; });
    if (!matrices.has_dense_rows()) return nullptr;
    return step.kernels.product(info(matrices.type), matrices.shape[0], has_few_rows ? 1 : columns);
}

bool ColumnPlan::accepts(const ir::Layout& x) {
    return x.has_dense_rows() && holds_floats(x.type);
}

ColumnPlan::ColumnPlan(const StepLayout& step, const ir::Projection& form) {
    const ir::Layout& x = step.layout(form.input);
    for (int i = 0; i < form.product_count; ++i) {
        const ProductKernels* const kernels = product_kernels(step, form, form.products[i].weights);
        form_bytes = round_up(kernels->prepared_bytes(x.shape[0]), cache_line);
        int index = 0;
        while (index < form_count && (forms[index]->prepare != kernels->prepare || forms[index]->deal != kernels->deal))
            ++index;
        if (index == form_count) forms[form_count++] = kernels;
        offsets[i] = index * form_bytes;
    }
    stride = form_count * form_bytes;

    constexpr int64_t most_private_columns = 2;
    const std::optional<int64_t> own_stride = even_row_stride(x);
    if (forms[0]->prepare == nullptr && x.type == Type::f32 && !form.norm && own_stride) {
        place = Place::input;
        stride = *own_stride;
    } else if (x.rows() <= most_private_columns && forms[0]->multiply_rows != nullptr) {
        place = Place::workspace;
    } else {
        // Columns that are read side by side would otherwise compete for the same sets of the cache.
        if (forms[0]->deal != nullptr && stride % 1024 == 0) stride += cache_line;
        scratch_bytes = x.rows() * stride;
    }
}

Preparer::Preparer(const ColumnPlan& plan, const View& input, const std::optional<Normalization>& norm,
                   const Kernels& kernels, bool for_panels)
    : plan_(plan),
      input_(input),
      norm_(norm),
      widen_(widen_for(kernels, input.type)),
      normalize_(kernels.rows.normalize),
      deals_(for_panels && plan.forms[0]->deal != nullptr) {}

int64_t Preparer::float_bytes() const {
    return round_up(row_bytes(Type::f32, input_.shape[0]), cache_line);
}

int64_t Preparer::workspace_bytes() const {
    return float_bytes() + (deals_ ? plan_.form_bytes : 0);
}

void Preparer::operator()(int64_t row, std::byte* column, std::byte* workspace) const {
    const int64_t length = input_.shape[0];
    const bool stays_floats = plan_.forms[0]->prepare == nullptr;
    auto* const floats = reinterpret_cast<float*>(stays_floats ? column : workspace);
    const float* x = input_.row<float>(row);
    if (norm_) {
        normalize_(*norm_, x, floats, length);
        x = floats;
    } else if (input_.type != Type::f32 || stays_floats) {
        widen_(x, floats, length);
        x = floats;
    }
    if (stays_floats) return;
    for (int i = 0; i < plan_.form_count; ++i, column += plan_.form_bytes) {
        std::byte* const prepared = deals_ ? workspace + float_bytes() : column;
        plan_.forms[i]->prepare(x, length, prepared);
        if (deals_) plan_.forms[i]->deal(prepared, length, column);
    }
}

}  // namespace tenon::cpu
