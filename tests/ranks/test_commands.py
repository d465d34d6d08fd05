"""Tenon's own commands in a job, and `tenon plan`'s predictions."""

import json
import re

import numpy as np
import pytest

import gguf
from clients.tiny_models import WideModel
from paths import LLAMA, TENON
from ranks.jobs import job, on_ranks, run
from tiny_models import QWEN35, TEXT, normalised_error, save_model

MODELS = {
    "llama": {"head_dim": 32, "num_key_value_heads": 4, "attention_bias": True, "mlp_bias": True},
    "tied": {"model_type": "qwen3", "head_dim": 32, "tie_word_embeddings": True},
    "qwen3.5": QWEN35,
}


@pytest.fixture(scope="module")
def models(module_tenon):
    folders = {name: save_model(module_tenon.folder / name, **settings) for name, settings in MODELS.items()}
    return {name: module_tenon.convert(folder, name=f"{name}.gguf") for name, folder in folders.items()}


@pytest.mark.parametrize("split", ["layer", "tensor"])
@pytest.mark.parametrize("name", MODELS)
def test_run(models, tmp_path, name, split):
    output = tmp_path / "shared.f32"
    options = ["-p", TEXT, "-b", 8, "-n", 12, "--temp", 0, "--save-logits", output]
    # Under mpirun the output is a terminal, for which control characters are escaped.
    text = run(on_ranks(1, "run", "-m", models[name], *options)).stdout
    expected = np.fromfile(output, np.float32)
    assert run(on_ranks(3, "run", "-m", models[name], "-sm", split, *options)).stdout == text
    logits = np.fromfile(output, np.float32)
    assert np.array_equal(logits, expected) if split == "layer" else 0 < normalised_error(logits, expected) < 1e-6


def test_chat_runs_llama_cpp_on_the_ranks(real_model_gguf, monkeypatch):
    monkeypatch.setenv("PATH", str(LLAMA / "bin"), prepend=":")
    question = ["-st", "-p", "What is the capital of France?", "--temp", 0, "-n", 12, "-c", 256, "-v"]
    done = run(on_ranks(2, "chat", real_model_gguf("q8_0"), "-sm", "tensor", *question))
    assert "Paris" in done.stdout
    assert "Meta(Rank0.CPU,Rank1.CPU)" in done.stderr


def test_ranks_share_a_machines_cores_unless_told():
    def threads(**variables):
        return re.findall(r"^Rank.*, (\d+) thread", run(on_ranks(2, "devices"), **variables).stdout, re.MULTILINE)

    assert threads(TENON_RANK_THREADS=3) == ["3", "3"]
    alone = run(on_ranks(1, "devices"), TENON_MPI=1).stdout
    assert threads() == [str(max(1, int(re.search(r"(\d+) thread", alone)[1]) // 2))] * 2


def test_tasks_can_stay_independent():
    assert run(on_ranks(2, "devices"), TENON_MPI=0).stdout.count("Reference:") == 2
    assert "Rank" not in run(job([TENON, "devices"])).stdout


def test_a_plan_in_a_job_has_each_ranks_bytes_and_a_measured_prediction(models):
    plan = json.loads(run(on_ranks(2, "plan", "-m", models["llama"], "-sm", "tensor", "-c", 256, "--json")).stdout)
    ranks = plan["devices"][:2]
    assert [rank["name"] for rank in ranks] == ["Rank0.CPU", "Rank1.CPU"]
    [network] = plan["networks"]
    assert network["name"] == "this network" and 0 < network["latency"] < 1
    [predicted] = [row["bytes"] for row in plan["predictions"] if row["split"] == "tensor"]
    assert predicted == pytest.approx([rank["weights"] + rank["kv_cache"] for rank in ranks], rel=0.05)


def test_a_prediction_for_experts_is_the_one_worked_out_by_hand(tenon, wide_model):
    path = wide_model("qwen3moe")
    given = ["--memory-bandwidth", 1, "--network-bandwidth", 8, "--network-latency", 100]
    plan = json.loads(tenon("plan", "-m", path, "--ranks", "1, 2", "-c", 256, *given, "--json"))
    alone, by_layer, by_tensor = plan["predictions"]

    sizes = {tensor.name: int(tensor.n_bytes) for tensor in gguf.GGUFReader(path).tensors}
    del sizes["token_embd.weight"]
    cache = WideModel.depth * 2 * WideModel.kv_heads * 64 * 2 * 256
    assert alone["bytes"] == [sum(by_layer["bytes"])] == [sum(sizes.values()) + cache]
    # Half of the experts are used, and half of the cache.
    seconds = (sum(size / (2 if "_exps" in name else 1) for name, size in sizes.items()) + cache / 2) / 1e9
    hop, logits = 100e-6 + 256 * 4 / 1e9, sizes["output.weight"] / 256 / 1e9
    assert alone["tokens_per_second"] == pytest.approx([1 / seconds])
    assert by_layer["tokens_per_second"] == pytest.approx([1 / (seconds + hop + 100e-6 + logits)])
    expected = seconds / 2 + 2 * WideModel.depth * hop + 200e-6
    assert by_tensor["tokens_per_second"] == pytest.approx([1 / expected], rel=0.02)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--ranks", "2,"], 2, "--ranks takes counts"),
        (["--ranks", "0"], 2, "--ranks takes counts"),
        (["--ranks", 2, "--network-latency", 5], 2, "give both"),
        (["--memory-bandwidth", 5], 2, "need --ranks"),
        (["--ranks", 17, "--memory-bandwidth", 5], 1, "17 ranks are more than the model has layers"),
    ],
)
def test_a_prediction_that_makes_no_sense_is_refused(tenon, wide_model, options, status, words):
    assert words in tenon.refuses("plan", "-m", wide_model("llama"), *options, status=status)
