"""The script behind `make gpu-check`, on lavapipe and with no GPU."""

import os
import subprocess
import sys
from pathlib import Path

from paths import BUILD, ROOT


def gpu_check(**environment):
    command = [sys.executable, ROOT / "bench/gpu_check.py", "--quick", "--build", BUILD]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_a_device_is_tested_and_timed():
    [manifest] = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    result = gpu_check(VK_ICD_FILENAMES=str(manifest), TENON_VULKAN_SOFTWARE="1")
    assert result.returncode == 0, result.stdout + result.stderr
    for line in ["PASSED  ] 1 test", "Vulkan0: the ops agree", "Vulkan0: the logits agree", "Vulkan0: decode reaches"]:
        assert line in result.stdout


def test_without_a_gpu_it_fails_and_says_so():
    result = gpu_check()
    assert result.returncode == 1
    assert "There is no GPU" in result.stderr
