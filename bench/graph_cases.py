"""Graphs to time through ggml's C API: single ops, and networks for vision and speech."""

import ctypes
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

TYPES = {"f32": 0, "f16": 1, "q4_0": 2, "q5_0": 6, "q8_0": 8, "q2_k": 10, "q3_k": 11, "q4_k": 12, "q5_k": 13}
TYPES |= {"q6_k": 14, "iq3_xxs": 18, "iq3_s": 21, "iq2_s": 22, "iq4_xs": 23, "bf16": 30, "mxfp4": 39}
INT32 = 26
MAX_POOL, AVERAGE_POOL = 0, 1
NEAREST, BILINEAR = 0, 1

Pointer = ctypes.c_void_p


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", ctypes.c_size_t), ("mem_buffer", Pointer), ("no_alloc", ctypes.c_bool))


class Ggml:
    """Calls by name. Python's floats go as C floats, its integers as 64 bits, and results come back as pointers."""

    def __init__(self, folder: Path) -> None:
        self.library = ctypes.CDLL(str(folder / "libggml.so"))

    def __call__(self, name: str, *arguments: Any) -> Pointer:
        function = getattr(self.library, f"ggml_{name}")
        function.restype = Pointer
        kinds: dict[type, Any] = {float: ctypes.c_float, int: ctypes.c_int64}
        return Pointer(function(*(kinds.get(type(value), lambda same: same)(value) for value in arguments)))

    def context(self) -> Pointer:
        return self("init", InitParams(16 << 20, None, True))


class Builder:
    """Its methods are ggml's, without the context."""

    def __init__(self, ggml: Ggml) -> None:
        self.ggml, self.weights, self.nodes = ggml, ggml.context(), ggml.context()
        self.tensors: list[tuple[Pointer, str, tuple[int, ...]]] = []
        self.used = self.builds = 0

    def __getattr__(self, name: str) -> Callable[..., Pointer]:
        return lambda *arguments: self.ggml(name, self.nodes, *arguments)

    def tensor(self, *shape: int, kind: str = "f32") -> Pointer:
        if self.used == len(self.tensors):
            self.tensors.append(
                (self.ggml(f"new_tensor_{len(shape)}d", self.weights, TYPES[kind], *shape), kind, shape)
            )
        self.used += 1
        return self.tensors[self.used - 1][0]

    def graph(self, case: Callable[["Builder"], Pointer]) -> Pointer:
        """A new graph each time, over the same weights."""
        self.ggml("reset", self.nodes)
        self.used, self.builds = 0, self.builds + 1
        graph = self.new_graph()
        self.ggml("build_forward_expand", graph, case(self))
        return graph

    def fill(self) -> None:
        """With small random numbers, of which a few rows are repeated."""
        for tensor, kind, shape in self.tensors:
            rows = np.random.default_rng(0).uniform(-0.05, 0.05, (16, max(shape[0], 256))).astype(np.float32)
            encoded = np.zeros(rows.nbytes, np.uint8)
            pointers = Pointer(rows.ctypes.data), Pointer(encoded.ctypes.data)
            size = self.ggml("quantize_chunk", TYPES[kind], *pointers, 0, *rows.shape, None).value
            data = np.resize(encoded[:size], self.ggml("nbytes", tensor).value or 0)
            self.ggml("backend_tensor_set", tensor, Pointer(data.ctypes.data), 0, data.nbytes)

    def zeros(self, *shape: int) -> Pointer:
        """As indices."""
        return self.cast(self.tensor(*shape), INT32)

    def convolved(self, x: Pointer, size: int, channels: int, filters: int, stride: int = 1) -> Pointer:
        kernel = self.tensor(size, size, channels, filters, kind="f16")
        y = self.conv_2d_direct(kernel, x, stride, stride, size // 2, size // 2, 1, 1)
        return self.add(y, self.tensor(1, 1, filters))

    def linear(self, x: Pointer, inputs: int, outputs: int) -> Pointer:
        return self.add(self.mul_mat(self.tensor(inputs, outputs, kind="f16"), x), self.tensor(outputs))

    def layer_norm(self, x: Pointer, width: int) -> Pointer:
        return self.add(self.mul(self.norm(x, 1e-5), self.tensor(width)), self.tensor(width))


def resnet50(g: Builder) -> Pointer:
    """On one image of 224 by 224, with batch norms folded into the convolutions."""
    x = g.pool_2d(g.relu(g.convolved(g.tensor(224, 224, 3), 7, 3, 64, 2)), MAX_POOL, 3, 3, 2, 2, 1.0, 1.0)
    channels = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = g.relu(g.convolved(g.relu(g.convolved(x, 1, channels, width)), 3, width, width, stride))
            shortcut = x if block else g.convolved(x, 1, channels, 4 * width, stride)
            x, channels = g.relu(g.add(g.convolved(y, 1, width, 4 * width), shortcut)), 4 * width
    return g.linear(g.reshape_1d(g.pool_2d(x, AVERAGE_POOL, 7, 7, 7, 7, 0.0, 0.0), channels), channels, 1000)


def vae_decoder(g: Builder) -> Pointer:
    """Stable Diffusion's, with one residual block at each scale, from 16 by 16 to 128 by 128."""

    def normed(x: Pointer, channels: int) -> Pointer:
        return g.silu(g.add(g.mul(g.group_norm(x, 32, 1e-6), g.tensor(1, 1, channels)), g.tensor(1, 1, channels)))

    x = g.convolved(g.tensor(16, 16, 4), 3, 4, 512)
    for before, after in itertools.pairwise((512, 512, 512, 256, 128)):
        y = g.convolved(normed(g.convolved(normed(x, before), 3, before, after), after), 3, after, after)
        x = g.add(y, x if before == after else g.convolved(x, 1, before, after))
        if after > 128:
            x = g.convolved(g.upscale(x, 2, NEAREST), 3, after, after)
    return g.convolved(normed(x, 128), 3, 128, 3)


def whisper_encoder(g: Builder) -> Pointer:
    """Of the tiny model, as whisper.cpp writes it."""
    width, heads, frames = 384, 6, 1500

    def by_heads(x: Pointer) -> Pointer:
        return g.permute(g.reshape_3d(x, width // heads, heads, frames), 0, 2, 1, 3)

    x = g.tensor(2 * frames, 80)
    for channels, stride in ((80, 1), (width, 2)):
        x = g.gelu(g.add(g.conv_1d_ph(g.tensor(3, channels, width, kind="f16"), x, stride, 1), g.tensor(1, width)))
    x = g.add(g.tensor(width, frames), g.cont(g.transpose(x)))
    for _ in range(4):
        y = g.layer_norm(x, width)
        k, v = (by_heads(g.cast(g.linear(y, width, width), TYPES["f16"])) for _ in range(2))
        y = g.flash_attn_ext(by_heads(g.linear(y, width, width)), k, v, None, 0.125, 0.0, 0.0)
        x = g.add(g.linear(g.reshape_2d(y, width, frames), width, width), x)
        x = g.add(g.linear(g.gelu(g.linear(g.layer_norm(x, width), width, 4 * width)), 4 * width, width), x)
    return g.layer_norm(x, width)


def small_decoder(g: Builder) -> Pointer:
    """One token, over a cache that is longer each time that the graph is built."""
    width, heads, cells, past = 256, 4, 512, 1 + g.builds % 500
    head = width // heads
    x = g.tensor(width)
    for _ in range(6):
        y = g.layer_norm(x, width)
        q = g.reshape_3d(g.linear(y, width, width), head, 1, heads)
        k = g.view_3d(g.tensor(width, cells, kind="f16"), head, past, heads, 2 * width, 2 * head, 0)
        v = g.view_3d(g.tensor(cells, width, kind="f16"), past, head, heads, 2 * cells, 2 * cells * head, 0)
        y = g.mul_mat(v, g.soft_max(g.scale(g.mul_mat(k, q), 0.125)))
        x = g.add(g.linear(g.reshape_1d(y, width), width, width), x)
        x = g.add(g.linear(g.gelu(g.linear(g.layer_norm(x, width), width, 4 * width)), 4 * width, width), x)
    return x


def image(g: Builder) -> Pointer:
    return g.tensor(96, 96, 64)


def product(kind: str, columns: int) -> Callable[[Builder], Pointer]:
    """Few columns get weights that no cache holds."""
    rows = 65536 if columns <= 16 else 2048
    return lambda g: g.mul_mat(g.tensor(2048, rows, kind=kind), g.tensor(2048, columns))


def attention(queries: int, keys: int, sharing: int) -> Callable[[Builder], Pointer]:
    def build(g: Builder) -> Pointer:
        k, v = (g.permute(g.tensor(64, 8, keys, kind="f16"), 0, 2, 1, 3) for _ in range(2))
        return g.flash_attn_ext(g.tensor(64, queries, 8 * sharing), k, v, None, 1 / math.sqrt(64), 0.0, 0.0)

    return build


def ssm_scan(state: int, rows: int, heads: int, tokens: int) -> Callable[[Builder], Pointer]:
    def build(g: Builder) -> Pointer:
        states, x, steps = g.tensor(state, rows, heads), g.tensor(rows, heads, tokens), g.tensor(heads, tokens)
        rates = g.tensor(state if rows == 1 else 1, heads)
        b, c = (g.tensor(state, 1, tokens) for _ in range(2))
        return g.ssm_scan(states, x, steps, rates, b, c, g.zeros(1), 1)

    return build


def heads(g: Builder, count: int) -> list[Pointer]:
    return [g.tensor(64, 32, 128) for _ in range(count)]


def hadamard(g: Builder) -> Pointer:
    product = g.mul_mat(g.tensor(128, 128), g.tensor(128, 4096))
    g.ggml("mul_mat_set_hint", product, 1)
    return product


CASES: dict[str, Callable[[Builder], Pointer]] = {
    "resnet50": resnet50,
    "vae_decoder": vae_decoder,
    "whisper_encoder": whisper_encoder,
    "rebuilt small_decoder": small_decoder,
    "op conv_2d": lambda g: g.conv_2d(g.tensor(3, 3, 64, 64, kind="f16"), image(g), 1, 1, 1, 1, 1, 1),
    "op conv_2d_direct": lambda g: g.conv_2d_direct(g.tensor(3, 3, 64, 64, kind="f16"), image(g), 1, 1, 1, 1, 1, 1),
    "op conv_2d_dw_direct": lambda g: g.conv_2d_dw_direct(g.tensor(3, 3, 1, 64), image(g), 1, 1, 1, 1, 1, 1),
    "op conv_transpose_1d": lambda g: g.conv_transpose_1d(g.tensor(16, 128, 256), g.tensor(500, 256), 8, 0, 1),
    "op conv_transpose_2d": lambda g: g.conv_transpose_2d_p0(g.tensor(4, 4, 32, 64, kind="f16"), image(g), 2),
    "op im2col": lambda g: g.im2col(g.tensor(3, 3, 64, 1), image(g), 1, 1, 1, 1, 1, 1, 1, TYPES["f16"]),
    "op pool_2d max": lambda g: g.pool_2d(image(g), MAX_POOL, 3, 3, 2, 2, 1.0, 1.0),
    "op pool_2d average": lambda g: g.pool_2d(image(g), AVERAGE_POOL, 2, 2, 2, 2, 0.0, 0.0),
    "op pool_1d": lambda g: g.pool_1d(image(g), AVERAGE_POOL, 2, 2, 0),
    "op group_norm": lambda g: g.group_norm(image(g), 32, 1e-6),
    "op upscale nearest": lambda g: g.upscale(image(g), 2, NEAREST),
    "op upscale bilinear": lambda g: g.upscale(image(g), 2, BILINEAR),
    "op pad": lambda g: g.pad(image(g), 1, 1, 0, 0),
    "op pad_reflect_1d": lambda g: g.pad_reflect_1d(image(g), 3, 3),
    "op roll": lambda g: g.roll(image(g), 3, 3, 0, 0),
    "op repeat": lambda g: g.repeat(g.tensor(96, 1, 64), image(g)),
    "op permuted copy": lambda g: g.cont(g.permute(image(g), 1, 2, 0, 3)),
    "op out_prod": lambda g: g.out_prod(g.tensor(256, 256), g.tensor(256, 256)),
    "op argsort": lambda g: g.argsort(image(g), 1),
    "op top_k": lambda g: g.top_k(image(g), 8),
    "op leaky_relu": lambda g: g.leaky_relu(image(g), 0.1, 0),
    "op top_k of long rows": lambda g: g.top_k(g.cumsum(g.tensor(131072, 4)), 2048),
    "op ssm_scan of Mamba": ssm_scan(16, 1, 2048, 128),
    "op ssm_scan of Mamba-2": ssm_scan(128, 64, 32, 128),
    "op rwkv_wkv6": lambda g: g.rwkv_wkv6(*heads(g, 3), g.tensor(64, 32), *heads(g, 1), g.tensor(64 * 64 * 32)),
    "op rwkv_wkv7": lambda g: g.rwkv_wkv7(*heads(g, 6), g.tensor(64 * 64 * 32)),
    "op gated_linear_attn": lambda g: g.gated_linear_attn(*heads(g, 4), g.tensor(64 * 64 * 32), 0.125),
    "op hadamard": hadamard,
    "op add_id": lambda g: g.add_id(g.tensor(2880, 4, 64), g.tensor(2880, 32), g.zeros(4, 64)),
    "op solve_tri": lambda g: g.solve_tri(g.exp(g.tensor(64, 64, 32)), g.tensor(64, 64, 32), 1, 1, 0),
    "op add of bf16": lambda g: g.add(g.tensor(2048, 256, kind="bf16"), g.tensor(2048, 256, kind="bf16")),
    "op rms_norm of bf16": lambda g: g.rms_norm(g.tensor(2048, 256, kind="bf16"), 1e-6),
    "op tri": lambda g: g.tri(g.tensor(64, 64, 128), 3),
    "op win_part": lambda g: g.win_part(g.tensor(256, 64, 64), 14),
    "op win_unpart": lambda g: g.win_unpart(g.tensor(256, 14, 14, 25), 64, 64, 14),
    "op get_rel_pos": lambda g: g.get_rel_pos(g.tensor(64, 127, kind="f16"), 64, 64),
    "op add_rel_pos": lambda g: g.add_rel_pos(g.tensor(196, 196, 48), *(g.tensor(14, 14, 14, 48) for _ in range(2))),
    "op get_rows_back": lambda g: g.get_rows_back(g.tensor(256, 128), g.zeros(128), g.tensor(256, 16384)),
    "op transposed copy of f16": lambda g: g.cont(g.transpose(g.tensor(512, 1024, kind="f16"))),
    "op transposed copy from f16": lambda g: g.cast(g.transpose(g.tensor(512, 1024, kind="f16")), TYPES["f32"]),
    "op copy to a transposed view": lambda g: g.cpy(g.tensor(512, 1024), g.transpose(g.tensor(1024, 512, kind="f16"))),
    "op copy to q8_0": lambda g: g.cast(g.tensor(1024, 512), TYPES["q8_0"]),
    "op copy to q4_0": lambda g: g.cast(g.tensor(1024, 512), TYPES["q4_0"]),
    "op add of a transposed view": lambda g: g.add(g.tensor(512, 1024), g.transpose(g.tensor(1024, 512))),
    "op product with one row": lambda g: g.mul_mat(g.tensor(2048, 1), g.tensor(2048, 512)),
    "op product of F16 with F16": lambda g: g.mul_mat(g.tensor(576, 256, kind="f16"), g.tensor(576, 1024, kind="f16")),
    "op many small products": lambda g: g.mul_mat(g.tensor(32, 49, 256), g.tensor(32, 49, 256)),
    "op argmax": lambda g: g.argmax(g.tensor(4096, 128)),
}
for unary in ("sum", "sum_rows", "mean", "cumsum", "sqr", "sqrt", "log", "sin", "exp", "tanh", "abs", "neg", "elu"):
    CASES[f"op {unary}"] = lambda g, name=unary: getattr(g, name)(image(g))  # type: ignore[misc]
for unary in ("hardswish", "hardsigmoid", "softplus", "step", "round"):
    CASES[f"op {unary}"] = lambda g, name=unary: getattr(g, name)(image(g))  # type: ignore[misc]
for weights, batch in itertools.product(TYPES, (1, 2, 4, 8, 16, 256)):
    CASES[f"product {weights} by {batch}"] = product(weights, batch)
for tokens, depth, group in ((1, 32768, 1), (1, 32768, 4), (8, 4096, 4), (256, 1024, 4)):
    CASES[f"attention of {tokens} to {depth}, {group} heads a key"] = attention(tokens, depth, group)
