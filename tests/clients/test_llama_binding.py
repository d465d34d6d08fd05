"""llama-cpp-python, which brings ggml 1.0 and opens it by ctypes, under `tenon exec`."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from clients.server import running
from clients.test_model_families import DECODERS, error
from clients.tiny_sparse_models import SPARSE_BUILDERS
from paths import LLAMA_BINDING

PYTHON = ["env", f"PYTHONPATH={LLAMA_BINDING}", sys.executable]
ARCHITECTURES = [*DECODERS, *SPARSE_BUILDERS]


def results_of(clients, folder, task, *models, on_tenon=True):
    script = Path(__file__).with_name("llama_binding_client.py")
    clients.run([*PYTHON, script, task, folder / "results", *models], on_tenon=on_tenon)
    return pickle.loads((folder / "results").read_bytes())


def on_tenon_and_stock(clients, folder, task, *models):
    """A pair of results for each model."""
    both = (results_of(clients, folder, task, *models, on_tenon=on_tenon) for on_tenon in (True, False))
    return list(zip(*both, strict=True))


@pytest.fixture(scope="module")
def tiny_results(clients, tiny_model, tmp_path_factory):
    pairs = on_tenon_and_stock(
        clients, tmp_path_factory.mktemp("tiny"), "every_setting", *map(tiny_model, ARCHITECTURES)
    )
    return dict(zip(ARCHITECTURES, pairs, strict=True))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_tiny_model_takes_stocks_ops_and_gives_its_logits(tiny_results, architecture):
    ours, stock = tiny_results[architecture]
    for setting, (logits, ops) in ours.items():
        assert error(logits, stock[setting][0]) < 1e-5, setting
        assert ops == stock[setting][1], setting


def test_the_tiny_models_need_the_new_ops(tiny_results):
    used = set().union(*(ops for ours, _ in tiny_results.values() for _, ops in ours.values()))
    assert used >= {"LIGHTNING_INDEXER", "TOP_K_MASK", "DSV4_HC_COMB", "DSV4_HC_PRE", "DSV4_HC_POST", "SWIGLU_CLAMP"}


def first_differences(results):
    """For each way to batch the tokens that changes any of their logits, the first token that it changes."""
    found = {}
    for flash, batchings in results.items():
        alone = batchings["by 1"]
        assert len(set(alone)) > len(alone) / 2
        for name, checksums in batchings.items():
            if checksums != alone:
                found[flash, name] = int(np.argmax(np.not_equal(checksums, alone)))
    return found


@pytest.fixture(scope="module")
def batch_results(clients, tiny_model, tmp_path_factory):
    results = results_of(clients, tmp_path_factory.mktemp("batches"), "every_batch", *map(tiny_model, ARCHITECTURES))
    return dict(zip(ARCHITECTURES, results, strict=True))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_tiny_models_logits_have_the_same_bits_in_any_batch(batch_results, architecture):
    assert first_differences(batch_results[architecture]) == {}


def test_the_real_models_logits_have_the_same_bits_in_any_batch(clients, real_model_gguf, tmp_path):
    [results] = results_of(clients, tmp_path, "every_batch", real_model_gguf("q8_0"))
    assert first_differences(results) == {}


def test_the_real_model_gives_stocks_logits_reply_and_embeddings(clients, real_model_gguf, tmp_path):
    [(ours, stock)] = on_tenon_and_stock(clients, tmp_path, "everyday_use", real_model_gguf("f16"))
    assert error(ours["logits"], stock["logits"]) < 1e-5
    assert np.array_equal(ours["logits"].argmax(1), stock["logits"].argmax(1))
    assert "Paris" in ours["reply"]
    assert ours["reply"] == stock["reply"]
    assert error(ours["embeddings"], stock["embeddings"]) < 1e-5


def test_its_server_chats_and_embeds(clients, real_model_gguf, tmp_path):
    command = [*PYTHON, "-m", "llama_cpp.server", "--model", real_model_gguf("q8_0"), "--embedding", "true"]
    with running(clients, tmp_path / "log", command, ready_path="/v1/models") as server:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        reply = server.call("/v1/chat/completions", {"messages": question, "max_tokens": 8, "temperature": 0})
        assert "Paris" in reply["choices"][0]["message"]["content"]
        [row] = server.call("/v1/embeddings", {"input": "Glue"})["data"]
        assert np.shape(row["embedding"])[-1] == 576
        assert np.isfinite(row["embedding"]).all()


@pytest.mark.parametrize("optimizer", [0, 1], ids=["adamw", "sgd"])
def test_llama_cpp_trains_as_on_stock(clients, tiny_model, optimizer, monkeypatch):
    monkeypatch.setenv("TENON_ACTIVATION_MIB", "0")
    command = [*PYTHON, Path(__file__).with_name("llama_training_client.py"), tiny_model("llama"), optimizer]
    ours, stock = (np.array(clients.run(command, on_tenon=on).stdout.split(), float) for on in (True, False))
    assert ours[0] == pytest.approx(stock[0], rel=1e-5)
    # From its second step on, stock adds in the gradients of the earlier ones.
    assert ours[0] - ours[1] == pytest.approx(stock[0] - stock[1], rel=0.01)
    assert ours[2] < ours[1] < ours[0]
