#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

ir::Operation read_pad(Slots s) {
    return operation(ir::Pad{{s.integer(0), s.integer(2), s.integer(4), s.integer(6)},
                             {s.integer(1), s.integer(3), s.integer(5), s.integer(7)},
                             s.flag(8) ? ir::PadMode::circular : ir::PadMode::zeros});
}

void repeat_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.summed_to(c.source(0).shape()); });
}

void concat_gradient(Chain& c) {
    const int axis = c.slots.integer(0);
    const int64_t first_length = c.source(0)->ne[axis];
    c.give(1, [&] { return c.gradient.sliced(axis, first_length, c.source(1)->ne[axis]); });
    c.give(0, [&] { return c.gradient.sliced(axis, 0, first_length); });
}

void get_rows_gradient(Chain& c) {
    c.give(0,
           [&] { return c.gradient.apply(GGML_OP_GET_ROWS_BACK, {c.source(1)}, {}, {.shape = c.source(0).shape()}); });
}

/// For an op that the negatives of its first `count` slots undo.
template <int count>
void reversed_gradient(Chain& c) {
    require(!c.slots.flag(count), "there is no rule for circular padding");
    SlotValues reversed;
    for (int slot = 0; slot < count; ++slot) reversed[slot] = -c.slots.integer(slot);
    c.give(0, [&] { return c.gradient.apply(op_of(*c.result), {}, reversed); });
}

const Mapping repeat_op{GGML_OP_REPEAT, "REPEAT", "repeat(x)", [](Slots s) { return operation(ir::Repeat{s.shape()}); },
                        repeat_gradient};
const Mapping concat_op{GGML_OP_CONCAT, "CONCAT", "concat(x, y)",
                        [](Slots s) { return operation(ir::Concat{s.integer(0)}); }, concat_gradient};
const Mapping get_rows_op{GGML_OP_GET_ROWS, "GET_ROWS", "get_rows(x)", no_slots<ir::GetRows>, get_rows_gradient};
const Mapping set_rows_op{GGML_OP_SET_ROWS, "SET_ROWS", "set_rows(x)", no_slots<ir::SetRows>};
const Mapping pad_op{GGML_OP_PAD, "PAD", "pad(x)", read_pad, reversed_gradient<8>};
const Mapping pad_reflect_1d_op{GGML_OP_PAD_REFLECT_1D, "PAD_REFLECT_1D", "pad_reflect_1d(x)", [](Slots s) {
                                    return operation(ir::Pad{{s.integer(0)}, {s.integer(1)}, ir::PadMode::reflect});
                                }};
const Mapping roll_op{GGML_OP_ROLL, "ROLL", "roll(x)",
                      [](Slots s) {
                          return operation(ir::Roll{{s.integer(0), s.integer(1), s.integer(2), s.integer(3)}});
                      },
                      reversed_gradient<4>};

}  // namespace

ggml_tensor* ggml_repeat(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return guard([&] { return new_node(ctx, GGML_OP_REPEAT, {a}, {}, {.shape = shape_of(b)}); });
}

ggml_tensor* ggml_repeat_4d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    return build(ctx, GGML_OP_REPEAT, {a}, {}, {.shape = ir::Shape{ne0, ne1, ne2, ne3}});
}

ggml_tensor* ggml_concat(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int dim) {
    return build(ctx, GGML_OP_CONCAT, {a, b}, {dim});
}

ggml_tensor* ggml_get_rows(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return build(ctx, GGML_OP_GET_ROWS, {a, b});
}

ggml_tensor* ggml_set_rows(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, ggml_tensor* c) {
    return build(ctx, GGML_OP_SET_ROWS, {b, c, a}, {}, {.over = a});
}

ggml_tensor* ggml_pad(ggml_context* ctx, ggml_tensor* a, int p0, int p1, int p2, int p3) {
    return ggml_pad_ext(ctx, a, 0, p0, 0, p1, 0, p2, 0, p3);
}

ggml_tensor* ggml_pad_circular(ggml_context* ctx, ggml_tensor* a, int p0, int p1, int p2, int p3) {
    return ggml_pad_ext_circular(ctx, a, 0, p0, 0, p1, 0, p2, 0, p3);
}

ggml_tensor* ggml_pad_ext(ggml_context* ctx, ggml_tensor* a, int lp0, int rp0, int lp1, int rp1, int lp2, int rp2,
                          int lp3, int rp3) {
    return build(ctx, GGML_OP_PAD, {a}, {lp0, rp0, lp1, rp1, lp2, rp2, lp3, rp3, false});
}

ggml_tensor* ggml_pad_ext_circular(ggml_context* ctx, ggml_tensor* a, int lp0, int rp0, int lp1, int rp1, int lp2,
                                   int rp2, int lp3, int rp3) {
    return build(ctx, GGML_OP_PAD, {a}, {lp0, rp0, lp1, rp1, lp2, rp2, lp3, rp3, true});
}

ggml_tensor* ggml_pad_reflect_1d(ggml_context* ctx, ggml_tensor* a, int p0, int p1) {
    return build(ctx, GGML_OP_PAD_REFLECT_1D, {a}, {p0, p1});
}

ggml_tensor* ggml_roll(ggml_context* ctx, ggml_tensor* a, int shift0, int shift1, int shift2, int shift3) {
    return build(ctx, GGML_OP_ROLL, {a}, {shift0, shift1, shift2, shift3});
}
