"""whisper.cpp, which was built for ggml 0.9.5, under `tenon exec`."""

import re

from clients.whisper_model import write_whisper_tiny
from native import output_of
from paths import WHISPER

SPEECH = "Good morning. The weather is very nice today, and we are going to the market."


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def test_whisper_cli_gives_the_same_transcript_as_on_stock(clients, tmp_path):
    model = write_whisper_tiny(tmp_path / "tiny.bin")
    output_of("espeak-ng", "-v", "en-us", "-s", 140, "-w", tmp_path / "speech.wav", SPEECH)
    command = [WHISPER / "bin" / "whisper-cli", "-m", model, "-f", tmp_path / "speech.wav", "-t", 2, "--no-timestamps"]

    stock = clients.stock(*command).stdout
    assert len(set(words(stock)) & set(words(SPEECH))) >= 10, stock
    assert clients.tenon(*command).stdout == stock
    assert clients.tenon(*command, "--no-flash-attn").stdout == stock
    model.unlink()
