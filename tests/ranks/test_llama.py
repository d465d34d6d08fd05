"""Unmodified llama.cpp on several ranks and on several GPUs, against the same program in one process."""

import functools
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import gguf
from clients.test_llama_binding import PYTHON
from clients.test_model_families import PROMPT, error
from clients.tiny_models import WideModel
from paths import LLAMA, TENON
from ranks.jobs import on_ranks, run

CLIENT = Path(__file__).with_name("llama_client.py")
FAMILIES = ["llama", "gemma2", "qwen3moe", "gpt-oss", "qwen35"]
RANKS = [2, 3, 4]
MESSAGES, BYTES, HANDOVERS, COLLECTIVES = range(4)


@pytest.fixture(scope="module")
def results(wide_model, tmp_path_factory):
    @functools.cache
    def of(ranks, splits="layer,tensor", families=tuple(FAMILIES), **variables):
        output = tmp_path_factory.mktemp("results") / "results"
        words = ["exec", "--", *PYTHON, CLIENT, output, splits, *map(wide_model, families)]
        run(on_ranks(ranks, *words) if ranks > 1 else [TENON, *words], **variables)
        return pickle.loads(output.read_bytes())

    return of


def pairs(results, shared, split):
    """The logits of each case in one process on the CPU, and in that split."""
    for (family, mode), result in shared.items():
        for case, logits in result["logits"].items():
            if mode == split:
                yield (family, case), results(1, "none")[family, "none"]["logits"][case], logits


@pytest.mark.parametrize("ranks", RANKS)
def test_by_layer_the_bits_are_one_processs(results, ranks):
    assert [case for case, one, many in pairs(results, results(ranks), "layer") if not np.array_equal(one, many)] == []


@pytest.mark.parametrize("ranks", RANKS)
def test_by_tensor_the_logits_are_one_processs_and_the_bits_repeat(results, ranks):
    for case, one, many in pairs(results, results(ranks), "tensor"):
        assert error(many, one) < 1e-6, case
    for key, again in results(ranks, "tensor").items():
        for case, logits in again["logits"].items():
            assert np.array_equal(logits, results(ranks)[key]["logits"][case]), (key, case)


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_by_tensor_a_tokens_bits_do_not_depend_on_its_batch(results, ranks, family):
    logits = results(ranks)[family, "tensor"]["logits"]
    assert np.array_equal(logits["restored"], logits["decode"])
    assert np.array_equal(logits["pipelined"][0], logits["prefill"][-1])


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_what_a_decode_step_sends(results, ranks, family):
    by_layer, by_tensor = (results(ranks)[family, split]["traffic"][1:] for split in ["layer", "tensor"])
    assert by_layer[:, MESSAGES].tolist() == by_tensor[:, MESSAGES].tolist() == [1] * (ranks - 1)
    # Rank 1 gets its activations with its commands, and so does another if the program reads them too.
    assert by_layer[:, HANDOVERS].tolist() == [0] + [1] * (ranks - 2) or family == "gpt-oss"
    assert by_layer[:, BYTES].max() < 4096
    assert by_layer[:, COLLECTIVES].max() == 0
    assert by_tensor[:, COLLECTIVES].tolist() == [2 * WideModel.depth] * (ranks - 1)


@pytest.mark.parametrize("split", ["layer", "row", "tensor"])
def test_a_program_of_an_earlier_ggml(wide_model, tmp_path, split):
    def logits(launch, *options):
        output = tmp_path / "results.gguf"
        program = [LLAMA / "bin/llama-results", "-m", wide_model("qwen35"), "-p", PROMPT, "-o", output, "-c", 256]
        run(launch("exec", "--", *program, "-fa", "on", *options))
        [values] = [tensor.data for tensor in gguf.GGUFReader(output).tensors if tensor.name == "logits"]
        return np.array(values)

    one, many = logits(lambda *words: [TENON, *words]), logits(functools.partial(on_ranks, 3), "-sm", split)
    assert np.array_equal(many, one) if split == "layer" else 0 < error(many, one) < 1e-6


def test_by_tensor_on_two_gpus_of_one_process(results, two_gpus):
    assert "Vulkan1" in run([TENON, "devices"], **two_gpus).stdout
    for case, one, many in pairs(results, results(1, "tensor", ("qwen3moe",), **two_gpus), "tensor"):
        assert error(many, one) < 1e-5, case


def test_the_gpus_of_ranks_are_used_in_place_of_their_cpus(results, two_gpus):
    listed = run(on_ranks(3, "devices"), **two_gpus).stdout
    assert re.findall(r"^(Rank.*?):", listed, re.MULTILINE) == ["Rank0.Vulkan0", "Rank1.Vulkan1", "Rank2.CPU"]
    shared = results(3, "layer,tensor", ("llama",), **two_gpus)
    for case, one, many in [*pairs(results, shared, "layer"), *pairs(results, shared, "tensor")]:
        assert error(many, one) < 1e-5, case
