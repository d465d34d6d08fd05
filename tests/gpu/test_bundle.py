"""The folder that `make gpu-bundle` gives, on lavapipe and with no GPU."""

import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from paths import BUILD, LLAMA, ROOT


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    made = tmp_path_factory.mktemp("made") / "bundle"
    subprocess.run([ROOT / "scripts/gpu_bundle.sh", BUILD, made], check=True)
    return made.rename(made.with_name("moved bundle"))


def check(bundle, folder, *arguments, **variables):
    environment = {"PATH": "/usr/bin:/bin"} | variables
    return subprocess.run([bundle / "check", *arguments], cwd=folder, env=environment, capture_output=True, text=True)


def test_it_is_small_and_takes_nothing_from_the_build(bundle):
    files = [path for path in bundle.rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 60e6
    with tarfile.open(bundle / "spare.tar.gz") as archive:
        spares = archive.getnames()
    for program in (bundle / "bin").iterdir():
        listing = subprocess.check_output(["ldd", program], text=True)
        assert str(BUILD) not in listing
        for name in re.findall(r"^\s*(\S+) =>", listing, re.M):
            is_carried = (bundle / "lib" / name).exists() or f"spare/{name}" in spares
            assert is_carried or re.match(r"lib(c|m|resolv)\.so", name)


def test_a_device_is_tested_timed_and_profiled(bundle, tmp_path):
    [manifest] = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    flags = ["--software", "--llama-bench", LLAMA / "bin/llama-bench"]
    result = check(bundle, tmp_path, *flags, VK_ICD_FILENAMES=str(manifest), GALLIVM_PERF="nopt")
    assert result.returncode == 0, result.stdout + result.stderr
    for line in ["Vulkan0: the ops agree with the reference back end in 1 tests", "Vulkan0: the logits agree"]:
        assert line in result.stdout
    assert re.search(r"^decode 2 +\d", result.stdout, re.M)
    assert len(re.findall(r"\| +tg2 \|", result.stdout)) == 2

    report = tmp_path / "gpu-report"
    names = ["Vulkan0-decode.txt", "Vulkan0-ops.txt", "Vulkan0-prefill.txt", "report.txt"]
    assert sorted(path.name for path in report.iterdir()) == names
    assert (report / "report.txt").read_text() == result.stdout
    profile = (report / "Vulkan0-decode.txt").read_text()
    assert sum(map(float, re.findall(r"^ *([\d.]+)%", profile, re.M))) == pytest.approx(100, abs=1)
    # Two layers, eight tokens, and three runs.
    assert re.search(r"% +48 +[\d.]+  rms_norm\+mul\+mul_mat\+mul_mat\+glu .*q8_0\[128, 256\]", profile)


def test_without_a_gpu_it_fails_and_says_so(bundle, tmp_path):
    result = check(bundle, tmp_path)
    assert result.returncode == 1
    assert "There is no GPU" in result.stderr


def test_logits_that_differ_are_a_failure(bundle, tmp_path):
    (tmp_path / "ones").write_bytes(b"\0\0\x80\x3f" * 4)
    for other, status in [(b"\0\0\x80\x3f" * 4, 0), (b"\0\0\x80\x3f" * 3, 1), (b"\xff" * 16, 1)]:
        (tmp_path / "other").write_bytes(other)
        assert subprocess.run([bundle / "bin/gpu_tool", "compare", "other", "ones"], cwd=tmp_path).returncode == status
