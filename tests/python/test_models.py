"""The Python package's GGUF files, plans, generation, maps and types."""

import json
import re
import sys

import numpy as np
import pytest

import gguf
import tenon as tn
from native import output_of
from paths import PYTHON_PACKAGE, ROOT
from tenon import ops
from tiny_models import reference_greedy, speak_only_ascii


def test_a_gguf_file_reads_as_in_the_gguf_package(tenon, tiny_folder):
    path = tenon.convert(tiny_folder, "--type", "q8_0")
    ours, theirs = tn.read_gguf(path), gguf.GGUFReader(path)
    assert ours.metadata == {key: field.contents() for key, field in theirs.fields.items() if "GGUF." not in key}
    assert list(ours.tensors) == [tensor.name for tensor in theirs.tensors]
    for tensor in theirs.tensors:
        np.testing.assert_array_equal(
            ours.tensors[tensor.name].numpy(), gguf.dequantize(tensor.data, tensor.tensor_type)
        )
    assert not np.from_dlpack(ours.tensors["output_norm.weight"]).flags.writeable
    with pytest.raises(BufferError, match="DLPack has no q8_0"):
        np.from_dlpack(ours.tensors["output.weight"])
    with pytest.raises(tn.Error, match="config.json"):
        tn.read_gguf(tiny_folder / "config.json")


@pytest.mark.parametrize(
    ("flags", "options"), [([], {}), (["--fit", 2_000_000, "-b", 64], {"fit": 2_000_000, "batch": 64})]
)
def test_plan_is_the_commands(tenon, tiny_gguf, flags, options):
    ours, expected = tn.plan(tiny_gguf, **options), json.loads(tenon("plan", "-m", tiny_gguf, "--json", *flags))
    assert (ours.context, ours.total) == (expected["context"], expected["total"])
    assert ours.devices["CPU"].kv_cache == expected["devices"][0]["kv_cache"]


def test_generation_gives_the_text_of_transformers_and_can_be_stopped(tenon, tiny_copy, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tenon.cache))
    expected, count = reference_greedy(speak_only_ascii(tiny_copy), "The river", 12)
    model, pieces = tn.Model(tiny_copy), []
    assert model.generate("The river", max_tokens=count, temperature=0, on_text=pieces.append) == expected
    assert len(pieces) == count
    with pytest.raises(ZeroDivisionError):
        model.generate("The river", on_text=lambda _: 1 / 0)


def test_a_graphs_map_shows_in_a_notebooks_page(browser, tmp_path):
    x = tn.placeholder((64, 256), name='</iframe>"<b>x')
    memory_map = tn.Graph(x, ops.sum(ops.relu(x).named("hidden"))).memory_map()
    assert "hidden" in str(memory_map) and memory_map._repr_svg_().count("<svg") == 1
    (tmp_path / "cell.html").write_text(memory_map._repr_html_())
    browser.open(tmp_path / "cell.html")
    [page] = browser.each("iframe", "e.srcdoc")
    memory_map.save(tmp_path / "map.html")
    assert page == (tmp_path / "map.html").read_text()
    assert browser.each("b") == browser.seen("Runtime.exceptionThrown") == []


def test_a_runs_folder_is_read(tenon, tiny_gguf):
    tenon("run", "-m", tiny_gguf, "-p", "a", "-n", 1, "--map", tenon.folder)
    assert str(tn.memory_map(tenon.folder)) == tenon("map", tenon.folder)


def test_the_manuals_examples_run_and_pass_mypy(tmp_path, real_model_gguf):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "example.py").write_text("\n".join(block for block in blocks if "llama_cpp" not in block))
    (tmp_path / "model.gguf").symlink_to(real_model_gguf("q8_0"))
    in_folder = ["env", "-C", tmp_path, f"PYTHONPATH={PYTHON_PACKAGE}", sys.executable]
    assert "Paris" in output_of(*in_folder, "example.py")
    output_of(*in_folder, "-m", "mypy", "--strict", "example.py")
