"""llama-server's greedy answer does not depend on what else the server is doing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from clients.server import serving

PROMPTS = [
    "Once upon a time, in a village by the sea,",
    "The three most important things to know about bread are",
    "def merge(left, right):",
    "Dear neighbour,\n\nI am writing about the old oak that stands between our gardens, and which",
]


def answer(server, prompt):
    body = {"prompt": prompt, "n_predict": 40, "temperature": 0, "n_probs": 1, "ignore_eos": True}
    return server.call("/completion", body)


def log_probabilities(answers):
    return [[item["logprob"] for item in each["completion_probabilities"]] for each in answers]


@pytest.fixture(scope="module")
def options(real_model_gguf):
    return ["-m", real_model_gguf("q8_0"), "-c", 1024, "-t", 2]


@pytest.fixture(scope="module")
def alone(clients, options, tmp_path_factory):
    with serving(clients, tmp_path_factory.mktemp("alone") / "log", *options, "-np", 1) as server:
        return [answer(server, prompt) for prompt in PROMPTS]


@pytest.mark.parametrize("cache", ["--no-kv-unified", "--kv-unified"])
def test_four_requests_at_once_have_the_probabilities_of_each_alone(clients, options, alone, tmp_path, cache):
    with serving(clients, tmp_path / "log", *options, "-np", 4, cache) as server, ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda prompt: answer(server, prompt), PROMPTS))
    assert [each["content"] for each in together] == [each["content"] for each in alone]
    assert log_probabilities(together) == log_probabilities(alone)


def test_a_draft_model_leaves_the_text_as_it_was(clients, options, alone, real_model_gguf, tmp_path):
    draft = ["-md", real_model_gguf("q4_0"), "--spec-type", "draft-simple", "--spec-draft-p-min", 0.2]
    with serving(clients, tmp_path / "log", *options, "-np", 1, *draft) as server:
        drafted = [answer(server, prompt) for prompt in PROMPTS]
    assert all(each["timings"]["draft_n_accepted"] > 0 for each in drafted)
    assert [each["content"] for each in drafted] == [each["content"] for each in alone]
