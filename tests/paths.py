"""Where the tests find the build and the oracles. `make test` installs the oracles."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TENON_BUILD_DIR", ROOT / "build"))
TENON = BUILD / "bin" / "tenon"
LIB = BUILD / "lib"
PYTHON_PACKAGE = BUILD / "python"

ORACLES = Path(os.environ.get("TENON_ORACLES", BUILD / "oracles"))
LLAMA = ORACLES / "llama"
PACKAGING = ORACLES / "packaging-3.11"
WHISPER = ORACLES / "whisper"
LLAMA_BINDING = ORACLES / "bindings" / "llama-cpp-python-0.3.38"
WHISPER_BINDINGS = {version: ORACLES / "bindings" / f"pywhispercpp-{version}" for version in ["1.5.0", "1.5.1"]}

# Stock ggml's libraries and headers, for the release that each of our two sonames stands for.
STOCK_LIB = {"0.12": LLAMA / "lib", "1.0": LLAMA_BINDING / "llama_cpp" / "lib"}
STOCK_INCLUDE = {"0.12": LLAMA / "include", "1.0": LLAMA_BINDING / "include"}


def soname(library, release):
    return f"lib{library}.so.{release.split('.')[0]}"
