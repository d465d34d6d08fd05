"""Logits against `transformers`. Run with -s to see the errors."""

import pytest

from tiny_models import TEXT, edit_json, edit_tensors, normalised_error, reference_logits, save_model

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}


def rope(scaling):
    return {"rope_parameters": {"rope_theta": 500.0} | scaling}


MODELS = {
    "llama": {},
    "llama tied, without shared heads": {"tie_word_embeddings": True, "num_key_value_heads": 4},
    "llama with biases and head_dim": {"attention_bias": True, "mlp_bias": True, "head_dim": 24},
    "llama with one layer": {"num_hidden_layers": 1},
    "llama in bf16 shards": {"dtype": "bfloat16", "shard_size": "60KB"},
    "llama with linear scaling": rope({"rope_type": "linear", "factor": 4.0}),
    "llama 3": rope(LLAMA3),
    "llama with yarn's mscale": rope(YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}),
    "mistral": {"model_type": "mistral", "sliding_window": None},
    "mistral with a window": {"model_type": "mistral", "sliding_window": 9},
    "qwen2": {"model_type": "qwen2"},
    "qwen2 in f16 with yarn": {"model_type": "qwen2", "dtype": "float16"} | rope(YARN),
    "qwen2 with later windows": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 9,
        "max_window_layers": 1,
    },
    "qwen3": {"model_type": "qwen3"},
    "qwen3 tied, with biases": {"model_type": "qwen3", "tie_word_embeddings": True, "attention_bias": True},
    "qwen3 with tuned yarn": {"model_type": "qwen3", "head_dim": 32}
    | rope(YARN | {"attention_factor": 0.8, "beta_fast": 8.0, "beta_slow": 2.0}),
}


def check(label, actual, expected, limit=1e-4):
    error = normalised_error(actual, expected)
    print(f"\n{label}: {error:.1e}")
    assert error < limit


def test_real_model(tenon, real_model_folder, real_model_gguf):
    text = "<|im_start|>user\n" + TEXT + "Qu'en pensez-vous ? 你好<|im_end|>\n<|im_start|>assistant\n"
    expected = reference_logits(real_model_folder, text)
    check("f32", tenon.logits(real_model_gguf("f32"), text), expected)
    check("f32, -fa off", tenon.logits(real_model_gguf("f32"), text, "-fa", "off"), expected)
    check("the folder as it is", tenon.logits(real_model_folder, text), expected)
    check("q8_0", tenon.logits(real_model_gguf("q8_0"), text), expected, 2e-3)


@pytest.mark.parametrize("name", MODELS)
def test_tiny_model(tenon, tmp_path, name):
    folder = save_model(tmp_path / "model", **MODELS[name])
    check(name, tenon.logits(folder, TEXT, "--type", "f32"), reference_logits(folder, TEXT))


@pytest.mark.parametrize("name", ["llama", "qwen2 with later windows"])
def test_every_way_of_computing_a_long_prompt(tenon, tmp_path, name):
    """Over 512 tokens: several batches, and several steps of the KV cache."""
    folder = save_model(tmp_path / "model", **MODELS[name])
    text = TEXT * 6
    expected = reference_logits(folder, text)
    for way in ["", "-b 1", "-b 100", "-c 0", "-fa off", "-fa off -b 1", "-fa off -b 100", "--device Reference"]:
        check(f"{name} {way}", tenon.logits(folder, text, *way.split()), expected)


def test_each_cache_type_costs_what_its_precision_suggests(tenon, tmp_path):
    folder = save_model(tmp_path / "model", head_dim=32)
    expected = reference_logits(folder, TEXT)
    limits = {
        "f32": 1e-9,
        "bf16": 1e-3,
        "q8_0": 1e-3,
        "q5_0": 0.05,
        "q5_1": 0.05,
        "q4_0": 0.2,
        "q4_1": 0.2,
        "iq4_nl": 0.2,
    }
    for name, limit in limits.items():
        check(name, tenon.logits(folder, TEXT, "--cache-type", name, "-b", 50), expected, limit)
        values = name if "f" in name else "f32"
        check(
            f"{name}, -fa off", tenon.logits(folder, TEXT, "-ctk", name, "-ctv", values, "-fa", "off"), expected, limit
        )


def test_the_thread_count_changes_no_bit(tenon, tiny_gguf):
    assert len({tenon.logits(tiny_gguf, TEXT, "-t", threads).tobytes() for threads in (1, 2, 5)}) == 1


@pytest.mark.parametrize("scaling", [None, {"type": "linear", "factor": 2.0}, LLAMA3, YARN])
def test_config_in_the_spelling_of_transformers_4(tenon, tiny_copy, scaling):
    edit_json(tiny_copy / "config.json", ["rope_parameters", "head_dim"], rope_theta=300, rope_scaling=scaling)
    check(f"old spelling {scaling}", tenon.logits(tiny_copy, TEXT), reference_logits(tiny_copy, TEXT))


def test_windows_without_layer_types(tenon, tmp_path):
    folder = save_model(tmp_path / "model", **MODELS["qwen2 with later windows"])
    edit_json(folder / "config.json", ["layer_types"])
    check("no layer_types", tenon.logits(folder, TEXT), reference_logits(folder, TEXT))


def copy_the_head(tensors):
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()


def keep_only_the_head(tensors):
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")


def drop_the_prefix(tensors):
    for name in list(tensors):
        tensors[name.removeprefix("model.")] = tensors.pop(name)


def save_frequencies(tensors):
    tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = tensors["model.norm.weight"][:8].copy()


@pytest.mark.parametrize("change", [copy_the_head, keep_only_the_head, drop_the_prefix, save_frequencies])
def test_ways_of_saving_one_model_give_one_file(tenon, tmp_path, change):
    folder = save_model(tmp_path / "model", tie_word_embeddings=True)
    expected = tenon.convert(folder).read_bytes()
    edit_tensors(folder, change)
    assert tenon.convert(folder).read_bytes() == expected
