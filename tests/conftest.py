"""Fixtures that several suites share. Each costs seconds, so each is made once."""

import functools
import subprocess
from pathlib import Path

import pytest
from paths import TENON

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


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
