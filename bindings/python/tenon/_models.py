"""GGUF files and language models. A MODEL is what `tenon run -m` takes."""

import os
import secrets
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tenon._tensor import Tensor
from tenon.lib import native


@dataclass(frozen=True)
class GGUFFile:
    metadata: dict[str, Any]
    tensors: dict[str, Tensor]

    def __repr__(self) -> str:
        return f"GGUFFile({len(self.metadata)} keys, {len(self.tensors)} tensors)"


def read_gguf(path: str | os.PathLike[str]) -> GGUFFile:
    """Opens a GGUF file, or all parts of a split one. The tensors are the file's own pages, and read-only."""
    metadata, tensors = native.read_gguf(os.fsencode(path))
    return GGUFFile(metadata, {name: Tensor(*stored) for name, stored in tensors.items()})


def runnable_gguf(model: str | os.PathLike[str], type: str | None) -> bytes:
    announced = set()

    def report(task: str, done: int, total: int) -> None:
        if task not in announced:
            announced.add(task)
            print(f"{task} ({total / 2**20:.1f} MiB)", file=sys.stderr, flush=True)

    return native.find_model(os.fsencode(model), type or "", report)


@dataclass(frozen=True)
class DevicePlan:
    """In bytes."""

    weights: int
    kv_cache: int
    recurrent_state: int
    compute: int

    @property
    def total(self) -> int:
        return self.weights + self.kv_cache + self.recurrent_state + self.compute


@dataclass(frozen=True)
class Plan:
    context: int
    devices: dict[str, DevicePlan]

    @property
    def total(self) -> int:
        return sum(device.total for device in self.devices.values())


def plan(
    model: str | os.PathLike[str],
    *,
    context: int | None = None,
    fit: int | None = None,
    batch: int = 512,
    cache_type: str = "f16",
    flash_attention: bool = True,
    draft_max: int = 31,
    device: str = "CPU",
    type: str | None = None,
) -> Plan:
    """The bytes that `tenon plan` gives. With `fit`, they are for the largest context within so many bytes."""
    path = runnable_gguf(model, type)
    planned, devices = native.plan(path, device, context, batch, cache_type, flash_attention, draft_max, fit)
    return Plan(planned, {name: DevicePlan(**sizes) for name, sizes in devices.items()})


class Model:
    """A language model of an architecture that `tenon run` knows. Threads may share it."""

    def __init__(self, model: str | os.PathLike[str], *, device: str = "CPU", type: str | None = None) -> None:
        self._model = native.Model(runnable_gguf(model, type), device)

    def generate(
        self,
        prompt: str,
        *,
        max_tokens: int = 128,
        temperature: float = 0.8,
        top_k: int = 40,
        top_p: float = 0.95,
        min_p: float = 0.05,
        seed: int | None = None,
        threads: int | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> str:
        """Continues plain text, with no chat template. `on_text` gets each piece as it comes."""
        pieces = []

        def write(piece: str) -> None:
            pieces.append(piece)
            if on_text is not None and piece:
                on_text(piece)

        chosen_seed = secrets.randbits(32) if seed is None else seed
        self._model.generate(prompt, max_tokens, temperature, top_k, top_p, min_p, chosen_seed, threads or 0, write)
        return "".join(pieces)
