#include "abi/ops/chain.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

/// The slots start with the stride of each of the `axes`, then each padding, then each dilation.
ir::Slide slide(Slots s, int axis, int axes) {
    return {s.integer(axis), s.integer(axes + axis), s.integer(2 * axes + axis)};
}

std::array<ir::Slide, 3> slides_3d(Slots s) {
    return {slide(s, 0, 3), slide(s, 1, 3), slide(s, 2, 3)};
}

template <ggml_op back>
void im2col_gradient(Chain& c) {
    c.give(1, [&] { return c.gradient.apply(back, {c.source(0)}, c.slot_values(), {.shape = c.source(1).shape()}); });
}

Expression patches_of(Expression image, Expression kernel, SlotValues slides) {
    slides[6] = true;
    return kernel.apply(GGML_OP_IM2COL, {image}, slides, {.type = GGML_TYPE_F32});
}

/// Differentiates a convolution as the product of its filters with the `patches` of each of its `images`.
void as_product(Chain& c, Expression patches, int64_t images) {
    const int64_t length = patches->ne[0];
    const Expression filters = c.source(0).floats().reshaped({length, ggml_nelements(c.source(0)) / length, 1, 1});
    const Expression rows = patches.reshaped({length, ggml_nrows(patches) / images, images, 1});
    c.as(filters.apply(GGML_OP_MUL_MAT, {rows}).transposed().reshaped(c.result.shape()));
}

void conv_2d_gradient(Chain& c) {
    as_product(c, patches_of(c.source(1), c.source(0), c.slot_values()), c.source(1)->ne[3]);
}

void conv_3d_gradient(Chain& c) {
    const Expression patches =
        c.source(0).apply(GGML_OP_IM2COL_3D, {c.source(1)}, c.slot_values(), {.type = GGML_TYPE_F32});
    as_product(c, patches, c.source(1)->ne[3] / c.slots.integer(9));
}

void depthwise_gradient(Chain& c) {
    const ir::Shape kernel = c.source(0).shape();
    const ir::Shape image = c.source(1).shape();
    const ir::Shape out = c.result.shape();
    const int64_t taps = kernel[0] * kernel[1];
    const auto for_each_channel = [&](Expression x, int64_t rows, int64_t channels, int64_t images) {
        return x.reshaped({taps * rows, 1, channels, images})
            .repeated({taps * rows, out[2] / channels, channels, images})
            .reshaped({taps, rows, out[2], images});
    };
    const Expression planes = c.source(1).reshaped({image[0], image[1], 1, image[2] * image[3]});
    const Expression patches =
        for_each_channel(patches_of(planes, c.source(0), c.slot_values()), out[0] * out[1], image[2], image[3]);
    c.as(for_each_channel(c.source(0).floats(), 1, kernel[3], 1).apply(GGML_OP_MUL_MAT, {patches}).reshaped(out));
}

/// The gradient of a transposed convolution is a plain one.
template <int axes>
void transposed_gradient(Chain& c) {
    const auto as_images = [](Expression x) { return axes == 2 ? x : x.reshaped({x->ne[0], 1, x->ne[1], x->ne[2]}); };
    const Expression kernel = as_images(c.source(0));
    const Expression gradient = as_images(c.gradient);
    const SlotValues slides{c.slots.integer(0), c.slots.integer(0), 0, 0, 1, 1};
    c.give(0, [&] {
        const Expression patches = patches_of(gradient, kernel, slides);
        const Expression by_place = as_images(c.source(1)).floats().permuted({1, 2, 0, 3});
        const int64_t places = ggml_nrows(patches);
        return patches.reshaped({patches->ne[0], places, 1, 1})
            .apply(GGML_OP_OUT_PROD, {by_place.reshaped({kernel->ne[3], places, 1, 1})})
            .reshaped(c.source(0).shape());
    });
    c.give(1, [&] { return kernel.floats().apply(GGML_OP_CONV_2D, {gradient}, slides).reshaped(c.source(1).shape()); });
}

const Mapping im2col_op{GGML_OP_IM2COL,
                        "IM2COL",
                        "im2col(x)",
                        [](Slots s) {
                            return operation(ir::Im2Col{slide(s, 0, 2), slide(s, 1, 2), s.flag(6), s.type()});
                        },
                        im2col_gradient<GGML_OP_IM2COL_BACK>,
                        0};
const Mapping im2col_3d_op{GGML_OP_IM2COL_3D,
                           "IM2COL_3D",
                           "im2col_3d(x)",
                           [](Slots s) {
                               return operation(ir::Im2Col3d{slides_3d(s), s.integer(9), s.type()});
                           },
                           im2col_gradient<GGML_OP_IM2COL_3D_BACK>,
                           0};
const Mapping im2col_back_op{
    GGML_OP_IM2COL_BACK, "IM2COL_BACK", "im2col_back(x)", [](Slots s) {
        return operation(ir::Im2ColBack{s.shape(), {slide(s, 0, 2), slide(s, 1, 2)}, s.flag(6) ? 2 : 1});
    }};
const Mapping im2col_3d_back_op{GGML_OP_IM2COL_3D_BACK, "IM2COL_3D_BACK", "im2col_3d_back(x)", [](Slots s) {
                                    return operation(ir::Im2ColBack{s.shape(), slides_3d(s), 3});
                                }};
const Mapping conv_2d_op{GGML_OP_CONV_2D, "CONV_2D", "conv_2d(x)",
                         [](Slots s) {
                             return operation(ir::Conv2d{slide(s, 0, 2), slide(s, 1, 2)});
                         },
                         conv_2d_gradient};
const Mapping conv_2d_dw_op{GGML_OP_CONV_2D_DW, "CONV_2D_DW", "conv_2d_dw(x)",
                            [](Slots s) {
                                return operation(ir::DepthwiseConv2d{slide(s, 0, 2), slide(s, 1, 2)});
                            },
                            depthwise_gradient};
const Mapping conv_3d_op{GGML_OP_CONV_3D, "CONV_3D", "conv_3d(x)",
                         [](Slots s) {
                             return operation(ir::Conv3d{slides_3d(s), s.integer(9)});
                         },
                         conv_3d_gradient};
const Mapping conv_transpose_1d_op{GGML_OP_CONV_TRANSPOSE_1D, "CONV_TRANSPOSE_1D", "conv_transpose_1d(x)",
                                   [](Slots s) { return operation(ir::ConvTranspose1d{s.integer(0)}); },
                                   transposed_gradient<1>};
const Mapping conv_transpose_2d_op{GGML_OP_CONV_TRANSPOSE_2D, "CONV_TRANSPOSE_2D", "conv_transpose_2d(x)",
                                   [](Slots s) { return operation(ir::ConvTranspose2d{s.integer(0)}); },
                                   transposed_gradient<2>};
const Mapping col2im_1d_op{GGML_OP_COL2IM_1D, "COL2IM_1D", "col2im_1d(x)", [](Slots s) {
                               return operation(ir::Col2Im1d{s.integer(0), s.integer(1), s.integer(2)});
                           }};

/// The composite convolutions give F32, whatever the image's type.
ggml_tensor* as_floats(ggml_context* ctx, ggml_tensor* image) {
    if (deref(image, "the image").type == GGML_TYPE_F32) return image;
    ggml_tensor* copy = new_node(ctx, GGML_OP_CPY, {image}, {}, {.type = GGML_TYPE_F32});
    copy->src[1] = copy;
    return copy;
}

/// [w, channel, n] as [w, 1, channel, n].
ggml_tensor* one_row_high(ggml_context* ctx, ggml_tensor* signal) {
    if (shape_of(signal)[3] != 1) fail("conv_1d: {} has more than three axes", label(*signal));
    return permuted(ctx, signal, {0, 2, 3, 1});
}

/// `kernel` is that of the two-dimensional `op`.
ggml_tensor* along_rows(ggml_context* ctx, ggml_op op, ggml_tensor* kernel, ggml_tensor* signal, ir::Slide x) {
    ggml_tensor* rows = one_row_high(ctx, as_floats(ctx, signal));
    ggml_tensor* result = new_node(ctx, op, {kernel, rows}, {x.stride, 1, x.padding, 0, x.dilation, 1});
    return reshaped(ctx, result, {result->ne[0], result->ne[2], result->ne[3], 1});
}

/// A NULL kernel is left for the function that uses the result to report.
int kernel_size(const ggml_tensor* kernel, int axis) {
    return kernel != nullptr ? static_cast<int>(kernel->ne[axis]) : 1;
}

}  // namespace

ggml_tensor* ggml_im2col(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int s1, int p0, int p1, int d0,
                         int d1, bool is_2D, ggml_type dst_type) {
    return build(ctx, GGML_OP_IM2COL, {a, b}, {s0, s1, p0, p1, d0, d1, is_2D}, {.type = dst_type});
}

ggml_tensor* ggml_im2col_3d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int64_t IC, int s0, int s1, int s2,
                            int p0, int p1, int p2, int d0, int d1, int d2, ggml_type dst_type) {
    return guard([&] {
        const Slot channels = narrowed(IC, "im2col_3d: the channel count");
        return new_node(ctx, GGML_OP_IM2COL_3D, {a, b}, {s0, s1, s2, p0, p1, p2, d0, d1, d2, channels},
                        {.type = dst_type});
    });
}

ggml_tensor* ggml_conv_2d_direct(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int s1, int p0, int p1,
                                 int d0, int d1) {
    return build(ctx, GGML_OP_CONV_2D, {a, b}, {s0, s1, p0, p1, d0, d1});
}

ggml_tensor* ggml_conv_2d_dw_direct(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int stride0, int stride1,
                                    int pad0, int pad1, int dilation0, int dilation1) {
    ggml_tensor* node = build(ctx, GGML_OP_CONV_2D_DW, {a, b}, {stride0, stride1, pad0, pad1, dilation0, dilation1});
    if (node != nullptr && ggml_is_contiguous_channels(b)) {
        // An image stored with its channels innermost gives a result stored the same way.
        node->nb[2] = node->nb[0];
        node->nb[0] = node->nb[2] * node->ne[2];
        node->nb[1] = node->nb[0] * node->ne[0];
    }
    return node;
}

ggml_tensor* ggml_conv_3d_direct(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int s1, int s2, int p0,
                                 int p1, int p2, int d0, int d1, int d2, int n_channels, int n_batch,
                                 int n_channels_out) {
    return guard([&] {
        const ir::Shape kernel = shape_of(a);
        const ir::Shape volume = shape_of(b);
        if (kernel[3] != int64_t{n_channels} * n_channels_out || volume[3] != int64_t{n_channels} * n_batch) {
            fail("conv_3d: the kernel {} and {} do not hold {} filters and {} volumes of {} channels", label(*a),
                 label(*b), n_channels_out, n_batch, n_channels);
        }
        return new_node(ctx, GGML_OP_CONV_3D, {a, b},
                        {s0, s1, s2, p0, p1, p2, d0, d1, d2, n_channels, n_batch, n_channels_out});
    });
}

ggml_tensor* ggml_conv_transpose_1d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int p0, int d0) {
    return guard([&] {
        require(p0 == 0 && d0 == 1, "conv_transpose_1d: as in ggml, padding must be 0 and dilation 1, not {} and {}",
                p0, d0);
        return new_node(ctx, GGML_OP_CONV_TRANSPOSE_1D, {a, b}, {s0, p0, d0});
    });
}

ggml_tensor* ggml_conv_transpose_2d_p0(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int stride) {
    return build(ctx, GGML_OP_CONV_TRANSPOSE_2D, {a, b}, {stride});
}

ggml_tensor* ggml_col2im_1d(ggml_context* ctx, ggml_tensor* a, int s0, int oc, int p0) {
    return build(ctx, GGML_OP_COL2IM_1D, {a}, {s0, oc, p0});
}

// ggml makes the rest from im2col and a product, which passes the image through F16 and stores it many times over.
// These use the direct ops. They make no more nodes than ggml, because clients size contexts and graphs by the count.

ggml_tensor* ggml_conv_1d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int p0, int d0) {
    return guard([&] {
        const Rollback rollback(ctx);
        return along_rows(ctx, GGML_OP_CONV_2D, one_row_high(ctx, a), b, {s0, p0, d0});
    });
}

ggml_tensor* ggml_conv_1d_ph(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s, int d) {
    return ggml_conv_1d(ctx, a, b, s, kernel_size(a, 0) / 2, d);
}

ggml_tensor* ggml_conv_1d_dw(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int p0, int d0) {
    return guard([&] {
        const Rollback rollback(ctx);
        return along_rows(ctx, GGML_OP_CONV_2D_DW, one_row_high(ctx, a), b, {s0, p0, d0});
    });
}

ggml_tensor* ggml_conv_1d_dw_ph(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int d0) {
    return ggml_conv_1d_dw(ctx, a, b, s0, kernel_size(a, 0) / 2, d0);
}

ggml_tensor* ggml_conv_2d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int s1, int p0, int p1, int d0,
                          int d1) {
    return guard([&] {
        const Rollback rollback(ctx);
        return new_node(ctx, GGML_OP_CONV_2D, {a, as_floats(ctx, b)}, {s0, s1, p0, p1, d0, d1});
    });
}

ggml_tensor* ggml_conv_2d_sk_p0(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return ggml_conv_2d(ctx, a, b, kernel_size(a, 0), kernel_size(a, 1), 0, 0, 1, 1);
}

ggml_tensor* ggml_conv_2d_s1_ph(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b) {
    return ggml_conv_2d(ctx, a, b, 1, 1, kernel_size(a, 0) / 2, kernel_size(a, 1) / 2, 1, 1);
}

ggml_tensor* ggml_conv_2d_dw(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int s1, int p0, int p1, int d0,
                             int d1) {
    return guard([&] {
        const Rollback rollback(ctx);
        const ir::Shape kernel = shape_of(a);
        ggml_tensor* planes = reshaped(ctx, a, {kernel[0], kernel[1], 1, kernel[2] * kernel[3]});
        return new_node(ctx, GGML_OP_CONV_2D_DW, {planes, as_floats(ctx, b)}, {s0, s1, p0, p1, d0, d1});
    });
}

ggml_tensor* ggml_conv_3d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int64_t IC, int s0, int s1, int s2, int p0,
                          int p1, int p2, int d0, int d1, int d2) {
    return guard([&] {
        const Rollback rollback(ctx);
        const Slot channels = narrowed(IC, "conv_3d: the channel count");
        require(IC > 0, "conv_3d: there must be at least one channel");
        return new_node(
            ctx, GGML_OP_CONV_3D, {a, as_floats(ctx, b)},
            {s0, s1, s2, p0, p1, p2, d0, d1, d2, channels, narrowed(shape_of(b)[3] / IC, "conv_3d: the batch"),
             narrowed(shape_of(a)[3] / IC, "conv_3d: the filter count")});
    });
}
