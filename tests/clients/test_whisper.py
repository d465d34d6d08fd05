"""whisper.cpp, which was built for ggml 0.9.5, under `tenon exec`."""

import re

from clients.whisper_model import write_whisper_tiny
from native import output_of
from paths import WHISPER

SPEECH = "We are going to the market in the morning, and we will come back in the evening."


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def test_whisper_cli_gives_the_same_transcript_as_on_stock(clients, tmp_path):
    model = write_whisper_tiny(tmp_path / "tiny.bin")
    output_of("espeak-ng", "-v", "en-us", "-s", 140, "-w", tmp_path / "speech.wav", SPEECH)
    command = [WHISPER / "bin" / "whisper-cli", "-m", model, "-f", tmp_path / "speech.wav", "-t", 2, "--no-timestamps"]
    # Stock takes a minute over the usual 30 seconds of context, and the speech lasts 5.
    command += ["--audio-ctx", 384]

    for attention in ["--flash-attn", "--no-flash-attn"]:
        stock = clients.stock(*command, attention).stdout
        assert words(stock) == words(SPEECH)
        # Flash attention has padded caches and masks, which the check for NaNs must let pass.
        check = f"TENON_CHECK={int(attention == '--flash-attn')}"
        assert clients.run(["env", check, *command, attention], on_tenon=True).stdout == stock
    model.unlink()
