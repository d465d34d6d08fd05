#include <cmath>

#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

struct Gating {
    const char* name;
    ir::GluFunction function;
    ir::UnaryFunction activation;
};

/// In the order of ggml_glu_op.
constexpr std::array<Gating, GGML_GLU_OP_COUNT> gatings{{
    {"REGLU", ir::GluFunction::reglu, ir::UnaryFunction::relu},
    {"GEGLU", ir::GluFunction::geglu, ir::UnaryFunction::gelu},
    {"SWIGLU", ir::GluFunction::swiglu, ir::UnaryFunction::silu},
    {"SWIGLU_OAI", ir::GluFunction::swiglu_oai, ir::UnaryFunction::silu},
    {"GEGLU_ERF", ir::GluFunction::geglu_erf, ir::UnaryFunction::gelu_erf},
    {"GEGLU_QUICK", ir::GluFunction::geglu_quick, ir::UnaryFunction::gelu_quick},
    {"SWIGLU_CLAMP", ir::GluFunction::swiglu_clamp, ir::UnaryFunction::silu},
}};

const Gating& gating_of(int number) {
    require(number >= 0 && number < GGML_GLU_OP_COUNT, "there is no GLU op number {}", number);
    return gatings[number];
}

ir::Operation read_glu(Slots s) {
    return operation(ir::Glu{gating_of(s.integer(0)).function, s.flag(1), s.real(2), s.real(3)});
}

void glu_gradient(Chain& c) {
    const Gating& gating = gating_of(c.slots.integer(0));
    const bool is_split = c.source(1) != nullptr;
    const bool swapped = c.slots.flag(1);
    const int64_t length = c.result->ne[0];
    const Expression gate = is_split ? c.source(0) : c.source(0).sliced(0, swapped ? length : 0, length);
    const Expression value = is_split ? c.source(1) : c.source(0).sliced(0, swapped ? 0 : length, length);

    const bool is_oai = gating.function == ir::GluFunction::swiglu_oai;
    if (is_oai || gating.function == ir::GluFunction::swiglu_clamp) {
        const float limit = c.slots.real(3);
        const Expression capped = gate.clamped(-INFINITY, limit);
        const Expression opening = capped.scaled(is_oai ? c.slots.real(2) : 1).apply(GGML_UNARY_OP_SIGMOID);
        return c.as(capped * opening * value.clamped(-limit, limit).scaled(1, is_oai ? 1 : 0));
    }
    const Expression of_value = gate.floats().apply(GGML_OP_GLU, {c.gradient}, {c.slots.integer(0)});
    const Expression of_gate = unary_back(c.gradient * value, gate, {gating.activation});
    if (!is_split) {
        return c.give(
            0, [&] { return (swapped ? of_value : of_gate).apply(GGML_OP_CONCAT, {swapped ? of_gate : of_value}); });
    }
    c.give(1, [&] { return of_value; });
    c.give(0, [&] { return of_gate; });
}

const Mapping glu_op{GGML_OP_GLU, "GLU", "glu(x)", read_glu, glu_gradient};

}  // namespace

const char* ggml_glu_op_name(ggml_glu_op op) {
    return guard([&] { return gating_of(op).name; });
}

ggml_glu_op ggml_get_glu_op(const ggml_tensor* tensor) {
    return guard([&] {
        require_op(tensor, GGML_OP_GLU, "ggml_get_glu_op");
        return static_cast<ggml_glu_op>(Slots(*tensor).integer(0));
    });
}

ggml_tensor* ggml_glu(ggml_context* ctx, ggml_tensor* a, ggml_glu_op op, bool swapped) {
    return build(ctx, GGML_OP_GLU, {a}, {op, swapped});
}

ggml_tensor* ggml_glu_split(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_glu_op op) {
    return build(ctx, GGML_OP_GLU, {a, b}, {op});
}

ggml_tensor* ggml_swiglu_oai(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, float alpha, float limit) {
    return build(ctx, GGML_OP_GLU, {a, b}, {GGML_GLU_OP_SWIGLU_OAI, false, alpha, limit});
}

ggml_tensor* ggml_swiglu_clamp(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, float limit) {
    return build(ctx, GGML_OP_GLU, {a, b}, {GGML_GLU_OP_SWIGLU_CLAMP, false, 0, limit});
}

ggml_tensor* ggml_reglu(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_REGLU, false);
}

ggml_tensor* ggml_reglu_swapped(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_REGLU, true);
}

ggml_tensor* ggml_reglu_split(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return ggml_glu_split(ctx, a, b, GGML_GLU_OP_REGLU);
}

ggml_tensor* ggml_geglu(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_GEGLU, false);
}

ggml_tensor* ggml_geglu_swapped(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_GEGLU, true);
}

ggml_tensor* ggml_geglu_split(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return ggml_glu_split(ctx, a, b, GGML_GLU_OP_GEGLU);
}

ggml_tensor* ggml_geglu_erf(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_GEGLU_ERF, false);
}

ggml_tensor* ggml_geglu_erf_swapped(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_GEGLU_ERF, true);
}

ggml_tensor* ggml_geglu_erf_split(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return ggml_glu_split(ctx, a, b, GGML_GLU_OP_GEGLU_ERF);
}

ggml_tensor* ggml_geglu_quick(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_GEGLU_QUICK, false);
}

ggml_tensor* ggml_geglu_quick_swapped(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_GEGLU_QUICK, true);
}

ggml_tensor* ggml_geglu_quick_split(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return ggml_glu_split(ctx, a, b, GGML_GLU_OP_GEGLU_QUICK);
}

ggml_tensor* ggml_swiglu(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_SWIGLU, false);
}

ggml_tensor* ggml_swiglu_swapped(ggml_context* ctx, ggml_tensor* a) {
    return ggml_glu(ctx, a, GGML_GLU_OP_SWIGLU, true);
}

ggml_tensor* ggml_swiglu_split(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return ggml_glu_split(ctx, a, b, GGML_GLU_OP_SWIGLU);
}
