// Backward ops and optimisers' steps.

#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

template <ir::UnaryFunction function>
ir::Operation back_of(Slots /*s*/) {
    return operation(ir::UnaryBack{{function}});
}

ir::Operation read_unary_back(Slots s) {
    return operation(
        ir::UnaryBack{{static_cast<ir::UnaryFunction>(s.integer(0)), s.real(1), s.real(2), s.real(3), s.real(4)}});
}

template <bool centered>
ir::Operation read_norm_back(Slots s) {
    return operation(ir::NormBack{s.real(0), centered});
}

const Mapping repeat_back_op{GGML_OP_REPEAT_BACK, "REPEAT_BACK", "repeat_back(x)",
                             [](Slots s) { return operation(ir::RepeatBack{s.shape()}); },
                             [](Chain& c) { c.give(0, [&] { return c.gradient.repeated(c.source(0).shape()); }); }};
const Mapping silu_back_op{GGML_OP_SILU_BACK, "SILU_BACK", "silu_back(x)", back_of<ir::UnaryFunction::silu>};
const Mapping sigmoid_back_op{GGML_OP_SIGMOID_BACK, "SIGMOID_BACK", "sigmoid_back(x)",
                              back_of<ir::UnaryFunction::sigmoid>};
const Mapping unary_back_op{GGML_OP_UNARY_BACK, "UNARY_BACK", "unary_back(x)", read_unary_back};
const Mapping norm_back_op{GGML_OP_NORM_BACK, "NORM_BACK", "norm_back(x)", read_norm_back<true>};
const Mapping rms_norm_back_op{GGML_OP_RMS_NORM_BACK, "RMS_NORM_BACK", "rms_norm_back(x)", read_norm_back<false>};
const Mapping get_rows_back_op{GGML_OP_GET_ROWS_BACK, "GET_ROWS_BACK", "get_rows_back(x)",
                               [](Slots s) { return operation(ir::GetRowsBack{s.shape()[1]}); }};
const Mapping mul_mat_id_back_op{GGML_OP_MUL_MAT_ID_BACK, "MUL_MAT_ID_BACK", "mul_mat_id_back(x)",
                                 [](Slots s) { return operation(ir::ExpertsBack{s.shape()[2]}); }};
// ALiBi only scales the mask, so it has no part in this.
const Mapping soft_max_back_op{GGML_OP_SOFT_MAX_BACK, "SOFT_MAX_BACK", "soft_max_back(x)",
                               [](Slots s) { return operation(ir::SoftMaxBack{s.real(0)}); }};
const Mapping flash_attn_back_op{GGML_OP_FLASH_ATTN_BACK, "FLASH_ATTN_BACK", "flash_attn_back(x)"};
const Mapping flash_attn_ext_back_op{GGML_OP_FLASH_ATTN_EXT_BACK, "FLASH_ATTN_EXT_BACK", "flash_attn_ext_back(x)",
                                     [](Slots s) {
                                         return operation(ir::FlashAttentionBack{s.real(0), s.real(1)});
                                     }};
const Mapping gated_delta_net_back_op{GGML_OP_GATED_DELTA_NET_BACK, "GATED_DELTA_NET_BACK", "gated_delta_net_back(x)",
                                      no_slots<ir::GatedDeltaNetBack>};
const Mapping cross_entropy_loss_back_op{GGML_OP_CROSS_ENTROPY_LOSS_BACK, "CROSS_ENTROPY_LOSS_BACK",
                                         "cross_entropy_loss_back(x,y)", no_slots<ir::CrossEntropyBack>};
const Mapping opt_step_adamw_op{GGML_OP_OPT_STEP_ADAMW, "OPT_STEP_ADAMW", "adamw(x)", no_slots<ir::AdamW>};
const Mapping opt_step_sgd_op{GGML_OP_OPT_STEP_SGD, "OPT_STEP_SGD", "sgd(x)", no_slots<ir::Sgd>};

}  // namespace

Expression tenon::abi::unary_back(Expression gradient, Expression x, const ir::Unary& function) {
    const Expression rows = gradient.with_dense_rows();
    // Plug-ins know this one.
    if (function.function == ir::UnaryFunction::silu) return rows.apply(GGML_OP_SILU_BACK, {x});
    return rows.apply(GGML_OP_UNARY_BACK, {x},
                      {function.function, function.negative_weight, function.square_weight, function.linear_weight,
                       function.max_exponent});
}

ggml_tensor* ggml_repeat_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return guard([&] { return new_node(ctx, GGML_OP_REPEAT_BACK, {a}, {}, {.shape = shape_of(b)}); });
}

ggml_tensor* ggml_silu_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_SILU_BACK, {a, b});
}

ggml_tensor* ggml_sigmoid_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_SIGMOID_BACK, {a, b});
}

ggml_tensor* ggml_rms_norm_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, float eps) {
    return build(ctx, GGML_OP_RMS_NORM_BACK, {a, b}, {eps});
}

ggml_tensor* ggml_get_rows_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c) {
    return guard([&] { return new_node(ctx, GGML_OP_GET_ROWS_BACK, {a, b}, {}, {.shape = shape_of(c)}); });
}

ggml_tensor* ggml_soft_max_ext_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, float scale, float max_bias) {
    return build(ctx, GGML_OP_SOFT_MAX_BACK, {a, b}, {scale, max_bias});
}

ggml_tensor* ggml_soft_max_ext_back_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, float scale,
                                            float max_bias) {
    return build_in_place(ctx, GGML_OP_SOFT_MAX_BACK, {a, b}, {scale, max_bias});
}

ggml_tensor* ggml_im2col_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int64_t* ne, int s0, int s1, int p0,
                              int p1, int d0, int d1, bool is_2D) {
    return guard([&] {
        const ir::Shape image{deref(ne, "the image's shape"), ne[1], ne[2], ne[3]};
        return new_node(ctx, GGML_OP_IM2COL_BACK, {a, b}, {s0, s1, p0, p1, d0, d1, is_2D}, {.shape = image});
    });
}

ggml_tensor* ggml_pool_2d_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* af, ggml_op_pool op, int k0, int k1,
                               int s0, int s1, float p0, float p1) {
    return build(ctx, GGML_OP_POOL_2D_BACK, {a, af}, {op, k0, k1, s0, s1, static_cast<int>(p0), static_cast<int>(p1)});
}

ggml_tensor* ggml_flash_attn_back(ggml_context* /*ctx*/, ggml_tensor* /*q*/, ggml_tensor* /*k*/, ggml_tensor* /*v*/,
                                  ggml_tensor* /*d*/, bool /*masked*/) {
    return guard([]() -> ggml_tensor* {
        fail("ggml_flash_attn_back is not supported. ggml_build_backward_expand differentiates ggml_flash_attn_ext.");
    });
}

ggml_tensor* ggml_cross_entropy_loss_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c) {
    return build(ctx, GGML_OP_CROSS_ENTROPY_LOSS_BACK, {a, b, c});
}

ggml_tensor* ggml_opt_step_adamw(ggml_context* ctx, ggml_tensor* a, ggml_tensor* grad, ggml_tensor* m, ggml_tensor* v,
                                 ggml_tensor* adamw_params) {
    return build_in_place(ctx, GGML_OP_OPT_STEP_ADAMW, {a, grad, m, v, adamw_params});
}

ggml_tensor* ggml_opt_step_sgd(ggml_context* ctx, ggml_tensor* a, ggml_tensor* grad, ggml_tensor* sgd_params) {
    return build_in_place(ctx, GGML_OP_OPT_STEP_SGD, {a, grad, sgd_params});
}
