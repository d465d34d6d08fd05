"""`make test-subproject`. These compile the library once more, or fetch a conda environment."""

import shutil
import sys

from install import outside
from native import output_of
from paths import PACKAGING, ROOT


def test_pip_builds_from_a_git_url_and_the_installation_outlives_the_sources(tmp_path, tiny_gguf):
    repository = outside.repository_of_sources(tmp_path / "repository")
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    output_of(programs / "pip", "install", f"git+{repository.as_uri()}", "-Ccmake.define.TENON_CUDA=OFF")
    shutil.rmtree(repository)
    assert output_of(programs / "tenon", "run", "-m", tiny_gguf, "-p", "a", "-n", 4, "--ignore-eos")
    assert "libtenon-exec" in output_of(programs / "tenon", "exec", "cat", "/proc/self/maps")
    assert output_of(programs / "python", "-c", "import tenon; print(float(tenon.tensor(2.0) * 3))") == "6.0\n"


def test_the_conda_package_passes_its_recipes_tests(wheel):
    assert output_of(ROOT / "scripts/conda_package.sh", wheel, PACKAGING).endswith(".conda\n")
