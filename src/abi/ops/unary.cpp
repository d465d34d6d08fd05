#include "abi/ops/chain.h"
#include "abi/ops/lower_op.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

using F = ir::UnaryFunction;

struct Function {
    const char* name;
    F function;
};

/// In the order of ggml_unary_op.
constexpr std::array<Function, GGML_UNARY_OP_COUNT> functions{{
    {"ABS", F::abs},
    {"SGN", F::sign},
    {"NEG", F::negate},
    {"STEP", F::step},
    {"TANH", F::tanh},
    {"ELU", F::elu},
    {"RELU", F::relu},
    {"SIGMOID", F::sigmoid},
    {"GELU", F::gelu},
    {"GELU_QUICK", F::gelu_quick},
    {"SILU", F::silu},
    {"HARDSWISH", F::hard_swish},
    {"HARDSIGMOID", F::hard_sigmoid},
    {"EXP", F::exp},
    {"EXPM1", F::expm1},
    {"SOFTPLUS", F::softplus},
    {"GELU_ERF", F::gelu_erf},
    {"XIELU", F::xielu},
    {"FLOOR", F::floor},
    {"CEIL", F::ceil},
    {"ROUND", F::round},
    {"TRUNC", F::trunc},
}};

const Function& function_of(int number) {
    require(number >= 0 && number < GGML_UNARY_OP_COUNT, "there is no unary op number {}", number);
    return functions[number];
}

ir::Operation read_unary(Slots s) {
    return operation(ir::Unary{function_of(s.integer(0)).function, s.real(1), s.real(2), s.real(3), s.real(4)});
}

template <F function>
ir::Operation always(Slots /*s*/) {
    return operation(ir::Unary{function});
}

float softplus(float x) {
    ir::Unary{F::softplus}.apply({&x, 1}, {&x, 1});
    return x;
}

void unary_gradient(Chain& c) {
    c.give(0, [&] { return unary_back(c.gradient, c.source(0), lower_op(*c.result).operation.as<ir::Unary>()); });
}

const Mapping unary_op{GGML_OP_UNARY, "UNARY", "unary(x)", read_unary, unary_gradient};
const Mapping sqr_op{GGML_OP_SQR, "SQR", "x^2", always<F::square>, unary_gradient};
const Mapping sqrt_op{GGML_OP_SQRT, "SQRT", "√x", always<F::sqrt>, unary_gradient};
const Mapping log_op{GGML_OP_LOG, "LOG", "log(x)", always<F::log>, unary_gradient};
const Mapping sin_op{GGML_OP_SIN, "SIN", "sin(x)", always<F::sin>, unary_gradient};
const Mapping cos_op{GGML_OP_COS, "COS", "cos(x)", always<F::cos>, unary_gradient};
const Mapping leaky_relu_op{GGML_OP_LEAKY_RELU, "LEAKY_RELU", "leaky_relu(x)",
                            [](Slots s) {
                                return operation(ir::Unary{F::leaky_relu, s.real(0)});
                            },
                            unary_gradient};

}  // namespace

const char* ggml_unary_op_name(ggml_unary_op op) {
    return guard([&] { return function_of(op).name; });
}

ggml_unary_op ggml_get_unary_op(const ggml_tensor* tensor) {
    return guard([&] {
        require_op(tensor, GGML_OP_UNARY, "ggml_get_unary_op");
        return static_cast<ggml_unary_op>(Slots(*tensor).integer(0));
    });
}

ggml_tensor* ggml_unary(ggml_context* ctx, ggml_tensor* a, ggml_unary_op op) {
    return build(ctx, GGML_OP_UNARY, {a}, {op});
}

ggml_tensor* ggml_unary_inplace(ggml_context* ctx, ggml_tensor* a, ggml_unary_op op) {
    return build_in_place(ctx, GGML_OP_UNARY, {a}, {op});
}

ggml_tensor* ggml_xielu(ggml_context* ctx, ggml_tensor* a, float alpha_n, float alpha_p, float beta, float eps) {
    // Models store the two weights as they were learnt, before the softplus that keeps them positive.
    return build(ctx, GGML_OP_UNARY, {a},
                 {GGML_UNARY_OP_XIELU, softplus(alpha_n) + beta, softplus(alpha_p), beta, eps});
}

ggml_tensor* ggml_leaky_relu(ggml_context* ctx, ggml_tensor* a, float negative_slope, bool inplace) {
    return build(ctx, GGML_OP_LEAKY_RELU, {a}, {negative_slope}, {.over = inplace ? a : nullptr});
}

ggml_tensor* ggml_sqr(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_SQR, {a});
}

ggml_tensor* ggml_sqr_inplace(ggml_context* ctx, ggml_tensor* a) {
    return build_in_place(ctx, GGML_OP_SQR, {a});
}

ggml_tensor* ggml_sqrt(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_SQRT, {a});
}

ggml_tensor* ggml_sqrt_inplace(ggml_context* ctx, ggml_tensor* a) {
    return build_in_place(ctx, GGML_OP_SQRT, {a});
}

ggml_tensor* ggml_log(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_LOG, {a});
}

ggml_tensor* ggml_log_inplace(ggml_context* ctx, ggml_tensor* a) {
    return build_in_place(ctx, GGML_OP_LOG, {a});
}

ggml_tensor* ggml_sin(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_SIN, {a});
}

ggml_tensor* ggml_sin_inplace(ggml_context* ctx, ggml_tensor* a) {
    return build_in_place(ctx, GGML_OP_SIN, {a});
}

ggml_tensor* ggml_cos(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_COS, {a});
}

ggml_tensor* ggml_cos_inplace(ggml_context* ctx, ggml_tensor* a) {
    return build_in_place(ctx, GGML_OP_COS, {a});
}

ggml_tensor* ggml_abs(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_ABS);
}

ggml_tensor* ggml_abs_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_ABS);
}

ggml_tensor* ggml_sgn(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_SGN);
}

ggml_tensor* ggml_sgn_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_SGN);
}

ggml_tensor* ggml_neg(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_NEG);
}

ggml_tensor* ggml_neg_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_NEG);
}

ggml_tensor* ggml_step(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_STEP);
}

ggml_tensor* ggml_step_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_STEP);
}

ggml_tensor* ggml_tanh(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_TANH);
}

ggml_tensor* ggml_tanh_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_TANH);
}

ggml_tensor* ggml_elu(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_ELU);
}

ggml_tensor* ggml_elu_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_ELU);
}

ggml_tensor* ggml_relu(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_RELU);
}

ggml_tensor* ggml_relu_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_RELU);
}

ggml_tensor* ggml_sigmoid(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_SIGMOID);
}

ggml_tensor* ggml_sigmoid_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_SIGMOID);
}

ggml_tensor* ggml_gelu(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_GELU);
}

ggml_tensor* ggml_gelu_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_GELU);
}

ggml_tensor* ggml_gelu_quick(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_GELU_QUICK);
}

ggml_tensor* ggml_gelu_quick_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_GELU_QUICK);
}

ggml_tensor* ggml_silu(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_SILU);
}

ggml_tensor* ggml_silu_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_SILU);
}

ggml_tensor* ggml_hardswish(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_HARDSWISH);
}

ggml_tensor* ggml_hardsigmoid(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_HARDSIGMOID);
}

ggml_tensor* ggml_exp(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_EXP);
}

ggml_tensor* ggml_exp_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_EXP);
}

ggml_tensor* ggml_expm1(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_EXPM1);
}

ggml_tensor* ggml_expm1_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_EXPM1);
}

ggml_tensor* ggml_softplus(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_SOFTPLUS);
}

ggml_tensor* ggml_softplus_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_SOFTPLUS);
}

ggml_tensor* ggml_gelu_erf(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_GELU_ERF);
}

ggml_tensor* ggml_gelu_erf_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_GELU_ERF);
}

ggml_tensor* ggml_floor(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_FLOOR);
}

ggml_tensor* ggml_floor_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_FLOOR);
}

ggml_tensor* ggml_ceil(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_CEIL);
}

ggml_tensor* ggml_ceil_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_CEIL);
}

ggml_tensor* ggml_round(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_ROUND);
}

ggml_tensor* ggml_round_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_ROUND);
}

ggml_tensor* ggml_trunc(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary(ctx, a, GGML_UNARY_OP_TRUNC);
}

ggml_tensor* ggml_trunc_inplace(ggml_context* ctx, ggml_tensor* a) {
    return ggml_unary_inplace(ctx, a, GGML_UNARY_OP_TRUNC);
}
