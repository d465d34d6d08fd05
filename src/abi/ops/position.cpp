#include <algorithm>

#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

ir::RopeMode rope_mode(int number) {
    switch (number) {
        case GGML_ROPE_TYPE_NORMAL: return ir::RopeMode::adjacent;
        case GGML_ROPE_TYPE_NEOX: return ir::RopeMode::halves;
        case GGML_ROPE_TYPE_MROPE: return ir::RopeMode::sections;
        case GGML_ROPE_TYPE_IMROPE: return ir::RopeMode::interleaved_sections;
        case GGML_ROPE_TYPE_VISION: return ir::RopeMode::vision;
        default: fail("rope: there is no mode {}; use one of the GGML_ROPE_TYPE values", number);
    }
}

constexpr int exact_blend_slot = 3;
constexpr int offset_slot = 15;

/// Slot 0 is retired.
SlotValues rope_slots(int dims, const int* sections, int mode, int original_context = 0, float base = 10000,
                      float frequency_scale = 1, float extrapolation = 0, float magnitude = 1, float beta_fast = 0,
                      float beta_slow = 0) {
    SlotValues slots{0,         dims,      mode,     0, original_context, base, frequency_scale, extrapolation,
                     magnitude, beta_fast, beta_slow};
    if (sections != nullptr && (mode & GGML_ROPE_TYPE_MROPE) != 0)
        std::copy_n(sections, GGML_MROPE_SECTIONS, &slots[11]);
    return slots;
}

template <bool inverse>
ir::Operation read_rope(Slots s) {
    return operation(ir::Rope{
        .mode = rope_mode(s.integer(2)),
        .dims = s.integer(1),
        .base = s.real(5),
        .frequency_scale = s.real(6),
        .magnitude = s.real(8),
        .extrapolation = s.real(7),
        .beta_fast = s.real(9),
        .beta_slow = s.real(10),
        .original_context = s.integer(4),
        .sections = {s.integer(11), s.integer(12), s.integer(13), s.integer(14)},
        .inverse = inverse,
        .rounds_blend = !s.flag(exact_blend_slot),
        .offset = s.integer(offset_slot),
    });
}

ggml_tensor* with_slot(ggml_tensor* rope, int slot, int32_t value, const char* function) {
    return guard([&] {
        if (op_of(deref(rope, function)) != GGML_OP_ROPE_BACK) require_op(rope, GGML_OP_ROPE, function);
        ggml_tensor draft = *rope;
        draft.op_params[slot] = value;
        checked_result(draft);
        rope->op_params[slot] = value;
        return rope;
    });
}

/// `reverse` turns the other way.
template <ggml_op reverse>
void rope_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.with_dense_rows().apply(reverse, {c.source(1), c.source(2)}, c.slot_values()); });
}

const Mapping rope_op{GGML_OP_ROPE, "ROPE", "rope(x)", read_rope<false>, rope_gradient<GGML_OP_ROPE_BACK>};
const Mapping rope_back_op{GGML_OP_ROPE_BACK, "ROPE_BACK", "rope_back(x)", read_rope<true>,
                           rope_gradient<GGML_OP_ROPE>};
const Mapping timestep_embedding_op{GGML_OP_TIMESTEP_EMBEDDING, "TIMESTEP_EMBEDDING",
                                    "timestep_embedding(timesteps, dim, max_period)", [](Slots s) {
                                        return operation(ir::TimestepEmbedding{s.integer(0), s.integer(1)});
                                    }};
const Mapping arange_op{GGML_OP_ARANGE, "ARANGE", "arange(start, stop, step)", [](Slots s) {
                            return operation(ir::Arange{s.real(0), s.real(1), s.real(2)});
                        }};
const Mapping get_rel_pos_op{GGML_OP_GET_REL_POS, "GET_REL_POS", "get_rel_pos(x)", no_slots<ir::GetRelativePositions>};
const Mapping add_rel_pos_op{GGML_OP_ADD_REL_POS, "ADD_REL_POS", "add_rel_pos(x)", no_slots<ir::AddRelativePositions>};

}  // namespace

ggml_tensor* ggml_rope(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int n_dims, int mode) {
    return build(ctx, GGML_OP_ROPE, {a, b}, rope_slots(n_dims, nullptr, mode));
}

ggml_tensor* ggml_rope_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int n_dims, int mode) {
    return build_in_place(ctx, GGML_OP_ROPE, {a, b}, rope_slots(n_dims, nullptr, mode));
}

ggml_tensor* ggml_rope_ext(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c, int n_dims, int mode,
                           int n_ctx_orig, float freq_base, float freq_scale, float ext_factor, float attn_factor,
                           float beta_fast, float beta_slow) {
    return build(ctx, GGML_OP_ROPE, {a, b, c},
                 rope_slots(n_dims, nullptr, mode, n_ctx_orig, freq_base, freq_scale, ext_factor, attn_factor,
                            beta_fast, beta_slow));
}

ggml_tensor* ggml_rope_ext_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c, int n_dims,
                                   int mode, int n_ctx_orig, float freq_base, float freq_scale, float ext_factor,
                                   float attn_factor, float beta_fast, float beta_slow) {
    return build_in_place(ctx, GGML_OP_ROPE, {a, b, c},
                          rope_slots(n_dims, nullptr, mode, n_ctx_orig, freq_base, freq_scale, ext_factor, attn_factor,
                                     beta_fast, beta_slow));
}

ggml_tensor* ggml_rope_ext_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c, int n_dims, int mode,
                                int n_ctx_orig, float freq_base, float freq_scale, float ext_factor, float attn_factor,
                                float beta_fast, float beta_slow) {
    return build(ctx, GGML_OP_ROPE_BACK, {a, b, c},
                 rope_slots(n_dims, nullptr, mode, n_ctx_orig, freq_base, freq_scale, ext_factor, attn_factor,
                            beta_fast, beta_slow));
}

ggml_tensor* ggml_rope_multi(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c, int n_dims,
                             int sections[GGML_MROPE_SECTIONS], int mode, int n_ctx_orig, float freq_base,
                             float freq_scale, float ext_factor, float attn_factor, float beta_fast, float beta_slow) {
    return build(ctx, GGML_OP_ROPE, {a, b, c},
                 rope_slots(n_dims, sections, mode, n_ctx_orig, freq_base, freq_scale, ext_factor, attn_factor,
                            beta_fast, beta_slow));
}

ggml_tensor* ggml_rope_multi_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c, int n_dims,
                                     int sections[GGML_MROPE_SECTIONS], int mode, int n_ctx_orig, float freq_base,
                                     float freq_scale, float ext_factor, float attn_factor, float beta_fast,
                                     float beta_slow) {
    return build_in_place(ctx, GGML_OP_ROPE, {a, b, c},
                          rope_slots(n_dims, sections, mode, n_ctx_orig, freq_base, freq_scale, ext_factor, attn_factor,
                                     beta_fast, beta_slow));
}

ggml_tensor* ggml_rope_multi_back(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c, int n_dims,
                                  int sections[GGML_MROPE_SECTIONS], int mode, int n_ctx_orig, float freq_base,
                                  float freq_scale, float ext_factor, float attn_factor, float beta_fast,
                                  float beta_slow) {
    return build(ctx, GGML_OP_ROPE_BACK, {a, b, c},
                 rope_slots(n_dims, sections, mode, n_ctx_orig, freq_base, freq_scale, ext_factor, attn_factor,
                            beta_fast, beta_slow));
}

ggml_tensor* ggml_rope_custom(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int n_dims, int mode, int n_ctx_orig,
                              float freq_base, float freq_scale, float ext_factor, float attn_factor, float beta_fast,
                              float beta_slow) {
    return build(ctx, GGML_OP_ROPE, {a, b},
                 rope_slots(n_dims, nullptr, mode, n_ctx_orig, freq_base, freq_scale, ext_factor, attn_factor,
                            beta_fast, beta_slow));
}

ggml_tensor* ggml_rope_custom_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int n_dims, int mode,
                                      int n_ctx_orig, float freq_base, float freq_scale, float ext_factor,
                                      float attn_factor, float beta_fast, float beta_slow) {
    return build_in_place(ctx, GGML_OP_ROPE, {a, b},
                          rope_slots(n_dims, nullptr, mode, n_ctx_orig, freq_base, freq_scale, ext_factor, attn_factor,
                                     beta_fast, beta_slow));
}

ggml_tensor* ggml_rope_set_offset(ggml_tensor* a, int n_offs) {
    return with_slot(a, offset_slot, n_offs, "ggml_rope_set_offset");
}

/// In no public header, but plug-ins import it.
extern "C" __attribute__((visibility("default"))) bool ggml_rope_get_truncate(const ggml_tensor* a) {
    return a->op_params[exact_blend_slot] == 0;
}

ggml_tensor* ggml_rope_set_truncate(ggml_tensor* a, bool truncate) {
    return with_slot(a, exact_blend_slot, truncate ? 0 : 1, "ggml_rope_set_truncate");
}

// The floats are followed by `dims`, or by a bool and `dims`. Linux passes both in registers, so one may be absent.
extern "C" __attribute__((visibility("default"))) void yarn_range_of_any_release(
    int n_dims, int n_ctx_orig, float freq_base, float beta_fast, float beta_slow, float* first,
    float* second) __asm__("ggml_rope_yarn_corr_dims");

void yarn_range_of_any_release(int n_dims, int n_ctx_orig, float freq_base, float beta_fast, float beta_slow,
                               float* first, float* second) {
    const bool takes_bool = client_has(releases::yarn_range_takes_rounding);
    // Only a bool's lowest byte is defined.
    const bool rounds = !takes_bool || (reinterpret_cast<uintptr_t>(first) & 0xff) != 0;
    float* const dims = takes_bool ? second : first;
    const ir::Rope rope{.mode = ir::RopeMode::adjacent,
                        .dims = n_dims,
                        .base = freq_base,
                        .beta_fast = beta_fast,
                        .beta_slow = beta_slow,
                        .original_context = n_ctx_orig,
                        .rounds_blend = rounds};
    std::copy_n(rope.blended_pairs().begin(), 2, dims);
}

ggml_tensor* ggml_timestep_embedding(ggml_context* ctx, ggml_tensor* timesteps, int dim, int max_period) {
    return build(ctx, GGML_OP_TIMESTEP_EMBEDDING, {timesteps}, {dim, max_period});
}

ggml_tensor* ggml_arange(ggml_context* ctx, float start, float stop, float step) {
    return build(ctx, GGML_OP_ARANGE, {}, {start, stop, step});
}

ggml_tensor* ggml_get_rel_pos(ggml_context* ctx, ggml_tensor* a, int qh, int kh) {
    return guard([&] {
        if (qh != kh || shape_of(a)[1] != 2 * int64_t{kh} - 1) {
            fail("get_rel_pos: {} is not a table for {} queries and {} keys, which must be as many",
                 label(deref(a, "get_rel_pos: the table")), qh, kh);
        }
        return new_node(ctx, GGML_OP_GET_REL_POS, {a});
    });
}

ggml_tensor* ggml_add_rel_pos(ggml_context* ctx, ggml_tensor* a, ggml_tensor* pw, ggml_tensor* ph) {
    return build(ctx, GGML_OP_ADD_REL_POS, {a, pw, ph}, {false});
}

ggml_tensor* ggml_add_rel_pos_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* pw, ggml_tensor* ph) {
    return build_in_place(ctx, GGML_OP_ADD_REL_POS, {a, pw, ph}, {true});
}
