"""tenon bench, --trace, --map and bench/compare.py. These check what is reported, never how fast it was."""

import csv
import json
import re
import subprocess
import sys

from native import output_of
from paths import LLAMA, ROOT, TENON

LLAMA_BENCH = LLAMA / "bin" / "llama-bench"


def spans(trace):
    return [event for event in json.loads(trace.read_text()) if event["ph"] == "X"]


def test_bench_reports_both_tests_against_the_machine(tiny_gguf):
    text = output_of(TENON, "bench", "-m", tiny_gguf, "-p", 16, "-n", 4, "-d", 8, "-r", 2, "-t", 1)
    assert re.search(r"1 thread: reads [\d.]+ GB/s; multiplies \d+ GMAC/s in int8 and \d+ in f32", text)
    for test in ["prefill 16", "decode 4"]:
        row = re.search(rf"{test} +([\d.]+) +([\d.]+) to ([\d.]+) +\d+% +\d+%", text)
        median, slowest, fastest = map(float, row.groups())
        assert 0 < slowest <= median <= fastest


def test_a_trace_has_each_layers_steps_without_overlap_on_a_thread(tiny_gguf, tmp_path):
    trace = tmp_path / "trace.json"
    for _ in range(2):
        output_of(TENON, "run", "-m", tiny_gguf, "-p", "a", "-n", 3, "--ignore-eos", "-t", 1, "--trace", trace)
    events = sorted(spans(trace), key=lambda event: event["ts"])
    layers, passes = 3, 3
    assert sum(event["name"] == "flash_attn_ext" for event in events) == layers * passes
    assert "rms_norm+mul+mul_mat+mul_mat+glu" in {event["name"] for event in events}
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01 for a, b in zip(events, events[1:], strict=False))


def test_the_processes_of_a_script_share_a_trace(tiny_gguf, tmp_path):
    client = f"{LLAMA_BENCH} -m {tiny_gguf} -p 0 -n 2 -r 1 -t 2"
    script = f"cd /; {client} & {client}; wait"
    output_of(TENON, "exec", "--trace", "trace.json", "--", "sh", "-c", script, cwd=tmp_path)
    assert len({event["pid"] for event in spans(tmp_path / "trace.json")}) == 2


def test_a_trace_never_replaces_another_kind_of_file(tiny_gguf):
    before = tiny_gguf.read_bytes()
    done = subprocess.run(
        [TENON, "run", "-m", tiny_gguf, "-p", "a", "--trace", tiny_gguf], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "choose another name" in done.stderr
    done = subprocess.run([TENON, "exec", "--trace", tiny_gguf, "true"], capture_output=True, text=True)
    assert (done.returncode, "is not a trace" in done.stderr) == (1, True)
    assert tiny_gguf.read_bytes() == before


def compute_bytes(allocations):
    """The end of the last tensor or scratch in the compute buffer."""
    rows = list(csv.DictReader(allocations.read_text().splitlines()))
    assert "blk.0.attn_q.weight" in {row["tensor_name"] for row in rows}
    ranges = [(row["offset"], row["size"]) for row in rows if row["storage"] in ("input", "output", "transient")]
    ranges += [(row["scratch_offset"], row["scratch_size"]) for row in rows if row["scratch_size"]]
    return max(int(offset) + int(size) for offset, size in ranges)


def test_run_maps_each_distinct_plan_once_and_can_trace_too(tiny_gguf, tmp_path):
    arguments = ["-m", tiny_gguf, "-c", 512]
    recording = ["--map", "new/maps", "--trace", "trace.json"]
    output_of(TENON, "run", *arguments, "-p", "The river", "-n", 20, "--ignore-eos", *recording, cwd=tmp_path)
    # What was reserved, the prompt, and all the steps of decoding.
    files = sorted((tmp_path / "new" / "maps").glob("*.csv"))
    assert [path.name for path in files] == ["allocs0.csv", "allocs1.csv", "allocs2.csv"]
    planned = json.loads(output_of(TENON, "plan", *arguments, "--json"))["devices"][0]["compute"]
    assert compute_bytes(files[2]) < compute_bytes(files[1]) < compute_bytes(files[0])
    assert 0 <= planned - compute_bytes(files[0]) < 256
    assert spans(tmp_path / "trace.json")


def test_exec_maps_a_client_that_changes_its_folder(tiny_gguf, tmp_path):
    script = f"cd /; {LLAMA_BENCH} -m {tiny_gguf} -p 0 -n 2 -r 1 -t 1"
    output_of(TENON, "exec", "--map", "maps", "--", "sh", "-c", script, cwd=tmp_path)
    assert compute_bytes(tmp_path / "maps" / "allocs0.csv") > 0


def test_a_map_folder_that_cannot_be_made_is_an_error(tenon, tiny_gguf):
    assert "cannot create the folder" in tenon.refuses("run", "-m", tiny_gguf, "-p", "a", "--map", tiny_gguf)
    assert "cannot create the folder" in tenon.refuses("exec", "--map", tiny_gguf / "maps", "true")


def test_the_comparison_gives_ratios_to_each_peer(tmp_path):
    def program(name, speed):
        path = tmp_path / name
        path.write_text(f"#!/bin/sh\nprintf '[\\n{{\"samples_ts\": [{speed}]}}]'\n")
        path.chmod(0o755)
        return path

    peers = ["--peer", f"slow={program('slow', 50)}", "--peer", program("fast", 400)]
    command = [ROOT / "bench" / "compare.py", "--tenon", TENON, "--client", program("ours", 100), *peers]
    table = output_of(sys.executable, *command, "-n", 0, "a.gguf", "b.gguf").splitlines()
    assert table[0] == "| Model | Test | Tenon, tokens/s | slow | Tenon / slow | peer 2 | Tenon / peer 2 |"
    assert table[2] == "| a | prefill 512 | 100.0 | 50.0 | 2.00 (2.00 to 2.00) | 400.0 | 0.25 (0.25 to 0.25) |"
    assert table[4] == "| Geometric mean | prefill 512 | | | 2.00 | | 0.25 |"
