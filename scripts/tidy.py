"""Runs clang-tidy on the given files, with the compile commands of a build folder."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

# The compile commands are GCC's, and have warning options that clang does not know. Clang also finds a deprecated
# function inside std::stable_sort of GCC 12's library.
CLANG_FLAGS = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]
# Tests compile most of the C files themselves, so the build has no commands for them.
C_FLAGS = ["-std=gnu11", "-Iinclude", "-Wall", "-Wextra"]


@dataclass
class Command:
    directory: str
    file: str
    arguments: list[str]

    def take_precompiled_header(self) -> str | None:
        """Removes the options by which CMake has a header precompiled or used, and returns that header."""
        if "-Winvalid-pch" not in self.arguments:
            return None
        first = self.arguments.index("-Winvalid-pch")
        last = next(index for index, word in enumerate(self.arguments) if word.endswith("/cmake_pch.hxx"))
        header = self.arguments[last]
        del self.arguments[first : last + 1]
        return header


def precompile(clang: Path, command: Command, header: str, output: Path) -> None:
    compiler, *flags = command.arguments[: command.arguments.index("-o")]
    # Like clang-tidy, look for the standard library beside the build's compiler.
    driver = [str(clang), "-ccc-install-dir", str(Path(compiler).parent)]
    # With `-include`, clang would pick up what the build's compiler made of the header.
    source = output.with_suffix(".h")
    source.write_text(f'#include "{header}"\n')
    job = ["-fpch-instantiate-templates", "-x", "c++-header", str(source), "-o", str(output)]
    subprocess.run([*driver, *flags, *job], cwd=command.directory, check=True)


def write_commands_for_clang(build: Path, clang: Path, folder: Path, pool: Executor) -> None:
    """Precompiles the build's headers anew in `folder`, since clang cannot read what another compiler made of them."""
    commands = []
    outputs: dict[str, Path] = {}
    jobs = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *flags = shlex.split(entry["command"])
        command = Command(entry["directory"], entry["file"], [compiler, *CLANG_FLAGS, *flags])
        header = command.take_precompiled_header()
        if header:
            output = outputs.setdefault(header, folder / f"{len(outputs)}.pch")
            if command.file == f"{header}.cxx":
                jobs.append(pool.submit(precompile, clang, command, header, output))
                continue
            command.arguments[1:1] = ["-include-pch", str(output)]
        commands.append(asdict(command))
    (folder / "compile_commands.json").write_text(json.dumps(commands))
    for job in jobs:
        job.result()


def is_tidy(program: Path, commands: Path, file: str) -> bool:
    flags = ["--", *C_FLAGS] if file.endswith(".c") else ["-p", str(commands)]
    result = subprocess.run([program, "--quiet", file, *flags], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("tools", type=Path, help="the folder of clang-tidy and clang++-22")
    parser.add_argument("files", nargs="+")
    arguments = parser.parse_args()
    tools = arguments.tools.resolve()
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        folder = Path(name)
        write_commands_for_clang(arguments.build, tools / "clang++-22", folder, pool)
        results = list(pool.map(lambda file: is_tidy(tools / "clang-tidy", folder, file), arguments.files))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
