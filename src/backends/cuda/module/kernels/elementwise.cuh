#pragma once

#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

__device__ inline float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

__device__ inline float hard_sigmoid(float x) {
    const float line = (x + 3) / 6;
    return line < 0 ? 0 : line > 1 ? 1 : line;
}

__device__ inline float gelu(float x) {
    constexpr float twice_sqrt_2_over_pi = 1.5957691216F;
    return x * sigmoid(twice_sqrt_2_over_pi * (x + 0.044715F * x * x * x));
}

__device__ inline float gelu_erf(float x) {
    return x / 2 * erfcf(-x / 1.4142135624F);
}

/// Unlike fminf and fmaxf, this keeps a NaN.
__device__ inline float clamped(float x, float low, float high) {
    const float capped = x > high ? high : x;
    return capped < low ? low : capped;
}

__device__ inline float apply(const ir::Unary& op, float x) {
    using F = ir::UnaryFunction;
    switch (op.function) {
        case F::abs: return fabsf(x);
        case F::sign: return x > 0 ? 1 : x < 0 ? -1 : 0;
        case F::negate: return -x;
        case F::step: return x > 0 ? 1 : 0;
        case F::floor: return floorf(x);
        case F::ceil: return ceilf(x);
        case F::round: return roundf(x);
        case F::trunc: return truncf(x);
        case F::square: return x * x;
        case F::sqrt: return sqrtf(x);
        case F::exp: return expf(x);
        case F::expm1: return expm1f(x);
        case F::log: return logf(x);
        case F::sin: return sinf(x);
        case F::cos: return cosf(x);
        case F::tanh: return tanhf(x);
        case F::sigmoid: return sigmoid(x);
        case F::hard_sigmoid: return hard_sigmoid(x);
        case F::softplus: return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
        case F::relu: return fmaxf(x, 0);
        case F::leaky_relu: return x > 0 ? x : op.negative_weight * x;
        case F::elu: return x > 0 ? x : expm1f(x);
        case F::xielu:
            return op.linear_weight * x +
                   (x > 0 ? op.square_weight * x * x : op.negative_weight * (expm1f(fminf(x, op.max_exponent)) - x));
        case F::gelu: return gelu(x);
        case F::gelu_erf: return gelu_erf(x);
        case F::gelu_quick: return x * sigmoid(1.702F * x);
        case F::silu: return x * sigmoid(x);
        case F::hard_swish: return x * hard_sigmoid(x);
    }
    return x;
}

__device__ inline float apply(const ir::Scale& op, float x) {
    return x * op.scale + op.bias;
}

__device__ inline float apply(const ir::Clamp& op, float x) {
    return clamped(x, op.low, op.high);
}

__device__ inline float apply(const ir::Fill& op, float /*x*/) {
    return op.value;
}

__device__ inline float apply(const ir::Glu& op, float gate, float value) {
    switch (op.function) {
        case ir::GluFunction::reglu: return gate > 0 ? gate * value : 0;
        case ir::GluFunction::geglu: return gelu(gate) * value;
        case ir::GluFunction::geglu_erf: return gelu_erf(gate) * value;
        case ir::GluFunction::geglu_quick: return gate * sigmoid(1.702F * gate) * value;
        case ir::GluFunction::swiglu: return gate * sigmoid(gate) * value;
        case ir::GluFunction::swiglu_oai:
        case ir::GluFunction::swiglu_clamp: break;
    }
    const float capped = gate > op.limit ? op.limit : gate;
    if (op.function == ir::GluFunction::swiglu_clamp)
        return capped * sigmoid(capped) * clamped(value, -op.limit, op.limit);
    return capped * sigmoid(op.alpha * capped) * (clamped(value, -op.limit, op.limit) + 1);
}

template <class Op>
struct MapElements {
    Op op;
    Tensor x;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        out.store(place, apply(op, x.load(place)));
    }
};

template <class Op>
inline constexpr OpKernel map_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        launch_each(stream, step.out().elements(), MapElements<Op>{step.parameters<Op>(), step.in(0), step.out()});
    }};

struct Arithmetic {
    ir::OpId op;
    Tensor a;
    Tensor b;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const float left = a.load(place);
        const float right = b.load(b.repeated(place));
        switch (op) {
            case ir::OpIdOf<ir::Add>::value: return out.store(place, left + right);
            case ir::OpIdOf<ir::Sub>::value: return out.store(place, left - right);
            case ir::OpIdOf<ir::Mul>::value: return out.store(place, left * right);
            default: return out.store(place, left / right);
        }
    }
};

inline constexpr OpKernel arithmetic_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        launch_each(stream, step.out().elements(),
                    Arithmetic{step.operation().id(), step.in(0), step.in(1), step.out()});
    }};

struct GateElements {
    ir::Glu op;
    Tensor gate;
    Tensor value;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        out.store(place, apply(op, gate.load(place), value.load(place)));
    }
};

inline constexpr OpKernel glu_kernel{
    has_only_floats, [](const Step& step, const Stream& stream) {
        const auto op = step.parameters<ir::Glu>();
        device::View gate = step.in(0);
        device::View value = step.in(1);
        if (!value) {
            value = gate;
            (op.swapped ? gate : value).data += step.out().shape[0] * gate.strides[0];
        }
        launch_each(stream, step.out().elements(), GateElements{op, gate, value, step.out()});
    }};

struct AddChosenBiases {
    Tensor x;
    Tensor biases;
    Indices experts;
    Tensor out;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        if (experts.stored(place[1], place[2]) == ir::no_expert) return out.store(place, x.load(place));
        const int expert = experts(place[1], place[2]);
        if (expert >= 0) out.store(place, x.load(place) + biases.load({place[0], expert, 0, 0}));
    }
};

inline constexpr OpKernel add_id_kernel{
    [](const Step& step) { return is_float(step.in(0).type) && is_float(step.in(1).type) && is_countable(step.out()); },
    [](const Step& step, const Stream& stream) {
        const Indices experts = indices_of(step.in(2), step.in(1).shape[1], stream);
        launch_each(stream, step.out().elements(), AddChosenBiases{step.in(0), step.in(1), experts, step.out()});
    }};

}  // namespace tenon::cuda
