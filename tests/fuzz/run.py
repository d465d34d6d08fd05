"""Runs the fuzzers. What they learn is kept in the build folder, and the next run starts from it."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.seeds import SEEDS
from paths import ROOT

# The sources whose string literals are the words of a fuzzer's format.
WORDS = {
    "allocations": ["memmap/table.cpp", "memmap/names.cpp", "memmap/plan.h"],
    "checkpoint": ["models/checkpoint/config.cpp", "models/checkpoint/safetensors.cpp", "models/json.cpp"],
    "gguf": ["gguf/*.cpp", "base/file_kind.cpp", "models/hyperparameters.cpp", "models/tokenizer/gguf_keys.cpp"],
    "hub": ["models/hub/listing.cpp", "models/hub/selection.cpp", "models/hub/cache.cpp"],
    "tokenizer": ["models/tokenizer/import.cpp", "models/tokenizer/tokenizer_json.cpp", "models/json.cpp"],
}


def dictionary(name):
    text = "".join(path.read_text() for pattern in WORDS.get(name, []) for path in (ROOT / "src").glob(pattern))
    words = {*re.findall(r'"([\w.<>|-]{2,50})"', text), "null", "true", "4294967295", "2147483647", "1e300", "-1"}
    return "".join(f'"{word}"\n' for word in sorted(words))


def fuzz(build, name, limit):
    """Returns whether nothing was found."""
    folder = build / "fuzz" / name
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    (folder / "words").write_text(dictionary(name))

    program = build / "bin" / f"fuzz-{name}"
    flags = [f"-dict={folder}/words", f"-artifact_prefix={folder}/", "-max_len=8192", "-timeout=30"]
    flags += ["-malloc_limit_mb=256", "-close_fd_mask=2", "-print_final_stats=1"]
    # Most inputs become files, so those are best kept in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        environment = {"UBSAN_OPTIONS": "print_stacktrace=1"} | os.environ | {"TMPDIR": scratch}
        result = subprocess.run([program, corpus, *flags, *limit], env=environment, stderr=subprocess.PIPE)
    log = result.stderr.decode(errors="replace")
    (folder / "log").write_text(log)
    if result.returncode != 0:
        report = re.split(r"^#\d+\t.*\n", log, flags=re.MULTILINE)[-1]
        print(f"{report}\n{name}: a finding. To see it again, give the file named above to {program}", flush=True)
        return False
    runs, seconds = re.findall(r"Done (\d+) runs in (\d+) second", log)[-1]
    edges = re.findall(r"cov: (\d+)", log)[-1]
    print(f"{name}: nothing found in {int(runs):,} inputs and {seconds} s, over {int(edges):,} edges", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(SEEDS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    parser.add_argument("--seed", type=int, default=0, help="of the mutations; 0 for a random one")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(SEEDS):
        parser.error(f"there is no fuzzer {', '.join(unknown)}")
    limit = [f"-max_total_time={options.seconds}", f"-seed={options.seed}"]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda name: fuzz(options.build.resolve(), name, limit), options.names or SEEDS))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
