"""What comes from a model's files is taken whole, and is only ever text."""

import ctypes
import functools
import json
import mmap
import os
import resource
import shutil
import subprocess

import pytest

import gguf
from paths import LIB, TENON
from tiny_models import edit_json, edit_tensors

CONTROLS = "\u009b\x7f\u202e\x1b"


def test_control_characters_in_metadata_and_file_names_are_shown_escaped(tenon, tiny_copy):
    (tiny_copy / "chat_template.jinja").write_text(CONTROLS)
    as_json = tenon("inspect", tiny_copy, "--json")
    assert json.loads(as_json)["metadata"]["tokenizer.chat_template"] == CONTROLS
    model = tenon.convert(tiny_copy, name=f"{CONTROLS}.gguf")
    shown = [
        as_json,
        tenon("inspect", model),
        tenon("inspect", model, "--verify"),
        tenon.refuses("inspect", f"{model}2"),
    ]
    for text in shown:
        assert r"\u009b\u007f\u202e" in text
        assert not set(text) & set(CONTROLS)


def test_named_chat_templates_are_converted(tenon, tiny_copy):
    (tiny_copy / "additional_chat_templates").mkdir()
    (tiny_copy / "additional_chat_templates/tool_use.jinja").write_text("tools")
    assert gguf.GGUFReader(tenon.convert(tiny_copy)).fields["tokenizer.chat_template.tool_use"].contents() == "tools"


def test_a_prompt_that_has_the_begin_token_gets_no_second(tenon, tiny_copy):
    begin = json.loads((tiny_copy / "tokenizer.json").read_text())["added_tokens"][0]["content"]
    edit_json(tiny_copy / "tokenizer.json", post_processor=None)
    edit_json(tiny_copy / "tokenizer_config.json", add_bos_token=True, bos_token=begin)
    assert tenon.logits(tiny_copy, begin + "oak").tobytes() == tenon.logits(tiny_copy, "oak").tobytes()


@pytest.mark.parametrize("change", [lambda file: file.truncate(4096), lambda file: file.write(b"\0")])
def test_a_source_that_changes_during_a_conversion_is_named(tenon, tiny_copy, change):
    # The command waits, part way, for the pipe to be read.
    process = tenon.start("convert", tiny_copy, "-o", "/dev/stdout", "--type", "f16", bufsize=0)
    process.stdout.read(1)
    with open(tiny_copy / "model.safetensors", "r+b") as file:
        file.seek(-4, os.SEEK_END)
        change(file)
    message = process.communicate()[1].decode()
    assert process.returncode == 1
    assert "model.safetensors changed while it was read" in message


def test_a_model_that_is_cut_short_while_it_runs_is_named(tenon, tiny_gguf, tmp_path):
    model = shutil.copy(tiny_gguf, tmp_path / "running.gguf")
    process = tenon.start("run", "-m", model, "-p", "a", "-n", 10**6, "-c", 10**5, "--ignore-eos", bufsize=0)
    process.stdout.read(1)
    os.truncate(model, 4096)
    assert "running.gguf" in process.communicate()[1].decode()
    assert process.returncode == 1


def test_a_checkpoint_is_mapped_once(tenon, tiny_copy):
    size = 1 << 30
    weights = tiny_copy / "model.safetensors"
    os.truncate(weights, weights.stat().st_size + size)
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_AS, (size * 3 // 2,) * 2)
    result = tenon.attempt("convert", tiny_copy, "-o", tenon.folder / "once.gguf", "-t", 1, preexec_fn=limit)
    assert result.returncode == 0, result.stderr


def always_saying(folder, token):
    """Makes the model choose this token whatever it has read."""

    def choose(tensors):
        for name in tensors:
            if name.endswith(("o_proj.weight", "down_proj.weight")):
                tensors[name] *= 1e-6
        tensors["model.embed_tokens.weight"][:, 0] = 100
        tensors["model.norm.weight"][0] = 1
        tensors["lm_head.weight"][token, 0] = 100

    edit_tensors(folder, choose)


def add_token(folder, **changes):
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    token = {**added[0], "id": max(each["id"] for each in added) + 1} | changes
    edit_json(folder / "tokenizer.json", added_tokens=[*added, token])
    return token["id"]


@pytest.mark.parametrize(("name", "count"), [("<|fim_pad|>", 0), ("<|file_sep|>", 0), ("<|other|>", 3)])
def test_an_infill_ends_at_a_coder_models_own_tokens(tenon, tiny_copy, name, count):
    always_saying(tiny_copy, add_token(tiny_copy, content=name, special=False))
    assert tenon("run", "-m", tiny_copy, "-p", "a", "-n", 3, "--temp", 0) == name * count


def test_generated_text_is_escaped_on_a_terminal_only(tenon, tiny_copy):
    always_saying(tiny_copy, add_token(tiny_copy, content="\x1b[2J", special=False))
    command = ["run", "-m", tiny_copy, "-p", "a", "-n", 1, "--temp", 0]
    assert tenon(*command) == "\x1b[2J"
    screen, terminal = os.openpty()
    subprocess.run([TENON, *map(str, command)], stdout=terminal, env=tenon.environment, check=True)
    assert os.read(screen, 100) == rb"\x1b[2J"


def test_exec_escapes_a_programs_name(tenon):
    assert not set(tenon.attempt("exec", "--", CONTROLS).stderr.decode()) & set(CONTROLS)


def test_a_file_that_cannot_be_replaced_is_rewritten_from_its_own_mapping(tiny_gguf, tmp_path):
    class Options(ctypes.Structure):
        _fields_ = [("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p)]

    library = ctypes.CDLL(LIB / "libggml-base.so")
    library.gguf_init_from_file.restype = ctypes.c_void_p
    library.gguf_write_to_file.restype = ctypes.c_bool
    before = gguf.GGUFReader(tiny_gguf).tensors
    path = shutil.copy(tiny_gguf, tmp_path)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        model = ctypes.c_void_p(library.gguf_init_from_file(os.fsencode(path), Options(True, None)))
        start = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        for tensor in before:
            library.gguf_set_tensor_data(model, tensor.name.encode(), ctypes.c_void_p(start + tensor.data_offset))
        library.gguf_set_val_str(model, b"general.description", b"longer" * 1000)
        # A descriptor's file is written in place, as a mount point is.
        assert library.gguf_write_to_file(model, f"/proc/self/fd/{file.fileno()}".encode(), False)
        library.gguf_free(model)
    after = gguf.GGUFReader(path)
    assert "general.description" in after.fields
    assert [tensor.data.tobytes() for tensor in after.tensors] == [tensor.data.tobytes() for tensor in before]
