"""Qwen3.5 against `transformers` and stock llama.cpp. Run with -s to see the errors."""

import json
import shutil

import numpy as np
import pytest

import gguf
from tiny_models import (
    END,
    QWEN35,
    SIZES,
    TEXT,
    edit_json,
    edit_tensors,
    normalised_error,
    reference_greedy,
    reference_logits,
    rewrite_gguf,
    save_model,
    speak_only_ascii,
    stock,
    stock_greedy,
    tensor_types,
)

VARIANTS = {
    "tied, in bf16, with as many key heads": {
        "linear_num_value_heads": 2,
        "tie_word_embeddings": True,
        "dtype": "bfloat16",
    },
    "ending in a recurrent layer": {"num_hidden_layers": 3, "full_attention_interval": 2, "linear_conv_kernel_dim": 3},
    "without attention": {"num_hidden_layers": 2},
    "with biases and yarn": {
        "attention_bias": True,
        "rope_parameters": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512},
    },
}


@pytest.fixture(scope="module")
def folder(module_tenon):
    """Three value heads to each key head."""
    return speak_only_ascii(save_model(module_tenon.folder / "model", **QWEN35))


@pytest.fixture(scope="module")
def model(module_tenon, folder):
    return module_tenon.convert(folder)


def check(label, actual, expected, limit=1e-7):
    error = normalised_error(actual, expected)
    print(f"\n{label}: {error:.1e}")
    assert error < limit


def stock_logits(model, text, output):
    stock("llama-debug", "-m", model, "-p", text, "-t", 1, "--save-logits", "--logits-output-dir", output)
    return np.fromfile(output / f"llamacpp-{model.stem}.bin", np.float32)


def test_every_way_of_computing_a_long_prompt(tenon, folder, model):
    text = TEXT * 6
    expected = reference_logits(folder, text)
    for way in ["", "-b 1", "-b 2", "-b 100", "-fa off", "-fa off -b 1", "--device Reference"]:
        check(way, tenon.logits(model, text, *way.split()), expected)


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(tenon, tmp_path, name):
    folder = save_model(tmp_path / "model", **(QWEN35 | VARIANTS[name]))
    expected = reference_logits(folder, TEXT)
    for batch in (512, 7):
        check(name, tenon.logits(folder, TEXT, "-b", batch, "--type", "f32"), expected)


def test_short_keys_are_normalised_as_in_transformers(tenon, tmp_path, folder):
    quiet = shutil.copytree(folder, tmp_path / "quiet")

    def shorten(tensors):
        tensors["model.layers.0.linear_attn.conv1d.weight"][:128] *= 1e-3

    edit_tensors(quiet, shorten)
    check("short keys", tenon.logits(quiet, TEXT), reference_logits(quiet, TEXT))


def test_prefill_in_batches_and_then_decode(tenon, folder, model):
    expected, count = reference_greedy(folder, TEXT, 32)
    assert count > 8
    assert tenon.greedy(model, TEXT, count, "-b", 20) == stock_greedy(model, TEXT, count) == expected


def test_stock_gives_the_same_logits(tenon, tmp_path, model):
    check("stock", tenon.logits(model, TEXT), stock_logits(model, TEXT, tmp_path), 1e-6)


def test_quantised_files_from_either_tool(tenon, tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 256, "linear_num_value_heads": 8, "num_hidden_layers": 8}
    source = tenon.convert(save_model(tmp_path / "model", gain=0.1, **(QWEN35 | sizes)), name="f32.gguf")
    for type_name in ["q8_0", "q4_k_s", "q4_k_m"]:
        theirs = tmp_path / "stock.gguf"
        stock("llama-quantize", source, theirs, type_name, 2)
        ours = tenon.convert(source, "--type", type_name)
        assert tensor_types(ours) == tensor_types(theirs)
        # The two round their activations differently.
        for path in (ours, theirs):
            check(f"{type_name}, {path.name}", tenon.logits(path, TEXT), stock_logits(path, TEXT, tmp_path), 0.01)


def test_a_multimodal_checkpoint_gives_its_text_model_and_its_tokenizer(tenon, tmp_path):
    import torch
    from tokenizers import pre_tokenizers
    from transformers import Qwen3_5Config, Qwen3_5ForConditionalGeneration, Qwen3_5Tokenizer

    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}
    text = SIZES | QWEN35 | {"eos_token_id": 5, "initializer_range": 0.1}
    torch.manual_seed(0)
    whole = Qwen3_5ForConditionalGeneration(
        Qwen3_5Config(text_config=text, vision_config=vision, tie_word_embeddings=True)
    )
    folder = tmp_path / "whole"
    whole.save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    edit_tensors(folder, lambda tensors: tensors.update({"mtp.fc.weight": np.zeros((64, 128), np.float32)}))

    # The letter and the combining accent merge only under Qwen3.5's pattern, which keeps marks in their words.
    tokens = [END, *sorted(pre_tokenizers.ByteLevel.alphabet()), "xÌ"]
    tokenizer = Qwen3_5Tokenizer({token: id for id, token in enumerate(tokens)}, [("x", "Ì")])
    tokenizer.save_pretrained(folder)
    prompt = "A x\u0301 and 12 e\u0301's"
    ids = tokenizer.encode(prompt)
    assert len(tokens) - 1 in ids
    with torch.no_grad():
        expected = whole.eval()(torch.tensor([ids])).logits[0, -1].numpy()

    model = tenon.convert(folder)
    check("multimodal", tenon.logits(model, prompt), expected, 1e-6)
    assert gguf.GGUFReader(model).fields["tokenizer.ggml.pre"].contents() == "qwen35"


def test_draft_layers_are_neither_run_nor_counted(tenon, tmp_path, model):
    keys = {"qwen35.block_count": 5, "qwen35.nextn_predict_layers": 1}
    tensors = {"blk.4.nextn.eh_proj.weight": np.ones((64, 128), np.float32)}
    drafting = rewrite_gguf(model, tmp_path / "drafting.gguf", keys, tensors)
    assert np.array_equal(tenon.logits(drafting, TEXT), tenon.logits(model, TEXT))
    assert tenon("plan", "-m", drafting) == tenon("plan", "-m", model)


def test_only_attention_layers_have_a_kv_cache(tenon, model):
    (cpu,) = json.loads(tenon("plan", "-m", model, "-c", 512, "--json"))["devices"]
    assert cpu["kv_cache"] == 2 * 512 * 2 * 32 * 2
    (undrafted,) = json.loads(tenon("plan", "-m", model, "-c", 512, "--draft-max", 0, "--json"))["devices"]
    assert undrafted["recurrent_state"] == 3 * (6 * 32 * 32 + 3 * (2 + 2 + 6) * 32) * 4
    assert cpu["recurrent_state"] == 2 * undrafted["recurrent_state"]


def test_bench_returns_to_its_depth(tenon, model):
    assert "decode 2" in tenon("bench", "-m", model, "-p", 0, "-n", 2, "-d", 8, "-r", 1, "-t", 1)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"linear_value_head_dim": 16}, "linear_value_head_dim differs"),
        ({"linear_num_key_heads": 4}, "6 recurrent value heads cannot share 4"),
        ({"linear_conv_kernel_dim": 1}, "convolution of width 1"),
        ({"layer_types": ["full_attention", *["linear_attention"] * 3]}, "regular intervals"),
        ({"layer_types": ["full_attention"]}, "1 entries for 4 layers"),
        ({"rope_parameters": {"mrope_section": [1, "2"]}}, "mrope_section"),
    ],
)
def test_refusals(tenon, tmp_path, folder, changes, expected):
    changed = shutil.copytree(folder, tmp_path / "changed")
    edit_json(changed / "config.json", **changes)
    assert expected in tenon.refuses("convert", changed, "-o", tmp_path / "refused.gguf")
