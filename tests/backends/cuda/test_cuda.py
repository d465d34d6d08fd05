"""The C functions and whole models on the host shim, and the real module on a machine without a driver."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gguf
from clients.tiny_models import write_model
from native import build_client, cc, output_of, symbols
from paths import BUILD, LIB, LLAMA, ROOT
from tiny_models import QWEN35, TEXT, normalised_error, save_model, stock

SHIM = BUILD / "tests/libtenon-cuda-shim.so"
MODULE = LIB / "libtenon-cuda.so"
# Rounding activations to 8 bits turns the least difference into a step, which later layers and tokens inherit.
TOLERANCE = 1e-3


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


needs_shim = pytest.mark.skipif(not SHIM.exists(), reason="the shim is for x86-64")
needs_module = pytest.mark.skipif(not MODULE.exists(), reason="nvcc was not found")
needs_no_driver = pytest.mark.skipif(has_driver(), reason="this machine has a driver")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    source = Path(__file__).with_name("client.c")
    program = build_client(source, tmp_path_factory.mktemp("cuda") / "client", ROOT / "include", LIB, "ggml-base")
    return lambda module: output_of(program, env=os.environ | {"TENON_CUDA_MODULE": str(module)}).splitlines()


@pytest.fixture
def on_shim(tenon):
    tenon.environment |= {"TENON_CUDA_MODULE": str(SHIM), "SHIM_SHOW_GRAPHS": "1"}
    return tenon


def test_the_functions_fail_softly_without_a_device(client):
    assert client("") == [
        "devices 0, reg 0, '', 0 GiB, free 0",
        "is cuda 0 0 0",
        "types none CPU none",
        "pinned 0, too large 0, registered 0",
    ]


@needs_shim
def test_the_functions_with_two_devices(client):
    assert client(SHIM) == [
        "devices 2, reg 1, 'Host shim', 4 GiB, free 1",
        "is cuda 1 0 0",
        "types CUDA1 CUDA_Host CUDA1_Split",
        "pinned 1, too large 0, registered 1",
        *["allreduce 1: 3 20"] * 2,
    ]


@needs_no_driver
def test_without_a_driver_nothing_of_cuda_is_loaded(tenon):
    tenon.environment.pop("TENON_CUDA_MODULE", None)
    quiet = tenon.attempt("devices")
    assert (quiet.returncode, quiet.stderr, b"CUDA" in quiet.stdout) == (0, b"", False)
    tenon.environment["LD_DEBUG"] = "files"
    assert re.findall(r"file=(\S*(?:cuda|cublas)\S*)", tenon.attempt("devices").stderr.decode()) == ["libcuda.so.1"]


@needs_module
def test_a_driver_that_does_not_work_gives_a_warning_and_the_cpu(tenon):
    """This opens the module that nvcc built, with the real runtime and cuBLAS."""
    assert symbols(MODULE, "defined") == {"tenon_cuda_module"}
    cc("-shared", "-xc", "-", "-o", tenon.folder / "libcuda.so.1", input="int nothing;")
    tenon.environment.pop("TENON_CUDA_MODULE", None)
    tenon.environment["LD_LIBRARY_PATH"] = str(tenon.folder)
    result = tenon.attempt("devices")
    assert (result.returncode, b"CPU" in result.stdout, b"CUDA" in result.stdout) == (0, True, False)
    assert result.stderr.startswith(b"CUDA: ")


def test_a_driver_without_the_module_is_reported(tenon):
    shutil.copy(LIB / "libggml-base.so.0", tenon.folder)
    cc("-shared", "-xc", "-", "-o", tenon.folder / "libcuda.so.1", input="int nothing;")
    count = f"import ctypes; ctypes.CDLL('{tenon.folder}/libggml-base.so.0').ggml_backend_dev_count()"
    environment = {"LD_LIBRARY_PATH": str(tenon.folder)}
    log = subprocess.run([sys.executable, "-c", count], env=environment, capture_output=True, text=True).stderr
    assert "there is an NVIDIA driver, but no" in log


def test_a_module_that_cannot_be_opened_is_named(tenon):
    tenon.environment["TENON_CUDA_MODULE"] = str(tenon.folder / "absent.so")
    result = tenon.attempt("devices")
    assert result.returncode == 0
    assert re.search(r"CUDA is not used: .*absent\.so", result.stderr.decode())


@needs_shim
@pytest.mark.parametrize(
    ("config", "kind", "options"),
    [
        ({}, "q8_0", ["--device", "CUDA0"]),
        ({}, "f16", ["--device", "CUDA1", "-ngl", 2, "-fa", "off"]),
        ({"head_dim": 32}, "q4_0", ["--device", "CUDA0,CUDA1", "-sm", "row", "-ctk", "q8_0"]),
        (
            {"model_type": "qwen3", "head_dim": 32},
            "f16",
            ["--device", "CUDA0,CUDA1", "-fa", "off", "-b", 8],
        ),
        (QWEN35, "q8_0", ["--device", "CUDA1"]),
    ],
    ids=["llama", "llama-in-part", "llama-by-rows", "qwen3-by-layers", "qwen35"],
)
def test_tenon_run_gives_the_cpus_logits(on_shim, config, kind, options):
    model = on_shim.convert(save_model(on_shim.folder / "tiny", **config), "--type", kind)
    for text, batch in [(TEXT[:70], []), (TEXT[:8], ["-b", 1])]:
        gpu, cpu = (on_shim.logits(model, text, *options, *batch, *last) for last in [[], ["-ngl", 0]])
        assert 0 < normalised_error(gpu, cpu) < TOLERANCE


@needs_shim
@pytest.mark.parametrize("shares", ["1,1", "1,5"])
def test_by_tensor_nccl_gives_the_bits_that_the_host_does(on_shim, shares):
    model = on_shim.convert(save_model(on_shim.folder / "model", head_dim=32), "--type", "f16")
    options = ["--device", "CUDA0,CUDA1", "-sm", "tensor", "-ts", shares]
    log = on_shim.attempt("run", "-m", model, "-p", "x", "-n", 1, *options).stderr.decode()
    assert log.count("a collective") == 2 * 3
    with_nccl, cpu = (on_shim.logits(model, TEXT[:30], *words) for words in [options, ["--device", "none"]])
    assert normalised_error(with_nccl, cpu) < TOLERANCE
    on_shim.environment["SHIM_WITHOUT_NCCL"] = "1"
    assert np.array_equal(on_shim.logits(model, TEXT[:30], *options), with_nccl)


def kernels_of_last_graph(log):
    return int(re.findall(r"a graph of (\d+) nodes", log)[-1])


@needs_shim
@pytest.mark.parametrize(("config", "per_layer"), [({}, 5), ({"model_type": "qwen3", "head_dim": 32}, 7)])
def test_a_layer_of_decode_is_a_few_kernels(on_shim, config, per_layer):
    model = on_shim.convert(save_model(on_shim.folder / "tiny", **config), "--type", "q8_0")
    gpu, cpu = (on_shim.logits(model, TEXT[:30], "-b", 1, "--device", device) for device in ["CUDA1", "none"])
    assert 0 < normalised_error(gpu, cpu) < TOLERANCE
    log = on_shim.attempt("run", "-m", model, "-p", "A joiner", "-n", 2, "--device", "CUDA0").stderr.decode()
    # Besides three layers there are the embedding's look-up, the last norm and the logits.
    assert kernels_of_last_graph(log) == 3 * per_layer + 3


@needs_shim
def test_an_overflow_is_traced_through_a_head_projection(on_shim):
    model = on_shim.convert(save_model(on_shim.folder / "tiny"), "--type", "f32")
    next(each for each in gguf.GGUFReader(model, "r+").tensors if each.name == "blk.1.attn_k.weight").data[3] *= 1e12
    on_shim.environment["TENON_CHECK"] = "1"
    result = on_shim.attempt("run", "-m", model, "-p", "A", "-n", 1, "-b", 1, "--device", "CUDA0")
    assert re.search(r"set_rows: on CUDA0, .*keys\.1.* gets (minus )?infinity", result.stderr.decode())


@needs_shim
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", ["--device", "CUDA0", "-fa", "on", "-ub", 1]),
        ("qwen35", ["--device", "CUDA1", "-fa", "off"]),
        ("qwen3moe", ["--device", "CUDA0", "-fa", "off", "-ub", 1]),
        ("gpt-oss", ["--device", "CUDA1", "-fa", "on"]),
    ],
)
def test_llama_offloads_every_layer(on_shim, family, options):
    model, path = on_shim.folder / "q8_0.gguf", on_shim.folder / "results.gguf"
    stock("llama-quantize", write_model(family, on_shim.folder / "f32.gguf"), model, "q8_0")

    def logits(*last):
        program = [LLAMA / "bin/llama-results", "-m", model, "-p", "A joiner cuts", "-o", path, "-c", 256, "-v"]
        result = on_shim.attempt("exec", "--", *program, *options[2:], *last)
        log = result.stderr.decode(errors="replace")
        assert result.returncode == 0, log[-3000:]
        return next(np.array(each.data) for each in gguf.GGUFReader(path).tensors if each.name == "logits"), log

    gpu, log = logits(*options[:2], "-ngl", 99)
    assert re.search(r"using device CUDA(\d) .*\(0000:a\1:00\.0\)", log)
    # The CPU looks up the embeddings, and the GPU does the rest.
    assert set(re.findall(r"graph splits = (\d+)", log)) == {"2"}
    # Besides two layers: the mask's cast, three kernels that pick out the last token, the last norm and the logits.
    assert family != "llama" or kernels_of_last_graph(log) == 2 * 5 + 6
    assert 0 < normalised_error(gpu, logits("--device", "none")[0]) < TOLERANCE
