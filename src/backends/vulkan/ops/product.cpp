// MulMat and MulMatId, alone or as a fused projection.

#include <algorithm>
#include <map>

#include "backends/vulkan/ops/ops.h"
#include "base/arithmetic.h"

namespace tenon::vulkan {
namespace {

constexpr int64_t tile_columns = 64;

/// The form in which a tiled kernel takes the activations. Float weights get F16 in two parts, and so lose no
/// precision.
enum class Operand { floats, bytes, halves, two_halves };

Operand operand_for(Type weights, Type x, const Multipliers& multipliers) {
    const bool quantized = info(weights).quantized;
    if (multipliers.matrices && weights == Type::f16) return x == Type::f16 ? Operand::halves : Operand::two_halves;
    // MXFP4's scales go far beyond F16's range, both ways.
    if (multipliers.matrices && quantized && weights != Type::mxfp4) return Operand::halves;
    return multipliers.integer_dots && quantized ? Operand::bytes : Operand::floats;
}

int parts_of(Operand operand) {
    return operand == Operand::two_halves ? 2 : 1;
}

/// As round.comp and narrow.glsl lay them out.
int64_t bytes_of_row(Operand operand, int64_t length) {
    return operand == Operand::bytes ? length / 32 * 48 : 16 + round_up(length, 32) * 2 * parts_of(operand);
}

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

    /// For each product; nothing if it is streamed.
    std::vector<std::optional<Operand>> operands;
    /// The activations in each of those forms but floats.
    std::map<Operand, View> prepared;

    explicit Plan(const BoundStep& step) : form(ir::read_projection(step.ops)), scratch(step) {
        const bool experts = form.choices != ir::none;
        const ir::Layout& x = step.layout(form.input);
        for (const ir::Projection::Product& product : products()) {
            const ir::Layout& weights = step.layout(product.weights);
            auto& operand = operands.emplace_back();
            if (Split::of(weights, step.layout(product.output)).is_tiled(experts))
                operand = operand_for(weights.type, form.norm ? Type::f32 : x.type, step.multipliers);
        }
        const bool any_tiled = std::ranges::any_of(operands, &std::optional<Operand>::has_value);
        if (form.norm && (any_tiled || !is_simple(step, *form.norm))) normed = scratch.take({Type::f32, x.shape});
        if (experts && any_tiled) {
            const int64_t count = step.layout(form.products[0].weights).shape[2];
            lists = scratch.take({Type::i32, {1 + step.layout(form.choices).elements(), count, 1, 1}});
        }
        for (const auto& entry : operands) {
            const Operand operand = entry.value_or(Operand::floats);
            if (operand == Operand::floats || prepared.contains(operand)) continue;
            ir::Shape shape = x.shape;
            shape[0] = bytes_of_row(operand, shape[0]);
            prepared[operand] = scratch.take({Type::i8, shape});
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

void add_preparation(const View& x, Operand operand, const View& prepared, Dispatches& dispatches) {
    if (operand == Operand::bytes) {
        dispatches.emplace_back(shaders::round, divide_up(x.elements() / 32, 64), format_of(x));
    } else {
        dispatches.emplace_back(shaders::narrow, x.rows(), format_of(x), parts_of(operand));
    }
    dispatches.back().reads(x).writes(prepared);
}

/// Without its arguments.
Dispatch product_dispatch(const View& weights, uint32_t x_format, const Split& split, std::optional<Operand> operand,
                          const Multipliers& multipliers) {
    const auto workgroups = [&](int64_t rows, int64_t columns) {
        return split.matrices * divide_up(split.columns, columns) * divide_up(weights.shape[1], rows);
    };
    if (!operand) {
        const int64_t width = split.columns == 1 ? 1 : 4;
        return {shaders::product_streamed, workgroups(4, width), format_of(weights), x_format, width};
    }
    if (operand == Operand::bytes) return {shaders::product_integers, workgroups(64, tile_columns), format_of(weights)};
    if (operand == Operand::floats || !multipliers.matrices)
        return {shaders::product_tiled, workgroups(64, tile_columns), format_of(weights), x_format};
    const auto [m, n, k, subgroup_size] = *multipliers.matrices;
    const uint32_t subgroups = std::min(8U, 256 / subgroup_size);
    return {shaders::product_matrices,
            workgroups(128, tile_columns),
            format_of(weights),
            Type::f16,
            subgroups * subgroup_size,
            subgroups,
            m,
            n,
            k,
            parts_of(*operand)};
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
    for (const auto& [operand, prepared] : plan.prepared) add_preparation(x, operand, prepared, dispatches);

    // The gate's product goes where the gated result will be, and the value's product then replaces it.
    View gate{};
    const ir::Glu glu = form.glu.value_or(ir::Glu{});
    for (int index = 0; index < form.product_count; ++index) {
        const ir::Projection::Product& product = form.products[index];
        const std::optional<Operand> operand = plan.operands[index];
        const View weights = step.view(product.weights);
        const View y = step.view(form.glu ? form.gated_output : product.output);
        const Split split = ids && !operand ? Split{y.rows(), 1} : Split::of(weights, y);
        const auto prepared = plan.prepared.find(operand.value_or(Operand::floats));
        dispatches.emplace_back(product_dispatch(weights, x_format, split, operand, step.multipliers))
            .reads(weights)
            .reads(prepared != plan.prepared.end() ? prepared->second : x)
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
