#include <cstdarg>

#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

ir::Operation read_scan(Slots s) {
    return operation(ir::SsmScan{client_has(releases::scan_counts_snapshots) ? s.integer(0) : 1});
}

ir::Operation read_delta_net(Slots s) {
    if (client_has(releases::delta_net_counts_snapshots)) return operation(ir::GatedDeltaNet{s.integer(0), true, true});
    const ggml_tensor* const state = s.node().src[5];
    return operation(ir::GatedDeltaNet{state != nullptr ? narrowed(state->ne[1], "the count of snapshots").bits : 1});
}

void ssm_conv_gradient(Chain& c) {
    const auto term = [&](int64_t tap) {
        return c.source(0).sliced(0, tap, c.result->ne[1]) * c.source(1).sliced(0, tap, 1);
    };
    Expression sum = term(0);
    for (int64_t tap = 1; tap < c.source(1)->ne[0]; ++tap) sum = sum + term(tap);
    c.as(sum.transposed());
}

void delta_net_gradient(Chain& c) {
    require(read_delta_net(c.slots).as<ir::GatedDeltaNet>().snapshots == 1, "there is no rule for several snapshots");
    const ir::Shape values = c.source(2).shape();
    const Expression state = c.source(5).reshaped({values[0], values[0], values[1], values[3]});
    const Expression all = c.source(0).apply(
        GGML_OP_GATED_DELTA_NET_BACK, {c.source(1), c.source(2), c.source(3), c.source(4), state, c.gradient.dense()});
    int64_t first = 0;
    for (int index = 0; index < 5; ++index) {
        const ir::Shape shape = c.source(index).shape();
        c.give(index, [&] { return all.sliced(0, first, shape[0]).runs_summed(3, shape[3]).summed_to(shape); });
        first += shape[0];
    }
}

const Mapping ssm_conv_op{GGML_OP_SSM_CONV, "SSM_CONV", "ssm_conv(x)", no_slots<ir::SsmConv>, ssm_conv_gradient};
const Mapping ssm_scan_op{GGML_OP_SSM_SCAN, "SSM_SCAN", "ssm_scan(x)", read_scan};
const Mapping rwkv_wkv6_op{GGML_OP_RWKV_WKV6, "RWKV_WKV6", "rwkv_wkv6(k, v, r, tf, td, s)", no_slots<ir::RwkvWkv6>};
const Mapping rwkv_wkv7_op{GGML_OP_RWKV_WKV7, "RWKV_WKV7", "rwkv_wkv7(r, w, k, v, a, b, s)", no_slots<ir::RwkvWkv7>};
const Mapping gated_linear_attn_op{GGML_OP_GATED_LINEAR_ATTN, "GATED_LINEAR_ATTN",
                                   "gated_linear_attn(k, v, q, gate, s)",
                                   [](Slots s) { return operation(ir::GatedLinearAttention{s.real(0)}); }};
const Mapping gated_delta_net_op{GGML_OP_GATED_DELTA_NET, "GATED_DELTA_NET", "gated_delta_net(q, k, v, g, beta, s)",
                                 read_delta_net, delta_net_gradient};

}  // namespace

ggml_tensor* ggml_ssm_conv(ggml_context* ctx, ggml_tensor* sx, ggml_tensor* c) {
    return build(ctx, GGML_OP_SSM_CONV, {sx, c});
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

// In later releases the next two take one more argument, an int64_t. One symbol must serve both, so it is variadic: the
// calling conventions of Linux pass integers alike in either case. Declaring the argument would let the compiler write
// to stack that an earlier caller never gave.

extern "C" {
GGML_API ggml_tensor* ssm_scan_of_any_release(ggml_context* ctx, ggml_tensor* s, ggml_tensor* x, ggml_tensor* dt,
                                              ggml_tensor* A, ggml_tensor* B, ggml_tensor* C, ggml_tensor* ids,
                                              ...) __asm__("ggml_ssm_scan");
GGML_API ggml_tensor* delta_net_of_any_release(ggml_context* ctx, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v,
                                               ggml_tensor* g, ggml_tensor* beta, ggml_tensor* state,
                                               ...) __asm__("ggml_gated_delta_net");
}

ggml_tensor* ssm_scan_of_any_release(ggml_context* ctx, ggml_tensor* s, ggml_tensor* x, ggml_tensor* dt, ggml_tensor* A,
                                     ggml_tensor* B, ggml_tensor* C, ggml_tensor* ids, ...) {
    va_list rest;
    va_start(rest, ids);
    const int64_t snapshots = client_has(releases::scan_counts_snapshots) ? va_arg(rest, int64_t) : 0;
    va_end(rest);
    return guard([&] {
        return new_node(ctx, GGML_OP_SSM_SCAN, {s, x, dt, A, B, C, ids}, {narrowed(snapshots, "ssm_scan: K")});
    });
}

ggml_tensor* delta_net_of_any_release(ggml_context* ctx, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v, ggml_tensor* g,
                                      ggml_tensor* beta, ggml_tensor* state, ...) {
    va_list rest;
    va_start(rest, state);
    const int64_t snapshots = client_has(releases::delta_net_counts_snapshots) ? va_arg(rest, int64_t) : 0;
    va_end(rest);
    return guard([&] {
        const Rollback rollback(ctx);
        if (!client_has(releases::state_in_rows) && v != nullptr && state != nullptr) {
            const ir::TensorType rows{Type::f32, {v->ne[0] * v->ne[0] * v->ne[1], 1, v->ne[3], 1}};
            if (layout_of(*state).elements() == rows.elements()) state = reshaped(ctx, state, rows.shape);
        }
        return new_node(ctx, GGML_OP_GATED_DELTA_NET, {q, k, v, g, beta, state},
                        {narrowed(snapshots, "gated_delta_net: K")});
    });
}
