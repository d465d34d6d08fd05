#include "backends/hexagon/encoder.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/hexagon/wire/rules.h"
#include "ir/ops.h"

namespace tenon::hexagon {
namespace {

using wire::Code;

// What the DSP lacks is translated to `count`, which its rules refuse.

wire::Element element_of(Type type) {
    switch (type) {
        case Type::f32: return wire::Element::f32;
        case Type::f16: return wire::Element::f16;
        case Type::bf16: return wire::Element::bf16;
        case Type::i32: return wire::Element::i32;
        case Type::i64: return wire::Element::i64;
        case Type::q4_0: return wire::Element::q4_0;
        case Type::q8_0: return wire::Element::q8_0;
        case Type::q6_k: return wire::Element::q6_k;
        default: return wire::Element::count;
    }
}

wire::Function function_of(ir::UnaryFunction function) {
    switch (function) {
        case ir::UnaryFunction::negate: return wire::Function::negate;
        case ir::UnaryFunction::square: return wire::Function::square;
        case ir::UnaryFunction::sqrt: return wire::Function::sqrt;
        case ir::UnaryFunction::exp: return wire::Function::exp;
        case ir::UnaryFunction::tanh: return wire::Function::tanh;
        case ir::UnaryFunction::sigmoid: return wire::Function::sigmoid;
        case ir::UnaryFunction::softplus: return wire::Function::softplus;
        case ir::UnaryFunction::relu: return wire::Function::relu;
        case ir::UnaryFunction::gelu: return wire::Function::gelu;
        case ir::UnaryFunction::silu: return wire::Function::silu;
        default: return wire::Function::count;
    }
}

wire::Function function_of(ir::GluFunction function) {
    switch (function) {
        case ir::GluFunction::reglu: return wire::Function::relu;
        case ir::GluFunction::geglu: return wire::Function::gelu;
        case ir::GluFunction::swiglu: return wire::Function::silu;
        default: return wire::Function::count;
    }
}

wire::Tensor narrow(const ir::Layout& layout) {
    wire::Tensor tensor{element_of(layout.type), {}, {}, 0, 0};
    const ir::Strides dense = ir::Layout::dense(layout).strides;
    for (int axis = 0; axis < ir::max_dims; ++axis) {
        const int64_t stride = layout.shape[axis] == 1 ? dense[axis] : layout.strides[axis];
        if (std::max(layout.shape[axis], stride) > UINT32_MAX) tensor.element = wire::Element::count;
        tensor.shape[axis] = static_cast<uint32_t>(layout.shape[axis]);
        tensor.strides[axis] = static_cast<uint32_t>(stride);
    }
    return tensor;
}

Operand slice(Operand whole, int axis, int64_t first, int64_t count) {
    whole.address += first * whole.strides[axis];
    whole.shape[axis] = count;
    return whole;
}

/// A dense tensor as one long row.
Operand flattened(const Operand& operand) {
    if (!operand.is_dense()) return operand;
    return {ir::Layout::dense({operand.type, {operand.elements(), 1, 1, 1}}), operand.address};
}

double work_of(const ir::Operation& operation, const OperandList& in, const Operand& out) {
    const auto elements = static_cast<double>(out.elements());
    if (operation.is<ir::MulMat>()) return elements * in[0]->shape[0];
    if (operation.is<ir::FlashAttention>()) return 2 * elements * in[1]->shape[1];
    if (operation.is<ir::GatedDeltaNet>()) return 4. * in[2]->elements() * in[2]->shape[0];
    return operation.is<ir::SetRows>() ? in[0]->elements() : elements;
}

}  // namespace

uint32_t Encoder::id(const std::optional<Operand>& operand) {
    if (!operand) return wire::none;
    const auto [entry, is_new] =
        ids_.try_emplace({operand->address, operand->type, operand->shape, operand->strides}, draft_.tensors.size());
    if (is_new) {
        draft_.tensors.push_back(narrow(*operand));
        draft_.addresses.emplace_back(operand->address);
    }
    return entry->second;
}

uint32_t Encoder::constant(wire::Element element, std::span<const uint32_t> words) {
    std::vector<uint32_t>& all = draft_.constants;
    const size_t start = std::search(all.begin(), all.end(), words.begin(), words.end()) - all.begin();
    if (start == all.size()) all.insert(all.end(), words.begin(), words.end());
    const auto count = static_cast<uint32_t>(words.size());
    draft_.tensors.push_back({element, {count, 1, 1, 1}, {4, 0, 0, 0}, 0, static_cast<uint32_t>(4 * start)});
    draft_.addresses.emplace_back();
    return draft_.tensors.size() - 1;
}

bool Encoder::emit(Code code, const wire::Parameters& parameters, Ids inputs, const Operand& out) {
    wire::Op op{code, parameters, id(out), {}};
    std::fill(std::ranges::copy(inputs, op.inputs).out, std::end(op.inputs), wire::none);
    draft_.ops.push_back(op);
    draft_.names.push_back(name_);
    const auto fits = [&](uint32_t id) { return id == wire::none || wire::is_sound(draft_.tensors[id], UINT32_MAX); };
    return fits(op.output) && std::ranges::all_of(inputs, fits) &&
           wire::is_sound(op, draft_.tensors.data(), draft_.tensors.size());
}

bool Encoder::add(const ir::Operation& operation, const OperandList& in, const Operand& out) {
    if (out.empty() || (operation.is<ir::SetRows>() && in[0]->empty())) return true;
    name_ = ir::info(operation.id()).name;
    draft_.work += work_of(operation, in, out);
    const auto as = [&](Code code, const wire::Parameters& parameters = {}) {
        return emit(code, parameters, {id(in[0]), id(in[1]), id(in[2]), id(in[3]), id(in[4]), id(in[5])}, out);
    };

    switch (operation.id()) {
        case ir::OpIdOf<ir::Copy>::value: return emit(Code::copy, {}, {id(flattened(*in[0]))}, flattened(out));
        case ir::OpIdOf<ir::Concat>::value: return add_concat(operation.as<ir::Concat>().axis, *in[0], *in[1], out);
        case ir::OpIdOf<ir::Repeat>::value: return as(Code::repeat);
        case ir::OpIdOf<ir::GetRows>::value: return as(Code::get_rows);
        case ir::OpIdOf<ir::SetRows>::value: return emit(Code::set_rows, {}, {id(in[0]), id(in[1])}, out);
        case ir::OpIdOf<ir::Add>::value: return as(Code::add);
        case ir::OpIdOf<ir::Sub>::value: return as(Code::sub);
        case ir::OpIdOf<ir::Mul>::value: return as(Code::mul);
        case ir::OpIdOf<ir::Div>::value: return as(Code::div);
        case ir::OpIdOf<ir::Scale>::value:
            return as(Code::scale, {.affine = {operation.as<ir::Scale>().scale, operation.as<ir::Scale>().bias}});
        case ir::OpIdOf<ir::Fill>::value: return emit(Code::fill, {.value = operation.as<ir::Fill>().value}, {}, out);
        case ir::OpIdOf<ir::Unary>::value:
            return as(Code::unary, {.function = function_of(operation.as<ir::Unary>().function)});
        case ir::OpIdOf<ir::Glu>::value: return add_gated(operation, in, out);
        case ir::OpIdOf<ir::Norm>::value: return as(Code::norm, {.epsilon = operation.as<ir::Norm>().epsilon});
        case ir::OpIdOf<ir::RmsNorm>::value:
            return as(Code::rms_norm, {.epsilon = operation.as<ir::RmsNorm>().epsilon});
        case ir::OpIdOf<ir::L2Norm>::value: return as(Code::l2_norm, {.epsilon = operation.as<ir::L2Norm>().epsilon});
        case ir::OpIdOf<ir::SumRows>::value: return as(Code::sum_rows);
        case ir::OpIdOf<ir::MulMat>::value: return as(Code::mul_mat);
        case ir::OpIdOf<ir::SoftMax>::value: {
            const auto op = operation.as<ir::SoftMax>();
            return op.max_bias == 0 && as(Code::soft_max, {.scores = {op.scale, 0}});
        }
        case ir::OpIdOf<ir::FlashAttention>::value: {
            const auto op = operation.as<ir::FlashAttention>();
            return op.max_bias == 0 && as(Code::flash_attention, {.scores = {op.scale, op.softcap}});
        }
        case ir::OpIdOf<ir::Rope>::value: return add_rope(operation.as<ir::Rope>(), in, out);
        case ir::OpIdOf<ir::SsmConv>::value: return as(Code::ssm_conv);
        case ir::OpIdOf<ir::GatedDeltaNet>::value: {
            const std::optional<ir::Layout> state = operation.as<ir::GatedDeltaNet>().state_as_rows(*in[5]);
            return state &&
                   emit(Code::gated_delta_net, {},
                        {id(in[0]), id(in[1]), id(in[2]), id(in[3]), id(in[4]), id(Operand{*state, in[5]->address})},
                        out);
        }
        default: return false;
    }
}

bool Encoder::add_concat(int axis, const Operand& a, const Operand& b, const Operand& out) {
    const auto place = [&](const Operand& part, int64_t first) {
        return part.empty() || emit(Code::copy, {}, {id(part)}, slice(out, axis, first, part.shape[axis]));
    };
    return place(a, 0) && place(b, a.shape[axis]);
}

bool Encoder::add_gated(const ir::Operation& operation, const OperandList& in, const Operand& out) {
    const auto glu = operation.as<ir::Glu>();
    const auto half = [&](bool second) { return slice(*in[0], 0, second ? out.shape[0] : 0, out.shape[0]); };
    const uint32_t gate = id(in[1] ? in[0] : half(glu.swapped));
    const uint32_t value = id(in[1] ? in[1] : half(!glu.swapped));
    return emit(Code::gated, {.function = function_of(glu.function)}, {gate, value}, out);
}

// In every mode, and with YaRN, a pair's angle is a constant times one of the token's coordinates. So the DSP gets a
// table, which is read off the op's definition by moving each coordinate in turn to 1.
bool Encoder::add_rope(const ir::Rope& rope, const OperandList& in, const Operand& out) {
    // Beyond these, a step of 1 could turn a pair by more than half a circle.
    if (!(rope.base >= 1) || std::abs(rope.frequency_scale) > 2 || std::abs(rope.extrapolation) > 1) return false;
    if (rope.offset != 0) return false;
    if (rope.pairs() == 0) return emit(Code::copy, {}, {id(in[0])}, out);

    std::vector<float> cosines(rope.pairs());
    std::vector<float> sines(rope.pairs());
    rope.rotations({}, nullptr, cosines, sines);
    const float magnitude = cosines[0];
    std::vector<uint32_t> frequencies(rope.pairs());
    std::vector<uint32_t> coordinates(rope.pairs());
    for (int coordinate = 0; coordinate < rope.coordinates(); ++coordinate) {
        std::array<int32_t, 4> position{};
        position[coordinate] = 1;
        rope.rotations(position, nullptr, cosines, sines);
        for (int64_t pair = 0; pair < rope.pairs(); ++pair) {
            if (sines[pair] == 0) continue;
            frequencies[pair] = std::bit_cast<uint32_t>(std::atan2(sines[pair] / magnitude, cosines[pair] / magnitude));
            coordinates[pair] = coordinate;
        }
    }
    return emit(Code::rope, {.pairs = {rope.pair_step() == 2, magnitude}},
                {id(in[0]), id(in[1]), constant(wire::Element::f32, frequencies),
                 constant(wire::Element::i32, coordinates), id(in[2])},
                out);
}

bool Encoder::add(const device::Feed& feed, const Operand& out) {
    name_ = "input";
    draft_.work += static_cast<double>(out.elements());
    const auto indices = [&](wire::Source source) {
        return emit(Code::indices, {.indices = {source, static_cast<uint32_t>(feed.stride)}}, {}, out);
    };
    switch (feed.kind) {
        case device::Feed::Kind::token: return indices(wire::Source::token);
        case device::Feed::Kind::position: return indices(wire::Source::position);
        case device::Feed::Kind::zero: return indices(wire::Source::zero);
        case device::Feed::Kind::mask: return emit(Code::mask, {.window = static_cast<uint32_t>(feed.window)}, {}, out);
        case device::Feed::Kind::state: break;
    }
    return emit(Code::restart, {}, {}, flattened(out));
}

}  // namespace tenon::hexagon
