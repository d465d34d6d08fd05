import os
import sys
from pathlib import Path

from native import build_client, output_of
from paths import LIB, ROOT


def test_the_default_thread_count_is_the_quota_rounded_up_within_the_affinity(tmp_path):
    source = Path(__file__).with_name("default_threads.c")
    client = build_client(source, tmp_path / "client", ROOT / "include", LIB, "ggml-base")
    cpus = sorted(os.sched_getaffinity(0))

    def threads(quota, allowed):
        (tmp_path / "quota").write_text(f"{round(quota * 100000)} 100000\n")
        return int(output_of("taskset", "-c", ",".join(map(str, allowed)), client, tmp_path / "quota"))

    assert threads(0.5, cpus) == 1
    assert threads(1.5, cpus) == min(2, len(cpus))
    assert threads(1.5, cpus[:1]) == 1


def test_an_openmp_runtime_that_pins_the_main_thread_takes_no_threads_away():
    # The runtime pins the thread as it is loaded, which here is before Tenon is.
    count = """
import ctypes, sys
class Plan(ctypes.Structure):
    _fields_ = [("work", ctypes.c_void_p * 2), ("threads", ctypes.c_int), ("rest", ctypes.c_void_p * 8)]
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
plan = ctypes.CDLL(sys.argv[1]).ggml_graph_plan
plan.restype = Plan
print(plan(None, 0, None).threads)
"""
    command = [sys.executable, "-c", count, LIB / "libggml-base.so"]
    assert output_of(*command, env=os.environ | {"OMP_PROC_BIND": "true"}) == output_of(*command)
