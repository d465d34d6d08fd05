"""Runs clang-tidy, with the compile commands of a build folder, on those of the given files that a change touches."""

import argparse
import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import changes

# The compile commands are GCC's, and have warning options that clang does not know. Clang also finds a deprecated
# function inside std::stable_sort of GCC 12's library.
CLANG_FLAGS = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]
# Tests compile most of the C files themselves, so the build has no commands for them.
C_FLAGS = ["-std=gnu11", "-Iinclude", "-Wall", "-Wextra"]
HEADER_SUFFIXES = (".h", ".cuh")
INCLUDE_FOLDERS = ["src", "tests", "include", "."]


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


@functools.cache
def direct_includes(file: str) -> frozenset[str]:
    names = re.findall(r'^#\s*include "(.+)"', Path(file).read_text(), re.MULTILINE)
    places = (Path(folder, name) for name in names for folder in [os.path.dirname(file), *INCLUDE_FOLDERS])
    return frozenset(os.path.normpath(place) for place in places if place.is_file())


def includes(file: str) -> set[str]:
    found: set[str] = set()
    pending = [file]
    while pending:
        fresh = direct_includes(pending.pop()) - found
        found |= fresh
        pending += fresh
    return found


def sources_to_tidy(files: list[str]) -> list[str]:
    """The touched sources, and for each touched header that they leave out one that includes it, its own if it can."""
    sources = sorted(file for file in files if not file.endswith(HEADER_SUFFIXES))
    touched = changes.touched()
    if touched is None or any(Path(file).name == ".clang-tidy" for file in touched):
        return sources
    headers_of = {source: includes(source) for source in sources}
    chosen = [source for source in sources if source in touched]
    for header in sorted(touched.intersection(files).difference(sources)):
        includers = [source for source in sources if header in headers_of[source]]
        if includers and not set(includers).intersection(chosen):
            own = [source for source in includers if Path(source).stem == Path(header).stem]
            chosen.append((own or includers)[0])
    return chosen


def precompile(clang: Path, command: Command, header: str, output: Path) -> None:
    compiler, *flags = command.arguments[: command.arguments.index("-o")]
    # Like clang-tidy, look for the standard library beside the build's compiler.
    driver = [str(clang), "-ccc-install-dir", str(Path(compiler).parent)]
    # With `-include`, clang would pick up what the build's compiler made of the header.
    source = output.with_suffix(".h")
    source.write_text(f'#include "{header}"\n')
    job = ["-fpch-instantiate-templates", "-x", "c++-header", str(source), "-o", str(output)]
    subprocess.run([*driver, *flags, *job], cwd=command.directory, check=True)


def write_commands_for_clang(build: Path, sources: list[str], clang: Path, folder: Path, pool: Executor) -> None:
    """Precompiles the build's headers anew in `folder`, since clang cannot read what another compiler made of them."""
    wanted = {os.path.realpath(source) for source in sources}
    commands = []
    makers: dict[str, Command] = {}
    outputs: dict[str, Path] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *flags = shlex.split(entry["command"])
        # Clang refuses a header that was precompiled at another level, and some sources have their own.
        flags = [re.sub(r"^-O\d$", "-O2", flag) for flag in flags]
        command = Command(entry["directory"], entry["file"], [compiler, *CLANG_FLAGS, *flags])
        header = command.take_precompiled_header()
        if header and command.file == f"{header}.cxx":
            makers[header] = command
        elif os.path.realpath(command.file) in wanted:
            if header:
                output = outputs.setdefault(header, folder / f"{len(outputs)}.pch")
                command.arguments[1:1] = ["-include-pch", str(output)]
            commands.append(asdict(command))
    jobs = [pool.submit(precompile, clang, makers[header], header, output) for header, output in outputs.items()]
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
    parser.add_argument("files", nargs="+", help="sources and headers")
    arguments = parser.parse_args()
    tools = arguments.tools.resolve()
    sources = sources_to_tidy(arguments.files)
    print(f"clang-tidy: {len(sources)} files", flush=True)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        folder = Path(name)
        write_commands_for_clang(arguments.build, sources, tools / "clang++-22", folder, pool)
        results = list(pool.map(lambda file: is_tidy(tools / "clang-tidy", folder, file), sources))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
