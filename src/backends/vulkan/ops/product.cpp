// MulMat and MulMatId, alone or as a fused projection.

#include <algorithm>

#include "backends/vulkan/ops/ops.h"
#include "base/arithmetic.h"

namespace tenon::vulkan {
namespace {

constexpr int64_t tile = 64;

/// How one matrix of weights meets the columns that it serves.
struct Split {
    int64_t matrices;
    /// For each matrix. With experts, the average, rounded up.
    int64_t columns;

    static Split of(const ir::Layout& weights, const ir::Layout& result) {
        const int64_t matrices = weights.shape[2] * weights.shape[3];
        return {matrices, matrices > 0 ? divide_up(result.rows(), matrices) : 0};
    }

    /// Up to here, streaming the weights once for every four columns beats a tile that is mostly empty.
    bool is_tiled(bool experts) const { return columns > (experts ? 4 : 16); }
};

/// Where a step's columns come from.
struct Plan {
    ir::Projection form;
    Scratch scratch;
    /// The result of the norm, unless the streaming kernel applies it as it goes.
    std::optional<View> normed;
    /// Of route.comp, for tiles of experts.
    std::optional<View> lists;

    explicit Plan(const BoundStep& step) : form(ir::read_projection(step.ops)), scratch(step) {
        const bool experts = form.choices != ir::none;
        const bool any_tiled = std::ranges::any_of(products(), [&](const ir::Projection::Product& product) {
            return Split::of(step.layout(product.weights), step.layout(product.output)).is_tiled(experts);
        });
        if (form.norm && (any_tiled || !is_simple(step, *form.norm))) {
            normed = scratch.take({Type::f32, step.layout(form.input).shape});
        }
        if (experts && any_tiled) {
            const int64_t count = step.layout(form.products[0].weights).shape[2];
            lists = scratch.take({Type::i32, {1 + step.layout(form.choices).elements(), count, 1, 1}});
        }
    }

    std::span<const ir::Projection::Product> products() const {
        return std::span(form.products).first(form.product_count);
    }

    static bool is_simple(const BoundStep& step, const ir::ScaledNorm& norm) {
        const ir::TensorType row{Type::f32, {step.layout(norm.input).shape[0], 1, 1, 1}};
        return !norm.centered && norm.bias == ir::none && norm.weight != ir::none &&
               static_cast<const ir::TensorType&>(step.layout(norm.weight)) == row;
    }
};

bool accepts(const ir::Operation& /*operation*/, const ir::Inputs& inputs, const ir::Layout& /*output*/) {
    return is_readable(inputs.layouts[0]->type) && is_readable(inputs.layouts[1]->type);
}

int64_t scratch_for(const BoundStep& step) {
    return Plan(step).scratch.bytes();
}

void add_products(const BoundStep& step, Dispatches& dispatches) {
    const Plan plan(step);
    const ir::Projection& form = plan.form;
    const View x = plan.normed.value_or(step.view(form.input));
    const View ids = step.view(form.choices);
    const View norm_weight = form.norm && !plan.normed ? step.view(form.norm->weight) : View();
    const uint32_t x_format = norm_weight ? std::max(format_of(x), format_of(norm_weight)) : format_of(x);
    if (plan.normed) add_scaled_norm(step, *form.norm, x, dispatches);
    if (plan.lists) dispatches.emplace_back(shaders::route, plan.lists->shape[1]).reads(ids).writes(*plan.lists);

    // The gate's product goes where the gated result will be, and the value's product then replaces it.
    View gate{};
    const ir::Glu glu = form.glu.value_or(ir::Glu{});
    for (const ir::Projection::Product& product : plan.products()) {
        const View weights = step.view(product.weights);
        const View y = step.view(form.glu ? form.gated_output : product.output);
        Split split = Split::of(weights, y);
        const bool tiled = split.is_tiled(static_cast<bool>(ids));
        if (ids && !tiled) split = {y.rows(), 1};
        const int64_t width = tiled ? tile : split.columns == 1 ? 1 : 4;
        const int64_t workgroups =
            split.matrices * divide_up(split.columns, width) * divide_up(y.shape[0], tiled ? tile : 4);
        dispatches
            .emplace_back(tiled ? shaders::product_tiled : shaders::product_streamed, workgroups, format_of(weights),
                          x_format, width)
            .reads(weights)
            .reads(x)
            .writes(y)
            .reads(step.view(product.addend))
            .reads(gate)
            .reads(plan.lists.value_or(ids))
            .reads(norm_weight)
            .with(split.columns, glu.function, glu.alpha, glu.limit, form.norm ? form.norm->epsilon : 0.0F)
            .work = y.elements() * x.shape[0];
        if (form.glu) gate = y;
    }
}

}  // namespace

bool accepts_fused_products(const BoundStep& step) {
    const Plan plan(step);
    const ir::Projection& form = plan.form;
    const int64_t experts = step.layout(form.products[0].weights).shape[2];
    return std::ranges::all_of(plan.products(), [&](const ir::Projection::Product& product) {
        return (product.addend == ir::none || step.layout(product.addend).type == Type::f32) &&
               (form.choices == ir::none || step.layout(product.weights).shape[2] == experts);
    });
}

const Kernel product_kernel{accepts, add_products, scratch_for};

}  // namespace tenon::vulkan
