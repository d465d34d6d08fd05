#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

void soft_max_gradient(Chain& c) {
    const Expression gradient = c.gradient.with_dense_rows();
    const auto of_logits = [&](float scale) { return gradient.apply(GGML_OP_SOFT_MAX_BACK, {c.result}, {scale}); };
    // The logits' gradients sum to 0 with that of the sink.
    c.give(2, [&] {
        const int64_t heads = c.result->ne[2];
        return of_logits(-1).summed_to({1, 1, heads, 1}).reshaped({heads, 1, 1, 1});
    });
    c.give(1, [&] {
        require(!(c.slots.real(1) > 0), "there is no rule for a mask with ALiBi");
        const ir::Shape mask = c.source(1).shape();
        const int64_t rows = c.result->ne[1];
        return of_logits(1)
            .summed_to({mask[0], rows, mask[2], mask[3]})
            .apply(GGML_OP_PAD, {}, {0, 0, 0, narrowed(mask[1] - rows, "spare rows")});
    });
    c.give(0, [&] { return of_logits(c.slots.real(0)); });
}

/// With every score stored.
Expression attention_by_products(const Chain& c) {
    const float scale = c.slots.real(0);
    const float softcap = c.slots.real(2);
    Expression scores = c.source(1).floats().apply(GGML_OP_MUL_MAT, {c.source(0).floats()});
    if (softcap != 0) scores = scores.scaled(scale / softcap).apply(GGML_UNARY_OP_TANH);
    const Expression mask = c.source(3) != nullptr ? c.source(3).sliced(0, 0, scores->ne[0]) : c.source(3);
    const Expression weights =
        scores.apply(GGML_OP_SOFT_MAX, {mask, c.source(4)}, {softcap != 0 ? softcap : scale, c.slots.real(1)});
    return c.source(2).floats().transposed().dense().apply(GGML_OP_MUL_MAT, {weights}).permuted({0, 2, 1, 3});
}

void flash_attention_gradient(Chain& c) {
    require(c.source(5) == nullptr, "there is no rule for a list of rows");
    if (c.slots.real(2) != 0 || c.source(4) != nullptr || c.wants(3)) return c.as(attention_by_products(c));
    const Expression all =
        c.source(0).apply(GGML_OP_FLASH_ATTN_EXT_BACK,
                          {c.source(1), c.source(2), c.source(3), c.gradient.with_dense_rows()}, c.slot_values());
    int64_t first_row = 0;
    for (int index = 0; index < 3; ++index) {
        const ir::Shape shape = c.source(index).shape();
        c.give(index,
               [&] { return all.sliced(1, first_row, shape[1]).sliced(0, 0, shape[0]).runs_summed(2, shape[2]); });
        first_row += shape[1];
    }
}

const Mapping soft_max_op{GGML_OP_SOFT_MAX, "SOFT_MAX", "soft_max(x)",
                          [](Slots s) {
                              return operation(ir::SoftMax{s.real(0), s.real(1)});
                          },
                          soft_max_gradient};
const Mapping flash_attn_ext_op{GGML_OP_FLASH_ATTN_EXT, "FLASH_ATTN_EXT", "flash_attn_ext(x)",
                                [](Slots s) {
                                    return operation(ir::FlashAttention{s.real(0), s.real(1), s.real(2)});
                                },
                                flash_attention_gradient};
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
