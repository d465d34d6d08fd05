#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

ir::Operation read_add(Slots s) {
    const ggml_tensor* a = s.node().src[0];
    return operation(a != nullptr && a->type != s.node().type ? ir::Add{s.type()} : ir::Add{});
}

void add_gradient(Chain& c) {
    c.give(1, [&] { return c.gradient.summed_to(c.source(1).shape()); });
    c.give(0, [&] { return c.gradient; });
}

void add_id_gradient(Chain& c) {
    c.give(1, [&] {
        const int64_t uses = ggml_nrows(c.gradient);
        return c.gradient.reshaped({c.gradient->ne[0], uses, 1, 1})
            .apply(GGML_OP_GET_ROWS_BACK, {c.source(2).reshaped({uses, 1, 1, 1})}, {}, {.shape = c.source(1).shape()});
    });
    c.give(0, [&] { return c.gradient; });
}

void sub_gradient(Chain& c) {
    c.give(1, [&] { return c.gradient.summed_to(c.source(1).shape()).scaled(-1); });
    c.give(0, [&] { return c.gradient; });
}

void mul_gradient(Chain& c) {
    c.give(1, [&] { return (c.gradient * c.source(0)).summed_to(c.source(1).shape()); });
    c.give(0, [&] { return c.gradient * c.source(1); });
}

void div_gradient(Chain& c) {
    const Expression quotient = c.gradient / c.source(1);
    c.give(1, [&] { return (quotient * c.result).summed_to(c.source(1).shape()).scaled(-1); });
    c.give(0, [&] { return quotient; });
}

void scale_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.scaled(c.slots.real(0)); });
}

void clamp_gradient(Chain& c) {
    const Expression is_moved = (c.source(0) - c.result).apply(GGML_UNARY_OP_ABS).apply(GGML_UNARY_OP_STEP);
    c.give(0, [&] { return c.gradient * is_moved.scaled(-1, 1); });
}

const Mapping add_op{GGML_OP_ADD, "ADD", "x+y", read_add, add_gradient};
const Mapping add1_op{GGML_OP_ADD1, "ADD1", "x+y", no_slots<ir::Add>, add_gradient};
const Mapping add_id_op{GGML_OP_ADD_ID, "ADD_ID", "x[i]+y", no_slots<ir::AddId>, add_id_gradient};
const Mapping sub_op{GGML_OP_SUB, "SUB", "x-y", no_slots<ir::Sub>, sub_gradient};
const Mapping mul_op{GGML_OP_MUL, "MUL", "x*y", no_slots<ir::Mul>, mul_gradient};
const Mapping div_op{GGML_OP_DIV, "DIV", "x/y", no_slots<ir::Div>, div_gradient};
const Mapping scale_op{GGML_OP_SCALE, "SCALE", "x*v",
                       [](Slots s) {
                           return operation(ir::Scale{s.real(0), s.real(1)});
                       },
                       scale_gradient};
const Mapping clamp_op{GGML_OP_CLAMP, "CLAMP", "clamp(x)",
                       [](Slots s) {
                           return operation(ir::Clamp{s.real(0), s.real(1)});
                       },
                       clamp_gradient};
const Mapping fill_op{GGML_OP_FILL, "FILL", "fill(x, c)", [](Slots s) { return operation(ir::Fill{s.real(0)}); },
                      nullptr,      0};

}  // namespace

ggml_tensor* ggml_add(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_ADD, {a, b});
}

ggml_tensor* ggml_add_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build_in_place(ctx, GGML_OP_ADD, {a, b});
}

ggml_tensor* ggml_add_cast(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_type type) {
    return build(ctx, GGML_OP_ADD, {a, b}, {}, {.type = type});
}

ggml_tensor* ggml_add1(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_ADD1, {a, b});
}

ggml_tensor* ggml_add1_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build_in_place(ctx, GGML_OP_ADD1, {a, b});
}

ggml_tensor* ggml_add_id(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* ids) {
    return build(ctx, GGML_OP_ADD_ID, {a, b, ids});
}

ggml_tensor* ggml_sub(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_SUB, {a, b});
}

ggml_tensor* ggml_sub_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build_in_place(ctx, GGML_OP_SUB, {a, b});
}

ggml_tensor* ggml_mul(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_MUL, {a, b});
}

ggml_tensor* ggml_mul_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build_in_place(ctx, GGML_OP_MUL, {a, b});
}

ggml_tensor* ggml_div(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_DIV, {a, b});
}

ggml_tensor* ggml_div_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build_in_place(ctx, GGML_OP_DIV, {a, b});
}

ggml_tensor* ggml_scale(ggml_context* ctx, ggml_tensor* a, float s) {
    return build(ctx, GGML_OP_SCALE, {a}, {s});
}

ggml_tensor* ggml_scale_inplace(ggml_context* ctx, ggml_tensor* a, float s) {
    return build_in_place(ctx, GGML_OP_SCALE, {a}, {s});
}

ggml_tensor* ggml_scale_bias(ggml_context* ctx, ggml_tensor* a, float s, float b) {
    return build(ctx, GGML_OP_SCALE, {a}, {s, b});
}

ggml_tensor* ggml_scale_bias_inplace(ggml_context* ctx, ggml_tensor* a, float s, float b) {
    return build_in_place(ctx, GGML_OP_SCALE, {a}, {s, b});
}

ggml_tensor* ggml_clamp(ggml_context* ctx, ggml_tensor* a, float min, float max) {
    return build(ctx, GGML_OP_CLAMP, {a}, {min, max}, {.over = client_has(releases::clamp_copies) ? nullptr : a});
}

ggml_tensor* ggml_clamp_inplace(ggml_context* ctx, ggml_tensor* a, float min, float max) {
    return build_in_place(ctx, GGML_OP_CLAMP, {a}, {min, max});
}

ggml_tensor* ggml_fill(ggml_context* ctx, ggml_tensor* a, float c) {
    return build(ctx, GGML_OP_FILL, {a}, {c});
}

ggml_tensor* ggml_fill_inplace(ggml_context* ctx, ggml_tensor* a, float c) {
    return build_in_place(ctx, GGML_OP_FILL, {a}, {c});
}
