from differential.cases.elementwise import ODD, with_in_place
from differential.ggml_api import TYPES
from differential.registry import EXACT, QUANTIZED, case

FLOATS = ["f32", "f16", "bf16"]
LAYOUTS = ["dense", "spaced", "permuted", "transposed"]
CACHE_TYPES = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"]


@case(EXACT, op=["dup", "cont"], kind=[*FLOATS, "i32", "i16"], layout=[*LAYOUTS, "channels"])
@case(EXACT, op=["dup_inplace"], kind=["f32"], layout=["dense"])
def duplicate(g, op, kind, layout):
    return getattr(g, op)(g.random(ODD, kind, layout, -3e4, 3e4))


@case(EXACT, op=["cont", "reshape"], shape=[(1110,), (10, 111), (3, 37, 10), (2, 5, 3, 37)])
def change_shape(g, op, shape):
    return getattr(g, f"{op}_{len(shape)}d")(g.random(ODD, layout="transposed" if op == "cont" else "dense"), *shape)


@case(EXACT, axes=[(0, 2, 1, 3)])
@case(EXACT, only="0.12", axes=[(1, 2, 0, 3)])
def chain_of_views(g, axes):
    cube = g.reshape(g.view_1d(g.random((200,)), 120, 28), g.random((6, 5, 4), layout="permuted"))
    inner = g.view_3d(cube, 4, 3, 2, 24, 240, 4)
    return g.cont(g.transpose(g.view_2d(g.permute(inner, *axes), 2, 3, 24, 8)))


@case(EXACT, source=FLOATS, target=FLOATS, layout=LAYOUTS, target_layout=["dense", "spaced", "transposed"])
@case(
    EXACT,
    source=["f32"],
    target=["f32", "f16"],
    layout=["dense", "spaced"],
    target_layout=["dense", "permuted"],
    target_shape=[(15, 2, 37)],
)
@case(EXACT, source=["f32"], target=["i32"], layout=["dense", "transposed"])
@case(EXACT, source=["i32"], target=["f32"], layout=["dense", "transposed"])
def cpy(g, source, target, layout, target_layout="dense", target_shape=ODD):
    return g.cpy(g.random(ODD, source, layout, -900, 900), g.random(target_shape, target, target_layout))


@case(EXACT, source=QUANTIZED, target=["f32"], layout=["dense", "permuted"])
@case(EXACT, source=["f32"], target=["f16", "bf16", "q4_0", "q4_1", "q5_0", "q5_1"], layout=["dense", "permuted"])
@case(2e-3, source=["f32", "f16"], target=["q8_0"], layout=["dense"])  # stock's vector code rounds ties differently
@case(EXACT, source=["q4_0"], target=["q4_0"], layout=["dense", "permuted"])
def cast(g, source, target, layout):
    return g.cast(g.random((256, 3, 2), source, layout), TYPES[target])


@case(
    EXACT,
    kind=["f32", "f16", "i32", "i16"],
    times=[(1, 1, 1, 1), (3, 1, 1, 1), (1, 2, 1, 2), (2, 2, 2, 2)],
    length=[1, 7],
    layout=["dense", "spaced"],
)
def repeat(g, kind, times, length, layout):
    shape = (length, 3, 2, 2)
    x = g.random(shape, kind, layout, -99, 99)
    larger = [a * b for a, b in zip(shape, times, strict=True)]
    return g.repeat(x, g.random(larger)) if kind == "f32" else g.repeat_4d(x, *larger)


@case(
    EXACT,
    kind=["f32", "f16", "i32", "i8"],
    axis=[0, 1, 2, 3],
    layouts=["dense dense", "spaced transposed", "transposed permuted"],
)
@case(EXACT, kind=["f32"], axis=[0, 1], layouts=["dense dense"], added=[0])
def concat(g, kind, axis, layouts, added=4):
    shapes = [ODD, (*ODD[:axis], added, *ODD[axis + 1 :])]
    a, b = (g.random(shape, kind, layout, -99, 99) for shape, layout in zip(shapes, layouts.split(), strict=True))
    return g.concat(a, b, axis)


@case(EXACT, kind=[*FLOATS, "i32", *QUANTIZED], batch=[(1, 1)], layout=["dense"])
@case(EXACT, kind=["f32", "f16", "q4_0"], batch=[(3, 2)], layout=["dense", "spaced", "permuted"])
def get_rows(g, kind, batch, layout):
    high = 2**30 if kind == "i32" else 1
    return g.get_rows(g.random((256, 5, *batch), kind, layout, high=high), g.indices((7, *batch), 5))


@case(
    lambda options: 2e-3 if options["kind"] == "q8_0" else EXACT,
    kind=[*FLOATS, *CACHE_TYPES],
    index_kind=["i32", "i64"],
    index_batch=[(1, 1), (2, 3), (4, 1)],
    layout=["dense", "spaced"],
)
@case(EXACT, kind=["f16"], index_kind=["i64"], index_batch=[(1, 1)], layout=["dense"], length=[1, 37])
@case(
    lambda options: 2e-3 if options["kind"] == "q8_0" else EXACT,
    only="1.0",
    kind=[*FLOATS, "q8_0", "q4_0"],
    source=["f16", "bf16"],
    index_kind=["i64"],
    index_batch=[(2, 3)],
    layout=["dense", "spaced"],
)
def set_rows(g, kind, index_kind, index_batch, layout, length=64, source="f32"):
    table = g.random((length, 9, 4, 3), kind, layout)
    return g.set_rows(
        table, g.random((length, 5, 4, 3), source, layout), g.indices((5, *index_batch), 9, index_kind, True)
    )


@case(EXACT, op=with_in_place("set", "acc"), patch=[(7, 3, 2, 2), (37, 5, 3, 1)], layout=["dense", "spaced"])
@case(EXACT, op=["set"], patch=[(7, 3, 2, 2)], layout=["dense"], kind=["i32"])
def insert(g, op, patch, layout, kind="f32"):
    base = g.random(ODD, kind, high=99)
    strides = base.contents.nb
    offset = sum((outer - inner) * stride for outer, inner, stride in zip(ODD, patch, strides, strict=True))
    return getattr(g, op)(base, g.random(patch, kind, layout, high=99), *strides[1:], offset)


@case(EXACT, op=with_in_place("set_1d"), patch=[(50,)], arguments=[(12,)])
@case(EXACT, op=with_in_place("set_2d"), patch=[(6, 4)], arguments=[(40, 12)])
def insert_part(g, op, patch, arguments):
    return getattr(g, op)(g.random(ODD), g.random(patch), *arguments)


@case(EXACT, op=["pad", "pad_circular"], amounts=[(0, 0, 0, 0), (3, 2, 1, 1)], layout=["dense", "spaced", "permuted"])
@case(
    EXACT,
    op=["pad_ext", "pad_ext_circular"],
    amounts=[(1, 0, 0, 2, 0, 0, 1, 0), (5, 4, 3, 2, 1, 2, 2, 1)],
    layout=["dense", "spaced"],
)
@case(EXACT, op=["pad_reflect_1d"], amounts=[(0, 1), (4, 3), (36, 36)], layout=["dense"])
@case(
    EXACT,
    op=["roll"],
    amounts=[(0, 0, 0, 0), (1, 0, 0, 0), (-36, 4, -2, 1), (9, -3, 1, -1)],
    layout=["dense", "spaced"],
)
def pad_and_roll(g, op, amounts, layout):
    return getattr(g, op)(g.random(ODD, layout=layout), *amounts)


@case(EXACT, op=["add", "mul_mat", "get_rows", "rms_norm"])
def no_rows(g, op):
    weights, nothing = g.random((32, 4)), g.random((32, 0))
    arguments = {
        "add": (nothing, nothing),
        "mul_mat": (weights, nothing),
        "get_rows": (weights, g.indices((0,), 4)),
        "rms_norm": (nothing, 1e-5),
    }
    return getattr(g, op)(*arguments[op])
