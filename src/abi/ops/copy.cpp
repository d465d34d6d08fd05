#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

ir::Operation read_copy(Slots s) {
    return operation(ir::Copy{{s.type(), s.shape()}});
}

template <bool add>
ir::Operation read_insert(Slots s) {
    return operation(ir::Insert{{s.integer(0), s.integer(1), s.integer(2)}, s.integer(3), add});
}

void copy_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.reshaped(c.source(0).shape()); });
}

template <bool add>
void insert_gradient(Chain& c) {
    require(c.result->type == GGML_TYPE_F32, "it is not f32");
    const Expression whole = c.gradient.dense();
    const ir::Layout window{{Type::f32, c.source(1).shape()},
                            {sizeof(float), c.slots.integer(0), c.slots.integer(1), c.slots.integer(2)}};
    SlotValues copying = c.slot_values();
    copying[4] = false;
    c.give(1, [&] { return whole.viewed(window, c.slots.integer(3)); });
    c.give(0, [&] { return add ? whole : whole.apply(GGML_OP_SET, {whole.zeros(window.shape)}, copying); });
}

const Mapping dup_op{GGML_OP_DUP, "DUP", "x", read_copy, copy_gradient};
const Mapping cpy_op{GGML_OP_CPY, "CPY", "x-\\>y", read_copy, copy_gradient, 1};
const Mapping cont_op{GGML_OP_CONT, "CONT", "cont(x)", read_copy, copy_gradient};
const Mapping set_op{GGML_OP_SET, "SET", "y-\\>view(x)", read_insert<false>, insert_gradient<false>};
const Mapping acc_op{GGML_OP_ACC, "ACC", "view(x,nb,offset)+=y->x", read_insert<true>, insert_gradient<true>};

/// A stride that is left out is that of `a`.
using InsertStrides = std::array<std::optional<size_t>, 3>;

ggml_tensor* insert(ggml_context* ctx, ggml_op op, ggml_tensor* a, ggml_tensor* b, const InsertStrides& strides,
                    size_t offset, bool in_place) {
    return guard([&] {
        const ir::Shape patch = shape_of(b);
        const auto stride = [&](int axis) {
            const size_t bytes = strides[axis - 1].value_or(deref(a, "the tensor to change").nb[axis]);
            // Along an axis of length 1 the stride is never used, so it does not matter if it is cut short.
            return patch[axis] > 1 ? narrowed(bytes, "set or acc: a stride") : Slot(static_cast<int32_t>(bytes));
        };
        return new_node(ctx, op, {a, b},
                        {stride(1), stride(2), stride(3), narrowed(offset, "set or acc: the offset"), in_place},
                        {.over = in_place ? a : nullptr});
    });
}

}  // namespace

ggml_tensor* tenon::abi::made_dense(ggml_context* context, ggml_tensor* source, const ir::Shape& shape) {
    ggml_tensor* node = new_node(context, GGML_OP_CONT, {source}, {}, {.shape = shape});
    set_name(*node, name_of(*source), " (cont)");
    return node;
}

ggml_tensor* ggml_dup(ggml_context* ctx, ggml_tensor* a) {
    return build(ctx, GGML_OP_DUP, {a});
}

ggml_tensor* ggml_dup_inplace(ggml_context* ctx, ggml_tensor* a) {
    return build_in_place(ctx, GGML_OP_DUP, {a});
}

ggml_tensor* ggml_cpy(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return guard([&] {
        const ggml_type type = deref(b, "cpy: the destination").type;
        ggml_tensor* node = new_node(ctx, GGML_OP_CPY, {a, b}, {}, {type, shape_of(b), b});
        if (name_of(*b).empty()) {
            set_name(*node, name_of(*a), " (copy)");
        } else {
            set_name(*node, name_of(*b), " (copy of ");
            set_name(*node, name_of(*node), name_of(*a));
            set_name(*node, name_of(*node), ")");
        }
        return node;
    });
}

ggml_tensor* ggml_cast(ggml_context* ctx, ggml_tensor* a, ggml_type type) {
    return guard([&] {
        ggml_tensor* node = new_node(ctx, GGML_OP_CPY, {a}, {}, {.type = type});
        set_name(*node, name_of(*a), " (copy)");
        // Source 1 of a copy is its destination.
        node->src[1] = node;
        return node;
    });
}

ggml_tensor* ggml_cont(ggml_context* ctx, ggml_tensor* a) {
    return guard([&] { return made_dense(ctx, a, shape_of(a)); });
}

ggml_tensor* ggml_cont_1d(ggml_context* ctx, ggml_tensor* a, int64_t ne0) {
    return ggml_cont_4d(ctx, a, ne0, 1, 1, 1);
}

ggml_tensor* ggml_cont_2d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1) {
    return ggml_cont_4d(ctx, a, ne0, ne1, 1, 1);
}

ggml_tensor* ggml_cont_3d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, int64_t ne2) {
    return ggml_cont_4d(ctx, a, ne0, ne1, ne2, 1);
}

ggml_tensor* ggml_cont_4d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    return guard([&] { return made_dense(ctx, a, {ne0, ne1, ne2, ne3}); });
}

ggml_tensor* ggml_set(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, size_t nb1, size_t nb2, size_t nb3,
                      size_t offset) {
    return insert(ctx, GGML_OP_SET, a, b, {nb1, nb2, nb3}, offset, false);
}

ggml_tensor* ggml_set_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, size_t nb1, size_t nb2, size_t nb3,
                              size_t offset) {
    return insert(ctx, GGML_OP_SET, a, b, {nb1, nb2, nb3}, offset, true);
}

ggml_tensor* ggml_set_1d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, size_t offset) {
    return insert(ctx, GGML_OP_SET, a, b, {}, offset, false);
}

ggml_tensor* ggml_set_1d_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, size_t offset) {
    return insert(ctx, GGML_OP_SET, a, b, {}, offset, true);
}

ggml_tensor* ggml_set_2d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, size_t nb1, size_t offset) {
    return insert(ctx, GGML_OP_SET, a, b, {nb1}, offset, false);
}

ggml_tensor* ggml_set_2d_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, size_t nb1, size_t offset) {
    return insert(ctx, GGML_OP_SET, a, b, {nb1}, offset, true);
}

ggml_tensor* ggml_acc(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, size_t nb1, size_t nb2, size_t nb3,
                      size_t offset) {
    return insert(ctx, GGML_OP_ACC, a, b, {nb1, nb2, nb3}, offset, false);
}

ggml_tensor* ggml_acc_inplace(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, size_t nb1, size_t nb2, size_t nb3,
                              size_t offset) {
    return insert(ctx, GGML_OP_ACC, a, b, {nb1, nb2, nb3}, offset, true);
}
