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

NormedRope read_normed_rope(Step step) {
    const auto rope = std::ranges::find_if(step, [](const Op& op) { return op.operation.is<Rope>(); });
    return {read_scaled_norm({step.begin(), rope}), &*rope, rope + 1 != step.end() ? &rope[1] : nullptr};
}

std::optional<RecurrentInputs> recurrent_inputs(const Operation& operation) {
    if (operation.is<SsmScan>()) return RecurrentInputs{0, 1};
    if (operation.is<RwkvWkv6>()) return RecurrentInputs{5, 1};
    if (operation.is<GatedLinearAttention>()) return RecurrentInputs{4, 1};
    if (operation.is<RwkvWkv7>()) return RecurrentInputs{6, 3};
    if (operation.is<GatedDeltaNet>()) return RecurrentInputs{5, 2};
    return std::nullopt;
}

Recurrence read_recurrence(Step step) {
    const auto writer_of = [&](TensorId id) {
        const auto writer = std::ranges::find(step, id, &Op::output);
        return writer != step.end() && !writer->operation.is<Copy>() ? &*writer : nullptr;
    };
    Recurrence form;
    for (const Op& op : step) {
        if (op.operation.is<GetRows>()) form.gather = &op;
        if (recurrent_inputs(op.operation)) form.rule = &op;
        if (op.operation.is<Copy>()) form.store = &op;
    }
    if (!form.rule->operation.is<GatedDeltaNet>()) return form;
    for (size_t i = 0; i < form.norms.size(); ++i) {
        const Op* const last = writer_of(form.rule->inputs[i]);
        if (last == nullptr || last == form.rule) continue;
        form.norms[i] =
            last->operation.is<Scale>() ? Recurrence::Norm{writer_of(last->inputs[0]), last} : Recurrence::Norm{last};
    }
    return form;
}

WeightedSum read_weighted_sum(const Program& program, Step step) {
    const Op& product = step.front();
    const bool has_addend = std::ssize(step) > program.tensors[product.output].shape[1];
    return {product.inputs[0], product.inputs[1],
            has_addend ? other_input(step.back(), step[step.size() - 2].output) : none, step.back().output};
}

ShortConvolution read_short_convolution(Step step) {
    ShortConvolution form;
    form.earlier = step.front().inputs[0];
    form.fresh = step.front().inputs[1];
    for (const Op& op : step.subspan(1)) {
        if (op.operation.is<Copy>()) {
            form.copies.push_back(&op);
            continue;
        }
        if (op.operation.is<SsmConv>()) form.taps = op.inputs[1];
        if (op.operation.is<Add>()) form.bias = other_input(op, form.output);
        if (op.operation.is<Unary>()) form.activation = op.operation.as<Unary>();
        form.output = op.output;
    }
    return form;
}

InPlace read_in_place(Step step) {
    const Op& op = step.front();
    if (op.fusion == Fusion::short_convolution) {
        const ShortConvolution form = read_short_convolution(step);
        return {form.fresh, form.output};
    }
    if (step.size() > 1 || op.transfer != Transfer::no || !info(op.operation.id()).may_overwrite_input) return {};
    return {op.inputs[0], op.output};
}

bool can_overwrite(const Program& program, Step step, TensorId input) {
    const TensorId result = read_in_place(step).result;
    if (result == none) return false;
    Layout read = program.tensors[input];
    if (step.front().fusion != Fusion::short_convolution) return read == program.tensors[result];
    const ShortConvolution form = read_short_convolution(step);
    std::swap(read.shape[0], read.shape[1]);
    std::swap(read.strides[0], read.strides[1]);
    return input == form.fresh && input != form.earlier && input != form.taps && input != form.bias &&
           read == program.tensors[result];
}

std::optional<Glu> glu_with(const Unary& activation) {
    switch (activation.function) {
        case UnaryFunction::relu: return Glu{GluFunction::reglu};
        case UnaryFunction::silu: return Glu{GluFunction::swiglu};
        case UnaryFunction::gelu: return Glu{GluFunction::geglu};
        case UnaryFunction::gelu_erf: return Glu{GluFunction::geglu_erf};
        case UnaryFunction::gelu_quick: return Glu{GluFunction::geglu_quick};
        default: return std::nullopt;
    }
}

Projection read_projection(Step step) {
    const auto is_product = [](const Op& op) { return op.operation.is<MulMat>() || op.operation.is<MulMatId>(); };
    const auto first_product = std::ranges::find_if(step, is_product);
    Projection projection;
    projection.input = first_product->inputs[1];
    projection.choices = first_product->inputs[2];
    if (first_product != step.begin()) {
        projection.norm = read_scaled_norm({step.begin(), first_product});
        projection.input = projection.norm->input;
    }
    auto& products = projection.products;
    for (const Op& op : Step(first_product, step.end())) {
        if (is_product(op)) {
            products[projection.product_count++] = {op.inputs[0], none, op.output};
        } else if (op.operation.is<Add>()) {
            Projection::Product& product = products[projection.product_count - 1];
            product.addend = other_input(op, product.output);
            product.output = op.output;
        } else if (op.operation.is<Rope>()) {
            products[projection.product_count - 1].rope = &op;
        } else if (op.operation.is<SetRows>()) {
            products[projection.product_count - 1].set_rows = &op;
        } else {
            if (op.inputs[0] != products[0].output) std::swap(products[0], products[1]);
            projection.glu = op.operation.is<Glu>() ? op.operation.as<Glu>() : glu_with(op.operation.as<Unary>());
            projection.gated_output = step.back().output;
            break;
        }
    }
    return projection;
}

std::optional<Attention> read_attention(Step step) {
    const Op& first = step.front();
    if (first.operation.is<FlashAttention>()) {
        const auto& in = first.inputs;
        Attention attention{in[0], in[1], in[2], in[3], in[4], first.output, first.operation.as<FlashAttention>()};
        attention.key_rows = in[5];
        return attention;
    }
    Attention attention{first.inputs[1], first.inputs[0], step.back().inputs[0], none, none, step.back().output};
    attention.from_products = true;
    FlashAttention& parameters = attention.parameters;
    // Once scores are capped, at 1 to begin with, a factor scales the cap as well.
    const auto multiply_by = [&](float factor) {
        parameters.scale *= factor;
        parameters.softcap *= factor;
        return factor > 0;
    };

    const Op& softmax = step[step.size() - 2];
    TensorId scores = first.output;
    for (const Op& op : step.subspan(1, step.size() - 3)) {
        if (attention.mask != none) return std::nullopt;
        if (op.operation.is<Add>()) {
            attention.mask = other_input(op, scores);
            attention.mask_scale = softmax.operation.as<SoftMax>().scale;
        } else if (op.operation.is<Scale>()) {
            if (op.operation.as<Scale>().bias != 0 || !multiply_by(op.operation.as<Scale>().scale)) return std::nullopt;
        } else if (op.operation.is<Unary>() && op.operation.as<Unary>().function == UnaryFunction::tanh &&
                   parameters.softcap == 0) {
            parameters.softcap = 1;
        } else {
            return std::nullopt;
        }
        scores = op.output;
    }
    if (softmax.inputs[0] != scores || !multiply_by(softmax.operation.as<SoftMax>().scale)) return std::nullopt;
    if (softmax.inputs[1] != none) {
        if (attention.mask != none) return std::nullopt;
        attention.mask = softmax.inputs[1];
    }
    attention.sinks = softmax.inputs[2];
    parameters.max_bias = softmax.operation.as<SoftMax>().max_bias;
    return attention;
}

}  // namespace tenon::ir
