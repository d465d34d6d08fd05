"""llama.cpp's programs under `tenon exec`."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gguf
from clients.server import serving
from paths import LLAMA

PASSAGE = Path(__file__).with_name("passage.txt")
LONG_TEXT = Path("/usr/share/common-licenses/GPL-3")
SMALL = ["-c", 128, "-t", 2]


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


@pytest.fixture(scope="module", params=["f16", "q8_0", "q4_0", "q4_k_m"])
def real_model(request, clients, real_model_gguf, tmp_path_factory):
    """The real model as stock's llama-quantize writes it."""
    path = tmp_path_factory.mktemp("quantised") / "model.gguf"
    clients.stock("llama-quantize", real_model_gguf("f16"), path, request.param, 2)
    yield path
    path.unlink()


@pytest.mark.long_text
def test_llama_perplexity_is_within_half_a_percent_of_stock(clients, real_model):
    """Rounding activations adds about 0.3%, and chance 0.15% either way on a text of this length."""

    def perplexity(run):
        done = run("llama-perplexity", "-m", real_model, "-f", LONG_TEXT, "-c", 512, "--chunks", 12, "-t", 2)
        return float(re.search(r"Final estimate: PPL = (\S+)", done.stdout + done.stderr)[1])

    ours, stock = perplexity(clients.tenon), perplexity(clients.stock)
    print(f"perplexity {ours} against {stock}")
    assert ours == pytest.approx(stock, rel=0.005)


def test_the_divergence_from_stock_is_under_half_a_percent(clients, real_model, tmp_path):
    """This is the logarithm of the ratio of perplexities to be expected on text that stock's model writes."""
    logits = tmp_path / "stock.logits"
    command = ["llama-perplexity", "-m", real_model, "-f", PASSAGE, "--no-warmup", *SMALL]
    clients.stock(*command, "--kl-divergence-base", logits)
    done = clients.tenon(*command, "--kl-divergence-base", logits, "--kl-divergence")
    logits.unlink()
    assert float(re.search(r"Mean +KLD *: +(\S+)", done.stdout + done.stderr)[1]) < np.log(1.005)


def test_llama_simple_writes_the_same_text(clients, tiny_model):
    arguments = ["llama-simple", "-m", tiny_model("llama"), "-n", 24, "Oak and ash"]
    ours = clients.tenon(*arguments)
    assert "decoded 24 tokens" in ours.stderr
    assert ours.stdout == clients.stock(*arguments).stdout


def test_llama_completion_shifts_a_full_context_and_samples_in_the_graph(clients, tiny_model):
    """The shift rotates the cached keys in place."""
    arguments = [
        "llama-completion",
        "-m",
        tiny_model("llama"),
        "-no-cnv",
        "-p",
        "Oak" * 80,
        "-c",
        256,
        "-n",
        32,
        "-t",
        2,
    ]
    arguments += ["--context-shift", "--ignore-eos", "--temp", 0, "--backend-sampling", "--no-display-prompt"]
    ours = clients.tenon(*arguments).stdout
    assert len(ours) > 24
    assert ours == clients.stock(*arguments).stdout


def test_the_check_lets_the_masks_of_samplers_pass_and_names_a_bad_weight(clients, tiny_model, tmp_path):
    model = shutil.copy(tiny_model("llama"), tmp_path)
    command = ["env", "TENON_CHECK=1", LLAMA / "bin/llama-completion", "-m", model, "-no-cnv", "-p", "Oak", *SMALL]
    command += ["-n", 4, "--backend-sampling", "--top-k", 20, "--top-p", 0.5, "--min-p", 0.2, "--ignore-eos"]
    clients.run(command, on_tenon=True)

    [weights] = [tensor for tensor in gguf.GGUFReader(model, "r+").tensors if tensor.name == "blk.1.ffn_up.weight"]
    weights.data[5, 7] = np.nan
    # This program logs as it goes, where the others may exit before their log's thread has written.
    command = ["env", "TENON_CHECK=1", LLAMA / "bin/llama-simple", "-m", model, "-n", 2, "Oak"]
    with clients.started(command, on_tenon=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        log = process.communicate(timeout=300)[1].decode(errors="replace")
    assert process.returncode == 1
    assert re.search(
        r"mul_mat: on CPU, 'ffn_up-1' \S+ gets a NaN at \[5\]\. Its input 'blk.1.ffn_up.weight' .* a NaN at \[7, 5\]",
        log,
    )


def test_llama_cli_answers_a_question(clients, real_model_gguf):
    question = ["-p", "What is the capital of France?", "--single-turn", "--temp", 0, "-n", 16]
    assert "Paris" in clients.tenon("llama-cli", "-m", real_model_gguf("q8_0"), *question, *SMALL).stdout


def test_llama_bench_runs_prefill_and_decode(clients, tiny_model):
    options = ["-p", 32, "-n", 8, "-r", 1, "-t", "1,2", "-fa", "0,1", "-o", "json"]
    rows = json.loads(clients.tenon("llama-bench", "-m", tiny_model("llama"), *options).stdout)
    assert [(row["n_prompt"], row["n_gen"]) for row in rows] == [(32, 0), (0, 8)] * 4
    assert all(row["avg_ts"] > 0 and row["backends"] == "CPU" for row in rows)


@pytest.fixture(scope="module")
def importance(clients, tiny_model, tmp_path_factory):
    """Importance matrices of a model with experts, gathered on Tenon and on stock."""
    folder = tmp_path_factory.mktemp("importance")
    for run, name in [(clients.tenon, "ours.gguf"), (clients.stock, "stock.gguf")]:
        run("llama-imatrix", "-m", tiny_model("qwen3moe"), "-f", PASSAGE, "--chunks", 2, "-o", folder / name, *SMALL)
    return folder / "ours.gguf", folder / "stock.gguf"


def test_llama_imatrix_sees_the_same_activations(importance):
    ours, stock = map(tensors_of, importance)
    assert ours.keys() == stock.keys()
    assert "blk.1.ffn_down_exps.weight.in_sum2" in ours
    for name, tensor in stock.items():
        # A near tie can send a token to another expert.
        assert np.linalg.norm(ours[name].data - tensor.data) < 0.02 * np.linalg.norm(tensor.data), name


@pytest.mark.parametrize(
    ("type_name", "weighted"), [("q8_0", False), ("q4_k_m", False), ("q3_k_m", True), ("iq4_xs", True)]
)
def test_llama_quantize_is_as_accurate_as_stock(clients, tiny_model, importance, tmp_path, type_name, weighted):
    source = tiny_model("qwen3moe")
    original = tensors_of(source)

    sums = tensors_of(importance[0]) if weighted else {}

    def squared_error(name, tensor):
        error = (gguf.dequantize(tensor.data, tensor.tensor_type) - original[name].data) ** 2
        if f"{name}.in_sum2" not in sums:
            return np.sum(error)
        columns = sums[f"{name}.in_sum2"].data
        return np.sum(error * np.expand_dims(columns / columns.mean(), -2))

    def quantise(run, path):
        run("llama-quantize", *(["--imatrix", importance[0]] if weighted else []), source, path, type_name, 2)
        tensors = tensors_of(path)
        total = sum(squared_error(name, tensor) for name, tensor in tensors.items())
        return {name: tensor.tensor_type for name, tensor in tensors.items()}, np.sqrt(total)

    our_types, our_error = quantise(clients.tenon, tmp_path / "ours.gguf")
    stock_types, stock_error = quantise(clients.stock, tmp_path / "stock.gguf")
    assert our_types == stock_types
    assert 0 < our_error <= 1.02 * stock_error


def test_llama_eval_callback_shows_the_same_nodes_and_sums(clients, tiny_model):
    def trace(run):
        done = run("llama-eval-callback", "-m", tiny_model("llama"), "-p", "Elm", *SMALL)
        text = done.stdout + done.stderr
        nodes = re.findall(r"(\S[^:\n]* = \(\w+\) .*)", text)
        return nodes, [float(total) for total in re.findall(r"sum = (\S+)", text)]

    (our_nodes, our_sums), (stock_nodes, stock_sums) = trace(clients.tenon), trace(clients.stock)
    assert len(stock_nodes) > 50
    assert our_nodes == stock_nodes
    assert our_sums == pytest.approx(stock_sums, rel=0.01, abs=0.1)


def test_llama_gguf_split_writes_the_same_shards_and_they_load_and_merge(clients, tiny_model, tmp_path):
    model = tiny_model("llama")
    for run, name in [(clients.tenon, "ours"), (clients.stock, "stock")]:
        run("llama-gguf-split", "--split-max-tensors", 8, model, tmp_path / name)
    ours, stock = sorted(tmp_path.glob("ours-*")), sorted(tmp_path.glob("stock-*"))
    assert len(ours) == 3
    assert [shard.read_bytes() for shard in ours] == [shard.read_bytes() for shard in stock]

    clients.tenon("llama-gguf-split", "--merge", ours[0], tmp_path / "merged.gguf")
    paths = [model, ours[0], tmp_path / "merged.gguf"]
    assert len({clients.tenon("llama-simple", "-m", path, "-n", 8, "Yew").stdout for path in paths}) == 1


def test_llama_server_serves_four_slots_at_once_and_stops_on_sigterm(clients, real_model_gguf, tmp_path):
    def complete(slot, country):
        prompt = f"The capital of Egypt is Cairo. The capital of {country} is"
        return server.call("/completion", {"prompt": prompt, "n_predict": 12, "temperature": 0, "id_slot": slot})

    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}
    options = ["-m", real_model_gguf("q8_0"), "-np", 4, "-c", 1024, "-t", 2]
    with serving(clients, tmp_path / "log", *options) as server, ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(complete, range(4), capitals))
    assert [answer["id_slot"] for answer in answers] == [0, 1, 2, 3]
    assert [re.search(r"\w+", answer["content"])[0] for answer in answers] == list(capitals.values())
