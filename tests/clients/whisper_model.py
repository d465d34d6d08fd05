"""Writes openai/whisper-tiny in the file format that whisper.cpp reads."""

import json
import struct
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MAGIC = 0x67676D6C
F32, F16 = 0, 1

# Applied in order, these turn Hugging Face's tensor names into the original model's.
RENAMINGS = [
    ("model.", ""),
    ("layers", "blocks"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("final_layer_norm", "mlp_ln"),
    ("_layer_norm", "_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
]

SPEECH = "We are going to the market in the morning, and we will come back in the evening."
# Stock takes a minute over the usual 30 seconds of context, and the speech lasts 5.
AUDIO_CONTEXT = 384


def fetch(name):
    return Path(hf_hub_download("openai/whisper-tiny", name))


def integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def token_bytes():
    """Byte-level BPE spells each unprintable byte as a character from U+0100 on."""
    printable = [byte for byte in range(256) if 0x20 < byte < 0x7F or (byte > 0xA0 and byte != 0xAD)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(0x100 + i): byte for i, byte in enumerate(others)}
    ids = json.loads(fetch("vocab.json").read_bytes())
    return [bytes(byte_of[character] for character in token) for token in sorted(ids, key=ids.get)]


def tensor_record(name, values):
    for old, new in RENAMINGS:
        name = name.replace(old, new)
    stored = F16 if values.ndim > 1 and "positional" not in name else F32
    if "conv" in name and values.ndim == 1:
        values = values[:, None]
    header = integers(values.ndim, len(name), stored, *values.shape[::-1])
    return header + name.encode() + values.astype("<f2" if stored == F16 else "<f4").tobytes()


def write_whisper_tiny(path):
    config = json.loads(fetch("config.json").read_bytes())
    sizes = ["vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"]
    sizes += ["max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"]
    filters = np.array(json.loads(fetch("preprocessor_config.json").read_bytes())["mel_filters"], dtype="<f4")
    tokens = token_bytes()
    with path.open("wb") as file:
        file.write(integers(MAGIC, *(config[size] for size in sizes), F16))
        file.write(integers(*filters.shape) + filters.tobytes())
        file.write(integers(len(tokens)) + b"".join(integers(len(token)) + token for token in tokens))
        for name, values in load_file(fetch("model.safetensors")).items():
            file.write(tensor_record(name, values))
    return path
