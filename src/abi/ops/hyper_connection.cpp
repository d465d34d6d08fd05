#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

const Mapping comb_op{GGML_OP_DSV4_HC_COMB, "DSV4_HC_COMB", "dsv4_hc_comb(mixes, scale, base)", [](Slots s) {
                          return operation(ir::HyperConnectionWeights{s.real(0), s.integer(1)});
                      }};
const Mapping pre_op{GGML_OP_DSV4_HC_PRE, "DSV4_HC_PRE", "dsv4_hc_pre(x, weights)", [](Slots s) {
                         return operation(ir::HyperConnectionRead{s.real(0), s.flag(1)});
                     }};
const Mapping post_op{GGML_OP_DSV4_HC_POST, "DSV4_HC_POST", "dsv4_hc_post(x, residual, post, comb)",
                      no_slots<ir::HyperConnectionWrite>};

}  // namespace

ggml_tensor* ggml_dsv4_hc_comb(ggml_context* ctx, ggml_tensor* mixes, ggml_tensor* scale, ggml_tensor* base, float eps,
                               int32_t n_iter) {
    return build(ctx, GGML_OP_DSV4_HC_COMB, {mixes, scale, base}, {eps, n_iter});
}

ggml_tensor* ggml_dsv4_hc_pre(ggml_context* ctx, ggml_tensor* x, ggml_tensor* weights) {
    return build(ctx, GGML_OP_DSV4_HC_PRE, {x, weights}, {1.0F, false});
}

ggml_tensor* ggml_dsv4_hc_pre_gated(ggml_context* ctx, ggml_tensor* x, ggml_tensor* gate, float scale) {
    return build(ctx, GGML_OP_DSV4_HC_PRE, {x, gate}, {scale, true});
}

ggml_tensor* ggml_dsv4_hc_post(ggml_context* ctx, ggml_tensor* x, ggml_tensor* residual, ggml_tensor* post,
                               ggml_tensor* comb) {
    return build(ctx, GGML_OP_DSV4_HC_POST, {x, residual, post, comb});
}
