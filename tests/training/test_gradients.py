"""Every gradient rule agrees with PyTorch's, which works in double precision."""

import functools
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from native import output_of
from paths import BUILD, ROOT
from training.gradient_cases import CASES

SHIM = BUILD / "tests/libtenon-cuda-shim.so"
GPUS = {
    "Vulkan0": {
        "VK_ICD_FILENAMES": str(next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))),
        "TENON_VULKAN_SOFTWARE": "1",
        "GALLIVM_PERF": "nopt",
    },
    **({"CUDA0": {"TENON_CUDA_MODULE": str(SHIM)}} if SHIM.exists() else {}),
}
ON_GPUS = [
    name for name in CASES if name.startswith(("mul_mat ", "through", "out_prod", "in place")) and "610" not in name
]


@pytest.fixture(scope="module")
def gradients(tmp_path_factory):
    @functools.cache
    def on(device, threads=1):
        output = tmp_path_factory.mktemp("gradients") / "results"
        command = [sys.executable, "-m", "training.run_gradients", output, device, threads]
        environment = os.environ | GPUS.get(device, {})
        output_of(*command, *(ON_GPUS if device in GPUS else CASES), cwd=ROOT / "tests", env=environment)
        return pickle.loads(output.read_bytes())

    return on


def by_pytorch(case):
    import torch

    parameters = [torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in case.parameters()]
    result = case.theirs(torch, *parameters).flatten()
    (result * torch.tensor(case.weights(len(result)))).sum().backward()
    return [parameter.grad.numpy() for parameter in parameters]


def check(gradients, name, devices):
    expected = by_pytorch(CASES[name])
    for device in devices:
        for index, (ours, theirs) in enumerate(zip(gradients(device)[name], expected, strict=True)):
            error = np.linalg.norm(ours - theirs)
            assert error <= CASES[name].tolerance * np.linalg.norm(theirs), f"parameter {index} on {device}"


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_is_pytorchs(gradients, name):
    check(gradients, name, ["Reference", "CPU"])


@pytest.mark.parametrize("name", ON_GPUS)
def test_backward_products_stay_on_an_emulated_gpu(gradients, name):
    check(gradients, name, GPUS)


def test_threads_change_no_bit(gradients):
    for name in CASES:
        assert [each.tobytes() for each in gradients("CPU")[name]] == [
            each.tobytes() for each in gradients("CPU", 3)[name]
        ], name
