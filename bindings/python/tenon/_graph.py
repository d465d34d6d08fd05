"""Graphs, which are compiled as a whole."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from typing import Any, Generic, TypeVar, overload

from tenon._maps import MemoryMap
from tenon._tensor import Operand, Tensor, tensor
from tenon.lib import native

Result = TypeVar("Result", Tensor, tuple[Tensor, ...])


class Graph(Generic[Result]):
    """A function from placeholders to the tensors that were made of them.

    Its ops are fused and its intermediates share one buffer. Tensors with data that it uses, such as weights, are read
    where they lie at each call. Calls from several threads take turns.
    """

    @overload
    def __init__(
        self: Graph[Tensor],
        inputs: Tensor | Sequence[Tensor],
        outputs: Tensor,
        *,
        device: str = ...,
        threads: int | None = ...,
    ) -> None: ...

    @overload
    def __init__(
        self: Graph[tuple[Tensor, ...]],
        inputs: Tensor | Sequence[Tensor],
        outputs: Sequence[Tensor],
        *,
        device: str = ...,
        threads: int | None = ...,
    ) -> None: ...

    def __init__(
        self,
        inputs: Tensor | Sequence[Tensor],
        outputs: Tensor | Sequence[Tensor],
        *,
        device: str = "CPU",
        threads: int | None = None,
    ) -> None:
        self._inputs = [inputs] if isinstance(inputs, Tensor) else list(inputs)
        self._outputs = [outputs] if isinstance(outputs, Tensor) else list(outputs)
        self._is_single = isinstance(outputs, Tensor)
        if len({id(each._node) for each in self._inputs if each._node.is_placeholder}) < len(self._inputs):
            raise native.Error("a graph's inputs must be placeholders, each given once")
        self._evaluator = native.Evaluator(device, threads or 0)

    def __call__(self, *values: Operand) -> Result:
        """Computes the outputs, in memory of their own."""
        if len(values) != len(self._inputs):
            raise native.Error(f"the graph has {len(self._inputs)} inputs, and was given {len(values)}")
        given = []
        for wanted, value in zip(self._inputs, values, strict=True):
            data = tensor(value, wanted.type)
            if data.shape != wanted.shape:
                raise native.Error(f"'{wanted.name}' has the shape {wanted.shape}, and was given {data.shape}")
            given.append(data.contiguous()._node)
        nodes = self._evaluator.compute(*self._ends(), given)
        results: Any = tuple(Tensor(node, output.ndim) for node, output in zip(nodes, self._outputs, strict=True))
        result: Result = results[0] if self._is_single else results
        return result

    def memory_map(self) -> MemoryMap:
        """Where its tensors lie, and when. Nothing is computed."""
        with tempfile.TemporaryDirectory() as folder:
            path = os.fsencode(os.path.join(folder, "allocs.csv"))
            self._evaluator.export_allocations(*self._ends(), path)
            return MemoryMap(native.Run([path], "graph"))

    def _ends(self) -> tuple[list[native.Node], list[native.Node]]:
        return [each._node for each in self._outputs], [each._node for each in self._inputs]
