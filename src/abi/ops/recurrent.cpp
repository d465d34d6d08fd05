#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

const Mapping ssm_conv_op{GGML_OP_SSM_CONV, "SSM_CONV", "ssm_conv(x)", no_slots<ir::SsmConv>};
const Mapping ssm_scan_op{GGML_OP_SSM_SCAN, "SSM_SCAN", "ssm_scan(x)", no_slots<ir::SsmScan>};
const Mapping rwkv_wkv6_op{GGML_OP_RWKV_WKV6, "RWKV_WKV6", "rwkv_wkv6(k, v, r, tf, td, s)", no_slots<ir::RwkvWkv6>};
const Mapping rwkv_wkv7_op{GGML_OP_RWKV_WKV7, "RWKV_WKV7", "rwkv_wkv7(r, w, k, v, a, b, s)", no_slots<ir::RwkvWkv7>};
const Mapping gated_linear_attn_op{GGML_OP_GATED_LINEAR_ATTN, "GATED_LINEAR_ATTN",
                                   "gated_linear_attn(k, v, q, gate, s)",
                                   [](Slots s) { return operation(ir::GatedLinearAttention{s.real(0)}); }};
const Mapping gated_delta_net_op{GGML_OP_GATED_DELTA_NET, "GATED_DELTA_NET", "gated_delta_net(q, k, v, g, beta, s)",
                                 no_slots<ir::GatedDeltaNet>};

}  // namespace

ggml_tensor* ggml_ssm_conv(ggml_context* ctx, ggml_tensor* sx, ggml_tensor* c) {
    return build(ctx, GGML_OP_SSM_CONV, {sx, c});
}

ggml_tensor* ggml_ssm_scan(ggml_context* ctx, ggml_tensor* s, ggml_tensor* x, ggml_tensor* dt, ggml_tensor* A,
                           ggml_tensor* B, ggml_tensor* C, ggml_tensor* ids) {
    return build(ctx, GGML_OP_SSM_SCAN, {s, x, dt, A, B, C, ids});
}

ggml_tensor* ggml_rwkv_wkv6(ggml_context* ctx, ggml_tensor* k, ggml_tensor* v, ggml_tensor* r, ggml_tensor* tf,
                            ggml_tensor* td, ggml_tensor* state) {
    return build(ctx, GGML_OP_RWKV_WKV6, {k, v, r, tf, td, state});
}

ggml_tensor* ggml_rwkv_wkv7(ggml_context* ctx, ggml_tensor* r, ggml_tensor* w, ggml_tensor* k, ggml_tensor* v,
                            ggml_tensor* a, ggml_tensor* b, ggml_tensor* state) {
    return build(ctx, GGML_OP_RWKV_WKV7, {r, w, k, v, a, b, state});
}

ggml_tensor* ggml_gated_linear_attn(ggml_context* ctx, ggml_tensor* k, ggml_tensor* v, ggml_tensor* q, ggml_tensor* g,
                                    ggml_tensor* state, float scale) {
    return build(ctx, GGML_OP_GATED_LINEAR_ATTN, {k, v, q, g, state}, {scale});
}

ggml_tensor* ggml_gated_delta_net(ggml_context* ctx, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v, ggml_tensor* g,
                                  ggml_tensor* beta, ggml_tensor* state) {
    // Before 0.12.0 there were no snapshots, and the state could have any shape.
    if (client_is_before({0, 12, 0}) && v != nullptr && state != nullptr) {
        const int64_t per_sequence = v->ne[0] * v->ne[0] * v->ne[1];
        if (ggml_nelements(state) == per_sequence * v->ne[3]) {
            state = ggml_reshape_3d(ctx, state, per_sequence, 1, v->ne[3]);
        }
    }
    return build(ctx, GGML_OP_GATED_DELTA_NET, {q, k, v, g, beta, state});
}
