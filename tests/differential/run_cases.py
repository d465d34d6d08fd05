"""Runs every case on one device of one library, and saves what happened."""

import argparse
import pickle
import re
import sys
from pathlib import Path

from differential.cases import cases_of
from differential.ggml_api import FUNCTIONS, Library, enum, mapped_libraries
from differential.graph import Graph
from paths import STOCK_INCLUDE


def names_of(function, kind, release):
    header = re.sub(r"//.*", "", (STOCK_INCLUDE[release] / "ggml.h").read_text())
    return [function(number).decode() for number in enum(kind, header).values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", help="the folder with libggml-cpu")
    parser.add_argument("release", choices=STOCK_INCLUDE)
    parser.add_argument("output", type=Path)
    parser.add_argument("--device", help="by name; the default is the CPU")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--inputs-from", type=Path, help="an earlier output, whose quantised inputs are reused")
    parser.add_argument("--stock", action="store_true", help="leave out the cases that stock ggml cannot run")
    arguments = parser.parse_args()

    library = Library(arguments.libraries, arguments.release)
    if arguments.device:
        backend = library.backend_init_by_name(arguments.device.encode(), None)
    else:
        backend = library.backend_cpu_init()
        library.backend_cpu_set_n_threads(backend, arguments.threads)

    blocks = pickle.loads(arguments.inputs_from.read_bytes())["blocks"] if arguments.inputs_from else {}
    results = {}
    called = set()
    for case in cases_of(arguments.release):
        if arguments.stock and not case.on_stock:
            continue
        # If the library aborts, the last name printed is the case that did it.
        print(case.name, file=sys.stderr, flush=True)
        graph = Graph(library, case.name, blocks.setdefault(case.name, {}), arguments.stock)
        results[case.name] = graph.run(case.build(graph, **case.options), backend)
        called |= graph.called

    record = {
        "libraries": mapped_libraries(),
        "device": library.backend_name(backend).decode(),
        "blocks": blocks,
        "results": results,
        "called": called,
        "functions": {name for name in FUNCTIONS if library.has(name)},
        "op names": names_of(library.op_name, "op", arguments.release),
        "other names": [
            names_of(library.op_symbol, "op", arguments.release),
            names_of(library.unary_op_name, "unary_op", arguments.release),
            names_of(library.glu_op_name, "glu_op", arguments.release),
        ],
    }
    arguments.output.write_bytes(pickle.dumps(record))


if __name__ == "__main__":
    main()
