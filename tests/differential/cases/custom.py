"""Ops whose work is a function of the client's. Each part of one takes every `parts`-th row."""

import ctypes

from differential.ggml_api import TYPES, Tensor
from differential.graph import elements
from differential.registry import EXACT, case

TENSOR = ctypes.POINTER(Tensor)
SHAPE = (7, 11, 2)
USER_DATA = 5


def weighted_sum(g, arity):
    """A callback that is passed `arity` tensors; with none, it reads the node's sources."""

    def compute(out, *arguments):
        *inputs, part, parts, user_data = arguments
        inputs = inputs or [source for source in out.contents.src if source]
        terms = (elements(tensor)[:, :, part::parts] * (i + 1) for i, tensor in enumerate(inputs))
        elements(out)[:, :, part::parts] = sum(terms) + user_data

    callback = ctypes.CFUNCTYPE(None, *[TENSOR] * (1 + arity), ctypes.c_int, ctypes.c_int, ctypes.c_size_t)(compute)
    g.callbacks.append(callback)
    return callback


@case(EXACT, arity=[1, 2, 3], suffix=["", "_inplace"], tasks=[-1, 1, 2])
def map_custom(g, arity, suffix, tasks):
    inputs = [g.neg(g.random(SHAPE)) for _ in range(arity)]
    return g.abs(getattr(g, f"map_custom{arity}{suffix}")(*inputs, weighted_sum(g, arity), tasks, USER_DATA))


@case(EXACT, count=[0, 2, 8], in_place=[False, True], tasks=[-1, 1])
def custom(g, count, in_place, tasks):
    rest = (TENSOR * count)(*(g.random(SHAPE) for _ in range(count))), count, weighted_sum(g, 0), tasks, USER_DATA
    return g.custom_inplace(g.random(SHAPE), *rest) if in_place else g.custom_4d(TYPES["f16"], *SHAPE, 1, *rest)
