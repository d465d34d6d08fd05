"""Inputs on which stock ggml loses range or precision. The right results are NumPy's, in double precision."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from differential.ggml_api import TYPES
from differential.graph import EXTREMES
from differential.registry import LONG_SINGLE, case

EPSILON = 1e-12
# Those whose weighted sums are floats too.
SUMMABLE = [name for name in EXTREMES if name != "largest"]
POOL_MAX, POOL_MEAN = 0, 1


def softmax(logits):
    largest = logits.max(-1, keepdims=True)
    weights = np.exp(logits - np.where(np.isinf(largest), 0, largest))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1)


@case(on_stock=False, op=["norm", "rms_norm", "l2_norm", "group_norm"], values=EXTREMES, length=[37, 4096])
def extreme_norms(g, op, values, length):
    tensor, x = g.extreme((length, 1, 3), values)
    if op in ("norm", "group_norm"):
        x = x - x.mean(-1, keepdims=True)
    squares = (x * x).sum(-1, keepdims=True)
    g.expected = x / (np.maximum(np.sqrt(squares), EPSILON) if op == "l2_norm" else np.sqrt(squares / length + EPSILON))
    return g.group_norm(tensor, 3, EPSILON) if op == "group_norm" else getattr(g, op)(tensor, EPSILON)


@case(on_stock=False, op=["sum", "sum_rows", "cumsum"], values=SUMMABLE)
@case(on_stock=False, op=["mean", "pool"], values=EXTREMES)
def extreme_sums(g, op, values):
    tensor, x = g.extreme((3000,), values)
    g.expected = {"cumsum": np.cumsum, "mean": np.mean, "pool": np.mean}.get(op, np.sum)(x)
    return g.pool_1d(tensor, POOL_MEAN, 3000, 3000, 0) if op == "pool" else getattr(g, op)(tensor)


@case(on_stock=False)
def largest_of_minus_infinities(g):
    g.expected = [-np.inf, 1]
    return g.pool_1d(g.tensor([-np.inf, -np.inf, 1, -np.inf]), POOL_MAX, 2, 2, 0)


@case(on_stock=False, values=EXTREMES)
def extreme_logits(g, values):
    tensor, x = g.extreme((300, 2), values)
    g.expected = softmax(x)
    return g.soft_max(tensor)


@case(on_stock=False, offset=[0, 1e30])
def cross_entropy_with_a_class_ruled_out(g, offset):
    g.expected = np.log(2)
    return g.cross_entropy_loss(g.tensor([offset, offset, -np.inf]), g.tensor([1, 0, 0]))


@case(LONG_SINGLE, on_stock=False, transposed=["x", "mask", "neither"])
def soft_max_with_hidden_rows(g, transposed):
    def stored(name, values, kind):
        return g.transpose(g.tensor(values.T, kind)) if transposed == name else g.tensor(values, kind)

    x, mask = g.rng.uniform(-1, 1, (2, 5, 37)).astype("f2").astype("f8")
    mask[2] = -np.inf
    g.expected = softmax(0.5 * x + mask)
    return g.soft_max_ext(stored("x", x, "f32"), stored("mask", mask, "f16"), 0.5, 0)


@case(LONG_SINGLE, on_stock=False, kind=["f32", "f16"], values=SUMMABLE, columns=[1, 40])
def extreme_activations(g, kind, values, columns):
    weights = g.rng.uniform(0, 1, (5, 300)).astype("f2")
    tensor, x = g.extreme((300, columns), values)
    g.expected = x @ weights.T
    return g.mul_mat(g.tensor(weights, kind), tensor)


@case(LONG_SINGLE, on_stock=False, values=EXTREMES, queries=[1, 20])
def attention_over_extreme_values(g, values, queries):
    q, k = (g.rng.uniform(-1, 1, (count, 32)).astype("f4") for count in (queries, 600))
    tensor, v = g.extreme((32, 600), values)
    g.expected = softmax(q.astype("f8") @ k.T / 4) @ v
    return g.flash_attn_ext(g.tensor(q), g.tensor(k), tensor, None, 0.25, 0, 0)


@case(
    on_stock=False,
    op=["conv_1d", "conv_1d_dw", "conv_2d", "conv_2d_direct", "conv_2d_dw", "conv_3d"],
    kind=["f32", "f16"],
    values=SUMMABLE,
)
def convolutions_of_a_batch(g, op, kind, values):
    """Two images of three channels, with each axis that the op has of length 5."""
    axes = int(op[5])
    depthwise = op.endswith("dw")
    kernel = g.rng.uniform(0, 1, (3 if depthwise else 4, 1 if depthwise else 3, *[2] * axes))
    kernel = kernel.astype("f2" if kind == "f16" else "f4")
    tensor, x = g.extreme((5, 5, 5, 6) if axes == 3 else (*[5] * axes, 3, 2), values)
    patches = sliding_window_view(x.reshape(2, 3, *[5] * axes), [2] * axes, range(2, 2 + axes))
    patches = patches.reshape(2, 3, 4**axes, 2**axes)
    taps = kernel.reshape(*kernel.shape[:2], -1)
    g.expected = np.einsum("ncpt,cft->ncp" if depthwise else "ncpt,fct->nfp", patches, taps)
    slides = [1] * axes + [0] * axes + [1] * axes
    if axes == 3:
        return g.conv_3d(g.tensor(kernel.reshape(12, 2, 2, 2), kind), tensor, 3, *slides)
    return getattr(g, op)(g.tensor(kernel, kind), tensor, *slides)


@case(on_stock=False, op=["conv_1d", "conv_2d"])
def convolutions_of_half_precision_images(g, op):
    g.expected = [120_000]
    pair = g.cast(g.tensor([60_000, 60_000]), TYPES["f16"])
    return getattr(g, op)(g.tensor([1, 1], "f16"), pair, *([1, 0, 1] if op == "conv_1d" else [1, 1, 0, 0, 1, 1]))
