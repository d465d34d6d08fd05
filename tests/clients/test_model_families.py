"""llama.cpp gives the same numbers on Tenon as on stock ggml, for each family of models."""

import json

import numpy as np
import pytest

import gguf
from clients.tiny_models import BUILDERS

PROMPT = "A joiner cuts the tenon a little thick and pares it until it fits"
DECODERS = [name for name in BUILDERS if name != "bert"]


def error(ours, stock):
    """Squared error, relative to the signal."""
    assert ours.shape == stock.shape
    return np.sum((ours - stock) ** 2) / np.sum(stock**2)


def logits(run, model, output, *options):
    """Those of every token of the prompt."""
    run("llama-results", "-m", model, "-p", PROMPT, "-o", output, "-c", 256, "-t", 2, *options)
    [values] = [tensor.data for tensor in gguf.GGUFReader(output).tensors if tensor.name == "logits"]
    return np.array(values, dtype=np.float64)


@pytest.mark.parametrize("architecture", DECODERS)
def test_logits_in_one_batch_in_several_and_token_by_token(clients, tiny_model, tmp_path, architecture):
    model, output = tiny_model(architecture), tmp_path / "results.gguf"
    for options in [["-fa", "on"], ["-fa", "off", "-ub", 24], ["-fa", "auto", "-ub", 1]]:
        ours, stock = (logits(run, model, output, *options) for run in (clients.tenon, clients.stock))
        assert error(ours, stock) < 1e-5, options


@pytest.mark.parametrize(
    ("keys", "values", "flash"), [("q8_0", "q8_0", "on"), ("q4_0", "q5_1", "on"), ("q8_0", "f16", "off")]
)
def test_a_quantised_kv_cache_costs_no_more_accuracy_than_on_stock(clients, tiny_model, tmp_path, keys, values, flash):
    """Rounding amplifies the least difference, so the two are each compared with an F32 cache."""
    model, output = tiny_model("llama"), tmp_path / "results.gguf"
    exact = logits(clients.stock, model, output, "-ctk", "f32", "-ctv", "f32", "-fa", "off")
    options = ["-ctk", keys, "-ctv", values, "-fa", flash, "-ub", 32]
    stock = error(logits(clients.stock, model, output, *options), exact)
    assert stock / 4 < error(logits(clients.tenon, model, output, *options), exact) < stock * 1.25


def test_logits_have_the_same_bits_at_any_thread_count(clients, tiny_model, tmp_path):
    one, three = (logits(clients.tenon, tiny_model("jamba"), tmp_path / "results.gguf", "-t", n) for n in (1, 3))
    assert np.array_equal(one, three)


@pytest.mark.parametrize(("architecture", "pooling"), [("bert", "mean"), ("bert", "cls"), ("llama", "last")])
def test_llama_embedding(clients, tiny_model, architecture, pooling):
    def embed(run):
        options = ["--pooling", pooling, "--embd-output-format", "array", "-c", 256, "-t", 2]
        return np.array(json.loads(run("llama-embedding", "-m", model, "-p", f"{PROMPT}\nGlue", *options).stdout))

    model = tiny_model(architecture)
    ours = embed(clients.tenon)
    assert len(ours) == 2
    assert error(ours, embed(clients.stock)) < 1e-5
