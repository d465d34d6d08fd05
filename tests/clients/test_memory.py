"""What llama.cpp's compute buffer takes on Tenon, against stock ggml and against the bytes alive."""

import csv
import re

import pytest

from clients.tiny_models import BUILDERS
from paths import LLAMA

PLANNED = {"input", "output", "transient"}


def compute_mib(clients, model, *options, on_tenon, variables=()):
    command = [LLAMA / "bin/llama-completion", "-m", model, "-p", "Oak", "-n", 2, "-no-cnv", "--no-warmup", "-v"]
    done = clients.run(["env", "TENON_CHECK=1", *variables, *command, "-t", 2, *options], on_tenon=on_tenon)
    return max(float(size) for size in re.findall(r"CPU compute buffer size = +(\S+) MiB", done.stderr))


def extent_and_bound(path):
    """The bytes that a plan spans, and the most that it has alive at once."""
    blocks = []
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    nodes = [row for row in rows if row["op"] != "NONE"]
    for row in rows:
        if row["storage"] in PLANNED and row["tensor_view_src_id"] == "(nil)":
            blocks.append([int(row[key]) for key in ("offset", "size", "first_use", "last_use")])
    for now, row in enumerate(nodes):
        if row["scratch_size"]:
            blocks.append([int(row["scratch_offset"]), int(row["scratch_size"]), now, now])
    # A result that takes over its input's bytes counts once.
    alive = [{(at, size) for at, size, first, last in blocks if first <= now <= last} for now in range(len(nodes))]
    return max(at + size for at, size, _, _ in blocks), max(sum(size for _, size in step) for step in alive)


@pytest.mark.parametrize("flash", ["on", "off"])
@pytest.mark.parametrize("architecture", [name for name in BUILDERS if name != "bert"])
def test_the_compute_buffer_is_no_larger_than_stock(clients, tiny_model, architecture, flash):
    arguments = [clients, tiny_model(architecture), "-c", 1024, "-fa", flash]
    assert compute_mib(*arguments, on_tenon=True) <= compute_mib(*arguments, on_tenon=False)


def test_a_long_context_without_flash_attention_takes_under_a_quarter_of_stock(clients, real_model_gguf):
    arguments = [clients, real_model_gguf("q8_0"), "-c", 32768, "-fa", "off"]
    assert compute_mib(*arguments, on_tenon=True) <= compute_mib(*arguments, on_tenon=False) / 4


@pytest.mark.parametrize("flash", ["on", "off"])
def test_the_real_models_plan_is_within_two_percent_of_the_bytes_alive(clients, real_model_gguf, tmp_path, flash):
    options = ["-c", 8192, "-fa", flash]
    mib = compute_mib(clients, real_model_gguf("q8_0"), *options, on_tenon=True, variables=[f"TENON_MAP={tmp_path}"])
    extent, bound = max(extent_and_bound(path) for path in tmp_path.glob("allocs*.csv"))
    assert extent / 2**20 == pytest.approx(mib, abs=0.01)
    assert bound <= extent <= 1.02 * bound
