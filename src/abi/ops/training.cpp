// Backward ops and optimiser steps. Their nodes can be made, because clients make a node to ask whether a device
// supports it. None does, and a graph that has one fails.

#include <algorithm>

#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

const Mapping repeat_back_op{GGML_OP_REPEAT_BACK, "REPEAT_BACK", "repeat_back(x)"};
const Mapping silu_back_op{GGML_OP_SILU_BACK, "SILU_BACK", "silu_back(x)"};
const Mapping sigmoid_back_op{GGML_OP_SIGMOID_BACK, "SIGMOID_BACK", "sigmoid_back(x)"};
const Mapping rms_norm_back_op{GGML_OP_RMS_NORM_BACK, "RMS_NORM_BACK", "rms_norm_back(x)"};
const Mapping get_rows_back_op{GGML_OP_GET_ROWS_BACK, "GET_ROWS_BACK", "get_rows_back(x)"};
const Mapping soft_max_back_op{GGML_OP_SOFT_MAX_BACK, "SOFT_MAX_BACK", "soft_max_back(x)"};
const Mapping im2col_back_op{GGML_OP_IM2COL_BACK, "IM2COL_BACK", "im2col_back(x)"};
const Mapping pool_2d_back_op{GGML_OP_POOL_2D_BACK, "POOL_2D_BACK", "pool_2d_back(x)"};
const Mapping flash_attn_back_op{GGML_OP_FLASH_ATTN_BACK, "FLASH_ATTN_BACK", "flash_attn_back(x)"};
const Mapping cross_entropy_loss_back_op{GGML_OP_CROSS_ENTROPY_LOSS_BACK, "CROSS_ENTROPY_LOSS_BACK",
                                         "cross_entropy_loss_back(x,y)"};
const Mapping opt_step_adamw_op{GGML_OP_OPT_STEP_ADAMW, "OPT_STEP_ADAMW", "adamw(x)"};
const Mapping opt_step_sgd_op{GGML_OP_OPT_STEP_SGD, "OPT_STEP_SGD", "sgd(x)"};

/// A node with the type of `like`, and its shape unless `shape` is given.
ggml_tensor* unsupported_node(ggml_context* context, ggml_op op, const ggml_tensor* like, const Sources& sources,
                              const int64_t* shape = nullptr) {
    return guard([&] {
        ir::TensorType type = layout_of(deref(like, "a source tensor"));
        if (shape != nullptr) std::copy_n(shape, ir::max_dims, type.shape.begin());
        ggml_tensor* node = new_tensor(context, type);
        set_op(*node, op);
        std::ranges::copy(sources, node->src);
        return node;
    });
}

}  // namespace

ggml_tensor* ggml_repeat_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return unsupported_node(ctx, GGML_OP_REPEAT_BACK, b, {a});
}

ggml_tensor* ggml_silu_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return unsupported_node(ctx, GGML_OP_SILU_BACK, a, {a, b});
}

ggml_tensor* ggml_sigmoid_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return unsupported_node(ctx, GGML_OP_SIGMOID_BACK, a, {a, b});
}

ggml_tensor* ggml_rms_norm_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, float) {
    return unsupported_node(ctx, GGML_OP_RMS_NORM_BACK, a, {a, b});
}

ggml_tensor* ggml_get_rows_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c) {
    return unsupported_node(ctx, GGML_OP_GET_ROWS_BACK, c, {a, b});
}

ggml_tensor* ggml_soft_max_ext_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, float, float) {
    return unsupported_node(ctx, GGML_OP_SOFT_MAX_BACK, a, {a, b});
}

ggml_tensor* ggml_soft_max_ext_back_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, float, float) {
    return unsupported_node(ctx, GGML_OP_SOFT_MAX_BACK, a, {a, b});
}

ggml_tensor* ggml_im2col_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int64_t* ne, int, int, int, int, int,
                              int, bool) {
    return unsupported_node(ctx, GGML_OP_IM2COL_BACK, a, {a, b}, ne);
}

ggml_tensor* ggml_pool_2d_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* af, ggml_op_pool, int, int, int, int,
                               float, float) {
    return unsupported_node(ctx, GGML_OP_POOL_2D_BACK, af, {a, af});
}

ggml_tensor* ggml_flash_attn_back(ggml_context* ctx, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v, ggml_tensor* d,
                                  bool) {
    return unsupported_node(ctx, GGML_OP_FLASH_ATTN_BACK, q, {q, k, v, d});
}

ggml_tensor* ggml_cross_entropy_loss_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c) {
    return unsupported_node(ctx, GGML_OP_CROSS_ENTROPY_LOSS_BACK, b, {a, b, c});
}

ggml_tensor* ggml_opt_step_adamw(ggml_context* ctx, ggml_tensor* a, ggml_tensor* grad, ggml_tensor* m, ggml_tensor* v,
                                 ggml_tensor* adamw_params) {
    return unsupported_node(ctx, GGML_OP_OPT_STEP_ADAMW, a, {a, grad, m, v, adamw_params});
}

ggml_tensor* ggml_opt_step_sgd(ggml_context* ctx, ggml_tensor* a, ggml_tensor* grad, ggml_tensor* sgd_params) {
    return unsupported_node(ctx, GGML_OP_OPT_STEP_SGD, a, {a, grad, sgd_params});
}
