"""One binary serves every x86-64 processor."""

import os
import platform
import subprocess

import numpy as np
import pytest

from native import output_of
from paths import BUILD, TENON

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86's instruction sets")


def logits(model, path, *launcher):
    output_of(*launcher, TENON, "run", "-m", model, "-p", "Some words to read " * 4, "-n", 2, "--save-logits", path)
    return np.fromfile(path, np.float32)


@pytest.mark.parametrize(("processor", "kernels"), [("qemu64", "portable"), ("Haswell", "avx2")])
def test_an_older_processor_gets_kernels_that_it_can_run(tiny_folder, tmp_path, processor, kernels):
    emulator = ["qemu-x86_64", "-cpu", processor]
    assert kernels in output_of(*emulator, TENON, "devices")

    model = tmp_path / "q4_0.gguf"
    output_of(TENON, "convert", tiny_folder, "-o", model, "--type", "q4_0")
    native = logits(model, tmp_path / "native")
    emulated = logits(model, tmp_path / "emulated", *emulator)
    assert np.sum((emulated - native) ** 2) / np.sum(native**2) < 1e-3


def test_a_variable_chooses_lower_kernels_and_a_wrong_name_is_reported():
    def devices(name):
        environment = os.environ | {"TENON_CPU": name}
        return subprocess.run([TENON, "devices"], env=environment, capture_output=True, text=True, check=True)

    assert "portable" in devices("portable").stdout
    assert "TENON_CPU=avx9000 is not among this processor's kernels (portable" in devices("avx9000").stderr


def test_code_for_one_instruction_set_defines_nothing_that_others_could_link_to():
    folders = [folder for folder in BUILD.glob("CMakeFiles/tenon_simd_*.dir") if any(folder.rglob("*.o"))]
    builds_all = "TENON_INSTRUCTION_SETS:STRING=all\n" in (BUILD / "CMakeCache.txt").read_text()
    assert len(folders) >= (6 if builds_all else 2)
    for folder in folders:
        namespace = "tenon::cpu::" + folder.name.removeprefix("tenon_simd_").removesuffix(".dir") + "::"
        listing = output_of("nm", "--demangle", "--extern-only", "--defined-only", *folder.rglob("*.o"))
        functions = [line for line in listing.splitlines() if line[16:19] in (" T ", " W ")]
        assert functions
        assert [line for line in functions if namespace not in line] == []
