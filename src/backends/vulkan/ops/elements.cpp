// Ops with a thread for each element or two of the result.

#include <algorithm>
#include <cmath>

#include "backends/vulkan/ops/ops.h"
#include "base/arithmetic.h"

namespace tenon::vulkan {
namespace {

int64_t workgroups_for(int64_t threads) {
    return divide_up<int64_t>(threads, 128);
}

void add_elementwise(const BoundStep& step, Dispatches& dispatches) {
    using namespace ir;
    // In the order of elementwise.comp.
    constexpr std::array ids{OpIdOf<Add>::value,   OpIdOf<Sub>::value,   OpIdOf<Mul>::value,   OpIdOf<Div>::value,
                             OpIdOf<AddId>::value, OpIdOf<Scale>::value, OpIdOf<Clamp>::value, OpIdOf<Fill>::value,
                             OpIdOf<Unary>::value, OpIdOf<Glu>::value};
    const Operation& operation = step.op().operation;
    const auto number = std::ranges::find(ids, operation.id()) - ids.begin();

    const View y = step.out();
    View a = step.in(0);
    View b = step.in(1);
    int function = 0;
    std::array<float, 4> parameters{};
    if (operation.is<Scale>()) {
        parameters = {operation.as<Scale>().scale, operation.as<Scale>().bias};
    } else if (operation.is<Clamp>()) {
        parameters = {operation.as<Clamp>().low, operation.as<Clamp>().high};
    } else if (operation.is<Fill>()) {
        parameters = {operation.as<Fill>().value};
        a = {};
    } else if (operation.is<Unary>()) {
        const auto unary = operation.as<Unary>();
        function = static_cast<int>(unary.function);
        parameters = {unary.negative_weight, unary.square_weight, unary.linear_weight, unary.max_exponent};
    } else if (operation.is<Glu>()) {
        const auto glu = operation.as<Glu>();
        function = static_cast<int>(glu.function);
        parameters = {glu.alpha, glu.limit};
        if (!b) {
            a.shape[0] = y.shape[0];
            b = a;
            (glu.swapped ? a : b).data += y.shape[0] * a.strides[0];
        }
    }
    dispatches
        .emplace_back(shaders::elementwise, workgroups_for(y.elements()), number, function, a.type, b.type, y.type)
        .reads(a)
        .reads(b)
        .reads(step.in(2))
        .writes(y)
        .with(parameters[0], parameters[1], parameters[2], parameters[3]);
}

/// As in move.comp.
enum class Mapping { in_order, repeated, from_rows, to_rows };

/// How many elements a thread moves between these types, or 0 if it cannot.
int64_t unit_between(Type from, Type to) {
    const auto is_plain = [](Type type) { return is_float(type) || type == Type::i32; };
    if (from == to) return info(to).block_elements;
    if (is_plain(to)) return is_plain(from) ? 1 : is_readable(from) ? 8 : 0;
    const bool is_linear = to == Type::q4_0 || to == Type::q4_1 || to == Type::q5_0 || to == Type::q5_1;
    return is_plain(from) && (is_linear || to == Type::q8_0) ? 32 : 0;
}

/// A copy can take a dense tensor as one long row.
ir::Layout flattened(const ir::Layout& tensor) {
    return tensor.is_dense() ? ir::Layout::dense({tensor.type, {tensor.elements(), 1, 1, 1}}) : tensor;
}

bool accepts_move(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) {
    const ir::Layout& x = *inputs.layouts[0];
    const int64_t unit = unit_between(x.type, output.type);
    return unit != 0 &&
           (!operation.is<ir::Copy>() || (flattened(x).shape[0] % unit == 0 && flattened(output).shape[0] % unit == 0));
}

void add_mapped(Mapping mapping, const View& x, const View& indices, const View& y, Dispatches& dispatches) {
    const int64_t unit = unit_between(x.type, y.type);
    const int64_t elements = (mapping == Mapping::to_rows ? x : y).elements();
    // Without a conversion, types whose blocks are equally large share a pipeline.
    const bool converts = x.type != y.type;
    dispatches
        .emplace_back(shaders::move, workgroups_for(elements / unit), mapping, unit,
                      converts ? 0 : info(y.type).block_bytes, converts ? x.type : Type::f32,
                      converts ? y.type : Type::f32, indices.type == Type::i64)
        .reads(x)
        .reads(indices)
        .writes(y)
        .work = elements;
}

void add_move(const BoundStep& step, Dispatches& dispatches) {
    const ir::Operation& operation = step.op().operation;
    const View x = step.in(0);
    const View y = step.out();
    if (operation.is<ir::Copy>()) {
        return add_mapped(Mapping::in_order, {flattened(x), x.data}, {}, {flattened(y), y.data}, dispatches);
    }
    const Mapping by_rows = operation.is<ir::GetRows>() ? Mapping::from_rows : Mapping::to_rows;
    add_mapped(operation.is<ir::Repeat>() ? Mapping::repeated : by_rows, x, step.in(1), y, dispatches);
}

void add_concat(const BoundStep& step, Dispatches& dispatches) {
    const int axis = step.op().operation.as<ir::Concat>().axis;
    View window = step.out();
    const int64_t per_stride = axis == 0 ? info(window.type).block_elements : 1;
    for (const View& part : {step.in(0), step.in(1)}) {
        window.shape = part.shape;
        add_mapped(Mapping::in_order, part, {}, window, dispatches);
        window.data += part.shape[axis] / per_stride * window.strides[axis];
    }
}

void add_rope(const BoundStep& step, Dispatches& dispatches) {
    const auto rope = step.op().operation.as<ir::Rope>();
    const View y = step.out();
    const bool yarn = rope.extrapolation != 0;
    const auto [blend_first, blend_last] = yarn ? rope.blended_pairs() : std::array<float, 2>{};
    const float length = yarn ? rope.magnitude * (1 - 0.1F * std::log(rope.frequency_scale)) : rope.magnitude;
    dispatches.emplace_back(shaders::rope, workgroups_for(divide_up<int64_t>(y.shape[0], 2) * y.rows()), y.type)
        .reads(step.in(0))
        .reads(step.in(1))
        .reads(step.in(2))
        .writes(y)
        .with(rope.sections[0], rope.sections[1], rope.sections[2], rope.sections[3], rope.mode, rope.pairs())
        .with(rope.offset)
        .with(std::pow(rope.base, -2.0F / static_cast<float>(rope.dims)), rope.frequency_scale, rope.extrapolation)
        .with(blend_first, std::max(blend_last - blend_first, 0.001F), length, rope.inverse ? -length : length);
}

void add_ssm_conv(const BoundStep& step, Dispatches& dispatches) {
    dispatches.emplace_back(shaders::ssm_conv, workgroups_for(step.out().elements()), step.in(0).type, step.in(1).type)
        .reads(step.in(0))
        .reads(step.in(1))
        .writes(step.out());
}

}  // namespace

const Kernel elementwise_kernel{accepts_floats, add_elementwise};
const Kernel move_kernel{accepts_move, add_move};
const Kernel concat_kernel{accepts_move, add_concat};
const Kernel rope_kernel{accepts_floats, add_rope};
const Kernel ssm_conv_kernel{accepts_floats, add_ssm_conv};

}  // namespace tenon::vulkan
