"""Finding a DSP, and reaching one through FastRPC. The library behind those calls is fastrpc/stand_in.cpp."""

import os
import re
import subprocess
import sys

import pytest

from native import symbols
from paths import BUILD, LIB, TENON
from tiny_models import TEXT, normalised_error

STAND_IN = {"LD_LIBRARY_PATH": str(BUILD / "tests/fastrpc")}

# Prints whether the back end started, and what two self-tests return.
CLIENT = """
import ctypes, sys
ggml = ctypes.CDLL(sys.argv[1])
ggml.ggml_backend_hexagon_init.restype = ctypes.c_void_p
backend = ctypes.c_void_p(ggml.ggml_backend_hexagon_init())
print(bool(backend), *(ggml.ggml_backend_hexagon_qwen35_selftest(backend) for _ in range(2)))
"""


def run(*command, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TENON_HEXAGON")}
    return subprocess.run(command, env=environment | variables, capture_output=True, text=True, check=True, timeout=600)


def self_test(**variables):
    result = run(sys.executable, "-c", CLIENT, LIB / "libggml-base.so", **variables)
    return result.stdout.strip(), result.stderr


def test_a_dsp_is_listed_only_if_there_is_one_and_listing_starts_nothing():
    assert "HTP0" not in run(TENON, "devices").stdout
    assert "HTP0" not in run(TENON, "devices", TENON_HEXAGON_EMULATOR="0").stdout
    assert "HTP0" not in run(TENON, "devices", **STAND_IN, GGML_HEXAGON_NDEV="0").stdout
    weak = run(TENON, "devices", **STAND_IN, STAND_IN_FAULT="no_hvx")
    assert ("HTP0" in weak.stdout, "no vector unit" in weak.stderr) == (False, True)
    assert "HTP0: Hexagon DSP, emulated" in run(TENON, "devices", TENON_HEXAGON_EMULATOR="1", PATH="").stdout
    real = run(TENON, "devices", **STAND_IN)
    assert "HTP0: Hexagon DSP\n" in real.stdout
    assert [line for line in real.stderr.splitlines() if "stand-in" in line] == ["stand-in: remote_handle_control"]


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({}, "there is no Hexagon DSP"),
        ({"TENON_HEXAGON_EMULATOR": "1", "PATH": "/nonexistent"}, "cannot start qemu-hexagon"),
        (STAND_IN | {"STAND_IN_FAULT": "no_library"}, "ADSP_LIBRARY_PATH"),
    ],
)
def test_a_dsp_that_cannot_start_gives_a_reason(variables, reason):
    results, log = self_test(**variables)
    assert results == "False -1 -1"
    assert reason in log


def test_a_library_from_before_rpcmem_alloc2_serves():
    assert self_test(LD_LIBRARY_PATH=str(BUILD / "tests/old_fastrpc"))[0] == "True 0 0"


def test_the_self_test_passes_through_fastrpc_and_names_the_dsps_library():
    results, log = self_test(**STAND_IN)
    assert results == "True 0 0"
    # To start; and twice to load, step four times and unload.
    assert log.count("remote_handle64_invoke") == 1 + 2 * 6
    # All is given back but the descriptor and the acknowledgement.
    assert log.count("fastrpc_mmap") - log.count("fastrpc_munmap") == 2
    assert log.count("rpcmem_alloc2") - log.count("rpcmem_free") == 2

    [(library, entry)] = re.findall(r"opening file:///(\S+)\?(\w+)&_modver=1.0&_dom=cdsp\n", log)
    assert symbols(LIB / library, "defined") == {entry}
    imported = symbols(LIB / library, "undefined")
    assert {name for name in imported if not name.startswith(("qurt_", "HAP_"))} == {"memalign", "free"}


@pytest.mark.parametrize(("fault", "reason"), [("die", "may have died"), ("hang", "has not answered")])
def test_a_lost_dsp_is_an_error_and_the_next_call_starts_another(fault, reason):
    results, log = self_test(**STAND_IN, STAND_IN_FAULT=fault, STAND_IN_MESSAGE="4", TENON_HEXAGON_TIMEOUT="3")
    assert results == "True -1 0"
    assert reason in log
    assert log.count("remote_handle64_open") == 2


def test_a_model_runs_through_fastrpc(tenon, tiny_gguf):
    tenon.environment |= STAND_IN
    dsp, cpu = (tenon.logits(tiny_gguf, TEXT[:30], "--device", device) for device in ["HTP0", "CPU"])
    assert 0 < normalised_error(dsp, cpu) < 1e-5
