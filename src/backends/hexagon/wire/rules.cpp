#include "backends/hexagon/wire/rules.h"

#include "types/blocks.h"

namespace tenon::hexagon::wire {
namespace {

template <class Block>
constexpr BlockSize quantized_block = {Block::elements, sizeof(Block), alignof(Block)};

bool is_f32(const Tensor& tensor) {
    return tensor.element == Element::f32;
}

bool is_float(const Tensor& tensor) {
    return tensor.element <= Element::bf16;
}

bool is_integer(const Tensor& tensor) {
    return tensor.element == Element::i32 || tensor.element == Element::i64;
}

bool has_shape(const Tensor& tensor, uint32_t n0, uint32_t n1 = 1, uint32_t n2 = 1, uint32_t n3 = 1) {
    return tensor.shape[0] == n0 && tensor.shape[1] == n1 && tensor.shape[2] == n2 && tensor.shape[3] == n3;
}

/// The rows of `like`, each with `length` elements.
bool has_rows_of(const Tensor& tensor, const Tensor& like, uint32_t length) {
    return has_shape(tensor, length, like.shape[1], like.shape[2], like.shape[3]);
}

bool alike_f32(const Tensor& a, const Tensor& b) {
    return is_f32(a) && is_f32(b) && has_rows_of(a, b, b.shape[0]);
}

bool tiles_from(int axis, const Tensor& part, const Tensor& whole) {
    return axis == 4 || (whole.shape[axis] % part.shape[axis] == 0 && tiles_from(axis + 1, part, whole));
}

bool tiles_f32(const Tensor& part, const Tensor& whole) {
    return is_f32(part) && is_f32(whole) && tiles_from(0, part, whole);
}

/// An op's tensors, and a rule for each op that is more than a line.
struct Operands {
    const Tensor& out;
    const Tensor* in[max_inputs];

    bool takes(int required, int optional = 0) const {
        for (int i = 0; i < max_inputs; ++i) {
            if (in[i] == nullptr ? i < required : i >= required + optional) return false;
        }
        return true;
    }

    bool maps_rows() const { return takes(1) && alike_f32(*in[0], out); }

    bool get_rows() const {
        const Tensor& table = *in[0];
        return !is_integer(table) && is_integer(*in[1]) && is_f32(out) &&
               has_shape(out, table.shape[0], out.shape[1], table.shape[2], table.shape[3]) &&
               has_shape(*in[1], out.shape[1], out.shape[2], out.shape[3]);
    }

    bool set_rows() const {
        const Tensor& values = *in[0];
        return is_f32(values) && is_integer(*in[1]) && is_float(out) && in[1]->shape[0] == values.shape[1] &&
               has_shape(values, out.shape[0], values.shape[1], out.shape[2], out.shape[3]);
    }

    bool mul_mat() const {
        const Tensor& weights = *in[0];
        const Tensor& x = *in[1];
        return !is_integer(weights) && is_f32(x) && is_f32(out) && weights.shape[0] == x.shape[0] &&
               tiles_from(2, weights, x) && has_rows_of(out, x, weights.shape[1]);
    }

    /// `x` has a row for each query.
    static bool masks(const Tensor* mask, const Tensor* sinks, const Tensor& x, uint32_t keys) {
        return (mask == nullptr || (is_float(*mask) && mask->shape[0] >= keys && mask->shape[1] >= x.shape[1])) &&
               (sinks == nullptr || (is_f32(*sinks) && sinks->shape[0] == x.shape[2]));
    }

    bool flash_attention() const {
        const Tensor& q = *in[0];
        const Tensor& k = *in[1];
        const Tensor& v = *in[2];
        const auto serves_queries = [&](const Tensor& cache) {
            return !is_integer(cache) && cache.shape[0] <= max_head_size && cache.shape[1] == k.shape[1] &&
                   q.shape[2] % cache.shape[2] == 0 && cache.shape[3] == q.shape[3];
        };
        return is_f32(q) && is_f32(out) && q.shape[0] == k.shape[0] && serves_queries(k) && serves_queries(v) &&
               masks(in[3], in[4], q, k.shape[1]) && has_shape(out, v.shape[0], q.shape[2], q.shape[1], q.shape[3]);
    }

    bool rope() const {
        const uint32_t pairs = in[2]->shape[0];
        return alike_f32(*in[0], out) && in[1]->element == Element::i32 && in[1]->shape[0] % out.shape[2] == 0 &&
               is_f32(*in[2]) && pairs <= out.shape[0] / 2 && is_integer(*in[3]) && in[3]->shape[0] == pairs &&
               (in[4] == nullptr || (is_f32(*in[4]) && in[4]->shape[0] >= pairs));
    }

    bool ssm_conv() const {
        const uint32_t taps = in[1]->shape[0];
        return is_f32(*in[0]) && is_f32(*in[1]) && is_f32(out) && out.shape[3] == 1 &&
               has_shape(*in[0], taps - 1 + out.shape[1], out.shape[0], out.shape[2]) &&
               has_shape(*in[1], taps, out.shape[0]);
    }

    bool gated_delta_net() const {
        for (const Tensor* input : in) {
            if (!is_f32(*input)) return false;
        }
        const Tensor& v = *in[2];
        const auto [d, heads, tokens, sequences] = v.shape;
        const auto serves_values = [&](const Tensor& shared) {
            return shared.shape[0] == v.shape[0] && shared.shape[2] == v.shape[2] && tiles_from(3, shared, v);
        };
        // With the output's shape first, the products after it cannot overflow.
        return d <= max_head_size && is_f32(out) && uint64_t{tokens + d} * sequences == out.shape[1] &&
               has_shape(out, d * heads, out.shape[1]) && out.strides[0] == sizeof(float) &&
               out.strides[1] == uint64_t{out.shape[0]} * sizeof(float) && serves_values(*in[0]) &&
               serves_values(*in[1]) && (has_rows_of(*in[3], v, 1) || has_rows_of(*in[3], v, d)) &&
               has_rows_of(*in[4], v, 1) && has_shape(*in[5], d * d * heads, 1, sequences);
    }

    bool suit(Code code, const Parameters& parameters) const {
        switch (code) {
            case Code::copy:
                return takes(1) && is_float(*in[0]) && is_float(out) && in[0]->elements() == out.elements();
            case Code::repeat: return takes(1) && tiles_f32(*in[0], out);
            case Code::get_rows: return takes(2) && get_rows();
            case Code::set_rows: return takes(2) && set_rows();
            case Code::add:
            case Code::sub:
            case Code::mul:
            case Code::div: return takes(2) && alike_f32(*in[0], out) && tiles_f32(*in[1], out);
            case Code::scale:
            case Code::norm:
            case Code::rms_norm:
            case Code::l2_norm: return maps_rows();
            case Code::unary: return maps_rows() && parameters.function < Function::count;
            case Code::gated:
                return takes(2) && alike_f32(*in[0], out) && alike_f32(*in[1], out) &&
                       parameters.function < Function::count;
            case Code::sum_rows: return takes(1) && is_f32(*in[0]) && is_f32(out) && has_rows_of(out, *in[0], 1);
            case Code::mul_mat: return takes(2) && mul_mat();
            case Code::soft_max: return takes(1, 2) && alike_f32(*in[0], out) && masks(in[1], in[2], out, out.shape[0]);
            case Code::flash_attention: return takes(3, 2) && flash_attention();
            case Code::rope: return takes(4, 1) && rope();
            case Code::ssm_conv: return takes(2) && ssm_conv();
            case Code::gated_delta_net: return takes(6) && gated_delta_net();
            case Code::fill:
            case Code::restart:
            case Code::mask: return takes(0) && is_float(out);
            case Code::indices:
                return takes(0) && is_integer(out) && out.rows() == 1 && parameters.indices.source < Source::count;
            case Code::count: break;
        }
        return false;
    }
};

}  // namespace

BlockSize block_of(Element element) {
    switch (element) {
        case Element::f16:
        case Element::bf16: return {1, 2, 2};
        case Element::i64: return {1, 8, 8};
        case Element::q4_0: return quantized_block<BlockQ4_0>;
        case Element::q8_0: return quantized_block<BlockQ8_0>;
        case Element::q6_k: return quantized_block<BlockQ6K>;
        default: return {1, 4, 4};
    }
}

bool is_sound(const Tensor& tensor, uint32_t buffer_size) {
    if (tensor.element >= Element::count) return false;
    const BlockSize block = block_of(tensor.element);
    if (tensor.shape[0] % block.elements != 0 || tensor.offset % block.alignment != 0) return false;
    if (tensor.quantized() && tensor.strides[0] != block.bytes) return false;

    uint64_t elements = 1;
    uint64_t end = uint64_t{tensor.offset} + block.bytes + (tensor.quantized() ? overread : 0);
    for (int axis = 0; axis < 4; ++axis) {
        elements *= tensor.shape[axis];
        if (elements == 0 || elements > INT32_MAX || tensor.strides[axis] % block.alignment != 0) return false;
        const uint32_t blocks = axis == 0 ? tensor.shape[0] / block.elements : tensor.shape[axis];
        end += uint64_t{blocks - 1} * tensor.strides[axis];
    }
    return end <= buffer_size;
}

bool is_sound(const Op& op, const Tensor* tensors, uint32_t tensor_count) {
    if (op.output >= tensor_count) return false;
    Operands operands{tensors[op.output], {}};
    for (int i = 0; i < max_inputs; ++i) {
        if (op.inputs[i] == none) continue;
        if (op.inputs[i] >= tensor_count) return false;
        operands.in[i] = &tensors[op.inputs[i]];
    }
    return operands.suit(op.code, op.parameters);
}

}  // namespace tenon::hexagon::wire
