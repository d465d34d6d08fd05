#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

const Mapping norm_op{GGML_OP_NORM, "NORM", "norm(x)", [](Slots s) { return operation(ir::Norm{s.real(0)}); }};
const Mapping rms_norm_op{GGML_OP_RMS_NORM, "RMS_NORM", "rms_norm(x)",
                          [](Slots s) { return operation(ir::RmsNorm{s.real(0)}); }};
const Mapping l2_norm_op{GGML_OP_L2_NORM, "L2_NORM", "l2_norm(x)",
                         [](Slots s) { return operation(ir::L2Norm{s.real(0)}); }};
const Mapping group_norm_op{GGML_OP_GROUP_NORM, "GROUP_NORM", "group_norm(x)", [](Slots s) {
                                return operation(ir::GroupNorm{s.integer(0), s.real(1)});
                            }};

}  // namespace

ggml_tensor* ggml_norm(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build(ctx, GGML_OP_NORM, {a}, {eps});
}

ggml_tensor* ggml_norm_inplace(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build_in_place(ctx, GGML_OP_NORM, {a}, {eps});
}

ggml_tensor* ggml_rms_norm(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build(ctx, GGML_OP_RMS_NORM, {a}, {eps});
}

ggml_tensor* ggml_rms_norm_inplace(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build_in_place(ctx, GGML_OP_RMS_NORM, {a}, {eps});
}

ggml_tensor* ggml_l2_norm(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build(ctx, GGML_OP_L2_NORM, {a}, {eps});
}

ggml_tensor* ggml_l2_norm_inplace(ggml_context* ctx, ggml_tensor* a, float eps) {
    return build_in_place(ctx, GGML_OP_L2_NORM, {a}, {eps});
}

ggml_tensor* ggml_group_norm(ggml_context* ctx, ggml_tensor* a, int n_groups, float eps) {
    return build(ctx, GGML_OP_GROUP_NORM, {a}, {n_groups, eps});
}

ggml_tensor* ggml_group_norm_inplace(ggml_context* ctx, ggml_tensor* a, int n_groups, float eps) {
    return build_in_place(ctx, GGML_OP_GROUP_NORM, {a}, {n_groups, eps});
}
