"""Hardware that is not at hand, as altered_loader.c makes lavapipe seem."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from native import cc, output_of
from paths import BUILD, LIB

SHIM = BUILD / "tests/libtenon-cuda-shim.so"

# Prints whether 32 MiB of the device's memory, and of its pinned memory, could be had.
CLIENT = """
import ctypes, sys
ggml = ctypes.CDLL(sys.argv[1])
def call(name, *arguments):
    function = getattr(ggml, "ggml_backend_" + name)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))
for kind in call("vk_buffer_type", 0), call("vk_host_buffer_type"):
    print(bool(call("buft_alloc_buffer", kind, 32 << 20)))
"""


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    cc("-shared", "-fPIC", Path(__file__).with_name("altered_loader.c"), "-o", folder / "libvulkan.so.1")
    real = subprocess.check_output(["cc", "-print-file-name=libvulkan.so.1"], text=True).strip()
    [manifest] = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    return {"LD_LIBRARY_PATH": str(folder), "REAL_LOADER": real, "VK_ICD_FILENAMES": str(manifest)}


@pytest.fixture
def tenon(tenon, loader):
    tenon.environment |= loader | {"TENON_VULKAN_SOFTWARE": "1"}
    return tenon


def allocations(tenon):
    return output_of(sys.executable, "-c", CLIENT, LIB / "libggml-base.so", env=tenon.environment).split()


def test_a_second_heap_serves_when_the_first_is_full(tenon):
    tenon.environment["ALTERED"] = "two_heaps"
    assert allocations(tenon) == ["True", "True"]
    assert "memory: 2,048 MiB" in tenon("devices")


def test_memory_that_cannot_be_pinned_is_ordinary_memory(tenon):
    tenon.environment["ALTERED"] = "no_pinning"
    assert allocations(tenon) == ["False", "True"]


@pytest.mark.skipif(not SHIM.exists(), reason="the shim is for x86-64")
def test_an_integrated_nvidia_gpu_is_listed_once_with_the_memory_that_can_be_had(tenon):
    tenon.environment |= {"ALTERED": "tegra", "TENON_CUDA_MODULE": ""}
    assert "Vulkan0: NVIDIA Tegra" in tenon("devices")
    tenon.environment |= {"TENON_CUDA_MODULE": str(SHIM), "SHIM_INTEGRATED": "1"}
    listed = tenon("devices")
    assert "Vulkan" not in listed
    total, free = (int(each.replace(",", "")) for each in re.search(r"(\S+) MiB, (\S+) MiB free", listed).groups())
    available = int(re.search(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())[1]) >> 10
    assert free == pytest.approx(min(total, available), rel=0.2)
