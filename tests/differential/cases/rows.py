"""Norms, sums and rankings."""

from differential.cases.elementwise import ODD, with_in_place
from differential.registry import EXACT, LONG_SINGLE, case


@case(
    op=with_in_place("norm", "rms_norm", "l2_norm"),
    length=[3, 64, 1025],
    layout=["dense", "spaced", "permuted"],
    epsilon=[1e-6],
)
@case(op=["norm", "rms_norm", "l2_norm"], length=[37], layout=["dense"], epsilon=[0.0, 0.5, 10.0])
def normalize(g, op, length, layout, epsilon):
    return getattr(g, op)(g.random((length, 5, 3, 2), layout=layout, high=2), epsilon)


@case(op=["norm", "rms_norm"], bias=[False, True], rows=[1, 9])
def weighted_norm(g, op, bias, rows):
    weighted = g.mul(getattr(g, op)(g.random((72, rows)), 1e-5), g.random((72,)))
    return g.add(weighted, g.random((72,))) if bias else weighted


@case(op=with_in_place("group_norm"), groups=[1, 3, 4, 10], layout=["dense", "spaced"])
def group_norm(g, op, groups, layout):
    return getattr(g, op)(g.random((5, 4, 10, 2), layout=layout, high=2), groups, 1e-5)


@case(op=["sum", "sum_rows", "mean", "cumsum"], shape=[(1,), ODD, (1500, 2)], layout=["dense", "spaced", "permuted"])
@case(op=["sum"], shape=[ODD], layout=["dense"], kind=["f16", "bf16"])
def sums(g, op, shape, layout, kind="f32"):
    return getattr(g, op)(g.random(shape, kind, layout, low=0))


@case(EXACT, shape=[(1,), (37, 50)])
def count_equal(g, shape):
    return g.count_equal(g.indices(shape, 3), g.indices(shape, 3))


@case(LONG_SINGLE, high=[1, 100])
def cross_entropy_loss(g, high):
    return g.cross_entropy_loss(g.random(ODD, high=high), g.soft_max(g.random(ODD)))


@case(EXACT, shape=[(1, 1), (37, 5), (5003, 2)], ties=[False, True])
def argmax(g, shape, ties):
    return g.argmax(g.indices(shape, 4, "f32") if ties else g.random(shape))


@case(EXACT, shape=[(1,), ODD, (1025, 2)], order=[0, 1])
def argsort(g, shape, order):
    return g.argsort(g.indices(shape, shape[0], "f32", distinct=True), order)


@case(EXACT, k=[1, 5, 37])
def argsort_top_k(g, k):
    return g.argsort_top_k(g.indices(ODD, 100, "f32", distinct=True), k)


@case(EXACT, unordered=True, k=[1, 5, 37])
def top_k(g, k):
    return g.top_k(g.indices(ODD, 100, "f32", distinct=True), k)
