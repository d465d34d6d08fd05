"""Cooperative matrices, on a lavapipe that is new enough to have them."""

import os
import subprocess

import pytest

from paths import BUILD, ORACLES


@pytest.fixture(scope="module")
def environment():
    folder = ORACLES / "vulkan"
    [manifest] = (folder / "share/vulkan/icd.d").glob("lvp_icd*.json")
    return {
        "VK_ICD_FILENAMES": str(manifest),
        "TENON_VULKAN_SOFTWARE": "1",
        "TENON_VULKAN_PRODUCTS": "matrices",
        "GALLIVM_PERF": "nopt",
        "MESA_SHADER_CACHE_DISABLE": "true",
    }


def test_products_agree_with_the_reference(environment):
    folder = ORACLES / "vulkan"
    validated = {
        "TENON_VULKAN_VALIDATE": "1",
        "VK_LAYER_PATH": str(folder / "share/vulkan/explicit_layer.d"),
        "LD_LIBRARY_PATH": str(folder / "lib"),
    }
    command = [BUILD / "tests/test_backends_vulkan", "--gtest_filter=VulkanMultipliers.*"]
    result = subprocess.run(command, env=os.environ | environment | validated, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]
    assert "SKIPPED" not in result.stdout


def test_the_device_says_what_it_multiplies_with(tenon, environment):
    tenon.environment |= environment
    assert "INTEGER_DOT COOPERATIVE_MATRIX=8x8x8" in tenon("devices")
    tenon.environment["TENON_VULKAN_PRODUCTS"] = "floats"
    assert "INTEGER_DOT" not in tenon("devices")
