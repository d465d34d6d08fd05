"""The `tenon` command, which becomes the compiled one."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and a program that it starts would go on ignoring them.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # The command installs llama.cpp with this Python's rattler.
    os.environ["TENON_PYTHON"] = sys.executable
    os.execv(Path(__file__).with_name("bin") / "tenon", ["tenon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
