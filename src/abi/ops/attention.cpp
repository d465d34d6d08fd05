#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

const Mapping soft_max_op{GGML_OP_SOFT_MAX, "SOFT_MAX", "soft_max(x)", [](Slots s) {
                              return operation(ir::SoftMax{s.real(0), s.real(1)});
                          }};
const Mapping flash_attn_ext_op{GGML_OP_FLASH_ATTN_EXT, "FLASH_ATTN_EXT", "flash_attn_ext(x)", [](Slots s) {
                                    return operation(ir::FlashAttention{s.real(0), s.real(1), s.real(2)});
                                }};

/// Kept for clients to read back. Sums are F32 or wider whatever it says.
constexpr int precision_slot = 3;

void set_sinks(ggml_tensor* node, ggml_op op, int source, ggml_tensor* sinks, const char* function) {
    guard([&] {
        if (sinks != nullptr) {
            require_op(node, op, function);
            ggml_tensor draft = *node;
            draft.src[source] = sinks;
            checked_result(draft);
        }
        deref(node, function).src[source] = sinks;
    });
}

}  // namespace

ggml_tensor* ggml_soft_max(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_SOFT_MAX, {a}, {1.0f});
}

ggml_tensor* ggml_soft_max_inplace(ggml_context* ctx, ggml_tensor* a) {
    return build_in_place(ctx, GGML_OP_SOFT_MAX, {a}, {1.0f});
}

ggml_tensor* ggml_soft_max_ext(ggml_context* ctx, ggml_tensor* a, ggml_tensor* mask, float scale, float max_bias) {
    return build(ctx, GGML_OP_SOFT_MAX, {a, mask}, {scale, max_bias});
}

ggml_tensor* ggml_soft_max_ext_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* mask, float scale,
                                       float max_bias) {
    return build_in_place(ctx, GGML_OP_SOFT_MAX, {a, mask}, {scale, max_bias});
}

void ggml_soft_max_add_sinks(ggml_tensor* a, ggml_tensor* sinks) {
    set_sinks(a, GGML_OP_SOFT_MAX, 2, sinks, "ggml_soft_max_add_sinks");
}

ggml_tensor* ggml_flash_attn_ext(ggml_context* ctx, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v, ggml_tensor* mask,
                                 float scale, float max_bias, float logit_softcap) {
    return build(ctx, GGML_OP_FLASH_ATTN_EXT, {q, k, v, mask}, {scale, max_bias, logit_softcap});
}

void ggml_flash_attn_ext_add_sinks(ggml_tensor* a, ggml_tensor* sinks) {
    set_sinks(a, GGML_OP_FLASH_ATTN_EXT, 4, sinks, "ggml_flash_attn_ext_add_sinks");
}

void ggml_flash_attn_ext_set_prec(ggml_tensor* a, ggml_prec prec) {
    guard([&] {
        require_op(a, GGML_OP_FLASH_ATTN_EXT, "ggml_flash_attn_ext_set_prec");
        a->op_params[precision_slot] = prec;
    });
}

ggml_prec ggml_flash_attn_ext_get_prec(const ggml_tensor* a) {
    return guard([&] {
        require_op(a, GGML_OP_FLASH_ATTN_EXT, "ggml_flash_attn_ext_get_prec");
        return static_cast<ggml_prec>(a->op_params[precision_slot]);
    });
}
