"""Every gradient rule agrees with PyTorch's, which works in double precision."""

import functools
import pickle
import sys

import numpy as np
import pytest

from native import output_of
from paths import ROOT
from training.gradient_cases import CASES


@pytest.fixture(scope="module")
def gradients(tmp_path_factory):
    @functools.cache
    def on(device, threads=1):
        output = tmp_path_factory.mktemp("gradients") / "results"
        command = [sys.executable, "-m", "training.run_gradients", output, device, threads]
        output_of(*command, cwd=ROOT / "tests")
        return pickle.loads(output.read_bytes())

    return on


def by_pytorch(case):
    import torch

    parameters = [torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in case.parameters()]
    result = case.theirs(torch, *parameters).flatten()
    (result * torch.tensor(case.weights(len(result)))).sum().backward()
    return [parameter.grad.numpy() for parameter in parameters]


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_is_pytorchs(gradients, name):
    expected = by_pytorch(CASES[name])
    for device in ["Reference", "CPU"]:
        for index, (ours, theirs) in enumerate(zip(gradients(device)[name], expected, strict=True)):
            error = np.linalg.norm(ours.reshape(theirs.shape) - theirs)
            assert error <= CASES[name].tolerance * np.linalg.norm(theirs), f"parameter {index} on {device}"


def test_threads_change_no_bit(gradients):
    for name in CASES:
        assert [each.tobytes() for each in gradients("CPU")[name]] == [
            each.tobytes() for each in gradients("CPU", 3)[name]
        ], name
