"""A job that cannot go on ends soon, and says where and why."""

import os
import re
import signal
import socket
import subprocess

import pytest

from native import cc
from paths import LIB, TENON
from ranks.jobs import job, on_ranks, run

HOST = socket.gethostname()


@pytest.mark.parametrize(
    ("rank", "sign", "words"),
    [
        (2, signal.SIGKILL, rf"rank 2 .*on node {HOST.split('.')[0]} exited on signal 9"),
        (2, signal.SIGSTOP, rf"tenon: rank 2 on {HOST}: it has been silent for 3 s"),
        (0, signal.SIGSTOP, rf"tenon: rank 0 on {HOST}: it has been silent for 3 s"),
    ],
)
def test_a_rank_that_dies_or_stops(tiny_gguf, tmp_path, rank, sign, words):
    bench = [TENON, "bench", "-m", tiny_gguf, "-sm", "tensor", "-p", 0, "-n", 2000, "-r", 1000]
    ranks = [["sh", "-c", 'echo $$ >"$0"; exec "$@"', tmp_path / str(index), *bench] for index in range(3)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(job(*ranks), env=os.environ | {"TENON_RANK_TIMEOUT": "3"}, **pipes) as process:
        try:
            assert any("tokens/s" in line for line in process.stdout)
            os.kill(int((tmp_path / str(rank)).read_text()), sign)
            _, log = process.communicate(timeout=60)
        finally:
            process.terminate()
    assert process.returncode != 0
    assert re.search(words, log), log


def test_a_rank_that_hangs_on_a_file(wide_model, tmp_path):
    source = tmp_path / "hang.c"
    source.write_text("""
        #include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int open(const char* path, int flags, int mode) {
            while (strstr(path, ".gguf")) pause();
            return syscall(SYS_openat, -100, path, flags, mode);
        }""")
    cc("-shared", "-fPIC", source, "-o", tmp_path / "hang.so")
    bench = [TENON, "bench", "-m", wide_model("llama")]
    hanging = ["env", f"LD_PRELOAD={tmp_path}/hang.so", "TENON_RANK_TIMEOUT=1", *bench]
    assert f"tenon: rank 1 on {HOST}: it hangs" in run(job(bench, hanging), status=1).stderr


def test_another_build(tmp_path):
    other, count = re.subn(rb"sources [0-9a-f]{64}", b"sources " + b"0" * 64, (LIB / "libtenon-mpi.so").read_bytes())
    assert count == 1
    (tmp_path / "other.so").write_bytes(other)
    devices = [TENON, "devices"]
    log = run(job(devices, devices, ["env", f"TENON_MPI_MODULE={tmp_path}/other.so", *devices]), status=1).stderr
    assert log.count(f"tenon: rank 2 on {HOST}: it has another build of Tenon") == 1


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"TENON_RANK_THREADS": "two"}, "TENON_RANK_THREADS is 'two'"),
        ({"TENON_RANK_TIMEOUT": "5s"}, "TENON_RANK_TIMEOUT is '5s'"),
        ({"TENON_MPI_MODULE": "/absent.so"}, "there is no /absent.so. Install Open MPI's headers"),
    ],
)
def test_a_wrong_setting(variables, words):
    assert words in run(on_ranks(2, "devices"), status=1, **variables).stderr


def test_a_library_that_does_not_belong_to_the_launcher():
    log = run([TENON, "devices"], status=1, OMPI_COMM_WORLD_SIZE=2, OMPI_COMM_WORLD_RANK=0).stderr
    assert "2 ranks were started, and MPI knows of 1" in log


def test_the_programs_own_failure_is_the_jobs():
    assert "absent.gguf" in run(on_ranks(3, "run", "-m", "./absent.gguf", "-p", "x"), status=1).stderr
