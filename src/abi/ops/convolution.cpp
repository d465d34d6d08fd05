#include "abi/ops/node.h"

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

const Mapping im2col_op{GGML_OP_IM2COL, "IM2COL", "im2col(x)", [](Slots s) {
                            return operation(ir::Im2Col{slide(s, 0, 2), slide(s, 1, 2), s.flag(6), s.type()});
                        }};
const Mapping im2col_3d_op{GGML_OP_IM2COL_3D, "IM2COL_3D", "im2col_3d(x)", [](Slots s) {
                               return operation(ir::Im2Col3d{slides_3d(s), s.integer(9), s.type()});
                           }};
const Mapping conv_2d_op{GGML_OP_CONV_2D, "CONV_2D", "conv_2d(x)", [](Slots s) {
                             return operation(ir::Conv2d{slide(s, 0, 2), slide(s, 1, 2)});
                         }};
const Mapping conv_2d_dw_op{GGML_OP_CONV_2D_DW, "CONV_2D_DW", "conv_2d_dw(x)", [](Slots s) {
                                return operation(ir::DepthwiseConv2d{slide(s, 0, 2), slide(s, 1, 2)});
                            }};
const Mapping conv_3d_op{GGML_OP_CONV_3D, "CONV_3D", "conv_3d(x)", [](Slots s) {
                             return operation(ir::Conv3d{slides_3d(s), s.integer(9)});
                         }};
const Mapping conv_transpose_1d_op{GGML_OP_CONV_TRANSPOSE_1D, "CONV_TRANSPOSE_1D", "conv_transpose_1d(x)",
                                   [](Slots s) { return operation(ir::ConvTranspose1d{s.integer(0)}); }};
const Mapping conv_transpose_2d_op{GGML_OP_CONV_TRANSPOSE_2D, "CONV_TRANSPOSE_2D", "conv_transpose_2d(x)",
                                   [](Slots s) { return operation(ir::ConvTranspose2d{s.integer(0)}); }};
const Mapping col2im_1d_op{GGML_OP_COL2IM_1D, "COL2IM_1D", "col2im_1d(x)", [](Slots s) {
                               return operation(ir::Col2Im1d{s.integer(0), s.integer(1), s.integer(2)});
                           }};

/// `earlier` is what the function chose before all came to agree. Without it, that is the kernel's type.
Wanted patches_for(const ggml_tensor* kernel, std::optional<ggml_type> earlier = std::nullopt) {
    if (!client_has(releases::half_patches)) return {.type = earlier};
    return {.type = deref(kernel, "the kernel").type == GGML_TYPE_BF16 ? GGML_TYPE_F32 : GGML_TYPE_F16};
}

ggml_tensor* patches_1d(ggml_context* ctx, ggml_tensor* kernel, ggml_tensor* signal, int stride, int padding,
                        int dilation) {
    return new_node(ctx, GGML_OP_IM2COL, {kernel, signal}, {stride, 0, padding, 0, dilation, 0, false},
                    patches_for(kernel, GGML_TYPE_F16));
}

/// Every patch times every filter: [patch, filter].
ggml_tensor* filtered(ggml_context* ctx, ggml_tensor* patches, ggml_tensor* kernel, int64_t filters) {
    const int64_t taps = patches->ne[0];
    ggml_tensor* rows = reshaped(ctx, patches, {taps, layout_of(*patches).rows(), 1, 1});
    return new_node(ctx, GGML_OP_MUL_MAT, {rows, reshaped(ctx, kernel, {taps, filters, 1, 1})});
}

/// Gives `product` this shape, then exchanges axes 2 and 3, so that the batch comes after the filters.
ggml_tensor* batch_last(ggml_context* ctx, ggml_tensor* product, const ir::Shape& shape) {
    ggml_tensor* exchanged = permuted(ctx, reshaped(ctx, product, shape), {0, 1, 3, 2});
    return made_dense(ctx, exchanged, shape_of(exchanged));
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

// The rest are products with patches. They make no more nodes than ggml, because clients size contexts and graphs by
// the count.

ggml_tensor* ggml_conv_1d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int p0, int d0) {
    return guard([&] {
        const Rollback rollback(ctx);
        ggml_tensor* patches = patches_1d(ctx, a, b, s0, p0, d0);
        ggml_tensor* product = filtered(ctx, patches, a, a->ne[2]);
        const auto [taps, places, signals, one] = shape_of(patches);
        if (!client_has(releases::conv_1d_batch_last)) return reshaped(ctx, product, {places, a->ne[2], signals, 1});
        ggml_tensor* exchanged = permuted(ctx, reshaped(ctx, product, {places, signals, a->ne[2], 1}), {0, 2, 1, 3});
        return made_dense(ctx, exchanged, shape_of(exchanged));
    });
}

ggml_tensor* ggml_conv_1d_ph(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s, int d) {
    return ggml_conv_1d(ctx, a, b, s, kernel_size(a, 0) / 2, d);
}

ggml_tensor* ggml_conv_1d_dw(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int p0, int d0) {
    return guard([&] {
        const Rollback rollback(ctx);
        const ir::Shape signal = shape_of(b);
        ggml_tensor* each_channel = reshaped(ctx, b, {signal[0], 1, signal[1], signal[2]});
        ggml_tensor* product = new_node(ctx, GGML_OP_MUL_MAT, {patches_1d(ctx, a, each_channel, s0, p0, d0), a});
        return reshaped(ctx, product, {product->ne[0], product->ne[2], 1, 1});
    });
}

ggml_tensor* ggml_conv_1d_dw_ph(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int d0) {
    return ggml_conv_1d_dw(ctx, a, b, s0, kernel_size(a, 0) / 2, d0);
}

ggml_tensor* ggml_conv_2d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int s0, int s1, int p0, int p1, int d0,
                          int d1) {
    return guard([&] {
        const Rollback rollback(ctx);
        ggml_tensor* patches = new_node(ctx, GGML_OP_IM2COL, {a, b}, {s0, s1, p0, p1, d0, d1, true}, patches_for(a));
        const auto [taps, width, height, images] = shape_of(patches);
        return batch_last(ctx, filtered(ctx, patches, a, a->ne[3]), {width, height, images, a->ne[3]});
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
        const auto [in_width, in_height, channels, images] = shape_of(b);
        // Each channel is treated as an image of its own.
        ggml_tensor* kernels = reshaped(ctx, a, {kernel[0], kernel[1], 1, kernel[2] * kernel[3]});
        ggml_tensor* planes = reshaped(ctx, b, {in_width, in_height, 1, channels * images});
        ggml_tensor* patches = new_node(ctx, GGML_OP_IM2COL, {kernels, planes}, {s0, s1, p0, p1, d0, d1, true},
                                        patches_for(a, GGML_TYPE_F16));
        const auto [taps, width, height, plane_count] = shape_of(patches);
        ggml_tensor* rows = reshaped(ctx, patches, {taps, width * height, channels, images});
        ggml_tensor* product =
            new_node(ctx, GGML_OP_MUL_MAT, {reshaped(ctx, kernels, {taps, 1, kernels->ne[3], 1}), rows});
        return reshaped(ctx, product, {width, height, channels, images});
    });
}

ggml_tensor* ggml_conv_3d(ggml_context* ctx, ggml_tensor* a, ggml_tensor* b, int64_t IC, int s0, int s1, int s2, int p0,
                          int p1, int p2, int d0, int d1, int d2) {
    return guard([&] {
        const Rollback rollback(ctx);
        const Slot channels = narrowed(IC, "conv_3d: the channel count");
        ggml_tensor* patches =
            new_node(ctx, GGML_OP_IM2COL_3D, {a, b}, {s0, s1, s2, p0, p1, p2, d0, d1, d2, channels}, patches_for(a));
        const int64_t filters = a->ne[3] / IC;
        const int64_t volumes = b->ne[3] / IC;
        if (volumes == 0) fail("conv_3d: {} has fewer than {} channels", label(*b), IC);
        const auto [taps, width, height, slices] = shape_of(patches);
        const int64_t depth = slices / volumes;
        ggml_tensor* result =
            batch_last(ctx, filtered(ctx, patches, a, filters), {width * height, depth, volumes, filters});
        return reshaped(ctx, result, {width, height, depth, filters * volumes});
    });
}
