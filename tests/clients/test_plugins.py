"""llama.cpp under `tenon exec` with the back ends that it brings: Vulkan, on Mesa's software device, and BLAS."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import gguf
from clients.test_model_families import error
from paths import LLAMA, TENON

# Each character is a token, and there are enough for weights to be sent to the device.
PROMPT = "A joiner cuts the tenon a little thick and pares it until it fits"
ON_TENON = [TENON, "exec", "--"]
PLACEMENTS = {
    "full": ["-ngl", 99],
    "half": ["-ngl", 2],
    "half, token by token": ["-ngl", 2, "-ub", 1, "-fa", "off"],
    "weights on the host": ["-ngl", 99, "-ot", "ffn_.*=CPU"],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    [manifest] = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    lavapipe = {
        "VK_ICD_FILENAMES": str(manifest),
        "GGML_VK_VISIBLE_DEVICES": "0",
        # Most of the time goes to compiling shaders, which the tests can share.
        "GALLIVM_PERF": "nopt",
        "MESA_SHADER_CACHE_DIR": str(tmp_path_factory.mktemp("shaders")),
    }

    def output_of(*command, **variables):
        environment = os.environ | lavapipe | variables
        done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, timeout=600, check=False)
        text = (done.stdout + done.stderr).decode(errors="replace")
        assert done.returncode == 0, text[-3000:]
        return text

    return output_of


@pytest.fixture
def logits(run, tmp_path):
    def of(launcher, model, *options, **variables):
        path = tmp_path / "results.gguf"
        program = [LLAMA / "bin/llama-results", "-m", model, "-p", PROMPT, "-o", path, "-c", 256, "-t", 2, "-v"]
        log = run(*launcher, *program, *options, **variables)
        return next(np.array(each.data) for each in gguf.GGUFReader(path).tensors if each.name == "logits"), log

    return of


def devices(run, *flags, folder=LLAMA, **variables):
    log = run(TENON, "exec", *flags, "--", folder / "bin/llama-bench", "--list-devices", **variables)
    return re.findall(r"^  (\w+):", log, re.M), re.findall(r"program's own (\w+) back end", log), log


def test_the_programs_own_gpu_is_the_default(run):
    assert devices(run, TENON_VULKAN_SOFTWARE="1")[:2] == (["Vulkan0"], ["Vulkan"])
    assert devices(run, "--gpu", "own")[:2] == (["Vulkan0", "BLAS"], ["Vulkan", "BLAS"])
    assert devices(run, "--gpu", "tenon", TENON_VULKAN_SOFTWARE="1")[:2] == (["Vulkan0"], [])
    assert devices(run, GGML_DISABLE_VULKAN="1")[:2] == ([], [])


def test_a_plugin_that_cannot_be_loaded_is_named_and_gives_way(run, tmp_path):
    for name in ["bin/llama-bench", "lib/libggml.so.0", "lib/libggml-base.so.0"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(LLAMA / name, tmp_path / name)
    (tmp_path / "lib/libggml-vulkan.so.0").write_bytes((LLAMA / "lib/libggml-vulkan.so.0").read_bytes()[:40])
    for library in (LLAMA / "lib").glob("*.so*"):
        if not library.name.startswith("libggml"):
            (tmp_path / "lib" / library.name).symlink_to(library)
    listed, own, log = devices(run, folder=tmp_path, TENON_VULKAN_SOFTWARE="1")
    assert (listed, own) == (["Vulkan0"], [])
    assert re.search(r"cannot load \S+/libggml-vulkan.so.0", log)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("family", ["llama", "qwen3moe"])
def test_vulkan_gives_stocks_logits(logits, tiny_model, family, placement):
    options = [tiny_model(family), "--device", "Vulkan0", *PLACEMENTS[placement]]
    ours, log = logits(ON_TENON, *options)
    # Tenon's own back end names that Vulkan0_Host.
    assert "Vulkan_Host" in log
    assert error(ours, logits([], *options)[0]) < 1e-5


@pytest.mark.parametrize("family", ["llama", "qwen3moe"])
def test_vulkan_fuses_what_it_does_on_stock(logits, tiny_model, family):
    def kernels(launcher):
        _, log = logits(launcher, tiny_model(family), "-ngl", 99, "-ub", 1, GGML_VK_PERF_LOGGER="1")
        return Counter(re.findall(r"^([A-Z].*: \d+) x [\d.]+ us", log, re.M))

    stock = kernels([])
    assert any("RMS_NORM_MUL" in name for name in stock)
    assert kernels(ON_TENON) == stock


@pytest.mark.skipif("TENON_VULKAN_BINDING" not in os.environ, reason="no package has ggml 1.0's Vulkan back end")
@pytest.mark.parametrize("family", ["llama", "qwen3moe"])
def test_the_vulkan_of_ggml_1_gives_stocks_logits(run, tiny_model, tmp_path, family):
    def logits(launcher):
        script = Path(__file__).with_name("llama_binding_client.py")
        command = [*launcher, sys.executable, script, "offloaded", tmp_path / "results", tiny_model(family)]
        log = run(*command, PYTHONPATH=os.environ["TENON_VULKAN_BINDING"])
        assert "Vulkan0 compute buffer size" in log
        assert "Vulkan_Host" in log
        return pickle.loads((tmp_path / "results").read_bytes())[0]

    assert max(error(*pair) for pair in zip(logits(ON_TENON), logits([]), strict=True)) < 1e-5


def test_experts_on_the_host_are_multiplied_on_the_device(logits, tiny_model):
    options = [tiny_model("qwen3moe"), "-ngl", 99, "--cpu-moe"]
    assert "MUL_MAT_ID" in logits(ON_TENON, *options, GGML_VK_PERF_LOGGER="1")[1]
    assert "MUL_MAT_ID" not in logits(ON_TENON, *options, "--no-op-offload", GGML_VK_PERF_LOGGER="1")[1]


def test_blas_gives_stocks_logits(logits, tiny_model):
    def splits(log):
        return max(map(int, re.findall(r"graph splits = (\d+)", log)))

    options = [tiny_model("llama"), "--device", "none"]
    ours, log = logits([TENON, "exec", "--gpu", "own", "--"], *options)
    assert splits(log) > 1
    assert error(ours, logits([], *options)[0]) < 1e-5
    assert splits(logits(ON_TENON, *options)[1]) == 1


def test_a_memory_map_shows_the_device(logits, tiny_model, tmp_path):
    logits([TENON, "exec", "--map", tmp_path / "maps", "--"], tiny_model("llama"), "-ngl", 2, TENON_CHECK="plans")
    rows = "".join(path.read_text() for path in (tmp_path / "maps").iterdir())
    assert ",Vulkan0," in rows
    assert "Vulkan0#" in rows
