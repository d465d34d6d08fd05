"""Checks that each folder of src/ includes only the layers below it, as drawn in docs/architecture.md."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = "include"

# A layer may also include whatever these may.
ARROWS: dict[str, set[str]] = {
    "base": set(),
    "types": {"base"},
    "gguf": {"types"},
    "ir": {"types"},
    "memplan": {"base"},
    "device": {"ir"},
    "compile": {"device", "memplan"},
    "backends/reference": {"device"},
    "backends/cpu": {"device", "backends/reference"},
    "backends/cuda": {"device"},
    "backends/mpi": {"device"},
    "backends/hexagon": {"device"},
    "backends/vulkan": {"device"},
    "runtime": {"compile"},
    "releases": {PUBLIC},
    "abi": {"runtime", "gguf", "releases"},
    "exec": {"base", "releases"},
    "memmap": {"base"},
    "models": {"base", PUBLIC},
    "cli": {"models", "exec", "memmap"},
    PUBLIC: set(),
}
# The one file that knows which back ends exist.
REGISTRY = "runtime/registry.cpp"


def layer_of(path: str) -> str:
    parts = path.split("/")
    return "/".join(parts[:2]) if parts[0] == "backends" else parts[0]


def reachable(layer: str) -> set[str]:
    return {layer}.union(*(reachable(below) for below in ARROWS[layer]))


def violations(root: Path) -> list[str]:
    sources = root / "src"
    found = []
    for path in sorted(path for suffix in ("h", "cpp", "cuh", "cu") for path in sources.rglob(f"*.{suffix}")):
        name = path.relative_to(sources).as_posix()
        if layer_of(name) not in ARROWS:
            found.append(f"src/{name}: its folder is in no layer")
            continue
        allowed = reachable(layer_of(name))
        for header in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.MULTILINE):
            if (root / PUBLIC / header).is_file():
                target = PUBLIC
            elif (sources / header).is_file() or header.startswith(".."):
                target = layer_of(header)
            else:
                continue
            if target not in allowed and not (name == REGISTRY and target.startswith("backends/")):
                found.append(f"src/{name}: {layer_of(name)} may not include {header}")
    return found


if __name__ == "__main__":
    problems = violations(ROOT)
    print("\n".join(problems) or "Every include follows the layers.")
    sys.exit(1 if problems else 0)
