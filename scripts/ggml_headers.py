"""What a set of ggml's headers declares. The C compiler does the reading."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

NAMES = ["ggml.h", "ggml-alloc.h", "ggml-backend.h", "ggml-cpu.h", "ggml-opt.h", "gguf.h"]
INCLUDES = "".join(f'#include "{name}"\n' for name in NAMES)


def fields(body: str) -> Iterator[str]:
    """Paths to a struct's fields, such as "adamw.alpha"."""
    for inner, declarators in re.findall(r" ?(?:struct \{([^}]*)\})?([^;]*);", body):
        for name in re.findall(r"(\w+) ?(?:\[[^\]]*\] ?)*(?:,|$)", declarators):
            yield name
            yield from (f"{name}.{field}" for field in fields(inner))


@dataclass(frozen=True)
class Headers:
    folder: Path

    def compile(self, source: str, *flags: str) -> subprocess.CompletedProcess[str]:
        """`source` follows the headers, and its lines count from 1."""
        command = [os.environ.get("CC", "cc"), f"-I{self.folder}", *flags, "-xc", "-"]
        return subprocess.run(command, input=f"{INCLUDES}#line 1\n{source}", capture_output=True, text=True)

    def output(self, source: str, *flags: str) -> str:
        done = self.compile(source, *flags)
        if done.returncode != 0:
            raise ValueError(f"cannot compile with the headers in {self.folder}:\n{done.stderr}")
        return done.stdout

    def run(self, source: str, *flags: str) -> list[str]:
        """The lines that a program prints."""
        with tempfile.TemporaryDirectory() as folder:
            self.output(source, *flags, "-o", f"{folder}/program")
            return subprocess.check_output([f"{folder}/program"], text=True).splitlines()

    def values(self, expressions: list[str], prologue: str = "") -> dict[str, int]:
        lines = "".join(f'printf("%lld\\n", (long long)({expression}));\n' for expression in expressions)
        return dict(zip(expressions, map(int, self.run(f"{prologue}\nint main(void) {{ {lines} }}")), strict=True))

    @cached_property
    def text(self) -> str:
        """Preprocessed, on one line, without the system's headers."""
        parts = re.split(r'^# \d+ "([^"]*)".*$', self.output("", "-E"), flags=re.M)
        own = [body for name, body in zip(parts[1::2], parts[2::2], strict=True) if Path(name).parent == self.folder]
        return " ".join(re.sub(r"__attribute__ ?\(\(.*?\)\)\)", "", "".join(own)).split())

    @cached_property
    def functions(self) -> dict[str, str]:
        """Declarations, by name."""
        return {name: text.strip() for text, name in re.findall(r"\bextern ([^;(]*?(\w+) ?\([^;]*);", self.text)}

    @cached_property
    def typedefs(self) -> list[str]:
        return re.findall(r"\btypedef [^;{]*(?=;)", self.text)

    @cached_property
    def macros(self) -> dict[str, tuple[int, str]]:
        """The count of parameters and the body, by name."""
        found = re.findall(r"^#define (GG\w+)(\([^)]*\))? ?(.*)", self.output("", "-E", "-dM"), flags=re.M)
        return {name: (parameters.count(",") + bool(parameters), body) for name, parameters, body in found}

    @cached_property
    def enums(self) -> dict[str, list[str]]:
        found = re.findall(r"enum (\w+) \{([^}]*)\}", self.text)
        return {name: re.findall(r"(?:^|,) ?(GG\w+)", body) for name, body in found}

    @cached_property
    def constants(self) -> dict[str, int]:
        """The values of enumerators, and of macros that are numbers."""
        names = [name for members in self.enums.values() for name in members]
        names += [name for name, (count, body) in self.macros.items() if not count and re.match(r"\(?-?\d", body)]
        return self.values(names)

    @cached_property
    def layouts(self) -> dict[str, int]:
        """Sizes, alignments and offsets, by the expression that gives each."""
        facts = ["sizeof(ggml_fp16_t)", "sizeof(ggml_bf16_t)", "sizeof(ggml_guid)"]
        facts += [f"sizeof(enum {name})" for name in self.enums]
        for name, body in re.findall(r"(struct \w+) \{((?:[^{}]|\{[^}]*\})*)\}", self.text):
            facts += [f"sizeof({name})", f"_Alignof({name})"]
            for field in fields(body):
                facts += [f"offsetof({name}, {field})", f"sizeof((({name}*)0)->{field})"]
        return self.values(facts)

    def conflicts(self, declarations: list[str]) -> list[str]:
        """Those that disagree with these headers: C accepts a second declaration only if it agrees with the first."""
        done = self.compile("".join(f"{text};\n" for text in declarations), "-fsyntax-only", "-std=c11")
        lines = {int(line) for line in re.findall(r"^<stdin>:(\d+):\d+: error", done.stderr, flags=re.M)}
        return [declarations[line - 1] for line in sorted(lines)]
