// Views, reshapes and permutations. They compute nothing, so they have no place in the op table.

#include <cstring>
#include <utility>

#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

void reshape_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.reshaped(c.source(0).shape()); });
}

void view_gradient(Chain& c) {
    c.give_through_window();
}

void permute_gradient(Chain& c) {
    std::array<int, ir::max_dims> back{};
    for (int from = 0; from < ir::max_dims; ++from) back.at(c.slots.integer(from)) = from;
    c.give(0, [&] { return c.gradient.permuted(back); });
}

void transpose_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.transposed(); });
}

const Mapping reshape_op{GGML_OP_RESHAPE, "RESHAPE", "reshape(x)", nullptr, reshape_gradient};
const Mapping view_op{GGML_OP_VIEW, "VIEW", "view(x)", nullptr, view_gradient};
const Mapping permute_op{GGML_OP_PERMUTE, "PERMUTE", "permute(x)", nullptr, permute_gradient};
const Mapping transpose_op{GGML_OP_TRANSPOSE, "TRANSPOSE", "transpose(x)", nullptr, transpose_gradient};

ggml_tensor* derived(ggml_tensor* view, ggml_op op, ggml_tensor* source, std::string_view suffix) {
    set_op(*view, op);
    view->src[0] = source;
    set_name(*view, name_of(*source), suffix);
    return view;
}

ggml_tensor* reshape(ggml_context* ctx, ggml_tensor* a, const ir::Shape& shape) {
    return guard([&] { return reshaped(ctx, a, shape); });
}

/// `strides` are those of axes 1, 2 and 3.
ggml_tensor* view(ggml_context* ctx, ggml_tensor* a, const ir::Shape& shape, std::array<size_t, 3> strides,
                  size_t offset) {
    return guard([&] {
        const Type type = type_of(deref(a, "view: the tensor").type);
        ir::Layout layout{{type, shape}, {info(type).block_bytes}};
        std::copy(strides.begin(), strides.end(), layout.strides.begin() + 1);
        return viewed(ctx, a, layout, offset);
    });
}

ggml_tensor* with_offset(ggml_tensor* view, ggml_tensor* source, size_t offset) {
    std::memcpy(view->op_params, &offset, sizeof offset);
    return derived(view, GGML_OP_VIEW, source, " (view)");
}

}  // namespace

namespace tenon::abi {

ggml_tensor* reshaped(ggml_context* context, ggml_tensor* source, const ir::Shape& shape) {
    const ir::Layout layout = layout_of(deref(source, "reshape: the tensor"));
    const ir::TensorType result{layout.type, shape};
    if (!layout.is_dense()) fail("reshape: {} is not contiguous. Pass it through ggml_cont first.", label(*source));
    if (result.elements() != layout.elements()) {
        fail("reshape: {} has {} elements, but {} has {}", label(*source), layout.elements(), result,
             result.elements());
    }
    return derived(new_view(context, source, result, 0), GGML_OP_RESHAPE, source, " (reshaped)");
}

ggml_tensor* viewed(ggml_context* context, ggml_tensor* source, const ir::Layout& layout, size_t offset) {
    return with_offset(new_strided_view(context, source, layout, offset), source, offset);
}

ggml_tensor* permuted(ggml_context* context, ggml_tensor* source, const std::array<int, ir::max_dims>& axes) {
    unsigned seen = 0;
    for (const int axis : axes) seen |= axis >= 0 && axis < ir::max_dims ? 1U << axis : 0;
    require(seen == 0b1111, "permute: {}, {}, {}, {} is not an order of the axes 0 to 3", axes[0], axes[1], axes[2],
            axes[3]);
    ggml_tensor* view = new_alias(context, source);
    for (int from = 0; from < ir::max_dims; ++from) {
        view->ne[axes[from]] = source->ne[from];
        view->nb[axes[from]] = source->nb[from];
        view->op_params[from] = axes[from];
    }
    return derived(view, GGML_OP_PERMUTE, source, " (permuted)");
}

}  // namespace tenon::abi

ggml_tensor* ggml_reshape(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return guard([&] { return reshaped(ctx, a, shape_of(b)); });
}

ggml_tensor* ggml_reshape_1d(ggml_context* ctx, ggml_tensor* a, int64_t ne0) {
    return reshape(ctx, a, {ne0, 1, 1, 1});
}

ggml_tensor* ggml_reshape_2d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1) {
    return reshape(ctx, a, {ne0, ne1, 1, 1});
}

ggml_tensor* ggml_reshape_3d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, int64_t ne2) {
    return reshape(ctx, a, {ne0, ne1, ne2, 1});
}

ggml_tensor* ggml_reshape_4d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    return reshape(ctx, a, {ne0, ne1, ne2, ne3});
}

ggml_tensor* ggml_view_1d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, size_t offset) {
    return guard([&] {
        const ir::TensorType type{type_of(deref(a, "view: the tensor").type), {ne0, 1, 1, 1}};
        return with_offset(new_view(ctx, a, type, offset), a, offset);
    });
}

ggml_tensor* ggml_view_2d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, size_t nb1, size_t offset) {
    return view(ctx, a, {ne0, ne1, 1, 1}, {nb1, nb1 * ne1, nb1 * ne1}, offset);
}

ggml_tensor* ggml_view_3d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, int64_t ne2, size_t nb1,
                          size_t nb2, size_t offset) {
    return view(ctx, a, {ne0, ne1, ne2, 1}, {nb1, nb2, nb2 * ne2}, offset);
}

ggml_tensor* ggml_view_4d(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3,
                          size_t nb1, size_t nb2, size_t nb3, size_t offset) {
    return view(ctx, a, {ne0, ne1, ne2, ne3}, {nb1, nb2, nb3}, offset);
}

ggml_tensor* ggml_permute(ggml_context* ctx, ggml_tensor* a, int axis0, int axis1, int axis2, int axis3) {
    return guard([&] { return permuted(ctx, a, {axis0, axis1, axis2, axis3}); });
}

ggml_tensor* ggml_transpose(ggml_context* ctx, ggml_tensor* a) {
    return guard([&] {
        ggml_tensor* result = new_alias(ctx, a);
        std::swap(result->ne[0], result->ne[1]);
        std::swap(result->nb[0], result->nb[1]);
        return derived(result, GGML_OP_TRANSPOSE, a, " (transposed)");
    });
}
