#include <algorithm>

#include "abi/ops/chain.h"
#include "base/arithmetic.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

ir::PoolFunction pool_function(Slots s, ir::PoolFunction average) {
    const int32_t number = s.integer(0);
    require(number == GGML_OP_POOL_MAX || number == GGML_OP_POOL_AVG, "pool: there is no pooling op number {}", number);
    return number == GGML_OP_POOL_MAX ? ir::PoolFunction::max : average;
}

// ggml's two pooling ops disagree about whether an average counts the padding.
ir::Operation read_pool_1d(Slots s) {
    return operation(ir::Pool{pool_function(s, ir::PoolFunction::mean_inside),
                              {s.integer(1), s.integer(2), s.integer(3), s.shape()[0]},
                              {.places = s.shape()[1]}});
}

ir::Operation read_pool_2d(Slots s) {
    return operation(ir::Pool{pool_function(s, ir::PoolFunction::mean),
                              {s.integer(1), s.integer(3), s.integer(5), s.shape()[0]},
                              {s.integer(2), s.integer(4), s.integer(6), s.shape()[1]}});
}

/// A padding with a fraction adds to the count, but its slot holds only the whole part: 0.5 pads the far end by one.
int64_t pool_places(int64_t length, int size, int stride, float padding) {
    require(padding >= 0 && padding < 0x1p30f, "pool: cannot pad by {}", padding);
    return stride > 0 ? static_cast<int64_t>((static_cast<double>(length - size) + 2 * padding) / stride + 1) : 0;
}

ir::Operation read_resize(Slots s) {
    const int32_t mode = s.integer(0);
    const auto resize = [&](ir::ResizeFilter filter) {
        return operation(ir::Resize{s.shape(), filter, (mode & GGML_SCALE_FLAG_ALIGN_CORNERS) != 0});
    };
    constexpr int32_t antialias = GGML_SCALE_FLAG_ANTIALIAS;
    switch (mode & (0xff | antialias)) {
        case GGML_SCALE_MODE_NEAREST: return resize(ir::ResizeFilter::nearest);
        case GGML_SCALE_MODE_BILINEAR: return resize(ir::ResizeFilter::bilinear);
        case GGML_SCALE_MODE_BILINEAR | antialias: return resize(ir::ResizeFilter::bilinear_antialiased);
        case GGML_SCALE_MODE_BICUBIC: return resize(ir::ResizeFilter::bicubic);
        default: fail("interpolate: {:#x} is not a mode; only the bilinear one may have the antialias flag", mode);
    }
}

template <ggml_op back>
void pool_gradient(Chain& c) {
    c.give(0, [&] { return c.gradient.apply(back, {c.source(0)}, c.slot_values()); });
}

/// The forward op is read with the gradient's shape, which is that of its result.
template <Mapping::Reader read_forward>
ir::Operation read_pool_back(Slots s) {
    ggml_tensor forward = deref(s.node().src[0], "the gradient");
    std::ranges::copy(s.node().op_params, forward.op_params);
    return operation(ir::PoolBack{read_forward(Slots(forward)).template as<ir::Pool>()});
}

const Mapping pool_1d_op{GGML_OP_POOL_1D, "POOL_1D", "pool_1d(x)", read_pool_1d, pool_gradient<GGML_OP_POOL_1D_BACK>};
const Mapping pool_2d_op{GGML_OP_POOL_2D, "POOL_2D", "pool_2d(x)", read_pool_2d, pool_gradient<GGML_OP_POOL_2D_BACK>};
const Mapping pool_1d_back_op{GGML_OP_POOL_1D_BACK, "POOL_1D_BACK", "pool_1d_back(x)", read_pool_back<read_pool_1d>};
const Mapping pool_2d_back_op{GGML_OP_POOL_2D_BACK, "POOL_2D_BACK", "pool_2d_back(x)", read_pool_back<read_pool_2d>};
const Mapping upscale_op{GGML_OP_UPSCALE, "UPSCALE", "upscale(x)", read_resize};
const Mapping win_part_op{GGML_OP_WIN_PART, "WIN_PART", "win_part(x)",
                          [](Slots s) { return operation(ir::SplitWindows{s.integer(2)}); }};
const Mapping win_unpart_op{GGML_OP_WIN_UNPART, "WIN_UNPART", "win_unpart(x)", [](Slots s) {
                                return operation(ir::JoinWindows{s.integer(0), s.shape()[1], s.shape()[2]});
                            }};

}  // namespace

ggml_tensor* ggml_pool_1d(ggml_context* ctx, ggml_tensor* a, ggml_op_pool op, int k0, int s0, int p0) {
    return guard([&] {
        ir::Shape shape = shape_of(a);
        shape[0] = pool_places(shape[0], k0, s0, static_cast<float>(p0));
        return new_node(ctx, GGML_OP_POOL_1D, {a}, {op, k0, s0, p0}, {.shape = shape});
    });
}

ggml_tensor* ggml_pool_2d(ggml_context* ctx, ggml_tensor* a, ggml_op_pool op, int k0, int k1, int s0, int s1, float p0,
                          float p1) {
    return guard([&] {
        ir::Shape shape = shape_of(a);
        shape[0] = pool_places(shape[0], k0, s0, p0);
        shape[1] = pool_places(shape[1], k1, s1, p1);
        return new_node(ctx, GGML_OP_POOL_2D, {a}, {op, k0, k1, s0, s1, static_cast<int>(p0), static_cast<int>(p1)},
                        {.shape = shape});
    });
}

ggml_tensor* ggml_interpolate(ggml_context* ctx, ggml_tensor* a, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3,
                              uint32_t mode) {
    return build(ctx, GGML_OP_UPSCALE, {a}, {mode}, {.shape = ir::Shape{ne0, ne1, ne2, ne3}});
}

ggml_tensor* ggml_upscale_ext(ggml_context* ctx, ggml_tensor* a, int ne0, int ne1, int ne2, int ne3,
                              ggml_scale_mode mode) {
    return ggml_interpolate(ctx, a, ne0, ne1, ne2, ne3, mode);
}

ggml_tensor* ggml_upscale(ggml_context* ctx, ggml_tensor* a, int scale_factor, ggml_scale_mode mode) {
    return guard([&] {
        ir::Shape shape = shape_of(a);
        shape[0] *= scale_factor;
        shape[1] *= scale_factor;
        return new_node(ctx, GGML_OP_UPSCALE, {a}, {mode}, {.shape = shape});
    });
}

ggml_tensor* ggml_win_part(ggml_context* ctx, ggml_tensor* a, int w) {
    return guard([&] {
        const auto windows = [&](int axis) { return static_cast<int>(divide_up(shape_of(a)[axis], std::max(w, 1))); };
        return new_node(ctx, GGML_OP_WIN_PART, {a}, {windows(1), windows(2), w});
    });
}

ggml_tensor* ggml_win_unpart(ggml_context* ctx, ggml_tensor* a, int w0, int h0, int w) {
    return build(ctx, GGML_OP_WIN_UNPART, {a}, {w}, {.shape = ir::Shape{0, w0, h0, 1}});
}
