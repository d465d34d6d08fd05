"""What every back end does when it is stopped, forked, or computes a NaN."""

import os
from pathlib import Path

import pytest

from native import build_client, output_of
from paths import BUILD, LIB, ROOT

SHIM = BUILD / "tests/libtenon-cuda-shim.so"
LAVAPIPE = ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))
DEVICES = {
    "Reference": {},
    "CPU": {},
    "Vulkan0": {"VK_ICD_FILENAMES": LAVAPIPE, "TENON_VULKAN_SOFTWARE": "1"},
    "CUDA0": {"TENON_CUDA_MODULE": str(SHIM)},
    "HTP0": {"TENON_HEXAGON_EMULATOR": "1"},
}
SUCCESS, ABORTED = 0, 1


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    source = Path(__file__).with_name("stop_and_check.c")
    return build_client(source, tmp_path_factory.mktemp("stop") / "client", ROOT / "include", LIB, "ggml-base")


@pytest.fixture(scope="module", params=DEVICES)
def report(request, client):
    if request.param == "CUDA0" and not SHIM.exists():
        pytest.skip("the shim is for x86-64")
    return request.param, output_of(client, request.param, env=os.environ | DEVICES[request.param]).splitlines()


def test_a_run_stops_part_way_and_the_next_is_whole(report):
    stopped, whole = ([int(word) for word in line.split()] for line in report[1][:2])
    assert stopped[0] == ABORTED
    assert 0 < stopped[1] <= 2048
    assert whole == [SUCCESS, 4096]


def test_the_child_of_a_fork_computes_or_is_told_why_it_cannot(report):
    device, lines = report
    refusal = f"{device} was opened before a fork, and the child cannot use it"
    assert lines[2] == (refusal if device in ("Vulkan0", "HTP0") else "computed")


def test_a_nan_is_traced_to_its_node_and_its_weight(report):
    device, lines = report
    assert lines[3:] == [
        f"mul_mat: on {device}, 'product' f32[32] gets a NaN at [5]. "
        "Its input 'matrix' f32[32, 32] already had a NaN at [7, 5].",
        "65.00",
    ]
