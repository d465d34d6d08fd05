"""Gradients, optimisers and data sets."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tenon._graph import Graph
from tenon._tensor import Operand, Tensor, build, placeholder, tensor
from tenon.lib import native

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def gradients(loss: Tensor, parameters: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Of a loss with one element, with respect to placeholders. Make them the outputs of a `Graph`."""
    if math.prod(loss.shape) != 1 or loss.type != "f32":
        raise native.Error(f"a loss is one f32 number, and not {loss.type} of the shape {loss.shape}")
    if not all(each._node.is_placeholder and each.type == "f32" for each in parameters):
        raise native.Error("gradients are taken with respect to f32 placeholders")
    nodes = native.gradients(loss._node, [each._node for each in parameters])
    return tuple(
        build("fill", each.ndim, each, 0) if node is None else Tensor(node, each.ndim)
        for each, node in zip(parameters, nodes, strict=True)
    )


@dataclass
class SGD:
    """Plain gradient descent. Its fields may be changed between steps."""

    rate: float = 1e-3
    weight_decay: float = 0.0


@dataclass
class AdamW:
    """As PyTorch's, but without weight decay by default. Its fields may be changed between steps."""

    rate: float = 1e-3
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8


class Dataset:
    """Arrays with a point for each place along their first axis."""

    def __init__(self, *arrays: ArrayLike) -> None:
        import numpy as np

        self.arrays: list[NDArray[Any]] = [np.atleast_1d(array) for array in arrays]
        if len({len(array) for array in self.arrays}) != 1:
            raise native.Error(f"a data set's arrays must be equally long, and not {[len(a) for a in self.arrays]}")

    def __len__(self) -> int:
        return len(self.arrays[0])

    def split(self, share: float, seed: int = 0) -> tuple[Dataset, Dataset]:
        """The rest, and a random share of the points."""
        if not 0 <= share <= 1:
            raise native.Error(f"a share is from 0 to 1, not {share}")
        order = self._order(seed)
        count = round(share * len(self))
        return Dataset(*self._take(order[count:])), Dataset(*self._take(order[:count]))

    def batches(self, size: int, seed: int | None = None) -> Iterator[list[NDArray[Any]]]:
        """In order, or with a seed shuffled. The last may be short."""
        if size < 1:
            raise native.Error(f"a batch cannot have {size} points")
        order = self._order(seed)
        return (self._take(order[first : first + size]) for first in range(0, len(self), size))

    def _order(self, seed: int | None) -> NDArray[Any]:
        import numpy as np

        return np.arange(len(self)) if seed is None else np.random.default_rng(seed).permutation(len(self))

    def _take(self, indices: NDArray[Any]) -> list[NDArray[Any]]:
        return [array[indices] for array in self.arrays]


@dataclass(frozen=True)
class Epoch:
    """Mean losses, in which each batch counts by its size."""

    loss: float
    held_out_loss: float | None


class Trainer:
    """Lowers `loss(*parameters, *batch)` by changing the parameters in place.

    The function is called with placeholders, once for each shape of batch. A parameter is a contiguous, writable
    float32 array or tensor.
    """

    def __init__(
        self,
        loss: Callable[..., Tensor],
        parameters: Sequence[Operand],
        optimizer: AdamW | SGD | None = None,
        *,
        device: str = "CPU",
        threads: int | None = None,
    ) -> None:
        import numpy as np

        for index, each in enumerate(parameters):
            array = each.numpy() if isinstance(each, Tensor) and each.type == "f32" else each
            if not (isinstance(array, np.ndarray) and array.dtype == np.float32 and array.flags.carray):
                raise native.Error(f"parameter {index} must be a contiguous, writable float32 array")
        self.optimizer = optimizer or AdamW()
        self.steps = 0
        self._loss = loss
        self._parameters = [tensor(each) for each in parameters]
        self._moments: list[list[Tensor]] = []
        self._device = device
        self._threads = threads
        self._graphs: dict[object, Graph[tuple[Tensor, ...]]] = {}

    def evaluate(self, *batch: Operand) -> float:
        return float(self._compute(batch, with_gradients=False)[0])

    def step(self, *batch: Operand) -> float:
        """Returns the loss from before the step. If that is not finite, it raises `Error` and changes nothing."""
        loss, *slopes = self._compute(batch, with_gradients=True)
        if not math.isfinite(float(loss)):
            raise native.Error(f"the loss at step {self.steps + 1} is {float(loss)}")
        self.steps += 1
        self._update(slopes)
        return float(loss)

    def fit(
        self, data: Dataset, epochs: int = 1, batch_size: int = 32, held_out: Dataset | None = None, seed: int = 0
    ) -> list[Epoch]:
        """Shuffles for each epoch."""

        def mean(compute: Callable[..., float], points: Dataset, order: int | None) -> float:
            return sum(compute(*batch) * len(batch[0]) / len(points) for batch in points.batches(batch_size, order))

        return [
            Epoch(mean(self.step, data, seed + self.steps), mean(self.evaluate, held_out, None) if held_out else None)
            for _ in range(epochs)
        ]

    def _compute(self, batch: Sequence[Operand], *, with_gradients: bool) -> tuple[Tensor, ...]:
        values = [*self._parameters, *map(tensor, batch)]
        key = (with_gradients, *((each.shape, each.type) for each in values))
        if key not in self._graphs:
            inputs = [placeholder(each.shape, each.type) for each in values]
            loss = self._loss(*inputs)
            slopes = gradients(loss, inputs[: len(self._parameters)]) if with_gradients else ()
            self._graphs[key] = Graph(inputs, [loss, *slopes], device=self._device, threads=self._threads)
        return self._graphs[key](*values)

    def _update(self, slopes: Sequence[Tensor]) -> None:
        import numpy as np

        rule = self.optimizer
        if isinstance(rule, SGD):
            settings = tensor([rule.rate, rule.weight_decay], "f32")
            for parameter, slope in zip(self._parameters, slopes, strict=True):
                build("opt_step_sgd", 0, parameter, slope, settings)
            return
        if not self._moments:
            self._moments = [[tensor(np.zeros(each.shape, "f4")) for _ in rule.betas] for each in self._parameters]
        corrections = [1 / (1 - beta**self.steps) for beta in rule.betas]
        settings = tensor([rule.rate, *rule.betas, rule.epsilon, rule.weight_decay, *corrections], "f32")
        for parameter, slope, moments in zip(self._parameters, slopes, self._moments, strict=True):
            build("opt_step_adamw", 0, parameter, slope, *moments, settings)
