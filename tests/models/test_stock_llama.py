"""Files pass both ways between Tenon and stock llama.cpp."""

import numpy as np
import pytest

import gguf
from tiny_models import (
    TEXT,
    edit_tensors,
    normalised_error,
    reference_greedy,
    save_model,
    speak_only_ascii,
    stock,
    stock_greedy,
    tensor_types,
)

# Each type, with the most that it may change the logits of a random model.
TYPES = {
    "f32": 1e-12,
    "f16": 1e-5,
    "bf16": 3e-4,
    "q8_0": 1e-3,
    "q6_k": 0.012,
    "q5_0": 0.04,
    "q5_1": 0.04,
    "q5_k_s": 0.04,
    "q5_k_m": 0.04,
    "q4_0": 0.15,
    "q4_1": 0.15,
    "q4_k_s": 0.15,
    "q4_k_m": 0.15,
}


def save_f32(tenon, **settings):
    return tenon.convert(save_model(tenon.folder / "model", **settings), name="f32.gguf")


@pytest.fixture(scope="module")
def wide_gguf(module_tenon):
    """Rows of 256, which the K types need; layers enough for their mixes; weights too small to magnify rounding."""
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 8, "num_key_value_heads": 1}
    return save_f32(module_tenon, gain=0.1, **sizes)


@pytest.mark.parametrize("type_name", ["f32", "q8_0"])
def test_real_model_gives_the_same_greedy_text(tenon, real_model_gguf, type_name):
    model = real_model_gguf(type_name)
    prompt = "The first five prime numbers are"
    text = tenon.greedy(model, prompt, 16)
    assert "2, 3, 5, 7" in text
    assert text == stock_greedy(model, prompt, 16)


@pytest.mark.parametrize(
    "settings",
    [
        {"attention_bias": True, "mlp_bias": True, "head_dim": 32},
        {"rope_parameters": {"rope_type": "linear", "factor": 4.0}},
        {"rope_parameters": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 32.0, "high_freq_factor": 128.0}},
        {"model_type": "qwen2"},
        {"model_type": "qwen3", "rope_parameters": {"rope_type": "yarn", "factor": 4.0, "attention_factor": 0.8}},
    ],
    ids=["llama", "linear", "llama3", "qwen2", "qwen3 with yarn"],
)
def test_tiny_model_gives_the_same_greedy_text(tenon, settings):
    folder = speak_only_ascii(save_model(tenon.folder / "model", **settings))
    model = tenon.convert(folder)
    expected, count = reference_greedy(folder, TEXT, 16)
    assert count > 4
    assert tenon.greedy(model, TEXT, count) == stock_greedy(model, TEXT, count) == expected


def test_sentencepiece_model_gives_the_same_greedy_text(tenon, tmp_path):
    """As Llama 2 and Mistral have it: BOS before the prompt, and spaces at the start of pieces."""
    import sentencepiece

    folder = save_model(tmp_path / "model", "mistral", vocab_size=320, bos_token_id=1, eos_token_id=2)
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text('{"add_bos_token": true, "bos_token": "<s>", "eos_token": "</s>"}')
    with open(folder / "tokenizer.model", "wb") as file:
        settings = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([TEXT]),
            model_writer=file,
            model_type="bpe",
            vocab_size=320,
            minloglevel=2,
            **settings,
        )
    # Keeps the model from saying the three special tokens and the bytes.
    edit_tensors(folder, lambda tensors: tensors["lm_head.weight"][: 3 + 256].fill(0))

    model = tenon.convert(folder)
    text = tenon.greedy(model, TEXT, 12)
    assert " " in text
    assert stock("llama-simple", "-m", model, "-n", 12, TEXT).decode() == f"<s> {TEXT}{text}\n"


@pytest.mark.parametrize("type_name", TYPES)
def test_each_type_from_either_tool(tenon, tmp_path, wide_gguf, type_name):
    theirs = tmp_path / "stock.gguf"
    stock("llama-quantize", wide_gguf, theirs, type_name, 2)
    ours = tenon.convert(wide_gguf, "--type", type_name)
    assert tensor_types(ours) == tensor_types(theirs)
    assert len({gguf.GGUFReader(path).fields["general.file_type"].contents() for path in (ours, theirs)}) == 1

    exact = tenon.logits(wide_gguf, TEXT)
    for model in (ours, theirs):
        error = normalised_error(tenon.logits(model, TEXT), exact)
        print(f"\n{type_name}, {model.name}: {error:.1e}")
        assert error < TYPES[type_name]
    assert stock_greedy(ours, "The river", 2)


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_size": 96, "intermediate_size": 256, "num_hidden_layers": 11, "tie_word_embeddings": True},
        {"hidden_size": 256, "head_dim": 8, "intermediate_size": 32, "num_hidden_layers": 80},
    ],
    ids=["rows of 96", "80 layers"],
)
def test_types_follow_llama_quantize_on_awkward_shapes(tenon, tmp_path, settings):
    source = save_f32(tenon, **settings)
    for type_name in ["q4_0", "q4_k_s", "q4_k_m", "q5_k_m", "q6_k"]:
        stock("llama-quantize", source, tmp_path / "stock.gguf", type_name, 2)
        assert tensor_types(tenon.convert(source, "--type", type_name)) == tensor_types(tmp_path / "stock.gguf")


def test_real_model_from_llama_quantize_runs(tenon, tmp_path, real_model_gguf):
    stock("llama-quantize", real_model_gguf("f32"), tmp_path / "stock.gguf", "q4_k_m", 2)
    assert "Paris" in tenon.greedy(tmp_path / "stock.gguf", "The capital of France is", 8)


def test_split_model(tenon, tmp_path, tiny_gguf):
    stock("llama-gguf-split", "--split-max-tensors", 8, "--no-tensor-first-split", tiny_gguf, tmp_path / "part")
    parts = sorted(tmp_path.glob("part-*"))
    assert len(parts) == 5

    expected = tenon.logits(tiny_gguf, TEXT)
    for part in (parts[0], parts[2]):
        assert np.array_equal(tenon.logits(part, TEXT), expected)
    assert tenon.convert(parts[0]).read_bytes() == tiny_gguf.read_bytes()
    assert "overwrite" in tenon.refuses("convert", parts[0], "-o", parts[3])

    renamed = parts[1].rename(tmp_path / "renamed.gguf")
    parts[3].unlink()
    message = tenon.refuses("run", "-m", parts[0], "-p", "a")
    assert [part.name in message for part in parts] == [False, True, False, True, False]
    assert "-00002-of-00005.gguf" in tenon.refuses("run", "-m", renamed, "-p", "a")
