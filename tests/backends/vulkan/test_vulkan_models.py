"""Whole models on lavapipe, with the validation layer: the graphs of `tenon run`, and those of llama.cpp."""

import ctypes
import functools
import json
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
from paths import LIB, LLAMA
from tiny_models import QWEN35, TEXT, normalised_error, save_model

# Each character is a token of llama.cpp's tiny models, and there are enough for the tiled products.
PROMPT = "A joiner cuts a tenon"
# The weights are F32, so only the rounding of the F16 cache can tell the devices apart.
TOLERANCE = 1e-5
PLACEMENTS = {
    "full": ["--device", "Vulkan0", "-ngl", 99],
    "half": ["--device", "Vulkan0", "-ngl", 2],
    "layers": ["--device", "Vulkan0,Vulkan1", "-ngl", 99, "-sm", "layer", "-ts", "1,1"],
    "rows": ["--device", "Vulkan0,Vulkan1", "-ngl", 99, "-sm", "row", "-ts", "1,1"],
}
FAMILIES = {"llama": {}, "qwen3": {"model_type": "qwen3", "head_dim": 32}, "qwen35": QWEN35}


@pytest.fixture(scope="module")
def two_lavapipes(tmp_path_factory):
    """The loader makes a device of each driver, and newer ones notice unless the library is a copy too."""
    [manifest] = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    copy = tmp_path_factory.mktemp("drivers") / "second.json"
    content = json.loads(manifest.read_text())
    content["ICD"]["library_path"] = shutil.copy(content["ICD"]["library_path"], copy.parent)
    copy.write_text(json.dumps(content))
    return {
        "VK_ICD_FILENAMES": f"{manifest}:{copy}",
        "TENON_VULKAN_SOFTWARE": "1",
        "TENON_VULKAN_VALIDATE": "1",
        # Most of the time goes to compiling shaders, which the tests can share.
        "GALLIVM_PERF": "nopt",
        "MESA_SHADER_CACHE_DIR": str(copy.parent),
    }


@pytest.fixture
def run(tenon, two_lavapipes):
    """Runs the command on lavapipe, and returns its stdout and stderr."""
    tenon.environment |= two_lavapipes

    def checked(*arguments):
        result = tenon.attempt(*arguments)
        log = result.stderr.decode(errors="replace")
        assert result.returncode == 0, log[-3000:]
        assert "Vulkan validation" not in log
        return result.stdout.decode(errors="replace"), log

    return checked


@pytest.fixture(scope="module")
def converted(module_tenon):
    @functools.cache
    def model(family):
        folder = save_model(module_tenon.folder / family, **FAMILIES[family])
        return module_tenon.convert(folder, "--type", "f32", name=f"{family}.gguf")

    return model


def test_software_devices_are_listed_only_on_request(tenon, run):
    assert re.findall(r"Vulkan\d", run("devices")[0])[:2] == ["Vulkan0", "Vulkan1"]
    del tenon.environment["TENON_VULKAN_SOFTWARE"]
    assert "Vulkan" not in run("devices")[0]


@pytest.mark.parametrize(
    ("variable", "value", "count"),
    [
        ("GGML_DISABLE_VULKAN", "1", 0),
        ("GGML_VK_VISIBLE_DEVICES", "", 0),
        ("GGML_VK_VISIBLE_DEVICES", "1", 1),
        ("GGML_VK_VISIBLE_DEVICES", "1,0", 2),
        ("GGML_VK_VISIBLE_DEVICES", "2", 0),
    ],
)
def test_ggmls_variables_hide_devices(tenon, run, variable, value, count):
    tenon.environment[variable] = value
    listed, log = run("devices")
    assert len(re.findall(r"^Vulkan\d", listed, re.M)) == count
    assert (variable in log) == (value == "2")


def test_without_a_driver_the_command_starts_quietly(tenon):
    tenon.environment |= {"TENON_VULKAN_SOFTWARE": "1", "VK_ICD_FILENAMES": str(tenon.folder / "none.json")}
    result = tenon.attempt("devices")
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"CPU" in result.stdout
    assert b"Vulkan" not in result.stdout


@pytest.mark.parametrize("family", FAMILIES)
def test_tenon_run_gives_the_cpus_logits(run, converted, tmp_path, family):
    def logits(*options):
        path = tmp_path / "logits.f32"
        run("run", "-m", converted(family), "-p", TEXT[:70], "-n", 0, "--save-logits", path, *options)
        return np.fromfile(path, np.float32)

    cpu = logits("--device", "CPU")
    for options in PLACEMENTS.values():
        assert 0 < normalised_error(logits(*options), cpu) < TOLERANCE, options


@pytest.mark.parametrize("family", ["llama", "qwen35", "qwen3moe", "gpt-oss"])
def test_llama_gives_the_cpus_logits(run, tmp_path, family):
    model, path = write_model(family, tmp_path / "model.gguf"), tmp_path / "results.gguf"

    def logits(*options):
        program = [LLAMA / "bin/llama-results", "-m", model, "-p", PROMPT, "-o", path, "-c", 256, "-v"]
        _, log = run("exec", "--", *program, *options)
        return next(np.array(each.data) for each in gguf.GGUFReader(path).tensors if each.name == "logits"), log

    for options in [["-fa", "off", "-ub", 1], ["-fa", "on"]]:
        cpu, _ = logits("--device", "none", *options)
        values, log = logits(*PLACEMENTS["full"], *options)
        assert 0 < normalised_error(values, cpu) < TOLERANCE, options
        # The CPU looks up the embeddings, and the device does the rest.
        assert set(re.findall(r"graph splits = (\d+)", log)) == {"2"}
    if family in ["llama", "qwen35"]:
        for placement, buffer in [("half", "Vulkan0"), ("layers", "Vulkan1"), ("rows", "Vulkan0_Split")]:
            values, log = logits(*PLACEMENTS[placement], *options)
            assert 0 < normalised_error(values, cpu) < TOLERANCE, placement
            assert f"{buffer} model buffer size" in log


def test_the_real_model_writes_sensible_text(run, real_model_gguf):
    options = ["-p", "The capital of France is", "-n", 2, "--temp", 0, "--device", "Vulkan0"]
    assert "Paris" in run("run", "-m", real_model_gguf("q8_0"), *options)[0]


def check_header_functions():
    library = ctypes.CDLL(str(LIB / "libggml-base.so"))

    def call(name, result, *arguments):
        function = library[f"ggml_backend_{name}"]
        function.restype = result
        value = function(*arguments)
        return result(value) if result is ctypes.c_void_p else value

    pointer, text, second = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t(1)
    assert call("vk_get_device_count", ctypes.c_int) == 2
    assert call("reg_name", text, call("vk_reg", pointer)) == b"Vulkan"
    backend = call("vk_init", pointer, second)
    assert call("name", text, backend) == b"Vulkan1"
    assert call("is_vk", ctypes.c_bool, backend)
    assert not call("is_vk", ctypes.c_bool, call("cpu_init", pointer))
    assert not call("vk_init", pointer, ctypes.c_size_t(2))
    assert call("buft_name", text, call("vk_buffer_type", pointer, second)) == b"Vulkan1"
    assert call("buft_name", text, call("vk_host_buffer_type", pointer)) == b"Vulkan0_Host"

    description = ctypes.create_string_buffer(b"x" * 9)
    call("vk_get_device_description", None, 0, description, ctypes.c_size_t(5))
    assert description.raw == b"llvm\0xxxx\0"
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("vk_get_device_memory", None, 0, ctypes.byref(free), ctypes.byref(total))
    assert 0 < free.value <= total.value


def test_the_functions_of_the_header(two_lavapipes):
    """In a process of its own, because devices are found once."""
    environment = os.environ | two_lavapipes | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    check_header_functions()
