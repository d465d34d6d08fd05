"""Measures how the time and memory of reading a file grow with it: at a usual size, and at ten times that."""

import argparse
import json
import string
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count, islice, product
from pathlib import Path

Arguments = list[str | Path]


def words(number: int) -> list[str]:
    """The shortest ones, so that each is an earlier word and a letter."""
    every = ("".join(letters) for length in count(1) for letters in product(string.ascii_lowercase, repeat=length))
    return list(islice(every, number))


def save(path: Path, value: object) -> None:
    path.write_text(json.dumps(value))


def save_tokenizer(folder: Path, size: int, added: int = 0) -> None:
    tokens = words(size)
    model = {"vocab": {token: id for id, token in enumerate(tokens)}, "merges": [[t[:-1], t[-1]] for t in tokens[26:]]}
    extra = [{"id": size + id, "content": f"<{id}>", "special": True} for id in range(added)]
    splitting = {"type": "ByteLevel", "add_prefix_space": False}
    save(folder / "tokenizer.json", {"pre_tokenizer": splitting, "model": model, "added_tokens": extra})


def save_model(folder: Path, layers: int, vocabulary: int) -> None:
    sizes = {"hidden_size": 2, "intermediate_size": 2, "num_attention_heads": 1, "num_hidden_layers": layers}
    save(folder / "config.json", sizes | {"model_type": "llama", "vocab_size": vocabulary, "tie_word_embeddings": True})
    layer = {"input_layernorm": [2], "post_attention_layernorm": [2]}
    layer |= {f"self_attn.{name}_proj": [2, 2] for name in "qkvo"}
    layer |= {f"mlp.{name}_proj": [2, 2] for name in ("gate", "up", "down")}
    shapes = {f"layers.{index}.{name}": shape for index in range(layers) for name, shape in layer.items()}
    entries, end = {}, 0
    for name, shape in (shapes | {"norm": [2], "embed_tokens": [vocabulary, 2]}).items():
        start, end = end, end + 4 * shape[0] * len(shape)
        entries[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(end))


def gguf_text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def gguf_texts(key: str, texts: list[str]) -> bytes:
    return gguf_text(key) + struct.pack("<IIQ", 9, 8, len(texts)) + b"".join(map(gguf_text, texts))


def save_gguf(path: Path, entries: list[bytes], tensors: Iterable[str] = ()) -> Path:
    table = [gguf_text(name) + struct.pack("<IQIQ", 1, 8, 0, 32 * index) for index, name in enumerate(tensors)]
    header = b"GGUF" + struct.pack("<IQQ", 3, len(table), len(entries)) + b"".join(entries + table)
    path.write_bytes(header + bytes(-len(header) % 32 + 32 * len(table)))
    return path


def gguf_tokens(folder: Path, size: int) -> Arguments:
    tokens = words(size)
    entries = [gguf_texts("tokenizer.ggml.tokens", tokens)]
    entries += [gguf_texts("tokenizer.ggml.merges", [f"{token[:-1]} {token[-1]}" for token in tokens[26:]])]
    for key, value in (("model", "gpt2"), ("pre", "gpt-2")):
        entries.append(gguf_text(f"tokenizer.ggml.{key}") + struct.pack("<I", 8) + gguf_text(value))
    return ["tokenize", "-m", save_gguf(folder / "model.gguf", entries), "-p", "hello"]


def gguf_names(folder: Path, size: int) -> Arguments:
    entries = [gguf_text(name) + struct.pack("<II", 4, 0) for name in words(size)]
    return ["inspect", save_gguf(folder / "model.gguf", entries, words(size))]


def json_tokens(folder: Path, size: int) -> Arguments:
    save_tokenizer(folder, size)
    return ["tokenize", "-m", folder, "-p", "hello"]


def added_tokens(folder: Path, size: int) -> Arguments:
    save_tokenizer(folder, 100, size)
    save(folder / "generation_config.json", {"eos_token_id": list(range(size)), "odd": [float("nan")] * size})
    return ["tokenize", "-m", folder, "-p", "hello"]


def layers(folder: Path, size: int) -> Arguments:
    save_tokenizer(folder, 100)
    save_model(folder, size, 100)
    return ["plan", "-m", folder]


def prompt(folder: Path, size: int) -> Arguments:
    save_tokenizer(folder, 20_000)
    (folder / "prompt.txt").write_text(("some ordinary words\r\n" * size)[:size], encoding="utf-16")
    return ["tokenize", "-m", folder, "-f", folder / "prompt.txt", "--ids"]


def allocations(folder: Path, size: int) -> Arguments:
    """Every other row is a view, and every tenth starts a buffer."""
    rows = ["tensor_id,tensor_view_src_id,tensor_name,buffer_id,buffer_name,offset,size"]
    rows += [
        f"{row + 1:#x},{row % 2 * row:#x},x-{row},{row // 10 + 1:#x},CPU,{row % 7 * 64},256" for row in range(size)
    ]
    (folder / "allocs.csv").write_text("\n".join(rows))
    return ["map", folder / "allocs.csv", "-o", folder / "map.html"]


@dataclass
class Case:
    counted: str
    usual: int
    prepare: Callable[[Path, int], Arguments]


CASES = [
    Case("Tokens and merges in GGUF", 150_000, gguf_tokens),
    Case("Keys and tensors in GGUF", 10_000, gguf_names),
    Case("Tokens and merges in tokenizer.json", 150_000, json_tokens),
    Case("Added tokens", 20_000, added_tokens),
    Case("Layers of safetensors, planned", 128, layers),
    Case("Characters of a prompt", 1_000_000, prompt),
    Case("Rows of allocations, drawn", 20_000, allocations),
]


def measure(command: Arguments) -> tuple[float, float]:
    """Seconds of CPU and the peak in MB. GNU time starts the command, or Python's own memory would count."""
    result = subprocess.run(
        ["time", "-f", "%U %S %M", *command], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    user, system, kilobytes = map(float, result.stderr.splitlines()[-1].split())
    return user + system, kilobytes / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parent.parent / "build")
    tenon = parser.parse_args().build / "bin" / "tenon"
    print("| What grows | Usual count | Seconds | At ten times | MB | At ten times |\n|---|---|---|---|---|---|")
    for case in CASES:
        figures = []
        for size in (case.usual, 10 * case.usual):
            with tempfile.TemporaryDirectory() as folder:
                command = [tenon, *case.prepare(Path(folder), size)]
                figures.append(min(measure(command) for _ in range(3)))
        (time, memory), (more_time, more_memory) = figures
        print(f"| {case.counted} | {case.usual:,} | {time:.2f} | {more_time:.2f} | {memory:.0f} | {more_memory:.0f} |")


if __name__ == "__main__":
    main()
