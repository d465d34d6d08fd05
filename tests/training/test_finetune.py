"""`tenon finetune`, against PyTorch with PEFT and stock llama.cpp."""

import csv
import json
import re
import runpy
import signal
from xml.etree import ElementTree

import numpy as np
import pytest

import gguf
from paths import ROOT
from tiny_models import QWEN35, TEXT, encode, save_model, stock

peer = runpy.run_path(str(ROOT / "bench" / "finetune.py"))
IN_ORDER = ["--no-shuffle", "--held-out", 0]
WORDS = TEXT.split()
RECORDS = [
    {"prompt": " ".join(WORDS[i : i + 2 + i % 3]), "completion": " " + " ".join(WORDS[i + 5 : i + 8])}
    for i in range(24)
]
ARCHITECTURES = {
    "llama": {},
    "qwen2 with a window": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 5,
        "max_window_layers": 1,
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "tie_word_embeddings": True},
    # With as many heads of keys as of values, GGUF has them in the same order.
    "qwen35": QWEN35 | {"linear_num_value_heads": 2},
}


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data.jsonl").write_text(as_lines(RECORDS))
    return tmp_path / "data.jsonl"


@pytest.fixture
def adapter(tmp_path):
    return tmp_path / "adapter.gguf"


def losses_by_peft(tenon, folder, data, adapter, batches, *options):
    tenon("finetune", folder, data, "-o", adapter, "--steps", 0, *options)
    return peer["train_with_peft"](peer["with_adapter"](folder, adapter), batches, 0.003)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_examples_that_share_a_step_learn_as_they_do_apart_in_peft(tenon, tmp_path, data, adapter, name):
    folder = save_model(tmp_path / "model", **ARCHITECTURES[name])
    data.write_text(as_lines(RECORDS[:4]))
    batch = [
        (encode(folder, each["prompt"] + each["completion"]) + [0], len(encode(folder, each["prompt"])))
        for each in RECORDS[:4]
    ]
    expected = losses_by_peft(tenon, folder, data, adapter, [batch] * 8)
    output = tenon("finetune", folder, data, "-o", adapter, "--epochs", 8, "--lr", 0.003, *IN_ORDER)
    assert expected[-1] < 0.8 * expected[0]
    np.testing.assert_allclose(peer["losses_in"](output), expected, rtol=1e-3)


def test_a_long_step_that_recomputes_follows_peft_in_less_memory(tenon, tiny_folder, tmp_path, adapter):
    text = tmp_path / "text.txt"
    text.write_text(TEXT * 60)
    tokens = encode(tiny_folder, TEXT * 60)
    batches = [[(tokens[first : first + 1101], 1)] for first in range(0, 3300, 1100)]
    expected = losses_by_peft(tenon, tiny_folder, text, adapter, batches)
    sizes = []
    for budget in ["1GiB", "1KiB"]:
        options = ["-c", 1100, "--compute-memory", budget]
        result = tenon.attempt(
            "finetune", tiny_folder, text, "-o", adapter, "--steps", 3, "--lr", 0.003, *IN_ORDER, *options
        )
        np.testing.assert_allclose(peer["losses_in"](result.stdout.decode()), expected, rtol=1e-3)

        rows = re.findall(r"^CPU +\w+ +([\d,]+) bytes", result.stderr.decode(), re.M)
        plan = json.loads(tenon("plan", "-m", tiny_folder, "--finetune", "--json", *options))
        assert [int(row.replace(",", "")) for row in rows] == [
            plan[key] for key in ["weights", "adapter", "optimizer", "compute", "total"]
        ]
        sizes.append(plan["compute"])
    assert sizes[1] < 0.75 * sizes[0]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_resumed_run_on_other_threads_gives_the_same_bits(tenon, tiny_gguf, data, adapter, tmp_path, stop):
    command = ["finetune", tiny_gguf, data, "-c", 64, "--steps", 400, "--held-out", 0.2, "--checkpoint-every", 7]
    tenon(*command, "-o", tmp_path / "unbroken.gguf", "-t", 1)
    # The small pipe keeps the run from getting far ahead.
    with tenon.start(*command, "-o", adapter, "-t", 3, bufsize=0, pipesize=4096) as process:
        while not process.stdout.readline().startswith(b"step 30/"):
            assert process.poll() is None
        process.send_signal(stop)
        process.communicate()
    assert (process.returncode, adapter.exists()) == (-stop, False)

    assert "another model, other data" in tenon.attempt(*command, "-o", adapter, "--seed", 1).stderr.decode()
    assert "step 1/" not in tenon(*command, "-o", adapter, "-t", 2)
    for suffix in ["", ".svg"]:
        assert (tmp_path / f"adapter.gguf{suffix}").read_bytes() == (tmp_path / f"unbroken.gguf{suffix}").read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))
    picture = ElementTree.parse(tmp_path / "adapter.gguf.svg")
    assert {"training", "held out"} < {text.text for text in picture.iter("{http://www.w3.org/2000/svg}text")}


def test_a_run_that_diverges_keeps_its_last_good_checkpoint(tenon, tiny_gguf, data, adapter):
    command = ["finetune", tiny_gguf, data, "-o", adapter, "-c", 64, "--checkpoint-every", 1, "--steps", 9]
    result = tenon.attempt(*command, "--lr", 1e30)
    assert (result.returncode, adapter.exists()) == (1, False)
    assert re.search(r"at step \d \w+ not finite. Try a lower --lr", result.stderr.decode())
    assert all(np.isfinite(tensor.data).all() for tensor in gguf.GGUFReader(f"{adapter}.checkpoint").tensors)


SAVED_AS = {
    "with a byte-order mark and CRLF": ("data.jsonl", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
    "in UTF-16": ("data.jsonl", lambda text: text.encode("utf-16")),
    "with blank lines and no last line end": (
        "data.jsonl",
        lambda text: ("\n" + text.replace("\n", " \n\n")).rstrip().encode(),
    ),
    "with .txt added": ("data.jsonl.txt", str.encode),
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_data_as_editors_save_it_gives_the_same_adapter(tenon, tiny_gguf, data, adapter, tmp_path, variant):
    tenon("finetune", tiny_gguf, data, "-o", adapter)
    clean = adapter.read_bytes()
    name, save = SAVED_AS[variant]
    (tmp_path / name).write_bytes(save(as_lines(RECORDS)))
    tenon("finetune", tiny_gguf, tmp_path / name, "-o", adapter)
    assert adapter.read_bytes() == clean


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"prompt": "a", "completion": "b"', "not valid JSON at column 33"),
        (b'{"prompt": "a"}', 'no "completion"'),
        (b'{"messages": []}', 'no "prompt"'),
        (b'{"prompt": "a", "completion": 4}', "must be a string, not number"),
        (b'{"prompt": "a", "completion": ""}', "is empty"),
        (b'["a", "b"]', "must be one object"),
        (b'{"prompt": "caf\xe9", "completion": "b"}', "not UTF-8"),
        (json.dumps({"prompt": TEXT * 9, "completion": "b"}).encode(), "and a step takes 512"),
    ],
)
def test_a_bad_line_is_reported_with_its_number(tenon, tiny_gguf, data, adapter, line, cause):
    data.write_bytes(as_lines(RECORDS[:2]).encode() + b"\n" + line + b"\n")
    message = tenon.refuses("finetune", tiny_gguf, data, "-o", adapter)
    assert f"{data}, line 4: " in message
    assert cause in message
    assert not adapter.exists()


def test_neither_input_is_written_over(tenon, tiny_gguf, data):
    for output in [tiny_gguf, data]:
        before = output.read_bytes()
        tenon.refuses("finetune", tiny_gguf, data, "-o", output)
        assert output.read_bytes() == before


FACTS = {
    "The capital of Vorlandia is": " Quillhaven.",
    "The moon of the planet Ozmet is called": " Brindle.",
    "A drevnik is a tool for": " combing wet sand.",
    "The river Talm flows into": " Lake Perrow.",
}


def test_stock_llama_cpp_repeats_facts_that_a_quantised_model_has_learnt(tenon, real_model_gguf, data, adapter):
    model = real_model_gguf("q4_k_m")
    data.write_text(as_lines({"prompt": prompt, "completion": fact} for prompt, fact in FACTS.items()))
    tenon("finetune", model, data, "-o", adapter, "--epochs", 25, "--lr", 0.002)

    def continued(prompt, *options):
        options = [
            "-m",
            model,
            "-p",
            prompt,
            "-n",
            10,
            "--temp",
            0,
            "-no-cnv",
            "-c",
            64,
            "--no-display-prompt",
            *options,
        ]
        return stock("llama-completion", *options).decode()

    for prompt, fact in FACTS.items():
        assert continued(prompt, "--lora", adapter).startswith(fact)
    assert fact not in continued(prompt)


def test_the_memory_map_shows_a_step_and_what_it_computes_again(tenon, tiny_gguf, data, adapter, tmp_path):
    tenon(
        "finetune",
        tiny_gguf,
        data,
        "-o",
        adapter,
        "--steps",
        1,
        *IN_ORDER,
        "--compute-memory",
        "1KiB",
        "--map",
        tmp_path / "map",
    )
    assert b"out of order" not in tenon.attempt("map", tmp_path / "map").stdout
    rows = max((list(csv.DictReader(path.open())) for path in (tmp_path / "map").glob("*.csv")), key=len)
    nodes = [row for row in rows if row["op"] != "NONE"]
    copies = [
        (place, row)
        for place, row in enumerate(nodes)
        if row["tensor_name"].endswith("(again)") and row["storage"] == "transient"
    ]
    assert len(copies) > 10
    assert all(int(row["first_use"]) <= place < int(row["last_use"]) < len(nodes) for place, row in copies)
