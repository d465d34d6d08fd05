"""Writes a llama model with random Q8_0 weights. Speed depends on shapes alone, so it stands in for a download."""

import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

UINT32, INT32, FLOAT32, STRING, ARRAY = 4, 5, 6, 8, 9
F32, Q8_0 = 0, 8
BLOCK = 32
ALIGNMENT = 32


@dataclass(frozen=True)
class Shape:
    """By default, that of Llama-3.2-1B."""

    layers: int = 16
    width: int = 2048
    heads: int = 32
    kv_heads: int = 8
    feed_forward: int = 8192
    vocabulary: int = 128256

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        kv_width = self.width // self.heads * self.kv_heads
        yield "token_embd", (self.width, self.vocabulary)
        yield "output_norm", (self.width,)
        for layer in range(self.layers):
            for name, lengths in {
                "attn_norm": (self.width,),
                "attn_q": (self.width, self.width),
                "attn_k": (self.width, kv_width),
                "attn_v": (self.width, kv_width),
                "attn_output": (self.width, self.width),
                "ffn_norm": (self.width,),
                "ffn_gate": (self.width, self.feed_forward),
                "ffn_up": (self.width, self.feed_forward),
                "ffn_down": (self.feed_forward, self.width),
            }.items():
                yield f"blk.{layer}.{name}", lengths


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value.encode())) + value.encode()


def array(kind: int, items: list[bytes]) -> bytes:
    return struct.pack("<IIQ", ARRAY, kind, len(items)) + b"".join(items)


def metadata(shape: Shape) -> dict[str, bytes]:
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = [f"\u2581w{number}" for number in range(shape.vocabulary - len(special))]
    kinds = [2, 3, 3] + [6] * 256 + [1] * len(words)
    counts = {
        "block_count": shape.layers,
        "context_length": 131072,
        "embedding_length": shape.width,
        "feed_forward_length": shape.feed_forward,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
    }
    return {
        "general.architecture": struct.pack("<I", STRING) + text("llama"),
        **{f"llama.{key}": struct.pack("<II", UINT32, count) for key, count in counts.items()},
        "llama.attention.layer_norm_rms_epsilon": struct.pack("<If", FLOAT32, 1e-5),
        "tokenizer.ggml.model": struct.pack("<I", STRING) + text("llama"),
        "tokenizer.ggml.tokens": array(STRING, [text(token) for token in special + words]),
        "tokenizer.ggml.scores": array(FLOAT32, [struct.pack("<f", 0)] * shape.vocabulary),
        "tokenizer.ggml.token_type": array(INT32, [struct.pack("<i", kind) for kind in kinds]),
    }


def contents(lengths: tuple[int, ...], generator: random.Random) -> bytearray:
    """A norm's weights are ones. A matrix keeps the variance of what it multiplies."""
    if len(lengths) == 1:
        return bytearray(struct.pack("<f", 1) * lengths[0])
    blocks = lengths[0] // BLOCK * lengths[1]
    data = bytearray()
    while (missing := blocks * (BLOCK + 2) - len(data)) > 0:
        data += generator.randbytes(min(missing, 1 << 24))
    # Like any quantiser, leave out -128. The rest have a deviation of 74.
    data = data.replace(b"\x80", b"\x00")
    for place, byte in enumerate(struct.pack("<e", lengths[0] ** -0.5 / 74)):
        data[place :: BLOCK + 2] = bytes([byte]) * blocks
    return data


def write_model(path: Path, shape: Shape) -> None:
    keys = metadata(shape)
    tensors = list(shape.tensors())
    generator = random.Random(1)
    with path.open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)))
        file.writelines(text(key) + value for key, value in keys.items())
        offset = 0
        for name, lengths in tensors:
            rank = len(lengths)
            file.write(text(f"{name}.weight"))
            file.write(struct.pack(f"<I{rank}QIQ", rank, *lengths, F32 if rank == 1 else Q8_0, offset))
            offset += 4 * lengths[0] if rank == 1 else lengths[0] // BLOCK * (BLOCK + 2) * lengths[1]
            offset += -offset % ALIGNMENT
        for _, lengths in tensors:
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(contents(lengths, generator))
