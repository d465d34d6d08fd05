"""Lists what a ggml source tree declares that the newest release which Tenon serves does not. See docs/releases.md."""

import argparse
import ctypes
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ggml_headers import Headers

OURS = Headers(Path(__file__).resolve().parent.parent / "include")
# Our headers declare these without the last parameter, which a row of src/releases/table.h adds.
TAKE_A_COUNT = ["ggml_ssm_scan", "ggml_gated_delta_net"]


class Served:
    """What the library answers to a program of that release."""

    def __init__(self, path: Path) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))
        self.library.ggml_version.restype = self.library.ggml_op_name.restype = ctypes.c_char_p
        self.version: str = self.library.ggml_version().decode()
        self.ops = [f"GGML_OP_{self.library.ggml_op_name(n).decode()}" for n in range(OURS.constants["GGML_OP_COUNT"])]

    def block_bytes(self, type_name: str) -> int:
        return int(self.library.ggml_type_size(OURS.constants[type_name]))


def functions(theirs: Headers, _: Served) -> Iterator[str]:
    yield from (f"new: {text}" for name, text in theirs.functions.items() if name not in OURS.functions)
    shared = {name: text for name, text in theirs.functions.items() if name in OURS.functions}
    for name in shared.keys() & TAKE_A_COUNT:
        shared[name], found = re.subn(r", int64_t \w+\)$", ")", shared[name])
        if not found:
            yield f"changed: {shared.pop(name)}"
    yield from (f"changed: {text}" for text in OURS.conflicts([*theirs.typedefs, *shared.values()]))


def ops(theirs: Headers, served: Served) -> Iterator[str]:
    """In the terms of a row of the table."""
    order = theirs.enums["ggml_op"][:-1]
    # The library numbers the ops that a release lacks after all that it has, and add1 is the first of those.
    known = served.ops[: served.ops.index("GGML_OP_ADD1")]
    yield from (f"new: {op}, after {before}" for before, op in zip(order, order[1:], strict=False) if op not in known)
    yield from (f"dropped: {op}" for op in known if op not in order)
    kept = zip([op for op in order if op in known], [op for op in known if op in order], strict=True)
    yield from [f"moved: {op} stands where {ours} was" for op, ours in kept if op != ours][:1]


def differences(theirs: dict[str, int], ours: dict[str, int]) -> Iterator[str]:
    for name, value in theirs.items():
        if name not in ours:
            yield f"new: {name} = {value}"
        elif value != ours[name]:
            yield f"changed: {name} = {value}, from {ours[name]}"


def types(theirs: Headers, served: Served) -> Iterator[str]:
    names = theirs.enums["ggml_type"][:-1]
    yield from differences({name: theirs.constants[name] for name in names}, OURS.constants)
    blocks_header = theirs.folder.parent / "src" / "ggml-common.h"
    if not blocks_header.exists():
        return
    blocks = {f"GGML_TYPE_{name.upper()}": name for name in re.findall(r"\} block_(\w+);", blocks_header.read_text())}
    ours = {
        f"sizeof(block_{block})": served.block_bytes(name) for name, block in blocks.items() if name in OURS.constants
    }
    yield from differences(theirs.values(list(ours), f'#define GGML_COMMON_DECL_C\n#include "{blocks_header}"'), ours)


def constants(theirs: Headers, _: Served) -> Iterator[str]:
    listed_apart = {*theirs.enums["ggml_op"], *theirs.enums["ggml_type"]}
    rest = {name: value for name, value in theirs.constants.items() if name not in listed_apart}
    return differences(rest, OURS.constants)


def layouts(theirs: Headers, _: Served) -> Iterator[str]:
    return differences(theirs.layouts, OURS.layouts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="Tenon's libggml-base for the newest release")
    parser.add_argument("tree", type=Path, help="ggml's source, or that of a program that has it in ggml/")
    arguments = parser.parse_args()
    candidates = [arguments.tree / "ggml" / "include", arguments.tree / "include"]
    folder = next((each for each in candidates if (each / "ggml.h").exists()), None)
    if folder is None:
        parser.error(f"{arguments.tree} has no include/ggml.h and no ggml/include/ggml.h")

    theirs, served = Headers(folder.resolve()), Served(arguments.library)
    try:
        report = {part.__name__: list(part(theirs, served)) for part in [functions, ops, types, constants, layouts]}
    except ValueError as error:
        parser.error(str(error))
    print(f"{folder}, against ggml {served.version} as Tenon serves it")
    for title, lines in report.items():
        print(f"\n{title.capitalize()}", *(lines or ["the same"]), sep="\n  ")
    return 0


if __name__ == "__main__":
    sys.exit(main())
