import json
import resource
import shutil
import signal
import struct

import numpy as np
import pytest

import gguf
from tiny_models import save_model


def matrix_types(path):
    return {tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors if len(tensor.shape) == 2}


@pytest.mark.parametrize(("dtype", "expected"), [("float32", "F32"), ("float16", "F16"), ("bfloat16", "BF16")])
def test_without_a_type_no_value_changes(tenon, tmp_path, dtype, expected):
    from safetensors.torch import load_file

    folder = save_model(tmp_path / "model", dtype=dtype)
    output = tenon.convert(folder)
    assert matrix_types(output) == {expected}
    ours = next(tensor for tensor in gguf.GGUFReader(output).tensors if tensor.name == "blk.1.ffn_up.weight")
    theirs = load_file(folder / "model.safetensors")["model.layers.1.mlp.up_proj.weight"]
    assert np.array_equal(gguf.dequantize(ours.data, ours.tensor_type), theirs.float().numpy())


def test_the_file_depends_on_neither_threads_nor_route(tenon, tiny_folder, tiny_gguf):
    routes = [(tiny_folder, 1), (tiny_folder, 3), (tiny_gguf, 2)]
    assert len({tenon.convert(model, "--type", "q4_k_m", "-t", threads).read_bytes() for model, threads in routes}) == 1


def test_rows_that_hold_no_whole_block_become_f16(tenon, tmp_path):
    output = tenon.convert(save_model(tmp_path / "model", intermediate_size=72), "--type", "q4_k_s")
    halves = [tensor.name for tensor in gguf.GGUFReader(output).tensors if tensor.tensor_type.name == "F16"]
    assert halves == [f"blk.{layer}.ffn_down.weight" for layer in range(3)]


def test_unaligned_safetensors_data(tenon, tiny_copy, tiny_gguf):
    path = tiny_copy / "model.safetensors"
    content = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    path.write_bytes(struct.pack("<Q", end - 7) + content[8:end] + b" " + content[end:])
    assert tenon.convert(tiny_copy).read_bytes() == tiny_gguf.read_bytes()


def test_quantising_twice_earns_a_note(tenon, tmp_path, tiny_gguf):
    source = tenon.convert(tiny_gguf, "--type", "q8_0")
    result = tenon.attempt("convert", source, "-o", tmp_path / "again.gguf", "--type", "q4_0")
    assert b"already quantised" in result.stderr
    assert matrix_types(tmp_path / "again.gguf") == {"Q4_0", "Q8_0"}


def test_the_input_is_never_overwritten(tenon, tmp_path, tiny_copy, tiny_gguf):
    model = shutil.copy(tiny_gguf, tmp_path)
    (tmp_path / "link.gguf").symlink_to(model)
    for source, output in [
        (model, model),
        (model, tmp_path / "link.gguf"),
        (tiny_copy, tiny_copy / "model.safetensors"),
        (tiny_copy, tiny_copy / "tokenizer.json"),
    ]:
        assert "overwrite" in tenon.refuses("convert", source, "-o", output, "--type", "q8_0")
    assert matrix_types(model) == {"F32"}


def test_a_failed_write_leaves_the_old_output(tenon, tmp_path, tiny_folder):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    output = tmp_path / "old.gguf"
    output.write_text("old")
    result = tenon.attempt("convert", tiny_folder, "-o", output, preexec_fn=limit_file_size)
    assert (result.returncode, b"old.gguf" in result.stderr) == (1, True)
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "old")


def test_an_interrupt_leaves_nothing(tenon, tmp_path, real_model_folder):
    with tenon.start("convert", real_model_folder, "-o", tmp_path / "out.gguf", "--type", "q4_k_m", "-t", 1) as process:
        assert process.stderr.readline().startswith(b"Converting")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode == -signal.SIGINT
    assert not list(tmp_path.iterdir())


def test_inspect_agrees_with_the_gguf_package(tenon, tiny_folder):
    path = tenon.convert(tiny_folder, "--type", "q4_0")
    reader = gguf.GGUFReader(path)
    shown = json.loads(tenon("inspect", path, "--json"))

    expected = {name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")}
    assert shown["metadata"] == {name: pytest.approx(v) if isinstance(v, float) else v for name, v in expected.items()}
    assert shown["tensors"] == [
        {"name": t.name, "type": t.tensor_type.name.lower(), "shape": t.shape.tolist(), "bytes": t.n_bytes}
        for t in reader.tensors
    ]
    assert shown["parameters"] == sum(tensor.n_elements for tensor in reader.tensors)

    rows = [line.split() for line in tenon("inspect", path).splitlines()]
    assert ["llama.block_count", "3"] in rows
    assert ["blk.0.ffn_up.weight", "q4_0", "[64,", "96]", "3,456", "bytes"] in rows
    assert json.loads(tenon("inspect", tiny_folder, "--json"))["parameters"] == shown["parameters"]


def test_inspect_shows_any_gguf_file(tenon, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "odd.gguf", "unheard-of")
    writer.add_uint64("large", 2**64 - 1)
    writer.add_int8("small", -3)
    writer.add_float32("nan", float("nan"))
    writer.add_array("flags", [True, False])
    writer.add_string("escape\x1b", b'"\xff\n')
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    assert json.loads(tenon("inspect", "--json", tmp_path / "odd.gguf"))["metadata"] == {
        "general.architecture": "unheard-of",
        "large": 2**64 - 1,
        "small": -3,
        "nan": None,
        "flags": [True, False],
        "escape\x1b": '"\ufffd\n',
    }
    assert "\x1b" not in tenon("inspect", tmp_path / "odd.gguf")
