"""Every forward op gives on Tenon what it gives on stock ggml. Each library runs the cases in its own process."""

import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from differential.cases import CASES
from differential.ggml_api import FUNCTIONS, enum
from paths import LIB, LLAMA, ROOT

RUNS = {
    "stock": (LLAMA / "lib", ["--stock"]),
    "reference": (LIB, ["--device", "Reference"]),
    "cpu": (LIB, []),
    "threaded": (LIB, ["--threads", "3"]),
}
FAMILIES = sorted({case.build.__name__ for case in CASES if case.on_stock})
BEYOND_STOCK = sorted({case.build.__name__ for case in CASES if not case.on_stock})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A function from a key of RUNS to what that run recorded."""
    folder = tmp_path_factory.mktemp("differential")

    @functools.cache
    def attempt(name):
        libraries, options = RUNS[name]
        # Tenon quantises the inputs for all, because stock takes half a minute to set up its IQ quantisers.
        if name != "reference":
            record("reference")
            options = [*options, "--inputs-from", folder / "reference"]
        command = [sys.executable, "-m", "differential.run_cases", libraries, folder / name, *options]
        # Stock's backtrace would hide the name of the case that aborted.
        environment = {**os.environ, "GGML_NO_BACKTRACE": "1"}
        return subprocess.run(command, cwd=ROOT / "tests", env=environment, capture_output=True, text=True, timeout=600)

    @functools.cache
    def record(name):
        process = attempt(name)
        assert process.returncode == 0, process.stderr[-2000:]
        return pickle.loads((folder / name).read_bytes())

    return record


def results(run, family, *names):
    """Each case of a family, with what each of the named runs made of it."""
    cases = [case for case in CASES if case.build.__name__ == family]
    return [(case, *(run(name)["results"][case.name] for name in names)) for case in cases]


def error(actual, expected):
    """The error's root-mean-square as a part of the expected values'. Infinities must match, and NaNs never do."""
    actual, expected = actual.astype("f8"), expected.astype("f8")
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite]):
        return np.inf
    return np.linalg.norm(actual[finite] - expected[finite]) / (np.linalg.norm(expected[finite]) or 1)


@pytest.mark.parametrize("name", RUNS)
def test_each_run_used_only_its_own_library(run, name):
    record = run(name)
    assert {Path(library).parent for library in record["libraries"]} == {RUNS[name][0].resolve()}
    assert record["device"] == ("Reference" if name == "reference" else "CPU")


def is_for_training(name):
    name = name.lower()
    return ("_back" in name and "rope" not in name) or "opt_step" in name


def test_the_cases_use_every_forward_op(run):
    used = {f"GGML_OP_{node['op']}" for result in run("stock")["results"].values() for node in result["nodes"]}
    assert {op for op in enum("op") if not is_for_training(op)} - used == {"GGML_OP_NONE"}


def test_the_cases_call_every_function_that_makes_a_node(run):
    makers = {
        name
        for name, (result, parameters) in FUNCTIONS.items()
        if "ggml_tensor*" in result and "ggml_context*" in parameters[0] and "_tensor" not in name
    }
    forward = {name for name in makers if not is_for_training(name) and not name.startswith("new_")}
    assert len(forward) > 200
    assert forward - run("stock")["called"] == set()


def test_ops_have_stocks_names_and_symbols(run):
    assert run("reference")["names"] == run("stock")["names"]


@pytest.mark.parametrize("family", FAMILIES)
def test_nodes_have_stocks_shapes_strides_names_and_parameters(run, family):
    for case, ours, stock in results(run, family, "reference", "stock"):
        assert ours["nodes"] == stock["nodes"], case.name


def assert_values_agree(rows):
    faults = []
    for case, ours, oracle in rows:
        assert (ours["status"], oracle["status"]) == (0, 0), case.name
        for actual, expected in zip(ours["values"], oracle["values"], strict=True):
            found = error(np.sort(actual), np.sort(expected)) if case.unordered else error(actual, expected)
            if not found <= case.tolerance:
                faults.append(f"{case.name}: error {found:.2g}, allowed {case.tolerance:.2g}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("family", FAMILIES)
def test_values_match_stock(run, family, device):
    assert_values_agree(results(run, family, device, "stock"))


@pytest.mark.parametrize("family", BEYOND_STOCK)
def test_the_cpu_matches_the_reference_where_stock_has_no_answer(run, family):
    assert_values_agree(results(run, family, "cpu", "reference"))


@pytest.mark.parametrize("family", FAMILIES + BEYOND_STOCK)
def test_threads_change_no_bit(run, family):
    for case, one, several in results(run, family, "cpu", "threaded"):
        assert [each.tobytes() for each in one["values"]] == [each.tobytes() for each in several["values"]], case.name
