"""Every forward op gives on Tenon what it gives on stock ggml. Each library runs the cases in its own process."""

import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from differential.cases import cases_of
from differential.ggml_api import FUNCTIONS
from paths import LIB, ROOT, STOCK_LIB

RUNS = {"stock": ["--stock"], "reference": ["--device", "Reference"], "cpu": [], "threaded": ["--threads", "3"]}


def families(*, on_stock):
    found = {
        (release, case.build.__name__)
        for release in STOCK_LIB
        for case in cases_of(release)
        if case.on_stock == on_stock
    }
    return sorted(found)


FAMILIES = families(on_stock=True)
BEYOND_STOCK = families(on_stock=False)
each_release = pytest.mark.parametrize("release", STOCK_LIB)


def libraries_of(release, name):
    return STOCK_LIB[release] if name == "stock" else LIB


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A function from a release and a key of RUNS to what that run recorded."""
    folder = tmp_path_factory.mktemp("differential")

    @functools.cache
    def attempt(release, name):
        options = RUNS[name]
        # Tenon quantises the inputs for all, because stock takes half a minute to set up its IQ quantisers.
        if name != "reference":
            record(release, "reference")
            options = [*options, "--inputs-from", folder / f"{release}-reference"]
        command = [sys.executable, "-m", "differential.run_cases", libraries_of(release, name), release]
        command += [folder / f"{release}-{name}", *options]
        # Stock's backtrace would hide the name of the case that aborted.
        environment = {**os.environ, "GGML_NO_BACKTRACE": "1"}
        return subprocess.run(command, cwd=ROOT / "tests", env=environment, capture_output=True, text=True, timeout=600)

    @functools.cache
    def record(release, name):
        process = attempt(release, name)
        assert process.returncode == 0, process.stderr[-2000:]
        return pickle.loads((folder / f"{release}-{name}").read_bytes())

    return record


@pytest.fixture
def run(recorded, release):
    return functools.partial(recorded, release)


def results(run, release, family, *names):
    """Each case of a family, with what each of the named runs made of it."""
    cases = [case for case in cases_of(release) if case.build.__name__ == family]
    return [(case, *(run(name)["results"][case.name] for name in names)) for case in cases]


def error(actual, expected):
    """The error's root-mean-square as a part of the expected values'. Infinities must match, and NaNs never do."""
    actual, expected = actual.astype("f8"), expected.astype("f8")
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite]):
        return np.inf
    return np.linalg.norm(actual[finite] - expected[finite]) / (np.linalg.norm(expected[finite]) or 1)


@each_release
@pytest.mark.parametrize("name", RUNS)
def test_each_run_used_only_its_own_library(run, release, name):
    record = run(name)
    assert {Path(library).parent for library in record["libraries"]} == {libraries_of(release, name).resolve()}
    assert record["device"] == ("Reference" if name == "reference" else "CPU")


def is_for_training(name):
    name = name.lower()
    return ("_back" in name and "rope" not in name) or "opt_step" in name


@each_release
def test_the_cases_use_every_forward_op(run):
    used = {node["op"] for result in run("stock")["results"].values() for node in result["nodes"]}
    assert {op for op in run("stock")["op names"] if not is_for_training(op)} - used == {"NONE"}


@each_release
def test_the_cases_call_every_function_that_makes_a_node(run):
    makers = {
        name
        for name, (result, parameters) in FUNCTIONS.items()
        if name in run("stock")["functions"]
        and "ggml_tensor*" in result
        and "ggml_context*" in parameters[0]
        and "_tensor" not in name
    }
    forward = {name for name in makers if not is_for_training(name) and not name.startswith("new_")}
    assert len(forward) > 200
    assert forward - run("stock")["called"] == set()


@each_release
def test_ops_have_stocks_names_and_symbols(run):
    for names in ["op names", "other names"]:
        assert run("reference")[names] == run("stock")[names]


@pytest.mark.parametrize(("release", "family"), FAMILIES)
def test_nodes_have_stocks_shapes_strides_names_and_parameters(run, release, family):
    for case, ours, stock in results(run, release, family, "reference", "stock"):
        if case.same_nodes:
            assert ours["nodes"] == stock["nodes"], case.name
        else:
            assert ours["nodes"][-1]["shape"] == stock["nodes"][-1]["shape"], case.name
            assert len(ours["nodes"]) <= len(stock["nodes"]), case.name


def assert_values_agree(rows):
    faults = []
    for case, ours, oracle in rows:
        assert (ours["status"], oracle["status"]) == (0, 0), case.name
        compared = slice(None if case.same_nodes else 1)
        for actual, expected in zip(ours["values"][compared], oracle["values"][compared], strict=True):
            found = error(np.sort(actual), np.sort(expected)) if case.unordered else error(actual, expected)
            if not found <= case.tolerance:
                faults.append(f"{case.name}: error {found:.2g}, allowed {case.tolerance:.2g}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize(("release", "family"), FAMILIES)
def test_values_match_stock(run, release, family, device):
    assert_values_agree(results(run, release, family, device, "stock"))


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize(("release", "family"), BEYOND_STOCK)
def test_values_match_numpy_where_stock_is_wrong(run, release, family, device):
    assert_values_agree(
        (case, ours, {"status": 0, "values": [np.reshape(ours["expected"], ours["values"][0].shape)]})
        for case, ours in results(run, release, family, device)
    )


@pytest.mark.parametrize(("release", "family"), FAMILIES + BEYOND_STOCK)
def test_threads_change_no_bit(run, release, family):
    for case, one, several in results(run, release, family, "cpu", "threaded"):
        assert [each.tobytes() for each in one["values"]] == [each.tobytes() for each in several["values"]], case.name
