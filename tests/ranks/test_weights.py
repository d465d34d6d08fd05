"""How a rank gets its share of the weights, and how much memory that takes."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import gguf
from clients.test_model_families import PROMPT, error
from clients.tiny_models import WideModel, write_model
from paths import LLAMA, TENON
from ranks.jobs import job, run

UNSHARE = ["unshare", "--map-root-user", "--mount"]
# CAP RECORD COMMAND...: limits what the command can allocate, and records the most that it had resident.
CAPPED = """
import os, resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)
status = subprocess.call(sys.argv[3:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10, file=open(sys.argv[2], "a"))
sys.exit(status)
"""


def capped(limit, record):
    return [sys.executable, "-S", "-c", CAPPED, limit, record]


def seeing(other, path):
    """What follows sees `other` at that path."""
    return [*UNSHARE, "sh", "-c", 'mount --bind "$0" "$1"; shift; exec "$@"', other, path]


needs_namespaces = pytest.mark.skipif(
    subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0,
    reason="this system gives no mount namespaces",
)


def program(model, output, *options):
    return [TENON, "exec", "--", LLAMA / "bin/llama-results", "-m", model, "-p", PROMPT, "-o", output, *options]


def logits_in(output):
    [values] = [tensor.data for tensor in gguf.GGUFReader(output).tensors if tensor.name == "logits"]
    return np.array(values)


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    class Large(WideModel):
        depth, hidden = 8, 24576

    path = write_model("llama", tmp_path_factory.mktemp("large") / "large.gguf", sizes=Large)
    yield path
    path.unlink()


@pytest.mark.parametrize("split", ["layer", "tensor"])
def test_three_ranks_each_capped_at_half_the_model(large_model, tmp_path, share_cache, split):
    half, peaks, output = large_model.stat().st_size // 2, tmp_path / "peaks", tmp_path / "results.gguf"
    command = program(large_model, output, "-c", 256, "-ub", 32, "-fa", "on", "-fit", "off", "-t", 1)
    run(command)
    expected = logits_in(output)
    run(job(*[[*capped(half, peaks), *command, "-sm", split, "-ts", "1,1,1"]] * 3))
    assert error(logits_in(output), expected) < 1e-6
    assert [int(peak) < half for peak in peaks.read_text().split()] == [True] * 3
    assert not share_cache.exists()


def test_a_rank_without_room_for_its_share_is_named(large_model, tmp_path):
    command = program(large_model, tmp_path / "results.gguf", "-c", 256, "-fit", "off", "-ts", "1,1")
    log = run(job(command, [*capped(150 << 20, tmp_path / "peaks"), *command]), status=1).stderr
    assert "rank 1 on " in log
    assert "is out of memory: it needs" in log


@pytest.mark.parametrize("split", ["layer", "tensor"])
def test_a_share_that_is_in_no_file_is_sent_once_and_kept(wide_model, tmp_path, share_cache, split):
    output = tmp_path / "results.gguf"

    def logits(*options):
        run(job(*[program(wide_model("llama"), output, "-c", 256, "-fa", "on", "-sm", split, *options)] * 2))
        return logits_in(output)

    def kept():
        return {path: path.stat().st_ino for path in share_cache.iterdir()}

    expected = logits()
    assert np.array_equal(logits("--no-mmap"), expected)
    first = kept()
    assert 0.2 < sum(path.stat().st_size for path in first) / wide_model("llama").stat().st_size < 0.6
    assert share_cache.stat().st_mode & 0o077 == 0

    damaged, cut = sorted(first)[:2]
    damaged.write_bytes(damaged.read_bytes()[::-1])
    cut.write_bytes(cut.read_bytes()[:100])
    assert np.array_equal(logits("--no-mmap"), expected)
    assert {path for path, inode in kept().items() if first[path] != inode} == {damaged, cut}


def test_a_cache_that_cannot_be_written_costs_only_a_warning(wide_model, tmp_path):
    command = program(wide_model("llama"), tmp_path / "results.gguf", "-c", 256, "--no-mmap")
    assert run(job(command, command), XDG_CACHE_HOME="/dev/null").stderr.count("sent its weights again") == 1


@needs_namespaces
def test_a_rank_that_cannot_read_the_file_is_sent_its_share(wide_model, tmp_path, share_cache):
    output = tmp_path / "results.gguf"
    command = program(wide_model("llama"), output, "-c", 256, "-fa", "on")
    run(command)
    expected = logits_in(output)
    run(job(command, [*seeing("/dev/null", wide_model("llama")), *command]))
    assert np.array_equal(logits_in(output), expected)
    assert any(share_cache.iterdir())


@needs_namespaces
@pytest.mark.parametrize("damage", [lambda data: data[:-5000] + b"?" + data[-4999:], lambda data: data[:-5000]])
def test_another_file_at_the_same_path_ends_the_job(wide_model, tmp_path, damage):
    other = shutil.copy(wide_model("llama"), tmp_path / "other.gguf")
    other.write_bytes(damage(other.read_bytes()))
    command = program(wide_model("llama"), tmp_path / "results.gguf", "-c", 256)
    log = run(job(command, [*seeing(other, wide_model("llama")), *command]), status=1).stderr
    assert "tenon: rank 1 on " in log
    assert f"its {wide_model('llama')} is another file than rank 0's" in log
