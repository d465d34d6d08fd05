"""Tenon, a tensor runtime that replaces ggml. `activate` puts ggml's Python bindings on it."""

from tenon import ops
from tenon._activation import activate
from tenon._graph import Graph
from tenon._maps import MemoryMap, memory_map
from tenon._models import DevicePlan, GGUFFile, Model, Plan, plan, read_gguf
from tenon._tensor import Tensor, from_dlpack, placeholder, tensor
from tenon._training import SGD, AdamW, Dataset, Epoch, Trainer, gradients
from tenon.lib.native import Error, devices
from tenon.lib.native import version as __version__

__all__ = [
    "SGD",
    "AdamW",
    "Dataset",
    "DevicePlan",
    "Epoch",
    "Error",
    "GGUFFile",
    "Graph",
    "MemoryMap",
    "Model",
    "Plan",
    "Tensor",
    "Trainer",
    "__version__",
    "activate",
    "devices",
    "from_dlpack",
    "gradients",
    "memory_map",
    "ops",
    "placeholder",
    "plan",
    "read_gguf",
    "tensor",
]
