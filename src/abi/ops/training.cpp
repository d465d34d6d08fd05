// Backward ops and optimiser steps. They are exported so that clients link, and refuse to run.

#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

const Mapping repeat_back_op{GGML_OP_REPEAT_BACK, "REPEAT_BACK", "repeat_back(x)"};
const Mapping silu_back_op{GGML_OP_SILU_BACK, "SILU_BACK", "silu_back(x)"};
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

ggml_tensor* refuse(const char* function) {
    return guard([&]() -> ggml_tensor* { fail("{} is not supported: Tenon does not train models", function); });
}

}  // namespace

ggml_tensor* ggml_repeat_back(ggml_context*, ggml_tensor*, ggml_tensor*) {
    return refuse(__func__);
}

ggml_tensor* ggml_silu_back(ggml_context*, ggml_tensor*, ggml_tensor*) {
    return refuse(__func__);
}

ggml_tensor* ggml_rms_norm_back(ggml_context*, ggml_tensor*, ggml_tensor*, float) {
    return refuse(__func__);
}

ggml_tensor* ggml_get_rows_back(ggml_context*, ggml_tensor*, ggml_tensor*, ggml_tensor*) {
    return refuse(__func__);
}

ggml_tensor* ggml_soft_max_ext_back(ggml_context*, ggml_tensor*, ggml_tensor*, float, float) {
    return refuse(__func__);
}

ggml_tensor* ggml_soft_max_ext_back_inplace(ggml_context*, ggml_tensor*, ggml_tensor*, float, float) {
    return refuse(__func__);
}

ggml_tensor* ggml_im2col_back(ggml_context*, ggml_tensor*, ggml_tensor*, int64_t*, int, int, int, int, int, int, bool) {
    return refuse(__func__);
}

ggml_tensor* ggml_pool_2d_back(ggml_context*, ggml_tensor*, ggml_tensor*, ggml_op_pool, int, int, int, int, float,
                               float) {
    return refuse(__func__);
}

ggml_tensor* ggml_flash_attn_back(ggml_context*, ggml_tensor*, ggml_tensor*, ggml_tensor*, ggml_tensor*, bool) {
    return refuse(__func__);
}

ggml_tensor* ggml_cross_entropy_loss_back(ggml_context*, ggml_tensor*, ggml_tensor*, ggml_tensor*) {
    return refuse(__func__);
}

ggml_tensor* ggml_opt_step_adamw(ggml_context*, ggml_tensor*, ggml_tensor*, ggml_tensor*, ggml_tensor*, ggml_tensor*) {
    return refuse(__func__);
}

ggml_tensor* ggml_opt_step_sgd(ggml_context*, ggml_tensor*, ggml_tensor*, ggml_tensor*) {
    return refuse(__func__);
}
