"""tenon inspect --verify"""

import json
import os
import subprocess

import numpy as np
import pytest

import gguf
from paths import TENON
from tiny_models import edit_tensors, stock

Type = gguf.GGMLQuantizationType
# No bytes of these stand for anything but a finite number.
ALWAYS_FINITE = {Type.I8, Type.I16, Type.I32, Type.I64, Type.NVFP4}
BLOCKS = gguf.GGML_QUANT_SIZES | {Type.Q8_1: (32, 36)}


def faults(tenon, model):
    result = tenon.attempt("inspect", model, "--verify", "--json")
    found = json.loads(result.stdout)["faults"]
    assert result.returncode == bool(found)
    return found


def write(path, tensors):
    """`tensors` has a type and rows of bytes for each name. The `gguf` package has the wrong size for Q8_1."""
    text = b"GGUF" + np.array([3], "<u4").tobytes() + np.array([len(tensors), 0], "<u8").tobytes()
    data = b""
    for name, (kind, rows) in tensors.items():
        elements, size = BLOCKS[kind]
        text += len(name).to_bytes(8, "little") + name.encode() + (2).to_bytes(4, "little")
        text += np.array([rows.shape[1] // size * elements, len(rows)], "<u8").tobytes()
        text += int(kind).to_bytes(4, "little") + len(data).to_bytes(8, "little")
        data += rows.tobytes() + bytes(-rows.size % 32)
    path.write_bytes(text + bytes(-len(text) % 32) + data)
    return path


def test_a_sound_model_has_no_fault(tenon, tiny_folder, tiny_gguf):
    for model in (tiny_folder, tiny_gguf, tenon.convert(tiny_folder, "--type", "q4_k_m")):
        assert "no fault found in 30 tensors" in tenon("inspect", model, "--verify")


def test_a_value_that_is_not_finite_is_found_in_every_type(tenon):
    """Bytes of 0x11 are a small number in every format, and bytes of 0xff a NaN."""
    tensors = {kind.name: (kind, np.full((5, 3 * BLOCKS[kind][1]), 0x11, np.uint8)) for kind in Type}
    assert faults(tenon, write(tenon.folder / "model.gguf", tensors)) == []
    for kind, rows in tensors.values():
        rows[3, -BLOCKS[kind][1] :] = 0xFF
    found = faults(tenon, write(tenon.folder / "model.gguf", tensors))
    assert [fault["tensor"] for fault in found] == [kind.name for kind in Type if kind not in ALWAYS_FINITE]
    assert all("row 3." in fault["message"] for fault in found)


def test_an_infinity_in_the_last_weight_of_a_long_tensor(tenon):
    rows = np.ones((3000, 500), np.float16)
    rows[-1, -1] = -np.inf
    model = write(tenon.folder / "model.gguf", {"long": (Type.F16, rows.view(np.uint8))})
    result = tenon.attempt("inspect", "--verify", model)
    assert result.returncode == 1
    assert f"{model} has a weight that is NaN or infinite in tensor 'long' (f16), row 2,999" in result.stdout.decode()
    assert result.stderr.decode().endswith("is damaged: 1 fault found\n")


def test_a_folder_is_verified_too(tenon, tiny_copy):
    edit_tensors(tiny_copy, lambda tensors: tensors["model.layers.1.mlp.up_proj.weight"].put(70, np.nan))
    (fault,) = faults(tenon, tiny_copy)
    assert (fault["file"], fault["tensor"]) == (str(tiny_copy / "model.safetensors"), "blk.1.ffn_up.weight")


@pytest.mark.parametrize(("start", "length"), [(0, None), (1000, 8192), (100, 100_000), (100, 10**9)])
def test_zeros_in_place_of_data_are_found(tenon, tiny_gguf, start, length):
    tensor = next(t for t in gguf.GGUFReader(tiny_gguf).tensors if t.name == "blk.1.ffn_up.weight")
    content = np.fromfile(tiny_gguf, np.uint8)
    content[tensor.data_offset + start :][: length or tensor.n_bytes] = 0
    content.tofile(tenon.folder / "model.gguf")
    (fault,) = faults(tenon, tenon.folder / "model.gguf")
    assert (fault["tensor"], "zeros" in fault["message"]) == (tensor.name, True)


def test_padding_and_a_new_adapter_are_no_fault(tenon):
    padded = np.ones((200, 64), np.float32)
    padded[100:] = padded[:, 40:] = 0
    tensors = {"padded": padded, "w.lora_a": padded[:4] + 0.1, "w.lora_b": 0 * padded, "w.bias": padded[-1:]}
    model = write(tenon.folder / "model.gguf", {name: (Type.F32, t.view(np.uint8)) for name, t in tensors.items()})
    assert faults(tenon, model) == []


def test_the_extents_of_every_part_are_checked(tenon, tiny_gguf):
    stock("llama-gguf-split", "--split-max-tensors", 10, tiny_gguf, tenon.folder / "part")
    first, second, third = sorted(tenon.folder.glob("part-*"))
    assert faults(tenon, second) == []
    cut = [gguf.GGUFReader(first).tensors[-1].name, gguf.GGUFReader(third).tensors[0].name]
    os.truncate(first, first.stat().st_size - 1)
    second.write_bytes(second.read_bytes() + b"resumed at the wrong place" * 9)
    os.truncate(third, gguf.GGUFReader(third).data_offset)
    found = [(fault["file"], fault["tensor"]) for fault in faults(tenon, second)]
    assert found == [(str(first), cut[0]), (str(second), None), (str(third), cut[1])]


def test_memory_does_not_grow_with_the_model(real_model_gguf):
    """Sampled from outside, since the peak that the kernel reports for a child includes its parent's."""
    model = real_model_gguf("q8_0")
    peak = 0
    with subprocess.Popen([TENON, "inspect", "--verify", model], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stderr.readline().startswith(b"Verifying")
        while run.poll() is None:
            with open(f"/proc/{run.pid}/status") as status:
                peak = max([peak, *(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))])
        assert b"no fault found" in run.stdout.read()
    assert 0 < peak < model.stat().st_size / 2
