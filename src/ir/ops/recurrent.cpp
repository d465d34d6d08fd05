#include "ir/ops/recurrent.h"

#include <initializer_list>

#include "base/error.h"
#include "ir/ops/lengths.h"

namespace tenon::ir {
namespace {

TensorType linear_attention_result(const Input& k, std::initializer_list<const Input*> others, const Input& state) {
    require_rank(k, 3, "the keys");
    for (const Input* other : others) require_same_shape(k, *other);
    const auto [d, heads, tokens, one] = k.shape;
    const int64_t sequences = state.shape[1];
    require(state.elements() == product(d, d, heads, sequences),
            "the state {} does not hold {} matrices of {} by {} for each place along axis 1", state, heads, d, d);
    require(divides(sequences, tokens), "the {} tokens of {} cannot be shared among {} sequences", tokens, k,
            sequences);
    return {Type::f32, {d * heads, sum(tokens, product(d, sequences)), 1, 1}};
}

}  // namespace

TensorType SsmConv::result(const Input& x, const Input& kernel) const {
    require_rank(x, 3, "the input");
    require_rank(kernel, 2, "the kernel");
    require(x.shape[1] == kernel.shape[1], "{} and the kernel {} differ in channels", x, kernel);
    const int64_t tokens = sum(x.shape[0] - kernel.shape[0], 1);
    require(tokens >= 0, "rows of {} are too short for the kernel {}", x, kernel);
    return {Type::f32, {x.shape[1], tokens, x.shape[2], 1}};
}

TensorType SsmScan::result(const Input& states, const Input& x, const Input& dt, const Input& a, const Input& b,
                           const Input& c, const Input& ids) const {
    const auto [d, heads, tokens, sequences] = x.shape;
    const int64_t n = states.shape[0];
    require_shape(states, {n, d, heads, states.shape[3]}, "the states");
    require_shape(dt, {heads, tokens, sequences, 1}, "dt");
    require_shape(a, {a.shape[0] == 1 ? 1 : n, heads, 1, 1}, "A");
    require_shape(b, {n, b.shape[1], tokens, sequences}, "B");
    require(divides(b.shape[1], heads), "the groups of {} do not divide {} heads", b, heads);
    require_same_shape(b, c);
    require_type(ids, Type::i32, "the ids");
    require_shape(ids, {sequences, 1, 1, 1}, "the ids");
    require(snapshots > 0, "there must be at least one snapshot, not {}", snapshots);
    return {Type::f32, {sum(x.elements(), product(n, d, heads, sequences, snapshots)), 1, 1, 1}};
}

TensorType RwkvWkv6::result(const Input& k, const Input& v, const Input& r, const Input& /*bonus*/, const Input& decay,
                            const Input& state) const {
    // Kernels check the size of the bonus. llama.cpp asks whether a device has this op with a real bonus and made-up
    // shapes for the rest, and would find no device for the weight if that were an error.
    return linear_attention_result(k, {&v, &r, &decay}, state);
}

TensorType GatedLinearAttention::result(const Input& k, const Input& v, const Input& q, const Input& decay,
                                        const Input& state) const {
    return linear_attention_result(k, {&v, &q, &decay}, state);
}

TensorType RwkvWkv7::result(const Input& r, const Input& decay, const Input& k, const Input& v, const Input& a,
                            const Input& b, const Input& state) const {
    return linear_attention_result(k, {&r, &decay, &v, &a, &b}, state);
}

TensorType GatedDeltaNet::result(const Input& q, const Input& k, const Input& v, const Input& gate, const Input& beta,
                                 const Input& state) const {
    for (const Input* input : {&q, &k, &v, &gate, &beta, &state}) require_type(*input, Type::f32, "every input");
    const auto [d, heads, tokens, sequences] = v.shape;
    for (const Input* shared : {&q, &k}) {
        const Shape& shape = shared->shape;
        require(shape[0] == d && shape[1] > 0 && shape[2] == tokens && divides(shape[3], sequences),
                "{} does not match the values {}", *shared, v);
    }
    require_shape(gate, {gate.shape[0] == 1 ? 1 : d, heads, tokens, sequences}, "the gate");
    require_shape(beta, {1, heads, tokens, sequences}, "beta");
    const Shape as_rows{product(d, d, heads), state.shape[1] > 0 ? state.shape[1] : 1, sequences, 1};
    require_shape(state, state_by_heads ? Shape{d, d, heads, sequences} : as_rows, "the state");
    require(snapshots > 0, "there must be at least one snapshot, not {}", snapshots);
    return {Type::f32, {d * heads, product(sum(tokens, product(snapshots, d)), sequences), 1, 1}};
}

std::optional<Layout> GatedDeltaNet::state_as_rows(const Layout& state) const {
    if (!state_by_heads) return state;
    Layout one_sequence = state;
    one_sequence.shape[3] = 1;
    if (!one_sequence.is_dense()) return std::nullopt;
    Layout rows = Layout::dense({state.type, {one_sequence.elements(), 1, state.shape[3], 1}});
    rows.strides[2] = state.strides[3];
    return rows;
}

}  // namespace tenon::ir
