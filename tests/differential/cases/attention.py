"""Attention, and the position encodings that go with it."""

import ctypes

import numpy as np

from differential.cases.elementwise import with_in_place
from differential.ggml_api import enum
from differential.registry import EIGHT_BIT, EXACT, HALF, LONG_SINGLE, by_kind, case

NORMAL, NEOX, MROPE, VISION, IMROPE = 0, 2, 8, 24, 40


def random_mask(g, shape, kind):
    """Biases, with a third of the keys hidden from each query, though never the first."""
    values = g.rng.uniform(-1, 1, shape[::-1])
    values[..., 1:][g.rng.random(values[..., 1:].shape) < 1 / 3] = -np.inf
    return g.tensor(values, kind)


@case(op=with_in_place("soft_max"), keys=[1, 37, 1025], high=[1, 200])
def soft_max(g, op, keys, high):
    return getattr(g, op)(g.random((keys, 5, 3, 2), high=high))


@case(
    op=with_in_place("soft_max_ext"),
    mask_kind=["f16", "f32"],
    mask_batch=[(1, 1), (3, 2)],
    max_bias=[0.0, 8.0],
    sinks=[False, True],
)
def masked_soft_max(g, op, mask_kind, mask_batch, max_bias, sinks):
    mask = random_mask(g, (37, 8, *mask_batch), mask_kind)
    result = getattr(g, op)(g.random((37, 5, 6, 2), high=9), mask, 0.3, max_bias)
    g.soft_max_add_sinks(result, g.random((6,), high=4) if sinks else None)
    return result


def attention_tolerance(options):
    """Stock converts queries to the keys' type, and with f16 values keeps its sums in f16."""
    return {"f32": LONG_SINGLE, "f16": 5 * HALF}.get(options["kind"], EIGHT_BIT)


@case(
    attention_tolerance,
    kind=["f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"],
    queries=[1, 3, 35],
    keys=[113],
)
@case(
    attention_tolerance,
    kind=["f32", "f16"],
    queries=[1, 9],
    keys=[70],
    max_bias=[0.0, 8.0],
    softcap=[0.0, 1.5],
    sinks=[False, True],
    mask_batch=[(1, 1), (3, 2)],
)
@case(
    attention_tolerance,
    kind=["f32", "f16"],
    queries=[1, 70],
    keys=[1, 600],
    sizes=[(40, 40), (72, 24), (7, 5)],
    mask_batch=[None, (1, 2)],
    kv_heads=[1, 6],
    layout=["dense"],
)
def flash_attention(
    g,
    kind,
    queries,
    keys,
    sizes=(64, 64),
    kv_heads=2,
    max_bias=0.0,
    softcap=0.0,
    sinks=False,
    mask_batch=(1, 1),
    layout="permuted",
):
    q = g.random((sizes[0], queries, 6, 2), layout=layout, low=-4, high=4)
    k, v = (g.random((size, keys, kv_heads, 2), kind, layout) for size in sizes)
    mask = random_mask(g, (keys, queries, *mask_batch), "f16") if mask_batch else None
    result = g.flash_attn_ext(q, k, v, mask, sizes[0] ** -0.5, max_bias, softcap)
    g.flash_attn_ext_add_sinks(result, g.random((6,), high=5) if sinks else None)
    precision = enum("prec")["GGML_PREC_F32"]
    (g.prec_set_acc if g.library.release == "1.0" else g.flash_attn_ext_set_prec)(result, precision)
    assert g.flash_attn_ext_get_prec(result) == precision
    return result


@case(
    op=with_in_place("rope"),
    mode=[NORMAL, NEOX],
    kind=["f32", "f16"],
    dims=[20, 38],
    layout=["dense", "spaced", "permuted"],
)
def rope(g, op, mode, kind, dims, layout):
    return getattr(g, op)(g.random((38, 3, 5, 2), kind, layout), g.indices((5,), 30000), dims, mode)


@case(only="1.0", op=with_in_place("rope"), mode=[NORMAL, NEOX], kind=["f32", "f16"], offset=[6, 18])
def rope_with_offset(g, op, mode, kind, offset):
    return g.rope_set_offset(getattr(g, op)(g.random((38, 3, 5, 2), kind), g.indices((5,), 30000), 20, mode), offset)


# The original context, base, frequency scale, extrapolation, magnitude, and the two betas.
SCALINGS = {
    "plain": (0, 10000.0, 1.0, 0.0, 1.0, 0.0, 0.0),
    "linear": (4096, 500000.0, 0.25, 0.0, 1.3, 32.0, 1.0),
    "yarn": (512, 10000.0, 0.125, 1.0, 1.0, 32.0, 1.0),
    "partial yarn": (4096, 1000000.0, 0.3, 0.7, 0.9, 16.0, 2.0),
}


def rope_tolerance(options):
    """YaRN's blend of angles of hundreds of radians rounds differently where stock fuses a multiply and an add."""
    return LONG_SINGLE if "yarn" in options["scaling"] else by_kind(options)


@case(
    rope_tolerance,
    op=[*with_in_place("rope_ext"), "rope_ext_back"],
    mode=[NORMAL, NEOX],
    scaling=SCALINGS,
    factors=[False, True],
)
@case(rope_tolerance, only="0.12", op=with_in_place("rope_custom"), mode=[NEOX], scaling=["yarn"], factors=[None])
def scaled_rope(g, op, mode, scaling, factors):
    third = [] if factors is None else [g.random((32,), low=0.9, high=8) if factors else None]
    return getattr(g, op)(g.random((80, 3, 5)), g.indices((5,), 500), *third, 64, mode, *SCALINGS[scaling])


@case(
    rope_tolerance,
    op=[*with_in_place("rope_multi"), "rope_multi_back"],
    mode=[MROPE, IMROPE, VISION],
    sections=[(8, 12, 12, 0), (16, 16, 0, 0), (3, 4, 2, 5)],
    scaling=["plain", "yarn"],
    factors=[False, True],
)
def sectioned_rope(g, op, mode, sections, scaling, factors):
    x = g.random((64 if mode == VISION else 80, 3, 5))
    third = g.random((32,), low=0.9, high=8) if factors else None
    dims = 32 if mode == VISION else 64
    return getattr(g, op)(
        x, g.indices((20,), 500), third, dims, (ctypes.c_int * 4)(*sections), mode, *SCALINGS[scaling]
    )


@case(rope_tolerance, only="1.0", scaling=["yarn", "partial yarn"], truncate=[False, True])
def yarn_with_exact_blend(g, scaling, truncate):
    rotated = g.rope_ext(g.random((80, 3, 5)), g.indices((5,), 500), None, 64, NEOX, *SCALINGS[scaling])
    return g.rope_set_truncate(rotated, truncate)


@case(EXACT, only="0.12", dims=[8, 128], scaling=["linear", "yarn", "partial yarn"])
def yarn_blend_range(g, dims, scaling):
    context, base, *_, fast, slow = SCALINGS[scaling]
    ends = np.zeros(2, "f4")
    g.rope_yarn_corr_dims(dims, context, base, fast, slow, ends.ctypes.data)
    return g.dup(g.tensor(ends))


@case(LONG_SINGLE, dims=[2, 33, 320])
def timestep_embedding(g, dims):
    return g.timestep_embedding(g.random((5,), low=0, high=50), dims, 10000)


@case(arguments=[(0.0, 10.0, 1.0), (-1.5, 2.0, 0.3), (0.0, 5000.0, 7.0)])
def arange(g, arguments):
    return g.arange(*arguments)


@case(EXACT, side=[1, 5])
def get_rel_pos(g, side):
    return g.get_rel_pos(g.random((7, 2 * side - 1), "f16"), side, side)


@case(op=with_in_place("add_rel_pos"))
def add_rel_pos(g, op):
    return getattr(g, op)(g.random((25, 12, 2)), g.random((5, 4, 3, 2)), g.random((5, 4, 3, 2)))
