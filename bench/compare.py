"""Compares llama-bench on Tenon with peers' llama-bench programs, in interleaved pairs.

Machines drift, so each figure is the median of ratios between runs made back to back, with their range.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ORACLES = Path(os.environ.get("TENON_ORACLES", ROOT / "build/oracles"))

EXAMPLE = """example:
  bench/compare.py --peer 'ggml=/opt/llama.cpp/bin/llama-bench -fa 1' \\
                   --peer 'ik=/opt/ik_llama.cpp/bin/llama-bench -fa 1 -rtr 1' model.gguf"""


@dataclass(frozen=True)
class Test:
    prompt: int
    generated: int
    depth: int = 0

    def name(self) -> str:
        kind = f"prefill {self.prompt}" if self.prompt else f"decode {self.generated}"
        return f"{kind} after {self.depth}" if self.depth else kind


@dataclass(frozen=True)
class Contender:
    name: str
    command: tuple[str, ...]
    has_depth_flag: bool

    @staticmethod
    def of(name: str, command: list[str]) -> "Contender":
        usage = subprocess.run([*command, "--help"], capture_output=True, text=True, check=False).stdout
        return Contender(name, tuple(command), "--n-depth" in usage)

    def flags(self, test: Test) -> list[str]:
        if test.depth and not self.has_depth_flag:
            # ik_llama.cpp's way to time only the tokens that follow a prompt.
            return ["-p", "0", "-n", "0", "-gp", f"{test.depth},{test.generated}"]
        return ["-p", str(test.prompt), "-n", str(test.generated), *(["-d", str(test.depth)] if test.depth else [])]

    def tokens_per_second(self, model: Path, test: Test, threads: int, repetitions: int) -> float:
        command = [*self.command, "-m", str(model), "-t", str(threads), "-r", str(repetitions), "-o", "json"]
        result = subprocess.run([*command, *self.flags(test)], capture_output=True, text=True, check=False)
        start = result.stdout.find("[\n")
        if result.returncode != 0 or start < 0:
            sys.exit(f"{shlex.join(result.args)} failed:\n{result.stderr[-2000:]}")
        report, _ = json.JSONDecoder().raw_decode(result.stdout, start)
        return float(statistics.median(report[0]["samples_ts"]))


def rounds(contenders: list[Contender], model: Path, test: Test, options: argparse.Namespace) -> Iterator[list[float]]:
    """Each contender's speed in each round. The order alternates, so that drift favours nobody."""
    for number in range(options.rounds):
        step = -1 if number % 2 else 1
        speeds = [c.tokens_per_second(model, test, options.threads, options.repetitions) for c in contenders[::step]]
        yield speeds[::step]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=EXAMPLE, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--peer", action="append", required=True, metavar="[NAME=]COMMAND", help="may be repeated")
    parser.add_argument(
        "--client",
        default=f"{shlex.quote(str(ORACLES / 'llama/bin/llama-bench'))} -fa 1",
        metavar="COMMAND",
        help="the llama-bench to run on Tenon (default: the one that `make oracles` installs)",
    )
    parser.add_argument("--tenon", type=Path, default=ROOT / "build/bin/tenon")
    parser.add_argument("--launcher", default="", metavar="COMMAND", help="what starts Tenon, such as 'mpirun -np 2'")
    parser.add_argument("-t", "--threads", type=int, default=2)
    parser.add_argument("-p", "--prompt", type=int, default=512, help="0 skips prefill")
    parser.add_argument("-n", "--generated", type=int, default=64, help="0 skips decode")
    parser.add_argument("-d", "--depth", type=int, default=0, help="tokens in the context before decode")
    parser.add_argument("-r", "--repetitions", type=int, default=2, help="within each run")
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    on_tenon = [*shlex.split(options.launcher), str(options.tenon), "exec", "--", *shlex.split(options.client)]
    contenders = [Contender.of("Tenon", on_tenon)]
    for number, peer in enumerate(options.peer, 1):
        name, _, command = peer.partition("=")
        if not (command and name.isidentifier()):
            name, command = f"peer {number}", peer
        contenders.append(Contender.of(name, shlex.split(command)))
    tests = [Test(options.prompt, 0), Test(0, options.generated, options.depth)]

    columns = ["Model", "Test", "Tenon, tokens/s"]
    for peer in contenders[1:]:
        columns += [peer.name, f"Tenon / {peer.name}"]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for test in (test for test in tests if test.prompt or test.generated):
        medians: list[list[float]] = [[] for _ in contenders[1:]]
        for model in options.models:
            ours, *theirs = zip(*rounds(contenders, model, test, options), strict=True)
            cells = [model.stem, test.name(), f"{statistics.median(ours):.1f}"]
            for speeds, collected in zip(theirs, medians, strict=True):
                ratios = [a / b for a, b in zip(ours, speeds, strict=True)]
                collected.append(statistics.median(ratios))
                spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
                cells += [f"{statistics.median(speeds):.1f}", f"{collected[-1]:.2f} ({spread})"]
            print("| " + " | ".join(cells) + " |", flush=True)
        if len(options.models) > 1:
            means = "".join(f" | {statistics.geometric_mean(ratios):.2f} |" for ratios in medians)
            print(f"| Geometric mean | {test.name()} | |{means}", flush=True)


if __name__ == "__main__":
    main()
