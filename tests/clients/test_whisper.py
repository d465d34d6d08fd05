"""whisper.cpp under `tenon exec`: its own program on ggml 0.9.5, and pywhispercpp's wheels on 0.9.8 and 0.13.1."""

import re
import sys

import pytest

from clients.whisper_model import AUDIO_CONTEXT, SPEECH
from paths import WHISPER, WHISPER_BINDINGS

TRANSCRIBE = f"""
import sys, wave
import numpy as np
from pywhispercpp.model import Model

with wave.open(sys.argv[2]) as recording:
    samples = np.frombuffer(recording.readframes(-1), np.int16) / 32768
    step = recording.getframerate() / 16000
audio = np.interp(np.arange(0, len(samples), step), np.arange(len(samples)), samples).astype(np.float32)
model = Model(sys.argv[1], n_threads=2, audio_ctx={AUDIO_CONTEXT})
print(*(segment.text for segment in model.transcribe(audio)))
"""


def words(text):
    return re.findall(r"[a-z]+", text.lower())


@pytest.mark.parametrize("attention", ["--flash-attn", "--no-flash-attn"])
def test_whisper_cli_gives_the_same_transcript_as_on_stock(clients, whisper_model, speech, attention):
    command = [WHISPER / "bin" / "whisper-cli", "-m", whisper_model, "-f", speech, "-t", 2, "--no-timestamps"]
    command += ["--audio-ctx", AUDIO_CONTEXT, attention]
    stock = clients.stock(*command).stdout
    assert words(stock) == words(SPEECH)
    # Flash attention has padded caches and masks, which the check for NaNs must let pass.
    check = f"TENON_CHECK={int(attention == '--flash-attn')}"
    assert clients.run(["env", check, *command], on_tenon=True).stdout == stock


@pytest.mark.parametrize("version", WHISPER_BINDINGS)
def test_pywhispercpp_gives_the_same_transcript_as_on_stock(clients, whisper_model, speech, version):
    command = [
        "env",
        f"PYTHONPATH={WHISPER_BINDINGS[version]}",
        sys.executable,
        "-c",
        TRANSCRIBE,
        whisper_model,
        speech,
    ]
    stock = clients.run(command, on_tenon=False).stdout
    assert words(stock) == words(SPEECH)
    assert clients.run(command, on_tenon=True).stdout == stock
