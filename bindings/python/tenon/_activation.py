"""Putting ggml's Python bindings on Tenon from inside the process."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from tenon.lib import native

# The modules that load a ggml, and the names under which pip knows them.
BINDINGS = {
    "llama_cpp": "llama_cpp_python",
    "_pywhispercpp": "pywhispercpp",
    "ggml": "ggml_python",
    "stable_diffusion_cpp": "stable_diffusion_cpp_python",
}


def libraries_in(folder: Path, pattern: str = "*.so*") -> list[bytes]:
    return [os.fsencode(path) for path in sorted(folder.glob(pattern)) if path.is_file()]


def stand_in_for(name: str, origin: Path) -> None:
    is_package = origin.stem == "__init__"
    site = origin.parents[1] if is_package else origin.parent
    own = libraries_in(origin.with_name("lib")) if is_package else [os.fsencode(origin)]
    if name == "llama_cpp" and "LLAMA_CPP_LIB_PATH" in os.environ:
        own = libraries_in(Path(os.environ["LLAMA_CPP_LIB_PATH"]))
    if native.stand_in_for(name, own + libraries_in(site / f"{BINDINGS[name]}.libs")):
        return
    # A build from source leaves its libraries beside the package, and conda has them in the prefix.
    for folder in (site, site / "lib", Path(sys.prefix, "lib")):
        if native.stand_in_for(name, libraries_in(folder, "libggml*.so*")):
            return
    raise native.Error(f"cannot find the ggml of {origin}. Run Python under tenon exec")


class Watcher:
    """An import hook that finds nothing itself. It acts just before a binding is loaded."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in BINDINGS:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.origin is not None:
            try:
                stand_in_for(name, Path(os.path.abspath(spec.origin)))
            except native.Error as error:
                raise ImportError(str(error), name=name) from None
        return spec


WATCHER = Watcher()


def activate() -> None:
    """Runs llama-cpp-python, pywhispercpp, ggml-python and stable-diffusion-cpp-python on Tenon, in this process.

    Call it before importing them; otherwise it raises `tenon.Error`. Importing a build that Tenon does not serve then
    raises `ImportError`, with the version that works.
    """
    if WATCHER in sys.meta_path or "libtenon-exec.so" in os.environ.get("LD_AUDIT", ""):
        return
    for name in BINDINGS:
        if getattr(sys.modules.get(name), "__file__", None) is not None:
            raise native.Error(
                f"tenon.activate() came too late: {name.lstrip('_')} is already imported, and runs on its own ggml. "
                "Restart Python, or the notebook's kernel, and call it before that import."
            )
    sys.meta_path.insert(0, WATCHER)
