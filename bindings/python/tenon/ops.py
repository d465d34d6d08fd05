"""ggml's ops under their own names, with NumPy's order of axes. A row is the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

from tenon._tensor import Operand, Tensor, apply, broadcast, build, extents_of, tensor, with_rows
from tenon.lib import native

Pair = int | tuple[int, int]


def _mapped(op: str, x: Operand, *parameters: object) -> Tensor:
    values = tensor(x, "f32")
    return apply(op, values.ndim, values, *parameters)


def _unary(op: str) -> Callable[[Operand], Tensor]:
    def function(x: Operand) -> Tensor:
        return _mapped(op, x)

    function.__name__ = function.__qualname__ = op
    return function


def _width_first(pair: Pair) -> tuple[int, int]:
    return (pair, pair) if isinstance(pair, int) else (pair[1], pair[0])


def _indices(ids: Operand, count: int) -> Tensor:
    indices = tensor(ids, "i32")
    if indices._node.has_data and not ((indices.numpy() >= 0) & (indices.numpy() < count)).all():
        raise IndexError(f"an index is outside 0 to {count - 1}")
    return indices


sqr = _unary("sqr")
sqrt = _unary("sqrt")
log = _unary("log")
exp = _unary("exp")
sin = _unary("sin")
cos = _unary("cos")
sgn = _unary("sgn")
step = _unary("step")
tanh = _unary("tanh")
relu = _unary("relu")
elu = _unary("elu")
sigmoid = _unary("sigmoid")
gelu = _unary("gelu")
gelu_erf = _unary("gelu_erf")
gelu_quick = _unary("gelu_quick")
silu = _unary("silu")
hardswish = _unary("hardswish")
hardsigmoid = _unary("hardsigmoid")
softplus = _unary("softplus")
floor = _unary("floor")
ceil = _unary("ceil")
cumsum = _unary("cumsum")


def clamp(x: Operand, least: float, most: float) -> Tensor:
    return _mapped("clamp", x, least, most)


def leaky_relu(x: Operand, negative_slope: float) -> Tensor:
    return _mapped("leaky_relu", x, negative_slope, False)


def swiglu(gate: Operand, up: Operand) -> Tensor:
    """silu(gate) * up"""
    return _mapped("swiglu_split", gate, tensor(up, "f32"))


def geglu(gate: Operand, up: Operand) -> Tensor:
    """gelu(gate) * up"""
    return _mapped("geglu_split", gate, tensor(up, "f32"))


def sum(x: Operand) -> Tensor:
    """Of all elements."""
    return apply("sum", 0, tensor(x, "f32"))


def sum_rows(x: Operand) -> Tensor:
    """Each row becomes a row of one."""
    return _mapped("sum_rows", x)


def mean(x: Operand) -> Tensor:
    """Each row becomes a row of one."""
    return _mapped("mean", x)


def argmax(x: Operand) -> Tensor:
    """Each row becomes an index."""
    values = tensor(x, "f32")
    return apply("argmax", 1, values.reshape(-1, *values.shape[-1:])).reshape(values.shape[:-1])


def argsort(x: Operand, *, descending: bool = False) -> Tensor:
    return _mapped("argsort", x, int(descending))


def top_k(x: Operand, k: int) -> Tensor:
    """The indices of each row's `k` largest, in no particular order."""
    return _mapped("top_k", x, k)


def norm(x: Operand, eps: float = 1e-5) -> Tensor:
    """Gives each row mean 0 and variance 1."""
    return _mapped("norm", x, eps)


def rms_norm(x: Operand, eps: float = 1e-5) -> Tensor:
    return _mapped("rms_norm", x, eps)


def l2_norm(x: Operand, eps: float = 1e-12) -> Tensor:
    return _mapped("l2_norm", x, eps)


def group_norm(x: Operand, groups: int, eps: float = 1e-5) -> Tensor:
    """Of (batch, channels, height, width)."""
    return _mapped("group_norm", x, groups, eps)


def soft_max(x: Operand, mask: Operand | None = None, scale: float = 1) -> Tensor:
    """Of each row of x * scale + mask."""
    return _mapped("soft_max_ext", x, None if mask is None else tensor(mask, "f32"), scale, 0.0)


def diag_mask_inf(x: Operand, n_past: int = 0) -> Tensor:
    """Puts minus infinity in row i after column n_past + i."""
    return _mapped("diag_mask_inf", x, n_past)


def concat(tensors: Sequence[Operand], axis: int = 0) -> Tensor:
    result, *others = map(tensor, tensors)
    if not -result.ndim <= axis < result.ndim or any(other.ndim != result.ndim for other in others):
        raise native.Error(f"concat: not all the tensors have the same axes, with {axis} among them")
    for other in others:
        result = apply("concat", result.ndim, result, other, (-1 - axis) % result.ndim)
    return result


def repeat(x: Operand, shape: Sequence[int]) -> Tensor:
    """Tiles it up to that shape."""
    return broadcast(tensor(x), tuple(shape)).reshape(shape)


def pad(x: Operand, after: Sequence[int]) -> Tensor:
    """Adds so many zeros at the end of each of the last axes."""
    return _mapped("pad", x, *(size - 1 for size in extents_of([count + 1 for count in after])))


def get_rows(table: Operand, ids: Operand) -> Tensor:
    """table[ids], for a matrix of any type."""
    rows = with_rows(tensor(table))
    indices = _indices(ids, len(rows))
    return build("get_rows", 2, rows, indices.reshape(-1)).reshape(*indices.shape, rows.shape[-1])


def mul_mat(weights: Operand, x: Operand) -> Tensor:
    """x @ weights.mT, for weights of any type."""
    return tensor(x) @ tensor(weights).mT


def mul_mat_id(experts: Operand, x: Operand, ids: Operand) -> Tensor:
    """From (experts, n, k), (tokens, used or 1, k) and (tokens, used) comes (tokens, used, n)."""
    weights = tensor(experts)
    return apply("mul_mat_id", 3, weights, tensor(x, "f32"), _indices(ids, len(weights)))


def rope(x: Operand, positions: Operand, *, base: float = 10000, dims: int | None = None, neox: bool = False) -> Tensor:
    """Of (tokens, heads, head size). It turns neighbours together or, with `neox`, elements half a head apart."""
    values = tensor(x, "f32")
    turned = dims or values.shape[-1]
    return _mapped(
        "rope_ext", values, tensor(positions, "i32"), None, turned, 2 * neox, 0, base, 1.0, 0.0, 1.0, 0.0, 0.0
    )


def flash_attn(q: Operand, k: Operand, v: Operand, mask: Operand | None = None, scale: float | None = None) -> Tensor:
    """Attention of (heads, tokens, head size), with a mask of (queries, keys) that is added. Heads may share keys."""
    queries, keys, values = (with_rows(each) for each in (tensor(q, "f32"), tensor(k), tensor(v)))
    added = None if mask is None else tensor(mask, "f16").contiguous()
    factor = 1 / math.sqrt(queries.shape[-1]) if scale is None else scale
    result = build("flash_attn_ext", 4, queries, keys, values, added, factor, 0.0, 0.0)
    return result.transpose(0, 2, 1, 3)[(0,) * (4 - queries.ndim)]


def conv_1d(x: Operand, kernel: Operand, stride: int = 1, padding: int = 0, dilation: int = 1) -> Tensor:
    """Of (batch, in, length) with (out, in, taps)."""
    values = tensor(x, "f32")
    return apply("conv_1d", values.ndim, tensor(kernel), values, stride, padding, dilation)


def _conv(op: str, x: Operand, kernel: Operand, *pairs: Pair) -> Tensor:
    values = tensor(x, "f32")
    return apply(op, values.ndim, tensor(kernel), values, *(size for pair in pairs for size in _width_first(pair)))


def conv_2d(x: Operand, kernel: Operand, stride: Pair = 1, padding: Pair = 0, dilation: Pair = 1) -> Tensor:
    """Of (batch, in, height, width) with (out, in, height, width)."""
    return _conv("conv_2d", x, kernel, stride, padding, dilation)


def conv_2d_dw(x: Operand, kernel: Operand, stride: Pair = 1, padding: Pair = 0, dilation: Pair = 1) -> Tensor:
    """Of each channel by itself, with (channels, 1, height, width)."""
    return _conv("conv_2d_dw_direct", x, kernel, stride, padding, dilation)


def conv_transpose_2d(x: Operand, kernel: Operand, stride: int = 1) -> Tensor:
    """Of (batch, in, height, width) with (in, out, height, width)."""
    values = tensor(x, "f32")
    return apply("conv_transpose_2d_p0", values.ndim, tensor(kernel), values, stride)


def pool_2d(
    x: Operand, kind: Literal["max", "avg"], size: Pair, stride: Pair | None = None, padding: Pair = 0
) -> Tensor:
    steps = _width_first(size if stride is None else stride)
    return _mapped("pool_2d", x, ("max", "avg").index(kind), *_width_first(size), *steps, *_width_first(padding))


def interpolate(x: Operand, size: Pair, mode: Literal["nearest", "bilinear", "bicubic"] = "nearest") -> Tensor:
    """Resizes the last two axes."""
    values = tensor(x, "f32")
    extents = [*_width_first(size), *values._node.extents[2:]]
    return _mapped("interpolate", values, *extents, ("nearest", "bilinear", "bicubic").index(mode))


def cross_entropy_loss(logits: Operand, labels: Operand) -> Tensor:
    """The mean over rows. `labels` has rows of probabilities, or a class for each row; a negative one costs nothing."""
    given = tensor(labels)
    given = (
        tensor(given, "i32").reshape(-1) if given.type[1:].isdigit() and given.type[0] == "i" else tensor(given, "f32")
    )
    return apply("cross_entropy_loss", 0, tensor(logits, "f32"), given)
