"""Starting jobs on this machine."""

import os
import subprocess

from paths import TENON

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"]


def job(*ranks):
    """The command that starts one rank for each of these commands."""
    words = [word for command in ranks for word in [":", "-np", 1, *command]]
    return [str(word) for word in [*MPIRUN, *words[1:]]]


def on_ranks(count, *arguments):
    return job(*[[TENON, *arguments]] * count)


def run(command, *, status=0, **variables):
    words, environment = [str(word) for word in command], os.environ | {k: str(v) for k, v in variables.items()}
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "replace"}
    done = subprocess.run(words, env=environment, timeout=600, **options)
    assert (done.returncode != 0) == (status != 0), f"{words} gave {done.returncode}:\n{done.stderr[-4000:]}"
    return done
