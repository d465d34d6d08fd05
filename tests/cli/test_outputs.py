"""Every output appears whole or not at all, and never in the place of an input."""

import json
import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest

from paths import LIB, TENON
from tiny_models import TEXT

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def limit_file_size(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def with_private_mounts(tenon, script, *arguments):
    if subprocess.run([*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "none", tenon.folder], capture_output=True).returncode:
        pytest.skip("this system lets no user mount a file system")
    command = [*PRIVATE_MOUNTS, "sh", "-c", script, TENON, *arguments]
    return subprocess.run(command, cwd=tenon.folder, env=tenon.environment, capture_output=True, text=True)


@pytest.fixture
def allocations(tenon, tiny_gguf):
    tenon("run", "-m", tiny_gguf, "-p", "a", "-n", 0, "--map", tenon.folder / "maps")
    return tenon.folder / "maps" / "allocs0.csv"


def test_a_full_disk_keeps_the_old_file_and_gets_its_room_back(tenon, tiny_folder):
    script = """mkdir disk; mount -t tmpfs -o size=256k none disk; echo old > disk/out.gguf
        "$0" convert "$1" -o disk/out.gguf; echo $?
        HF_ASSETS_CACHE=disk "$0" run -m "$1" -p a; echo $?
        find disk -type f; cat disk/out.gguf; head -c 200000 /dev/zero > disk/room; echo $?"""
    result = with_private_mounts(tenon, script, tiny_folder)
    assert result.stdout.split() == ["1", "1", "disk/out.gguf", "old", "0"]
    assert result.stderr.count("No space left on device") == 2


def test_a_file_mounted_into_a_container_is_overwritten_only_by_the_library(tenon, tiny_gguf):
    write_empty = (
        "import ctypes, sys; ggml = ctypes.CDLL(sys.argv[1]); ggml.gguf_init_empty.restype = ctypes.c_void_p;"
        "ggml.gguf_write_to_file(ctypes.c_void_p(ggml.gguf_init_empty()), b'inside', False)"
    )
    script = """seq 1000 > outside; touch inside; mount --bind outside inside
        "$0" convert "$1" -o inside; tail -1 outside; "$2" -c "$3" "$4" """
    result = with_private_mounts(tenon, script, tiny_gguf, sys.executable, write_empty, LIB / "libggml-base.so")
    assert (result.stdout, "it is a mount point" in result.stderr) == ("1000\n", True)
    assert (tenon.folder / "outside").read_bytes() == b"GGUF\3".ljust(32, b"\0")


def test_outputs_that_do_not_fit_leave_the_old_file(tenon, tiny_gguf, allocations):
    output = tenon.folder / "old" / "old.svg"
    output.parent.mkdir()
    output.write_text("old")
    for words in (["map", allocations, "-o"], ["run", "-m", tiny_gguf, "-p", "a", "--save-logits"]):
        result = tenon.attempt(*words, output, preexec_fn=limit_file_size(1000))
        assert (result.returncode, f"cannot write {output}" in result.stderr.decode()) == (1, True)
        assert (list(output.parent.iterdir()), output.read_text()) == ([output], "old")


def test_a_map_that_does_not_fit_is_left_out(tenon, tiny_gguf):
    words = ["run", "-m", tiny_gguf, "-p", "a", "-n", 1, "--map", tenon.folder]
    assert b"TENON_MAP: cannot write" in tenon.attempt(*words, preexec_fn=limit_file_size(5000)).stderr
    assert [path.name for path in tenon.folder.iterdir()] == ["run0.json"]


def test_processes_that_share_a_folder_of_maps_lose_none(tenon, tiny_gguf, allocations):
    each = [path.read_text().count("\n") for path in allocations.parent.iterdir()]
    processes = [tenon.start("run", "-m", tiny_gguf, "-p", "a", "-n", 0, "--map", allocations.parent) for _ in range(4)]
    for process in processes:
        process.communicate(timeout=60)
    assert sorted(path.read_text().count("\n") for path in allocations.parent.iterdir()) == sorted(each * 5)


def test_a_trace_that_does_not_fit_stays_valid(tenon, tiny_gguf):
    trace = tenon.folder / "trace.json"
    words = ["run", "-m", tiny_gguf, "-p", "a", "-n", 100, "--ignore-eos", "--trace", trace]
    assert b"the trace stops here" in tenon.attempt(*words, preexec_fn=limit_file_size(50_000)).stderr
    assert json.loads(trace.read_text())[0]["name"] == "tenon"


def test_a_killed_conversion_leaves_nothing(tenon, real_model_folder):
    for words in (["convert", "-o", tenon.folder / "out.gguf"], ["run", "-p", "a", "-m"]):
        with tenon.start(*words, real_model_folder, "--type", "q4_k_m", "-t", 1) as process:
            assert process.stderr.readline().startswith(b"Converting")
            process.kill()
        assert [path for path in tenon.folder.rglob("*") if path.is_file()] == []


def test_kills_leave_no_growing_litter_where_every_file_has_a_name(tenon, real_model_folder, tiny_folder):
    """Without /proc, as on NFS, a temporary file needs a name from the start."""
    script = """mount -t tmpfs none /proc; export LD_LIBRARY_PATH="$3"; mkdir out; mkfifo progress
        for round in 1 2 3; do
            "$0" convert "$1" -o out/model.gguf --type q4_k_m -t 1 2> progress & read line < progress; kill -9 $!; wait
            ls -A out | wc -l
        done
        "$0" convert "$2" -o out/model.gguf; ls -A out"""
    result = with_private_mounts(tenon, script, real_model_folder, tiny_folder, LIB)
    assert result.stdout.split() == ["1", "1", "1", "model.gguf"], result.stderr


def test_processes_that_convert_at_once_all_get_the_whole_model(tenon, tiny_folder, tiny_gguf):
    output = tenon.folder / "out.gguf"
    commands = [["convert", tiny_folder, "-o", output], ["run", "-m", tiny_folder, "-p", "a", "-n", 8, "--temp", 0]]
    processes = [tenon.start(*words) for words in commands * 3]
    texts = [process.communicate(timeout=60)[0].decode() for process in processes]
    assert [process.returncode for process in processes] == [0] * 6
    assert texts == ["", tenon.greedy(tiny_gguf, "a", 8)] * 3
    assert [path.read_bytes() for path in tenon.folder.rglob("*") if path.is_file()] == [tiny_gguf.read_bytes()] * 2


def test_a_damaged_conversion_in_the_cache_is_made_again(tenon, tiny_folder):
    expected = tenon.logits(tiny_folder, TEXT)
    (cached,) = tenon.cache.rglob("*.gguf")
    whole = cached.read_bytes()
    for content in (b"", whole[:-1], whole[:200_000].ljust(len(whole), b"\0")):
        cached.write_bytes(content)
        assert np.array_equal(tenon.logits(tiny_folder, TEXT), expected)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_no_output_replaces_an_input_under_another_name(tenon, tiny_copy, tiny_gguf, allocations, link):
    model = shutil.copy(tiny_gguf, tenon.folder)
    prompt = tenon.folder / "prompt.txt"
    prompt.touch()
    run = ["run", "-f", prompt, "-m"]
    for source, words in [
        (model, ["convert", model, "-o"]),
        (tiny_copy / "config.json", ["convert", tiny_copy, "-o"]),
        (allocations, ["map", allocations, "-o"]),
        *[(source, [*run, model, flag]) for source in (model, prompt) for flag in ("--save-logits", "--trace")],
        (tiny_copy / "model.safetensors", [*run, tiny_copy, "--save-logits"]),
    ]:
        output = tenon.folder / "output.svg"
        link(source, output)
        before = output.read_bytes()
        assert "would overwrite the input" in tenon.refuses(*words, output)
        assert (output.read_bytes(), output.samefile(source)) == (before, True)
        output.unlink()


def test_no_output_replaces_an_input_through_a_standard_stream(tenon, tiny_gguf):
    model = shutil.copy(tiny_gguf, tenon.folder)
    prompt = tenon.folder / "prompt.txt"
    prompt.write_text("a")
    with open(prompt) as stdin:
        assert b"overwrite" in tenon.attempt("run", "-m", model, "-f", "-", "--save-logits", prompt, stdin=stdin).stderr
    with open(model, "r+b") as file:
        process = tenon.start("run", "-m", model, "-p", "a", "--save-logits", "/dev/stdout", stdout=file)
        assert b"overwrite" in process.communicate(timeout=60)[1]
        assert (file.read(), prompt.read_text()) == (tiny_gguf.read_bytes(), "a")


def test_every_command_fails_if_stdout_is_full(tenon, tiny_gguf, allocations):
    for words in [
        ["--help"],
        ["--version"],
        ["run", "--help"],
        ["devices"],
        ["inspect", tiny_gguf],
        ["inspect", tiny_gguf, "--verify"],
        ["plan", "-m", tiny_gguf],
        ["tokenize", "-m", tiny_gguf, "-p", "a"],
        ["map", allocations],
        ["convert", tiny_gguf, "-o", "/dev/stdout"],
    ]:
        with open("/dev/full", "wb") as full, tenon.start(*words, stdout=full) as process:
            assert b"No space left on device" in process.communicate(timeout=60)[1], words
        assert process.returncode == 1
