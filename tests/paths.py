"""Where the tests find the build and the oracles. `make test` installs the oracles."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TENON_BUILD_DIR", ROOT / "build"))
TENON = BUILD / "bin" / "tenon"
LIB = BUILD / "lib"

ORACLES = Path(os.environ.get("TENON_ORACLES", BUILD / "oracles"))
LLAMA = ORACLES / "llama"
WHISPER = ORACLES / "whisper"
