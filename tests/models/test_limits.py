"""Past a limit of docs/limits.md a file is refused at once; below them, size alone is no obstacle."""

import json
import resource
import runpy
import struct

import pytest

from paths import ROOT
from tiny_models import edit_json, rewrite_gguf

GROWTH = runpy.run_path(str(ROOT / "bench" / "growth.py"))


def capped(megabytes, seconds):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)

    return {"preexec_fn": cap}


def refusal(tenon, *arguments, megabytes=64):
    result = tenon.attempt(*arguments, **capped(megabytes, 5))
    assert result.returncode == 1, result.stderr
    assert len(result.stderr) < 1000
    return result.stderr.decode()


def gguf_start(tensors, entries, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, entries) + rest


KEY = struct.pack("<Q", 1) + b"k"


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (gguf_start(0, 2**20 + 1), "the limit is 1,048,576"),
        (gguf_start(2**24 + 1, 0), "the limit is 16,777,216"),
        (gguf_start(0, 1, struct.pack("<Q", 2**30 + 1)), "the limit is 1,073,741,824"),
        (gguf_start(0, 1, KEY + struct.pack("<IIQ", 9, 0, 2**30 + 1)), "the limit is 1,073,741,824"),
        (gguf_start(0, 1, KEY + struct.pack("<IIQ", 9, 9, 1)), "array of arrays"),
        (gguf_start(1, 0, KEY + struct.pack("<I", 5)), "the limit is 4"),
        (gguf_start(1, 0, KEY + struct.pack("<IQQIQ", 2, 2**32, 2**32, 0, 0)), "2^62 bytes"),
    ],
    ids=["entries", "tensors", "string", "array", "nesting", "dimensions", "bytes"],
)
def test_gguf(tenon, tmp_path, start, expected):
    with open(tmp_path / "model.gguf", "wb") as file:
        file.write(start + b"rest")
        # The bytes that it promises are there, as a hole.
        file.truncate(2**31)
    assert expected in refusal(tenon, "inspect", tmp_path / "model.gguf")


@pytest.mark.parametrize(
    ("key", "expected"),
    [("block_count", "the limit is 4096"), ("embedding_length", "1,048,576"), ("feed_forward_length", "1,048,576")],
)
def test_model_in_gguf(tenon, tmp_path, tiny_gguf, key, expected):
    keys = {f"llama.{key}": 2**31 - 1}
    assert expected in refusal(tenon, "plan", "-m", rewrite_gguf(tiny_gguf, tmp_path / "model.gguf", keys, {}))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"model_type": "qwen2", "use_sliding_window": True, "num_hidden_layers": 2**31 - 1}, "from 1 to 4096"),
        ({"head_dim": 2**30, "rope_scaling": {"rope_type": "llama3", "factor": 8}}, "from 1 to 1048576"),
        ({"num_attention_heads": 2**30}, "attention heads is"),
    ],
)
def test_model_in_config(tenon, tiny_copy, changes, expected):
    edit_json(tiny_copy / "config.json", **changes)
    assert expected in refusal(tenon, "plan", "-m", tiny_copy)


DEEP = "[" * 300_000 + "]" * 300_000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.json", f'{{"text_config": {DEEP}}}'),
        ("config.json", f'{{"text_config": /* " */ {DEEP}}}'),
        ("config.json", f'{{"text_config": // {"]" * 300_000}\n{DEEP}}}'),
        ("tokenizer_config.json", json.dumps({"added_tokens_decoder": {DEEP: {}}})),
    ],
    ids=["plain", "after a quote in a comment", "after brackets in a comment", "in a key"],
)
def test_depth_of_json(tenon, tiny_copy, name, text):
    (tiny_copy / name).write_text(text)
    assert "nested more than 200 levels" in refusal(tenon, "tokenize", "-m", tiny_copy, "-p", "a")


def test_values_in_json(tenon, tiny_copy):
    (tiny_copy / "config.json").write_text('{"a": [' + "0," * 2**25 + "0]}")
    assert "more than 33,554,432 values" in refusal(tenon, "plan", "-m", tiny_copy, megabytes=200)


def test_size_of_a_text_file(tenon, tmp_path, tiny_gguf):
    with open(tmp_path / "huge.txt", "wb") as file:
        file.truncate(2**29 + 1)
    assert "more than 512 MiB" in refusal(tenon, "map", tmp_path / "huge.txt")
    assert "more than 512 MiB" in refusal(tenon, "run", "-m", tiny_gguf, "-f", tmp_path / "huge.txt")
    assert "more than 512 MiB" in refusal(tenon, "map", "/dev/zero", megabytes=1024)


def split(pattern):
    return {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": pattern}}


def splitting(*steps):
    last = {"type": "ByteLevel", "add_prefix_space": False}
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [*steps, last]}}


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("tokenizer.json", {"model": {"vocab": {"a": 2**24 - 1}, "merges": []}}, "the limit is 262,145"),
        ("tokenizer.json", {"added_tokens": [{"id": n << 18, "content": "x"} for n in range(1, 60)]}, "too large"),
        ("config.json", {"vocab_size": 2**24}, "too large"),
        ("tokenizer.json", {"added_tokens": [{"id": 0, "content": "x" * 65_537}]}, "the limit is 65,536"),
        ("tokenizer.json", splitting(*[split("a")] * 64), "the limit is 64"),
        ("tokenizer.json", splitting(split("a" * 65_537)), "the limit is 65,536"),
    ],
    ids=["ids", "added ids", "padding", "token", "patterns", "pattern"],
)
def test_tokenizer(tenon, tiny_copy, name, changes, expected):
    edit_json(tiny_copy / name, **changes)
    assert expected in refusal(tenon, "tokenize", "-m", tiny_copy, "-p", "a")


def test_sizes_of_allocations_cannot_add_up_past_63_bits(tenon, tmp_path):
    rows = [f"0x{row + 1},,x,,,0,{2**53 - 1}" for row in range(2049)]
    header = "tensor_id,tensor_view_src_id,tensor_name,buffer_id,buffer_name,offset,size"
    (tmp_path / "allocs.csv").write_text("\n".join([header, *rows]))
    assert "line 1026: size" in refusal(tenon, "map", tmp_path / "allocs.csv")


@pytest.mark.parametrize("case", GROWTH["CASES"], ids=lambda case: case.prepare.__name__)
def test_ten_times_the_usual_size_is_read(tenon, tmp_path, case):
    """The caps are many times what is needed, and far below what quadratic work would take."""
    tenon(*case.prepare(tmp_path, 10 * case.usual), **capped(1500, 60))
