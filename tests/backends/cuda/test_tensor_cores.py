"""What nvcc makes of the kernels for tensor cores."""

import re
import shutil
import subprocess

import pytest

from paths import ROOT

SOURCE = """
#include "backends/cuda/module/kernels/attention_fragments.cuh"
#include "backends/cuda/module/kernels/product_fragments.cuh"
using namespace tenon::cuda;
void use(const Stream& stream) {
    launch_large(stream, 1, MultiplyFragments{});
    launch_large(stream, 1, AttendFragments<64>{});
    launch_large(stream, 1, AttendFragments<128>{});
}
"""


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")
@pytest.mark.parametrize("architecture", [80, 90])
def test_they_have_the_instructions_and_no_spills(tmp_path, architecture):
    (tmp_path / "use.cu").write_text(SOURCE)
    flags = ["-std=c++20", "-O2", "--fmad=false", "--expt-relaxed-constexpr", f"-I{ROOT / 'src'}"]
    command = ["nvcc", *flags, f"-arch=sm_{architecture}", "-cubin", "--keep", "-Xptxas=-v", "use.cu"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    spills = re.findall(r"Function properties for \w*run_large\w*\n.* (\d+) bytes spill stores", report)
    assert spills == ["0", "0", "0"]
    kernels = (tmp_path / "use.ptx").read_text().split(".entry ")[1:]
    assert ["mma.sync" in kernel for kernel in kernels if "run_large" in kernel.split("(")[0]] == [True] * 3
