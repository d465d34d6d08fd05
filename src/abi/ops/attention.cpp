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
const Mapping lightning_indexer_op{GGML_OP_LIGHTNING_INDEXER, "LIGHTNING_INDEXER",
                                   "lightning_indexer(q, k, weights, mask)", no_slots<ir::LightningIndexer>};
const Mapping top_k_mask_op{GGML_OP_TOP_K_MASK, "TOP_K_MASK", "top_k_mask(mask, top_k, score, blocks, extra)",
                            no_slots<ir::TopKMask>};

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

ggml_tensor* ggml_flash_attn_ext_rows(ggml_context* ctx, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v,
                                      ggml_tensor* mask, ggml_tensor* kv_rows, float scale, float max_bias,
                                      float logit_softcap) {
    return build(ctx, GGML_OP_FLASH_ATTN_EXT, {q, k, v, mask, nullptr, kv_rows}, {scale, max_bias, logit_softcap});
}

void ggml_flash_attn_ext_add_sinks(ggml_tensor* a, ggml_tensor* sinks) {
    set_sinks(a, GGML_OP_FLASH_ATTN_EXT, 4, sinks, "ggml_flash_attn_ext_add_sinks");
}

void ggml_flash_attn_ext_set_n_kv_max(ggml_tensor* a, int32_t n_kv_max) {
    // Only kept: the kernels pass over masked keys without being told how many there are.
    guard([&] {
        require_op(a, GGML_OP_FLASH_ATTN_EXT, "ggml_flash_attn_ext_set_n_kv_max");
        a->op_params[4] = narrowed(n_kv_max, "flash_attn_ext: the most keys").bits;
    });
}

ggml_tensor* ggml_lightning_indexer(ggml_context* ctx, ggml_tensor* q, ggml_tensor* k, ggml_tensor* weights,
                                    ggml_tensor* mask) {
    return build(ctx, GGML_OP_LIGHTNING_INDEXER, {q, k, weights, mask});
}

ggml_tensor* ggml_top_k_mask(ggml_context* ctx, ggml_tensor* mask, ggml_tensor* top_k, ggml_tensor* score,
                             ggml_tensor* blocks, ggml_tensor* extra) {
    return build(ctx, GGML_OP_TOP_K_MASK, {mask, top_k, score, blocks, extra});
}
