"""Runs the fuzzers. What they learn is kept in the build folder, and the next run starts from it."""

import argparse
import io
import os
import re
import subprocess
import sys
import tarfile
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


def archive(name):
    return ROOT / "tests" / "fuzz" / "corpora" / f"{name}.tar.xz"


def lay_out_corpus(name, corpus):
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    if archive(name).exists():
        with tarfile.open(archive(name)) as kept:
            for member in kept:
                (corpus / member.name).write_bytes(kept.extractfile(member).read())


def run(program, folder, *arguments):
    """Returns the fuzzer's status and log. It leaves a finding in `folder`."""
    flags = [f"-artifact_prefix={folder}/", "-max_len=8192", "-timeout=30", "-malloc_limit_mb=256", "-close_fd_mask=2"]
    # Most inputs become files, so those are best kept in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        environment = {"UBSAN_OPTIONS": "print_stacktrace=1"} | os.environ | {"TMPDIR": scratch}
        result = subprocess.run([program, *flags, *arguments], env=environment, stderr=subprocess.PIPE)
    return result.returncode, result.stderr.decode(errors="replace")


def keep(program, folder, name):
    """Replaces the committed corpus by a small set of inputs that reaches the same edges as the folder's."""
    with tempfile.TemporaryDirectory() as merged:
        status, log = run(program, folder, "-set_cover_merge=1", "-use_counters=0", merged, folder / "corpus")
        if status != 0:
            sys.exit(log)
        with tarfile.open(archive(name), "w:xz", format=tarfile.USTAR_FORMAT) as kept:
            for path in sorted(Path(merged).iterdir()):
                member = tarfile.TarInfo(path.name)
                member.size = path.stat().st_size
                kept.addfile(member, io.BytesIO(path.read_bytes()))


def fuzz(build, name, limit, keeps):
    """Returns whether nothing was found."""
    folder = build / "fuzz" / name
    lay_out_corpus(name, folder / "corpus")
    (folder / "words").write_text(dictionary(name))

    program = build / "bin" / f"fuzz-{name}"
    status, log = run(program, folder, folder / "corpus", f"-dict={folder}/words", "-print_final_stats=1", *limit)
    (folder / "log").write_text(log)
    if status != 0:
        report = re.split(r"^#\d+\t.*\n", log, flags=re.MULTILINE)[-1]
        print(f"{report}\n{name}: a finding. To see it again, give the file named above to {program}", flush=True)
        return False
    runs, seconds = re.findall(r"Done (\d+) runs in (\d+) second", log)[-1]
    edges = re.findall(r"cov: (\d+)", log)[-1]
    print(f"{name}: nothing found in {int(runs):,} inputs and {seconds} s, over {int(edges):,} edges", flush=True)
    if keeps:
        keep(program, folder, name)
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(SEEDS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    parser.add_argument("--seed", type=int, default=0, help="of the mutations; 0 for a random one")
    parser.add_argument("--keep", action="store_true", help="write what was learnt to tests/fuzz/corpora")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(SEEDS):
        parser.error(f"there is no fuzzer {', '.join(unknown)}")
    limit = [f"-max_total_time={options.seconds}", f"-seed={options.seed}"]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(
            pool.map(lambda name: fuzz(options.build.resolve(), name, limit, options.keep), options.names or SEEDS)
        )
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
