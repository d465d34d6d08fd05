"""Times graphs on Tenon and on a stock ggml, turn by turn, as a program that uses ggml_gallocr would run them.

Each figure is the median of ratios between runs made back to back, with their range.
"""

import argparse
import contextlib
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from graph_cases import CASES, Builder, Ggml

ROOT = Path(__file__).resolve().parent.parent


def serve(folder: Path, threads: int) -> None:
    """For each line that names a case, prints the seconds that one run of it takes."""
    ggml = Ggml(folder)
    backend = ggml("backend_cpu_init")
    ggml("backend_cpu_set_n_threads", backend, threads)
    current = None
    with contextlib.ExitStack() as held:
        for name in map(str.strip, sys.stdin):
            if name != current:
                held.close()
                current, builder = name, Builder(ggml)
                graph = builder.graph(CASES[name])
                weights = ggml("backend_alloc_ctx_tensors", builder.weights, backend)
                builder.fill()
                allocator = ggml("gallocr_new", ggml("backend_cpu_buffer_type"))
                ggml("gallocr_alloc_graph", allocator, graph)
                for free, thing in (("free", builder.nodes), ("free", builder.weights)):
                    held.callback(ggml, free, thing)
                held.callback(ggml, "backend_buffer_free", weights)
                held.callback(ggml, "gallocr_free", allocator)
                ggml("backend_graph_compute", backend, graph)
            times: list[float] = []
            while sum(times) < 0.03:
                rebuilt = name.startswith("rebuilt")
                graph = builder.graph(CASES[name]) if rebuilt else graph
                start = time.perf_counter()
                if rebuilt:
                    ggml("gallocr_alloc_graph", allocator, graph)
                ggml("backend_graph_compute", backend, graph)
                times.append(time.perf_counter() - start)
            # Its threads stop spinning before the other side starts.
            time.sleep(0.01)
            print(statistics.median(times), flush=True)


def seconds(worker: "subprocess.Popen[str]", case: str) -> float:
    assert worker.stdin and worker.stdout
    print(case, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare(commands: list[list[str]], cases: list[str], rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        workers = [stack.enter_context(subprocess.Popen(each, stdin=pipe, stdout=pipe, text=True)) for each in commands]
        print("| Case | Tenon, ms | Peer, ms | Times the peer's speed |\n|---|---|---|---|")
        for case in cases:
            ours, theirs = zip(*([seconds(worker, case) for worker in workers] for _ in range(rounds)), strict=True)
            ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
            times = " | ".join(f"{1000 * statistics.median(side):.2f}" for side in (ours, theirs))
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(f"| {case} | {times} | {statistics.median(ratios):.2f} ({spread}) |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ggml", type=Path, metavar="FOLDER", help="with libggml.so, linked to its CPU back end")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that chooses among the cases")
    parser.add_argument("--tenon", type=Path, default=ROOT / "build/bin/tenon")
    parser.add_argument("--peer-tenon", type=Path, help="compare with this build of Tenon instead of with ggml")
    parser.add_argument("-t", "--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.ggml, options.threads)
    worker = [sys.executable, __file__, str(options.ggml), "-t", str(options.threads), "--serve"]
    commands = [
        [str(tenon), "exec", "--", *worker] if tenon else worker for tenon in (options.tenon, options.peer_tenon)
    ]
    compare(commands, [case for case in CASES if re.search(options.pattern, case)], options.rounds)


if __name__ == "__main__":
    main()
