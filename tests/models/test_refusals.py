"""A model that is damaged, or that asks for what is not implemented, is refused by name."""

import json
import struct

import numpy as np
import pytest

import gguf
from tiny_models import edit_json, edit_tensors, rewrite_gguf, save_model

NORM = "model.norm.weight"
UP = "model.layers.1.mlp.up_proj.weight"


def refusal(tenon, folder, *arguments):
    output = tenon.folder / "refused.gguf"
    message = tenon.refuses("convert", folder, "-o", output, *arguments)
    assert not output.exists()
    return message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"model_type": "mamba"}, "unknown architecture 'mamba'"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, "'dynamic' is not supported"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 0}}, "scaling factor is 0"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2, "truncate": False}}, "truncate"),
        ({"rope_parameters": {"full_attention": {"rope_theta": 5}}}, "differ between layers"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"is_causal": False}, "is_causal is not true"),
        ({"attention_chunk_size": 8}, "the key 'attention_chunk_size' is not supported"),
        ({"rope_parameters": {"rope_type": "default", "short_factor": [2]}}, "'short_factor'"),
        ({"sliding_window": 8}, "sliding_window"),
        ({"rope_parameters": {"rope_theta": float("nan")}}, "rope_theta is not a number"),
        ({"rope_parameters": {"rope_theta": 1e300}}, "rope_theta is inf"),
        ({"rope_parameters": {"rope_theta": -1}}, "rope_theta is -1"),
        ({"rms_norm_eps": float("inf")}, "rms_norm_eps is not a number"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"num_key_value_heads": 3}, "4 attention heads cannot share 3"),
        ({"hidden_size": "64"}, "hidden_size is not a number"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_hidden_layers": 10**9}, "from 1 to 4096"),
        ({"num_hidden_layers": 4}, "'model.layers.3.input_layernorm.weight' is missing"),
        ({"num_hidden_layers": 2}, "'model.layers.2.input_layernorm.weight' is no part"),
        ({"intermediate_size": 128}, "has shape [64, 96], where the model needs [64, 128]"),
    ],
)
def test_config(tenon, tiny_copy, changes, expected):
    edit_json(tiny_copy / "config.json", **changes)
    assert expected in refusal(tenon, tiny_copy)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda t: t.pop(UP), f"'{UP}' is missing"),
        (lambda t: t.pop("lm_head.weight"), "'lm_head.weight' is missing"),
        (lambda t: t.update({"model.layers.0.self_attn.o_proj.bias": t[NORM].copy()}), "1.self_attn.o_proj.bias' is"),
        (lambda t: t.update({"extra\n\x1b[2J": t[NORM].copy()}), "is no part of a llama model"),
        (lambda t: t.update({NORM: t[NORM].astype(np.int32)}), "its type is I32"),
        (lambda t: t.update({"lm_head.bias": t["lm_head.weight"][:, 0].copy()}), "has no such bias"),
        (lambda t: t[UP].put(70, np.nan), "'blk.1.ffn_up.weight' holds the value nan"),
        (lambda t: t[UP].put(70, 1e6), "too large for f16"),
    ],
)
def test_tensors(tenon, tiny_copy, change, expected):
    edit_tensors(tiny_copy, change)
    assert expected in refusal(tenon, tiny_copy, "--type", "f16")


@pytest.mark.parametrize(
    ("file", "changes", "expected"),
    [
        ("generation_config.json", {"suppress_tokens": [5]}, "'suppress_tokens' is not supported"),
        ("generation_config.json", {"stop_strings": ["oak"]}, "'stop_strings' is not supported"),
        ("tokenizer_config.json", {"split_special_tokens": True}, "split_special_tokens is not false"),
        ("tokenizer_config.json", {"sp_model_kwargs": {"enable_sampling": True}}, "'sp_model_kwargs'"),
        ("config.json", {"model_type": "mistral", "sliding_window": 9}, "would ignore the sliding_window"),
        ("config.json", {"rope_parameters": {"rope_type": "yarn", "factor": 2, "beta_fast": 8}}, "beta_fast"),
    ],
)
def test_settings_that_the_converted_file_would_lose(tenon, tiny_copy, file, changes, expected):
    edit_json(tiny_copy / file, **changes)
    assert expected in refusal(tenon, tiny_copy)


def test_a_window_that_is_as_long_as_the_context_is_converted(tenon, tiny_copy):
    edit_json(tiny_copy / "config.json", model_type="mistral", sliding_window=9, max_position_embeddings=9)
    assert gguf.GGUFReader(tenon.convert(tiny_copy)).fields["llama.context_length"].contents() == 9


def test_a_folder_with_an_adapter(tenon, tiny_copy):
    (tiny_copy / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert "adapter_config.json adds an adapter" in refusal(tenon, tiny_copy)


def test_biases_that_transformers_would_ignore(tenon, tmp_path):
    folder = save_model(tmp_path / "biased", attention_bias=True)
    edit_json(folder / "config.json", attention_bias=False)
    assert "attention_bias" in refusal(tenon, folder)


def safetensors(header, data=bytes(64)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(**changes):
    return {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]} | changes


BAD_FILES = [
    (b"", "not a safetensors file"),
    (b"<!DOCTYPE html><html>", "not a safetensors file"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    (struct.pack("<Q", 2**64 - 1) + b"{}", "claims a header"),
    (safetensors(b'{"a": '), "not valid JSON"),
    (safetensors(b'{"a": ' + b"[" * 200_000 + b"]" * 200_000 + b"}"), "nested more than 200"),
    (safetensors({"a": []}), "no dtype"),
    (safetensors({"a": entry(shape=[-4])}), "whole numbers"),
    (safetensors({"a": entry(shape=[2**62, 4], data_offsets=[0, 0])}), "too large"),
    (safetensors({"a": entry(shape=[1, 1, 1, 1, 4])}), "5 dimensions"),
    (safetensors({"a": entry(data_offsets=[16, 0])}), "do not span"),
    (safetensors({"a": entry(data_offsets=[0])}), "do not span"),
    (safetensors({"a": entry(data_offsets=[2**64 - 17, 2**64 - 1])}), "data_offsets are too large"),
    (safetensors({"a": entry(data_offsets=[16, 32]), "b": entry()}, bytes(15)), "ends inside tensor 'b': 148 of 165"),
    (safetensors({"a": entry(), "b": entry(data_offsets=[12, 28])}), "overlap"),
]


@pytest.mark.parametrize(("content", "expected"), BAD_FILES, ids=[expected for _, expected in BAD_FILES])
def test_safetensors_file(tenon, tiny_copy, content, expected):
    (tiny_copy / "model.safetensors").write_bytes(content)
    message = refusal(tenon, tiny_copy)
    assert "model.safetensors" in message
    assert expected in message


def test_shard_index(tenon, tmp_path):
    folder = save_model(tmp_path / "model", shard_size="200KB")
    index = folder / "model.safetensors.index.json"
    places = json.loads(index.read_text())["weight_map"]
    other = next(shard for shard in places.values() if shard != places[NORM])
    for changes, expected in [
        ({NORM: f"../model/{places[NORM]}"}, "not a safetensors file in the same folder"),
        ({NORM: str(folder / places[NORM])}, "not a safetensors file in the same folder"),
        ({NORM: 7}, "no file name"),
        ({NORM: other}, NORM),
        ({"extra": "absent.safetensors"}, "absent.safetensors"),
    ]:
        edit_json(index, weight_map=places | changes)
        assert expected in refusal(tenon, folder)
    index.unlink()
    assert "neither model.safetensors nor" in refusal(tenon, folder)


@pytest.mark.parametrize(
    ("keys", "tensors", "expected"),
    [
        ({"general.architecture": "mamba"}, {}, "unknown architecture 'mamba'"),
        ({"llama.block_count": None}, {}, "llama.block_count is missing"),
        ({"llama.block_count": "three"}, {}, "llama.block_count is text"),
        ({"llama.attention.head_count": -4}, {}, "llama.attention.head_count is -4"),
        ({"llama.attention.head_count_kv": [2, 2, 1]}, {}, "head_count_kv is a list"),
        ({"llama.attention.value_length": 8}, {}, "value_length"),
        ({"llama.rope.dimension_count": 64}, {}, "RoPE cannot turn 64"),
        ({"llama.rope.scaling.type": "longrope"}, {}, "longrope"),
        ({"llama.expert_count": 8}, {}, "llama.expert_count is 8"),
        ({"llama.attention.causal": False}, {}, "llama.attention.causal"),
        ({"llama.attention.sliding_window_pattern": [True]}, {}, "1 entries for 3 layers"),
        ({"tokenizer.ggml.pre": None}, {}, "there is no tokenizer.ggml.pre"),
        ({}, {"blk.0.ssm_dt": np.zeros(4, np.float32)}, "ollama's library"),
        ({}, {"blk.2.attn_k.weight": None}, "'blk.2.attn_k.weight' is missing"),
        ({}, {"output.weight": np.zeros((100, 64), np.float32)}, "'output.weight' has shape [64, 100]"),
        ({}, {"output.weight": np.zeros((384, 64), np.int32)}, "'output.weight' has type i32"),
        ({}, {"output_norm.weight": np.ones(64, np.float16)}, "'output_norm.weight' is f16"),
        ({}, {"blk.0.attn_sinks.weight": np.zeros(4, np.float32)}, "'blk.0.attn_sinks.weight' is no part"),
    ],
)
def test_gguf_file(tenon, tmp_path, tiny_gguf, keys, tensors, expected):
    message = tenon.refuses("run", "-m", rewrite_gguf(tiny_gguf, tmp_path / "bad.gguf", keys, tensors), "-p", "a")
    assert "bad.gguf" in message
    assert expected in message


def test_weights_that_give_nan(tenon, tmp_path, tiny_gguf):
    model = rewrite_gguf(tiny_gguf, tmp_path / "bad.gguf", {}, {"output_norm.weight": np.full(64, np.nan, np.float32)})
    assert "not finite" in tenon.refuses("run", "-m", model, "-p", "a")


def test_gguf_file_cut_short(tenon, tmp_path, tiny_gguf):
    whole = tiny_gguf.read_bytes()
    for size in (0, 10, 3000, gguf.GGUFReader(tiny_gguf).data_offset, len(whole) // 2, len(whole) - 1):
        (tmp_path / "cut.gguf").write_bytes(whole[:size])
        assert "cut.gguf" in tenon.refuses("run", "-m", tmp_path / "cut.gguf", "-p", "a")
