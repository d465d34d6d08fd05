"""For each gradient rule: a ggml graph, and the same function in PyTorch. Shapes are in NumPy's order."""

import zlib
from collections.abc import Callable
from ctypes import c_int64
from dataclasses import dataclass

import numpy as np

from differential.ggml_api import TYPES


@dataclass
class Case:
    name: str
    shapes: list
    #: Takes a differential.graph.Graph and the parameters.
    ours: Callable
    #: Takes the torch module and the parameters.
    theirs: Callable
    low: float
    high: float
    tolerance: float

    def random(self, purpose):
        return np.random.default_rng(zlib.crc32(f"{self.name} {purpose}".encode()))

    def parameters(self):
        return [self.random(i).uniform(self.low, self.high, shape).astype("f4") for i, shape in enumerate(self.shapes)]

    def weights(self, count):
        """The loss is the sum of the result's elements times these."""
        return self.random("loss").uniform(-1, 1, count).astype("f4")


CASES = {}


def case(name, shapes, ours, theirs, low=-1.0, high=1.0, tolerance=2e-5):
    CASES[name] = Case(name, shapes, ours, theirs, low, high, tolerance)


def functional(t):
    return t.nn.functional


rng = np.random.default_rng(0)

# Functions of each element.
for name, function in {
    **{
        name: lambda t, name=name: getattr(t, name)
        for name in ["abs", "neg", "tanh", "sigmoid", "exp", "expm1", "sin", "cos", "floor", "round"]
    },
    **{
        name: lambda t, name=name: getattr(functional(t), name)
        for name in ["relu", "elu", "silu", "softplus", "hardswish", "hardsigmoid"]
    },
    "sgn": lambda t: t.sign,
    "sqr": lambda t: t.square,
    "gelu_erf": lambda t: functional(t).gelu,
    "gelu": lambda t: lambda x: functional(t).gelu(x, approximate="tanh"),
    "gelu_quick": lambda t: lambda x: x * t.sigmoid(1.702 * x),
}.items():
    case(name, [(3, 5, 37)], lambda g, x, name=name: getattr(g, name)(x), lambda t, x, f=function: f(t)(x), -5, 5)
for name in ["sqrt", "log"]:
    case(name, [(5, 37)], lambda g, x, n=name: getattr(g, n)(x), lambda t, x, n=name: getattr(t, n)(x), 0.1, 5)
case("leaky_relu", [(5, 37)], lambda g, x: g.leaky_relu(x, 0.1, False), lambda t, x: functional(t).leaky_relu(x, 0.1))
case(
    "xielu",
    [(5, 37)],
    lambda g, x: g.xielu(x, 0, 0, 0.5, -0.25),
    lambda t, x: x / 2 + t.where(x > 0, np.log(2) * x * x, (0.5 + np.log(2)) * (x.clamp(max=-0.25).expm1() - x)),
)
case("scale_bias", [(5, 37)], lambda g, x: g.scale_bias(x, 3, 2), lambda t, x: 3 * x + 2)
case("clamp", [(5, 37)], lambda g, x: g.clamp(x, -0.5, 0.25), lambda t, x: x.clamp(-0.5, 0.25))

for name in ["add", "sub", "mul", "div"]:
    for part in [(2, 4, 6, 600), (1, 1, 1, 600), (2, 4, 6, 1), (1, 2, 3, 20)]:
        case(
            f"{name} {part}",
            [(2, 4, 6, 600), part],
            lambda g, a, b, name=name: getattr(g, name)(a, b),
            lambda t, a, b, name=name: getattr(t, name)(a, b.repeat(*np.floor_divide(a.shape, b.shape))),
            0.5,
            2,
        )
case("used thrice", [(5, 7)], lambda g, x: g.add(g.mul(x, x), g.sin(x)), lambda t, x: x * x + x.sin())

GATES = {
    "reglu": lambda t: functional(t).relu,
    "swiglu": lambda t: functional(t).silu,
    "geglu": lambda t: lambda x: functional(t).gelu(x, approximate="tanh"),
    "geglu_erf": lambda t: functional(t).gelu,
    "geglu_quick": lambda t: lambda x: x * t.sigmoid(1.702 * x),
}
for name, gate in GATES.items():
    case(
        f"{name}_split",
        [(3, 37)] * 2,
        lambda g, a, b, n=name: getattr(g, f"{n}_split")(a, b),
        lambda t, a, b, f=gate: f(t)(a) * b,
        -3,
        3,
    )
case("swiglu", [(3, 40)], lambda g, x: g.swiglu(x), lambda t, x: functional(t).silu(x[:, :20]) * x[:, 20:])
case(
    "swiglu_swapped",
    [(3, 40)],
    lambda g, x: g.swiglu_swapped(x),
    lambda t, x: functional(t).silu(x[:, 20:]) * x[:, :20],
)
case(
    "swiglu_oai",
    [(3, 37)] * 2,
    lambda g, a, b: g.swiglu_oai(a, b, 1.7, 2),
    lambda t, a, b: a.clamp(max=2) * t.sigmoid(1.7 * a.clamp(max=2)) * (b.clamp(-2, 2) + 1),
    -3,
    3,
)

# Norms and sums.
case("norm", [(2, 5, 70)], lambda g, x: g.norm(x, 0.01), lambda t, x: functional(t).layer_norm(x, [70], eps=0.01), 1, 2)
case("rms_norm", [(2, 5, 70)], lambda g, x: g.rms_norm(x, 0.01), lambda t, x: functional(t).rms_norm(x, [70], eps=0.01))
case("l2_norm", [(9, 4)], lambda g, x: g.l2_norm(x, 1.1), lambda t, x: functional(t).normalize(x, eps=1.1))
case(
    "group_norm",
    [(2, 6, 3, 5)],
    lambda g, x: g.group_norm(x, 3, 0.01),
    lambda t, x: functional(t).group_norm(x, 3, eps=0.01),
)
case(
    "group_norm with a short group",
    [(2, 5, 3, 5)],
    lambda g, x: g.group_norm(x, 2, 0.01),
    lambda t, x: t.cat([functional(t).group_norm(part, 1, eps=0.01) for part in x.split(3, 1)], 1),
)
case("sum", [(3, 5, 7)], lambda g, x: g.sum(x), lambda t, x: x.sum())
case("sum_rows", [(3, 5, 7)], lambda g, x: g.sum_rows(x), lambda t, x: x.sum(-1))
case("mean", [(3, 5, 7)], lambda g, x: g.mean(x), lambda t, x: x.mean(-1))
case("cumsum", [(3, 5, 7)], lambda g, x: g.cumsum(x), lambda t, x: x.cumsum(-1))

LABELS = rng.uniform(0, 1, (6, 2100)) * (rng.uniform(0, 1, (6, 2100)) < 0.01)
CLASSES = np.array([5, -1, 2099, 0, 5, -100])
case(
    "cross entropy with labels of any sum",
    [(6, 2100)],
    lambda g, x: g.cross_entropy_loss(x, g.tensor(LABELS)),
    lambda t, x: functional(t).cross_entropy(x, t.tensor(LABELS)),
    -8,
    8,
)
case(
    "cross entropy with classes",
    [(6, 2100)],
    lambda g, x: g.cross_entropy_loss(x, g.tensor(CLASSES, "i32")),
    lambda t, x: functional(t).cross_entropy(x, t.tensor(CLASSES).clamp(min=-1), ignore_index=-1, reduction="sum") / 6,
    -8,
    8,
)

# Views and moves.
case("permute", [(2, 3, 4, 5)], lambda g, x: g.permute(x, 1, 2, 0, 3), lambda t, x: x.permute(0, 2, 3, 1))
case("transpose", [(3, 4, 5)], lambda g, x: g.cont_1d(g.transpose(x), 60), lambda t, x: x.transpose(1, 2))
case("reshape", [(6, 10)], lambda g, x: g.sum_rows(g.reshape_2d(x, 4, 15)), lambda t, x: x.reshape(15, 4).sum(1))
case(
    "overlapping views",
    [(6, 10)],
    lambda g, x: g.mul(g.mul(g.view_2d(x, 7, 5, 40, 44), g.view_2d(x, 7, 5, 40, 0)), g.sum(x)),
    lambda t, x: x[1:, 1:8] * x[:5, :7] * x.sum(),
)
case(
    "a view of a strided view",
    [(6, 10)],
    lambda g, x: g.view_2d(g.view_2d(x, 7, 5, 40, 44), 3, 2, 80, 48),
    lambda t, x: x[2:5:2, 3:6],
)
case(
    "in place",
    [(6, 10), (10,)],
    lambda g, x, b: g.sqr(g.scale_inplace(g.add_inplace(g.sin(x), b), 3)),
    lambda t, x, b: (3 * (x.sin() + b)) ** 2,
)
case("cast", [(6, 10)], lambda g, x: g.cast(g.cast(x, TYPES["f16"]), TYPES["f32"]), lambda t, x: x)
case("repeat", [(2, 3)], lambda g, x: g.repeat_4d(x, 6, 6, 2, 1), lambda t, x: x.repeat(2, 3, 2))
for axis in range(3):
    case(
        f"concat {axis}",
        [(2, 3, 4)] * 2,
        lambda g, a, b, i=axis: g.concat(a, g.sqr(b), i),
        lambda t, a, b, i=axis: t.cat([a, b * b], 2 - i),
    )
case(
    "pad", [(3, 4)], lambda g, x: g.pad_ext(x, 1, 2, 0, 3, 0, 0, 0, 0), lambda t, x: functional(t).pad(x, (1, 2, 0, 3))
)
case("roll", [(3, 4)], lambda g, x: g.roll(x, 1, -1, 0, 0), lambda t, x: x.roll((-1, 1), (0, 1)))
case(
    "acc",
    [(4, 6), (2, 3)],
    lambda g, a, b: g.acc(a, b, 24, 96, 96, 28),
    lambda t, a, b: a + functional(t).pad(b, (1, 2, 1, 1)),
)
case(
    "set",
    [(4, 6), (2, 3)],
    lambda g, a, b: g.set_2d(a, b, 24, 28),
    lambda t, a, b: t.where(functional(t).pad(b, (1, 2, 1, 1)) == 0, a, functional(t).pad(b, (1, 2, 1, 1))),
)
ROWS = np.array([[4, 0, 4, 2], [1, 1, 1, 3]])
case(
    "get_rows",
    [(2, 5, 7)],
    lambda g, x: g.get_rows(x, g.tensor(ROWS, "i32")),
    lambda t, x: x[[[0], [1]], ROWS.tolist()],
)
case(
    "add_id",
    [(2, 4, 7), (5, 7)],
    lambda g, x, b: g.add_id(x, b, g.tensor(ROWS, "i32")),
    lambda t, x, b: x + b[t.tensor(ROWS)],
)
case("diag", [(2, 1, 5)], lambda g, x: g.diag(x), lambda t, x: t.diag_embed(x[:, 0]))
case("tri", [(5, 5)], lambda g, x: g.tri(x, 3), lambda t, x: x.tril(-1))
case(
    "diag_mask_inf",
    [(5, 7)],
    lambda g, x: g.soft_max(g.diag_mask_inf(x, 2)),
    lambda t, x: (x + t.full((5, 7), -t.inf).triu(3)).softmax(-1),
)


# Products.
def for_each_served(weights, x):
    return weights.repeat_interleave(x.shape[0] // weights.shape[0], 0).repeat_interleave(
        x.shape[1] // weights.shape[1], 1
    )


for shapes in [
    [(1, 1, 70, 33), (1, 1, 1, 33)],
    [(1, 1, 610, 200), (1, 1, 401, 200)],
    [(1, 1, 7, 9), (2, 3, 5, 9)],
    [(2, 2, 7, 9), (4, 6, 5, 9)],
]:
    case(f"mul_mat {shapes}", shapes, lambda g, w, x: g.mul_mat(w, x), lambda t, w, x: x @ for_each_served(w, x).mT)
case(
    "mul_mat of transposes",
    [(9, 7), (9, 5)],
    lambda g, w, x: g.mul_mat(g.transpose(w), g.transpose(x)),
    lambda t, w, x: x.T @ w,
)
case(
    "out_prod",
    [(1, 2, 9, 7), (2, 4, 9, 5)],
    lambda g, a, b: g.out_prod(a, b),
    lambda t, a, b: b.mT @ for_each_served(a, b),
)

# Every type holds these exactly, or nearly.
SIGNS = rng.choice([-0.5, 0.5], (3, 40, 256))
for kind, tolerance in {"f16": 2e-5, "bf16": 2e-5, "q8_0": 1e-3, "q4_k": 5e-3, "q6_k": 5e-2}.items():
    case(
        f"through {kind} weights",
        [(9, 256)],
        lambda g, x, k=kind: g.mul_mat(g.tensor(SIGNS[0], k), x),
        lambda t, x: x @ t.tensor(SIGNS[0]).T,
        tolerance=tolerance,
    )

EXPERTS = rng.random((450, 3)).argsort()[:, :2]
for slots in [1, 2]:
    case(
        f"mul_mat_id with {slots} rows a token",
        [(3, 11, 70), (450, slots, 70)],
        lambda g, w, x: g.mul_mat_id(w, x, g.tensor(EXPERTS, "i32")),
        lambda t, w, x: (w[t.tensor(EXPERTS)] @ x[..., None])[..., 0],
    )
case(
    "through quantised experts",
    [(9, 1, 256)],
    lambda g, x: g.mul_mat_id(g.tensor(SIGNS, "q8_0"), x, g.tensor(EXPERTS[:9], "i32")),
    lambda t, x: (t.tensor(SIGNS[EXPERTS[:9]]) @ x[..., None])[..., 0],
    tolerance=1e-3,
)


# Attention.
def turned(t, x, first, second):
    angles = t.arange(x.shape[0])[:, None, None] * 100 ** (-t.arange(4, dtype=x.dtype) / 4)
    y = x.clone()
    y[..., first] = x[..., first] * angles.cos() - x[..., second] * angles.sin()
    y[..., second] = x[..., first] * angles.sin() + x[..., second] * angles.cos()
    return y


for mode, pairs in {0: (slice(0, 8, 2), slice(1, 8, 2)), 2: (slice(0, 4), slice(4, 8))}.items():
    case(
        f"rope {mode}",
        [(5, 3, 12)],
        lambda g, x, mode=mode: g.rope_ext(x, g.tensor(np.arange(5), "i32"), None, 8, mode, 0, 100, 1, 0, 1, 0, 0),
        lambda t, x, pairs=pairs: turned(t, x, *pairs),
    )


def with_sinks(t, scores, sinks):
    return t.cat([scores, sinks[:, None, None].expand(*scores.shape[:-1], 1)], -1).softmax(-1)[..., :-1]


def soft_max_with_sinks(g, x, mask, sinks):
    result = g.soft_max_ext(x, mask, 0.7, 0)
    g.soft_max_add_sinks(result, sinks)
    return result


case(
    "soft_max",
    [(2, 3, 5, 37), (8, 37), (3,)],
    soft_max_with_sinks,
    lambda t, x, mask, sinks: with_sinks(t, 0.7 * x + mask[:5], sinks),
)


def attention(name, queries, keys, lengths, mask=None, max_bias=0.0, softcap=0.0, sinks=False, kind="f32"):
    def ours(g, q, k, v, *sink):
        k, v = (g.cast(each, TYPES[kind]) for each in (k, v))
        result = g.flash_attn_ext(
            g.permute(q, 0, 2, 1, 3), k, v, None if mask is None else g.tensor(mask, "f16"), 0.3, max_bias, softcap
        )
        if sinks:
            g.flash_attn_ext_add_sinks(result, *sink)
        return result

    def theirs(t, q, k, v, *sink):
        q = q.transpose(1, 2)
        scores = 0.3 * q @ for_each_served(k, q).mT
        if softcap:
            scores = softcap * (scores / softcap).tanh()
        if mask is not None:
            scores = scores + t.tensor(mask) * 2 ** (-max_bias * t.arange(1, 5) / 4)[:, None, None]
        weights = with_sinks(t, scores, *sink) if sinks else scores.softmax(-1)
        return (weights @ for_each_served(v, q)).transpose(1, 2)

    shapes = [(2, queries, 4, lengths[0]), (2, 2, keys, lengths[0]), (2, 2, keys, lengths[1]), *[(4,)] * sinks]
    case(f"flash_attn_ext {name}", shapes, ours, theirs, tolerance=2e-5 if kind == "f32" else 1e-3)


DISTANCES = np.arange(150)[:, None] + 70 - np.arange(220)
attention("without a mask", 5, 9, (16, 24))
attention("causal", 150, 220, (64, 64), np.where(DISTANCES >= 0, 0.0, -np.inf))
attention(
    "in a window, with ALiBi", 150, 220, (40, 24), np.where((DISTANCES >= 0) & (DISTANCES < 30), -DISTANCES, -np.inf), 8
)
attention("over f16", 9, 220, (32, 32), np.where(DISTANCES[:9] >= 0, 0.0, -np.inf), kind="f16")
attention("capped", 5, 220, (16, 16), np.where(DISTANCES[:5] >= 0, 0.0, -np.inf), softcap=0.5)
attention("with sinks", 5, 9, (16, 16), sinks=True)

# Convolutions.
case(
    "conv_1d",
    [(5, 3, 4), (2, 3, 21)],
    lambda g, k, x: g.conv_1d(k, x, 2, 3, 2),
    lambda t, k, x: functional(t).conv1d(x, k, None, 2, 3, 2),
)
for name in ["conv_2d", "conv_2d_direct"]:
    case(
        name,
        [(5, 3, 2, 4), (2, 3, 9, 14)],
        lambda g, k, x, name=name: getattr(g, name)(k, x, 2, 1, 1, 2, 1, 3),
        lambda t, k, x: functional(t).conv2d(x, k, None, (1, 2), (2, 1), (3, 1)),
    )
case(
    "conv_2d_dw",
    [(3, 1, 2, 4), (2, 3, 9, 14)],
    lambda g, k, x: g.conv_2d_dw_direct(k, x, 2, 1, 1, 2, 1, 1),
    lambda t, k, x: functional(t).conv2d(x, k, None, (1, 2), (2, 1), groups=3),
)
case(
    "conv_3d",
    [(6, 2, 3, 2), (4, 5, 6, 7)],
    lambda g, k, x: g.conv_3d_direct(k, x, 2, 1, 2, 1, 0, 1, 1, 1, 1, 2, 2, 3),
    lambda t, k, x: functional(t).conv3d(
        x.reshape(2, 2, 5, 6, 7), k.reshape(3, 2, 2, 3, 2), None, (2, 1, 2), (1, 0, 1)
    ),
)
case(
    "conv_transpose_1d",
    [(3, 5, 4), (3, 9)],
    lambda g, k, x: g.conv_transpose_1d(k, x, 2, 0, 1),
    lambda t, k, x: functional(t).conv_transpose1d(x, k, None, 2),
)
case(
    "conv_transpose_2d",
    [(3, 5, 2, 4), (2, 3, 4, 6)],
    lambda g, k, x: g.conv_transpose_2d_p0(k, x, 2),
    lambda t, k, x: functional(t).conv_transpose2d(x, k, None, 2),
)
case(
    "im2col",
    [(5, 3, 4), (2, 3, 21)],
    lambda g, k, x: g.mul_mat(g.reshape_2d(k, 12, 5), g.im2col(k, x, 2, 0, 3, 0, 2, 0, False, TYPES["f32"])),
    lambda t, k, x: functional(t).conv1d(x, k, None, 2, 3, 2).mT,
)
for number, name in enumerate(["max", "avg"]):
    case(
        f"pool_2d {name}",
        [(2, 3, 9, 8)],
        lambda g, x, n=number: g.pool_2d(x, n, 3, 2, 2, 1, 1, 1),
        lambda t, x, n=name: getattr(functional(t), f"{n}_pool2d")(x, (2, 3), (1, 2), 1),
    )
case(
    "pool_1d",
    [(3, 9)],
    lambda g, x: g.pool_1d(x, 1, 3, 2, 1),
    lambda t, x: functional(t).avg_pool1d(x, 3, 2, 1, count_include_pad=False),
)
case(
    "ssm_conv",
    [(2, 5, 12), (5, 4)],
    lambda g, x, k: g.ssm_conv(x, k),
    lambda t, x, k: functional(t).conv1d(x, k[:, None], groups=5).mT,
)

STATE = rng.uniform(-1, 1, (2, 4, 20, 20))


def delta_rule(t, q, k, v, gate, beta):
    state, outputs = t.tensor(STATE), []
    for token in range(v.shape[1]):
        query, key = (each[:, token].repeat(1, 2, 1)[..., None] for each in (q, k))
        state = state * gate[:, token, :, None].exp()
        state = state + beta[:, token, :, None] * (v[:, token, ..., None] - state @ key) * key.mT
        outputs.append(state @ query / 20**0.5)
    return t.cat([t.stack(outputs, 1).flatten(), state.flatten()])


for gates in [1, 20]:
    case(
        f"gated_delta_net with {gates} gates",
        [(2, 7, 2, 20), (2, 7, 2, 20), (2, 7, 4, 20), (2, 7, 4, gates), (2, 7, 4, 1)],
        lambda g, *inputs: g.gated_delta_net(*inputs, g.tensor(STATE), c_int64(1)),
        delta_rule,
        -0.4,
        0.4,
    )
