import contextlib
import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from clients.tiny_models import BUILDERS, write_model
from clients.tiny_sparse_models import SPARSE_BUILDERS
from clients.whisper_model import SPEECH, write_whisper_tiny
from native import cc, output_of
from paths import LIB, LLAMA, ORACLES, TENON


class Clients:
    """Runs ggml's clients on Tenon or on stock ggml, and checks each time which of the two was mapped."""

    def __init__(self, recorder):
        self.recorder = recorder

    @contextlib.contextmanager
    def started(self, command, *, on_tenon, **options):
        words = [str(word) for word in ([TENON, "exec", "--"] if on_tenon else []) + list(command)]
        with tempfile.NamedTemporaryFile("r") as record:
            # `tenon` itself maps Tenon, so only what it starts is recorded.
            at = 3 if on_tenon else 0
            words[at:at] = ["env", f"LD_PRELOAD={self.recorder}", f"MAPS_RECORD={record.name}"]
            environment = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
            with subprocess.Popen(words, stdin=subprocess.DEVNULL, env=environment, **options) as process:
                try:
                    yield process
                finally:
                    process.kill()
            mapped = re.findall(r"/.*/libggml(?!-vulkan|-rpc)[^/\n]*", record.read())
        folders = {Path(path).parent for path in mapped}
        assert len(folders) == 1, folders
        assert folders.pop().is_relative_to((LIB if on_tenon else ORACLES).resolve())

    def run(self, command, *, on_tenon):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "errors": "replace"}
        with self.started(command, on_tenon=on_tenon, **pipes) as process:
            stdout, stderr = process.communicate(timeout=900)
            assert process.returncode == 0, f"{command} gave {process.returncode}:\n{stderr[-4000:]}"
        return subprocess.CompletedProcess(command, 0, stdout, stderr)

    def tenon(self, program, *arguments):
        """`program` is a path, or the name of one of llama.cpp's."""
        return self.run([LLAMA / "bin" / program, *arguments], on_tenon=True)

    def stock(self, program, *arguments):
        return self.run([LLAMA / "bin" / program, *arguments], on_tenon=False)


@pytest.fixture(scope="session")
def clients(tmp_path_factory):
    recorder = tmp_path_factory.mktemp("recorder") / "record_maps.so"
    cc("-shared", "-fPIC", Path(__file__).with_name("record_maps.c"), "-o", recorder)
    return Clients(recorder)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A function from an architecture's name to a small model with random weights."""
    folder = tmp_path_factory.mktemp("tiny-models")
    builders = BUILDERS | SPARSE_BUILDERS
    return functools.cache(lambda name: write_model(name, folder / f"{name}.gguf", builders))


@pytest.fixture(scope="session")
def whisper_model(tmp_path_factory):
    path = write_whisper_tiny(tmp_path_factory.mktemp("whisper") / "tiny.bin")
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """A recording of SPEECH."""
    path = tmp_path_factory.mktemp("speech") / "speech.wav"
    output_of("espeak-ng", "-v", "en-us", "-s", 140, "-w", path, SPEECH)
    return path
