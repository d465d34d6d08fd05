// The Program verifier and the shape rules, on any values. A small Program that passes is run by the reference back
// end, in buffers of exactly its sizes, where the sanitizers show whether passing was enough.

#include <fuzzer/FuzzedDataProvider.h>

#include <cmath>
#include <cstring>

#include "backends/hexagon/wire/rules.h"
#include "backends/reference/kernels.h"
#include "fuzz/harness.h"
#include "ir/ops.h"
#include "ir/verify.h"

namespace tenon::fuzz {
namespace {

using namespace ir;

/// Draws values that are mostly small, and so often agree with each other.
class Draw {
public:
    explicit Draw(std::string_view input)
        : data_(reinterpret_cast<const uint8_t*>(input.data()), input.size()), wild_(data_.ConsumeBool()) {}

    /// Whether values may be huge or name nothing.
    bool wild() const { return wild_; }
    int below(int limit) { return data_.ConsumeIntegral<uint8_t>() % limit; }

    template <class T>
    T next() {
        if (wild_ && below(4) == 3) return extreme<T>();
        if constexpr (std::is_same_v<T, Type>) {
            constexpr Type types[] = {Type::f32, Type::i32, Type::f16, Type::i64, Type::bf16, Type::q8_0, Type::i8};
            return types[below(std::size(types))];
        } else if constexpr (std::is_floating_point_v<T>) {
            constexpr T values[] = {1, 0, -1, 0.5, 2, 7, 10000, INFINITY, NAN};
            return values[below(std::size(values))];
        } else if constexpr (std::is_enum_v<T>) {
            return static_cast<T>(below(32));
        } else {
            constexpr int values[] = {1, 2, 0, 3, 4, 5, 6, 8, 32, -1, -2};
            return static_cast<T>(values[below(std::size(values))]);
        }
    }

private:
    template <class T>
    T extreme() {
        const auto power = static_cast<int64_t>((uint64_t{1} << below(64)) + below(3) - 1);
        return static_cast<T>(below(2) == 0 ? power : data_.ConsumeIntegral<int64_t>());
    }

    FuzzedDataProvider data_;
    bool wild_;
};

/// Stands for the next scalar of an aggregate, however deeply that is nested.
struct Scalar {
    Draw& draw;

    template <class T>
    requires std::is_scalar_v<T>
    operator T() const { return draw.next<T>(); }
};

template <class Params, class... Scalars>
Operation draw_operation(Draw& draw, Scalars... scalars) {
    if constexpr (requires { Params{scalars..., Scalar{draw}}; }) {
        return draw_operation<Params>(draw, scalars..., Scalar{draw});
    } else {
        return Operation::of(Params{scalars...});
    }
}

template <class... Ops>
Operation draw_any_operation(Draw& draw, OpList<Ops...> /*ops*/) {
    constexpr Operation (*makers[])(Draw&) = {draw_operation<Ops>...};
    return makers[draw.below(sizeof...(Ops))](draw);
}

/// In a buffer of its own, with the axes perhaps turned round. Sizes may wrap: that is for the verifier.
TensorId add_tensor(Program& program, const TensorType& type, Draw& draw) {
    const TypeInfo& element = info(type_from_id(static_cast<int>(type.type)).value_or(Type::f32));
    Tensor tensor{{type, {}}, static_cast<BufferId>(program.buffers.size()), 0};
    const int first_axis = draw.below(max_dims);
    uint64_t bytes = element.block_bytes;
    for (int step = 0; step < max_dims; ++step) {
        const int axis = (first_axis + step) % max_dims;
        tensor.strides[axis] = static_cast<int64_t>(bytes);
        bytes *= type.shape[axis] / (axis == 0 ? element.block_elements : 1);
    }
    program.buffers.push_back({static_cast<int64_t>(bytes)});
    program.tensors.push_back(tensor);
    return static_cast<TensorId>(program.tensors.size() - 1);
}

TensorId draw_input(Program& program, Draw& draw) {
    if (!program.tensors.empty() && draw.below(2) == 1) return draw.below(static_cast<int>(program.tensors.size()));
    const Scalar any{draw};
    return add_tensor(program, {any, {any, any, any, any}}, draw);
}

void add_op(Program& program, Draw& draw) {
    const int inputs = draw.below(8);
    Op op{draw_any_operation(draw, AllOps{})};
    for (int i = 0; i < inputs; ++i) op.inputs[i] = draw_input(program, draw);
    // A shape rule may count on sound tensors.
    verify(program);
    const TensorType result = info(op.operation.id()).result(op.operation, program.inputs_of(op));
    op.output = op.operation.is<SetRows>() ? op.inputs[2] : add_tensor(program, result, draw);
    program.ops.push_back(op);
}

void damage(Program& program, Draw& draw) {
    const auto scribble = [&](auto& field) { field = draw.next<std::remove_reference_t<decltype(field)>>(); };
    const auto any_of = [&](auto& table) -> auto& {
        return table[draw.below(static_cast<int>(table.size()))];
    };
    switch (draw.below(12)) {
        case 0: return scribble(any_of(program.buffers).size);
        case 1: return scribble(any_of(program.buffers).storage);
        case 2: return scribble(any_of(program.tensors).type);
        case 3: return scribble(any_of(any_of(program.tensors).shape));
        case 4: return scribble(any_of(any_of(program.tensors).strides));
        case 5: return scribble(any_of(program.tensors).buffer);
        case 6: return scribble(any_of(program.tensors).offset);
        case 7: return scribble(any_of(any_of(program.ops).inputs));
        case 8: return scribble(any_of(program.ops).output);
        case 9: return scribble(any_of(program.ops).scratch);
        case 10: return scribble(any_of(program.ops).step_size);
        default: return scribble(any_of(program.ops).fusion);
    }
}

void run(const Program& program, Draw& draw) {
    for (const Tensor& tensor : program.tensors) {
        int64_t places = 1;
        for (const int64_t length : tensor.shape) places *= std::max<int64_t>(length, 1);
        if (places > 512) return;
    }
    // An empty tensor has an address too, so each buffer is the end of an allocation.
    constexpr int64_t lead = 16;
    std::vector<std::vector<std::byte>> memory;
    std::vector<std::byte*> addresses;
    for (const Buffer& buffer : program.buffers) {
        addresses.push_back(memory.emplace_back(lead + buffer.size).data() + lead);
        const auto index = draw.next<int32_t>();
        for (int64_t at = 0; at + 4 <= buffer.size; at += 4) std::memcpy(addresses.back() + at, &index, 4);
    }
    for (const Op& op : program.ops) {
        if (!reference::supports(op.operation, program.inputs_of(op), program.tensors[op.output])) return;
        const device::Operands operands = device::operands_of(program, op, addresses);
        reference::run(op.operation, operands, 0, reference::work_items(op.operation, operands));
    }
}

/// The DSP has a verifier of its own, for Programs in its own form.
void verify_for_dsp(Draw& draw) {
    namespace wire = hexagon::wire;
    const Scalar any{draw};
    std::vector<wire::Tensor> tensors;
    for (int count = draw.below(8); count > 0; --count) {
        const wire::Tensor tensor{any, {any, any, any, any}, {any, any, any, any}, 0, any};
        if (wire::is_sound(tensor, UINT32_MAX)) tensors.push_back(tensor);
    }
    const wire::Op op{any, {.indices = {any, any}}, any, {any, any, any, any, any, any}};
    if (!wire::is_sound(op, tensors.data(), tensors.size())) return;
    for (const uint32_t input : op.inputs) expect(input == wire::none || input < tensors.size(), "every input exists");
}

}  // namespace

void attempt(std::string_view input) {
    Draw draw(input);
    if (draw.below(8) == 7) return verify_for_dsp(draw);

    Program program;
    for (int count = 1 + draw.below(3); count > 0; --count) add_op(program, draw);
    for (int count = draw.wild() ? draw.below(4) : 0; count > 0; --count) damage(program, draw);
    verify(program);
    if (!draw.wild()) run(program, draw);
}

}  // namespace tenon::fuzz
