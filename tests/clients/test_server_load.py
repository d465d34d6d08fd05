"""llama-server under `tenon exec`, with mixed requests from several clients at once. TENON_REQUESTS says how many."""

import json
import os
import random
import re
import string
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from clients.numpy_llama import NumpyLlama
from clients.server import serving
from clients.tiny_models import CONTEXT, TOKENS

REQUESTS = int(os.environ.get("TENON_REQUESTS", 100))
SLOTS, CLIENTS, ROUNDS = 4, 6, 10
# The cache is F16, and the model that checks it is not. A wrong cell or token is off by tenths.
TOLERANCE = 0.01
BEGINNING = TOKENS.index("<s>")
# Lone bytes would be held back until they made a character, so answers are kept to letters and spaces.
PRINTABLE = list(range(TOKENS.index("▁"), len(TOKENS)))
SETTINGS = {"temperature": 0, "n_probs": 1, "logit_bias": [[token, 100] for token in PRINTABLE]}
MALFORMED = [
    ("/completion", '{"prompt": "Oak'),
    ("/completion", {"n_predict": 4}),
    ("/completion", {"prompt": [BEGINNING, len(TOKENS) + 7]}),
    ("/completion", {"prompt": "x" * 2 * CONTEXT}),
    ("/completion", {"prompt": 3.5}),
    ("/nowhere", {}),
]


def tokens_of(text):
    return [TOKENS.index(character) for character in f" {text}".replace(" ", "▁")]


def events_of(response):
    assert response.status == 200
    return (json.loads(line[6:]) for line in response if line.startswith(b"data: "))


def cut_short(log):
    """How many requests the server gave up in the middle because their client had gone. Each had 400 tokens to do."""
    cancelled = set(re.findall(r"cancel task, id_task = (\d+)", log)) - set(re.findall(r"id = (\d+), error", log))
    ends = dict(re.findall(r"task (\d+) \| stop processing: n_tokens = (\d+)", log))
    return sum(int(ends.get(task, 400)) < 400 for task in cancelled)


class Client:
    """Each kind of request checks its answer, and returns the largest error of a log-probability in it."""

    def __init__(self, server, model, seed):
        self.server, self.model, self.random = server, model, random.Random(seed)

    def text(self, length):
        """Some begin alike, so that slots reuse their cells."""
        start = self.random.choice(["", "Oak and ash " * 3])
        return (start + "".join(self.random.choices(string.ascii_letters + " ", k=length)))[: length - 1] + "x"

    def any_prompt(self):
        return self.text(self.random.randint(100, 400) if self.random.random() < 0.1 else self.random.randint(1, 50))

    def verify(self, prompt, answers):
        chosen = [item for answer in answers for item in answer.get("completion_probabilities", [])]
        tokens = [item["id"] for item in chosen]
        assert "".join(answer["content"] for answer in answers) == "".join(TOKENS[t] for t in tokens).replace("▁", " ")
        expected = self.model.log_probabilities([BEGINNING, *tokens_of(prompt), *tokens[:-1]])[-len(tokens) :]
        of_chosen = expected[np.arange(len(tokens)), tokens]
        assert np.all(of_chosen > expected[:, PRINTABLE].max(-1) - TOLERANCE), prompt
        error = np.abs(of_chosen - [item["logprob"] for item in chosen]).max()
        assert error < TOLERANCE, prompt
        return error

    def whole(self, prompt=None):
        prompt, count = prompt or self.any_prompt(), self.random.randint(1, 16)
        answer = self.server.call("/completion", SETTINGS | {"prompt": prompt, "n_predict": count})
        assert len(answer["content"]) == count
        return self.verify(prompt, [answer])

    def stream(self, prompt, count, **settings):
        body = SETTINGS | settings | {"prompt": prompt, "n_predict": count, "stream": True}
        return self.server.request("/completion", body)

    def streamed(self):
        prompt, count = self.any_prompt(), self.random.randint(1, 16)
        with self.stream(prompt, count) as response:
            *events, last = events_of(response)
        assert (len(events), last["stop"]) == (count, True)
        return self.verify(prompt, events)

    def cancelled_in_generation(self):
        prompt = self.text(self.random.randint(1, 50))
        with self.stream(prompt, 400) as response:
            events = events_of(response)
            seen = [next(events) for _ in range(self.random.randint(1, 5))]
        return self.verify(prompt, seen)

    def cancelled_in_prompt(self):
        with self.stream(self.text(400), 100, return_progress=True) as response:
            progress = next(events_of(response))["prompt_progress"]
        assert progress["processed"] < progress["total"] == 402
        return 0

    def tokenize(self):
        text = self.any_prompt()
        assert self.server.call("/tokenize", {"content": text})["tokens"] == tokens_of(text)
        return 0

    def malformed(self):
        with self.server.request(*self.random.choice(MALFORMED)) as response:
            assert response.status >= 400
            assert json.load(response)["error"]["message"]
        return 0


MIX = 7 * [Client.whole] + 7 * [Client.streamed] + 2 * [Client.tokenize] + 2 * [Client.malformed]
MIX += [Client.cancelled_in_generation, Client.cancelled_in_prompt]


def test_mixed_requests_get_right_answers_in_flat_memory(clients, tiny_model, tmp_path):
    path = tiny_model("llama")
    model = NumpyLlama(path)
    kinds = [MIX[number % len(MIX)] for number in range(REQUESTS)]
    random.Random(1).shuffle(kinds)
    # The server's own store of old prompts would grow to 8 GB, on purpose.
    options = ["-m", path, "-np", SLOTS, "-c", SLOTS * CONTEXT, "-b", 64, "-t", 2, "--cache-ram", 0]
    with serving(clients, tmp_path / "log", *options) as server, ThreadPoolExecutor(CLIENTS) as pool:
        # A cache takes memory only as it fills.
        filling = [Client(server, model, -1 - slot) for slot in range(SLOTS)]
        errors = list(pool.map(lambda client: client.whole(client.text(CONTEXT - 20)), filling))
        resident = []
        for numbers in np.array_split(np.arange(REQUESTS), ROUNDS):
            errors += pool.map(lambda number: kinds[number](Client(server, model, number)), numbers.tolist())
            resident.append(server.resident_kib())

    cancelled = cut_short((tmp_path / "log").read_text(errors="replace"))
    print(dict(Counter(kind.__name__ for kind in kinds)), f"{cancelled} cut short; largest error {max(errors):.4f}")
    print("resident KiB after each tenth:", resident)
    assert cancelled > 0
    assert max(resident[2:]) - resident[2] < 2048
