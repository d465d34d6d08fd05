from differential.ggml_api import TYPES, enum
from differential.registry import EXACT, HALF, ROUNDING, by_kind, case

ODD = (37, 5, 3, 2)


def with_in_place(*names):
    return [name + suffix for name in names for suffix in ("", "_inplace")]


@case(
    EXACT,
    op=with_in_place("add", "sub", "mul", "div"),
    kinds=["f32 f32", "f16 f16", "f16 f32", "bf16 bf16", "bf16 f32"],
    layout=["dense", "spaced"],
)
@case(
    EXACT,
    op=["add", "sub", "mul", "div"],
    other=[(1,), (12,), (4, 1, 2), (1, 6, 1, 3), (12, 3, 4, 1)],
    shape=[(12, 6, 4, 3)],
    layout=["dense", "permuted"],
)
@case(EXACT, op=["add", "mul"], other_layout=["spaced", "permuted", "transposed"])
@case(EXACT, op=["add", "mul"], shape=[(1,), (4099, 9)])
def arithmetic(g, op, shape=ODD, other=None, kinds="f32 f32", layout="dense", other_layout="dense"):
    kind, other_kind = kinds.split()
    return getattr(g, op)(g.random(shape, kind, layout), g.random(other or shape, other_kind, other_layout, 0.5, 2))


@case(kind=["f16", "q4_0", "q6_k"], tolerance=HALF)
def add_cast(g, kind):
    return g.add_cast(g.random((256, 3, 2), kind), g.random((256, 3, 2)), TYPES["f32"])


@case(kind=["q8_0"])
def add_to_quantized(g, kind):
    return g.add(g.random((64, 3, 2), kind), g.random((64, 3, 2)))


@case(EXACT, op=with_in_place("add1"), only="0.12", kind=["f32", "f16", "bf16"])
def add1(g, op, kind):
    return getattr(g, op)(g.random(ODD, kind), g.random((1,)))


def expert_ids(g, experts, used, tokens, skips):
    """The start of each row of a ranking. With `skips`, some are -1."""
    ranks = g.rng.random((tokens, experts)).argsort()
    if skips:
        ranks[g.rng.random(ranks.shape) < 0.3] = ranks[0, 0] = -1
    ranking = g.tensor(ranks, "i32")
    return g.view_2d(ranking, used, tokens, ranking.contents.nb[1], 0)


@case(EXACT, used=[1, 3], tokens=[1, 7])
@case(EXACT, only="1.0", used=[3], tokens=[1, 7], skips=[True])
def add_id(g, used, tokens, skips=False):
    return g.add_id(g.random((37, used, tokens)), g.random((37, 8)), expert_ids(g, 8, used, tokens, skips))


@case(op=with_in_place("scale"), arguments=[(2.5,)])
@case(op=with_in_place("scale_bias"), arguments=[(-0.3, 1.5)])
@case(EXACT, op=with_in_place("fill"), arguments=[(3.25,), (float("-inf"),)])
@case(EXACT, op=["clamp"], arguments=[(-0.25, 0.5)], kind=["f32", "f16"])
@case(EXACT, only="1.0", op=["clamp_inplace"], arguments=[(-0.25, 0.5)], kind=["f32", "f16"])
@case(EXACT, only="1.0", op=["sleep"], arguments=[(10,)])
@case(op=["leaky_relu"], arguments=[(0.1, False), (0.1, True)], kind=["f32", "f16"])
def with_constants(g, op, arguments, kind="f32"):
    return getattr(g, op)(g.random(ODD, kind), *arguments)


def gelu_tolerance(options):
    """Stock takes these two from a table indexed by a 16-bit float."""
    tabulated = "gelu" in options["op"].replace("geglu", "gelu") and "erf" not in options["op"]
    return HALF if tabulated else by_kind(options)


STRIDED = with_in_place(
    *("abs", "sgn", "neg", "step", "tanh", "elu", "relu", "sigmoid", "exp", "expm1", "softplus"),
    *("floor", "ceil", "round", "trunc", "sqr", "sin", "cos"),
) + ["hardswish", "hardsigmoid"]
TABULATED = with_in_place("gelu", "gelu_erf", "gelu_quick", "silu")


@case(gelu_tolerance, op=STRIDED + TABULATED, kind=["f32", "f16"], layout=["dense", "spaced"])
@case(op=["abs", "tanh"], kind=["bf16"])
@case(op=with_in_place("sqrt", "log"), kind=["f32", "f16"], low=[0.01])
@case(gelu_tolerance, op=["sigmoid", "tanh", "softplus", "silu", "gelu", "gelu_erf", "elu"], low=[-150], high=[150])
def unary(g, op, kind="f32", layout="dense", low=-5, high=5):
    return getattr(g, op)(g.random(ODD, kind, layout, low, high))


@case(op=with_in_place("unary"))
def unary_by_number(g, op):
    return getattr(g, op)(g.random(ODD), enum("unary_op")["GGML_UNARY_OP_TANH"])


@case(kind=["f32"])
def xielu(g, kind):
    return g.xielu(g.random(ODD, kind, low=-4, high=4), 24.0, 21.0, 0.5, -1e-6)


GATINGS = ["reglu", "geglu", "geglu_erf", "geglu_quick", "swiglu"]


def gated_input(g, length, kind, gap):
    """Stock needs the rows to be evenly spaced."""
    parent = g.random((length + gap, 5, 3, 2), kind, low=-9, high=9)
    return g.view_4d(parent, length, 5, 3, 2, *parent.contents.nb[1:], 0)


@case(
    gelu_tolerance,
    op=[name + suffix for name in GATINGS for suffix in ("", "_swapped", "_split")],
    kind=["f32", "f16"],
    gap=[0, 5],
)
def glu(g, op, kind, gap):
    if op.endswith("_split"):
        return getattr(g, op)(gated_input(g, 37, kind, gap), gated_input(g, 37, kind, 0))
    return getattr(g, op)(gated_input(g, 74, kind, gap))


@case(ROUNDING["f32"], split=[False, True])
def glu_by_number(g, split):
    op = enum("glu_op")["GGML_GLU_OP_SWIGLU"]
    return g.glu_split(g.random(ODD), g.random(ODD), op) if split else g.glu(g.random((38, 3)), op, True)


@case(split=[False, True], alpha=[0.5, 1.702], limit=[2.0, 7.0])
def swiglu_oai(g, split, alpha, limit):
    return g.swiglu_oai(gated_input(g, 38, "f32", 2), gated_input(g, 38, "f32", 0) if split else None, alpha, limit)


@case(only="1.0", kind=["f32", "f16"], gap=[0, 5], limit=[2.0, 10.0])
def swiglu_clamp(g, kind, gap, limit):
    return g.swiglu_clamp(gated_input(g, 37, kind, gap), gated_input(g, 37, kind, 0), limit)
