"""Fixtures that several suites share. Each costs seconds, so each is made once."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from memmap.browser import Browser
from paths import PYTHON_PACKAGE, TENON
from tiny_models import Tenon, save_model

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

sys.path.insert(0, str(PYTHON_PACKAGE))
# Programs use any GPU that they find, and most tests are about the CPU. Those that want one name their own.
os.environ |= {"CUDA_VISIBLE_DEVICES": "", "VK_ICD_FILENAMES": os.devnull}
os.environ.pop("VK_DRIVER_FILES", None)
# A test that asks for more threads than there are CPUs means it.
os.environ["TENON_OVERSUBSCRIBE"] = "1"


@pytest.fixture(scope="session")
def real_model_folder():
    """The real model's Hugging Face folder, fetched by the hub's own client."""
    from huggingface_hub import hf_hub_download

    names = [
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "special_tokens_map.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ]
    paths = [hf_hub_download(REAL_MODEL, name) for name in names]
    return Path(paths[0]).parent


@pytest.fixture(scope="session")
def real_model_gguf(real_model_folder, tmp_path_factory):
    """A function from a type, such as "q8_0", to the real model as `tenon convert` writes it."""
    folder = tmp_path_factory.mktemp("real-model")

    @functools.cache
    def converted(type_name):
        path = folder / f"{type_name}.gguf"
        subprocess.run([TENON, "convert", real_model_folder, "-o", path, "--type", type_name], check=True)
        return path

    yield converted
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture
def tenon(tmp_path):
    """The command, with an empty cache."""
    return Tenon(tmp_path)


@pytest.fixture(scope="module")
def module_tenon(tmp_path_factory):
    return Tenon(tmp_path_factory.mktemp("module"))


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A random llama of three layers, in F32."""
    return save_model(tmp_path_factory.mktemp("tiny-model"))


@pytest.fixture
def tiny_copy(tiny_folder, tmp_path):
    """The same, for a test to change."""
    return shutil.copytree(tiny_folder, tmp_path / "tiny-copy")


@pytest.fixture(scope="session")
def tiny_gguf(tiny_folder, tmp_path_factory):
    return Tenon(tmp_path_factory.mktemp("tiny-gguf")).convert(tiny_folder)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()
