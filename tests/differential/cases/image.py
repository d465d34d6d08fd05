"""Convolutions, pooling, resizing and windows."""

from differential.ggml_api import TYPES, enum
from differential.registry import EXACT, HALF, LONG_SINGLE, case

# Strides, then paddings, then dilations.
SLIDES_1D = [(1, 0, 1), (2, 1, 1), (3, 4, 2)]
SLIDES_2D = [(1, 1, 0, 0, 1, 1), (2, 3, 1, 2, 1, 1), (1, 2, 3, 0, 2, 3)]
SLIDES_3D = [(1, 1, 1, 0, 0, 0, 1, 1, 1), (2, 1, 3, 1, 2, 0, 1, 3, 2)]
FLOATS = ["f32", "f16"]
ALIGN_CORNERS, ANTIALIAS = 1 << 8, 1 << 9


@case(EXACT, kind=FLOATS, slide=SLIDES_2D, two_dimensional=[True])
@case(EXACT, kind=FLOATS, slide=[(s, 0, p, 0, d, 0) for s, p, d in SLIDES_1D], two_dimensional=[False])
def im2col(g, kind, slide, two_dimensional):
    kernel, image = ((3, 2, 4, 5), (13, 9, 4, 2)) if two_dimensional else ((3, 4, 5), (13, 4, 2))
    return g.im2col(g.random(kernel, kind), g.random(image), *slide, two_dimensional, TYPES[kind])


@case(EXACT, kind=FLOATS, slide=SLIDES_3D, layout=["dense", "spaced"])
def im2col_3d(g, kind, slide, layout):
    return g.im2col_3d(g.random((3, 2, 2, 12), kind), g.random((9, 7, 6, 6), layout=layout), 3, *slide, TYPES[kind])


@case(HALF, same_nodes=False, op=["conv_1d", "conv_1d_dw"], arguments=SLIDES_1D)
@case(HALF, same_nodes=False, op=["conv_1d_ph", "conv_1d_dw_ph"], arguments=[(1, 1), (2, 2)])
@case(HALF, same_nodes=False, only="1.0", op=["conv_1d"], arguments=SLIDES_1D, signals=[3])
def conv_1d(g, op, arguments, signals=1):
    kernel = g.random((3, 1, 4) if "dw" in op else (3, 4, 5), "f16")
    return getattr(g, op)(kernel, g.random((31, 4, signals)), *arguments)


@case(only="1.0", kind=[*FLOATS, "bf16"], taps=[1, 8], stride=[1, 4, 9], padding=[0, 2])
def col2im_1d(g, kind, taps, stride, padding):
    return g.col2im_1d(g.random((taps * 5, 13), kind), stride, 5, padding)


@case(op=["conv_2d_direct"], kind=FLOATS, arguments=SLIDES_2D)
@case(HALF, same_nodes=False, op=["conv_2d"], kind=FLOATS, arguments=SLIDES_2D)
@case(HALF, same_nodes=False, op=["conv_2d_sk_p0", "conv_2d_s1_ph"], kind=FLOATS, arguments=[()])
def conv_2d(g, op, kind, arguments):
    return getattr(g, op)(g.random((3, 2, 4, 5), kind), g.random((13, 9, 4, 2)), *arguments)


@case(same_nodes=False, op=["conv_2d_dw"], kind=["f16"], slide=SLIDES_2D, layout=["dense"])
@case(op=["conv_2d_dw_direct"], kind=["f32"], slide=SLIDES_2D, layout=["dense", "channels"])
def depthwise_conv_2d(g, op, kind, slide, layout):
    kernel = g.permute(g.random((11, 1, 3, 2)), 3, 2, 0, 1) if layout == "channels" else g.random((3, 2, 1, 11), kind)
    return getattr(g, op)(kernel, g.random((13, 9, 11, 2), layout=layout), *slide)


@case(HALF, same_nodes=False, op=["conv_1d_dw", "conv_2d_dw"])
def depthwise_with_channels_that_serve_several(g, op):
    if op == "conv_1d_dw":
        return g.conv_1d_dw(g.random((3, 1, 6), "f16"), g.random((13, 2)), 1, 1, 1)
    return g.conv_2d_dw(g.random((3, 3, 1, 2), "f16"), g.random((7, 5, 6, 2)), 1, 1, 1, 1, 1, 1)


@case(direct=[True], kind=FLOATS, slide=SLIDES_3D)
@case(HALF, same_nodes=False, direct=[False], kind=FLOATS, slide=SLIDES_3D)
def conv_3d(g, direct, kind, slide):
    kernel, volume = g.random((3, 2, 2, 12), kind), g.random((9, 7, 6, 6))
    return g.conv_3d_direct(kernel, volume, *slide, 3, 2, 4) if direct else g.conv_3d(kernel, volume, 3, *slide)


@case(kind=FLOATS, stride=[1, 2, 5])
def conv_transpose_1d(g, kind, stride):
    return g.conv_transpose_1d(g.random((3, 5, 4), kind), g.random((13, 4)), stride, 0, 1)


@case(kind=FLOATS, stride=[1, 2, 5])
def conv_transpose_2d(g, kind, stride):
    return g.conv_transpose_2d_p0(g.random((3, 4, 5, 6), kind), g.random((7, 5, 6)), stride)


@case(LONG_SINGLE, function=list(enum("op_pool")), kind=FLOATS, window=[(2, 2, 0), (3, 1, 1), (5, 3, 2)])
def pool_1d(g, function, kind, window):
    return g.pool_1d(g.random((13, 4, 3, 2), kind), enum("op_pool")[function], *window)


@case(
    LONG_SINGLE,
    function=list(enum("op_pool")),
    kind=FLOATS,
    window=[(2, 2, 2, 2, 0, 0), (3, 4, 1, 2, 1, 2), (2, 2, 1, 1, 0.5, 0.5)],
)
def pool_2d(g, function, kind, window):
    return g.pool_2d(g.random((13, 9, 3, 2), kind), enum("op_pool")[function], *window)


MODES = [*range(3), *(mode | ALIGN_CORNERS for mode in range(3)), 1 | ANTIALIAS, 1 | ANTIALIAS | ALIGN_CORNERS]


@case(
    LONG_SINGLE,
    mode=MODES,
    shape=[(29, 14, 3, 2), (5, 3, 3, 2), (1, 20, 7, 3), (11, 7, 2, 1)],
    layout=["dense", "transposed"],
)
def interpolate(g, mode, shape, layout):
    return g.interpolate(g.random((11, 7, 3, 2), layout=layout), *shape, mode)


@case(LONG_SINGLE, op=["upscale"], arguments=[(2, 0), (3, 1), (4, 2)])
@case(LONG_SINGLE, only="0.12", op=["upscale_ext"], arguments=[(15, 9, 6, 2, 0), (15, 9, 3, 2, 1)])
def upscale(g, op, arguments):
    return getattr(g, op)(g.random((11, 7, 3, 2)), *arguments)


@case(EXACT, size=[1, 3, 4, 16], joined=[False, True])
def windows(g, size, joined):
    parts = g.win_part(g.random((5, 9, 8)), size)
    return g.win_unpart(parts, 9, 8, size) if joined else parts
