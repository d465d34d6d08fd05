#include "abi/ops/node.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

struct Gating {
    const char* name;
    ir::GluFunction function;
};

/// In the order of ggml_glu_op.
constexpr std::array<Gating, GGML_GLU_OP_COUNT> gatings{{
    {"REGLU", ir::GluFunction::reglu},
    {"GEGLU", ir::GluFunction::geglu},
    {"SWIGLU", ir::GluFunction::swiglu},
    {"SWIGLU_OAI", ir::GluFunction::swiglu_oai},
    {"GEGLU_ERF", ir::GluFunction::geglu_erf},
    {"GEGLU_QUICK", ir::GluFunction::geglu_quick},
    {"SWIGLU_CLAMP", ir::GluFunction::swiglu_clamp},
}};

const Gating& gating_of(int number) {
    require(number >= 0 && number < GGML_GLU_OP_COUNT, "there is no GLU op number {}", number);
    return gatings[number];
}

ir::Operation read_glu(Slots s) {
    return operation(ir::Glu{gating_of(s.integer(0)).function, s.flag(1), s.real(2), s.real(3)});
}

const Mapping glu_op{GGML_OP_GLU, "GLU", "glu(x)", read_glu};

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
