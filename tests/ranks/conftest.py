import functools
import json
import shutil
from pathlib import Path

import pytest

from clients.tiny_models import WideModel, write_model


@pytest.fixture(scope="session")
def wide_model(tmp_path_factory):
    """A function from an architecture's name to a model of four layers that four devices can share."""
    folder = tmp_path_factory.mktemp("wide-models")
    return functools.cache(lambda name: write_model(name, folder / f"{name}.gguf", sizes=WideModel))


@pytest.fixture(autouse=True)
def share_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/tenon/shares"


@pytest.fixture(scope="session")
def two_gpus(tmp_path_factory):
    """The variables with which lavapipe gives two devices. The loader opens each library only once."""
    folder = tmp_path_factory.mktemp("lavapipe")
    [first] = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    manifest = json.loads(first.read_text())
    [library] = Path("/usr/lib").glob("*/libvulkan_lvp.so")
    manifest["ICD"]["library_path"] = shutil.copy(library, folder)
    (folder / "second.json").write_text(json.dumps(manifest))
    return {"VK_ICD_FILENAMES": f"{first}:{folder}/second.json", "TENON_VULKAN_SOFTWARE": 1, "GALLIVM_PERF": "nopt"}
