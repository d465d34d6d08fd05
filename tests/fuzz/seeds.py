"""Small valid inputs for each fuzzer to start from."""

import json
import math
import random
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import gguf
from memmap.allocations import AWKWARD_NAMES, small, with_names

WIDTH = 2
TOKENS = ["<unk>", "<s>", "</s>", "a", "b", "ab", "▁", "<0x41>"]


def folder(files):
    """In the form that the harness unpacks."""

    def as_bytes(content):
        return content if isinstance(content, bytes) else json.dumps(content, separators=(",", ":")).encode()

    return b"".join(b"\n@@@ %s\n%s" % (name.encode(), as_bytes(content)) for name, content in files.items())


def gguf_header(architecture, keys, shapes):
    with tempfile.TemporaryDirectory() as place:
        writer = gguf.GGUFWriter(Path(place) / "seed", architecture)
        for name, value in keys.items():
            writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
        for name, shape in shapes.items():
            writer.add_tensor_info(name, shape, np.dtype("float32"), 4 * math.prod(shape))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        return (Path(place) / "seed").read_bytes()


def gguf_files():
    square, row = (WIDTH, WIDTH), (WIDTH,)
    common = {"token_embd.weight": (len(TOKENS), WIDTH), "output_norm.weight": row, "blk.0.attn_norm.weight": row}
    common |= {f"blk.0.ffn_{name}.weight": square for name in ("gate", "up", "down")}
    attention = {f"blk.0.attn_{name}.weight": square for name in ("q", "k", "v", "output")}
    attention["blk.0.ffn_norm.weight"] = row
    recurrent = {"attn_qkv.weight": (6, 2), "attn_gate.weight": square, "ssm_out.weight": square}
    recurrent |= {"ssm_conv1d.weight": (6, 2), "ssm_alpha.weight": (1, 2), "ssm_beta.weight": (1, 2), "ssm_a": (1,)}
    recurrent |= {"ssm_dt.bias": (1,), "ssm_norm.weight": row, "post_attention_norm.weight": row}
    sizes = {"block_count": 1, "context_length": 64, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    sizes |= {"attention.head_count": 1, "attention.layer_norm_rms_epsilon": 1e-5}
    scaling = {"rope.scaling.type": "yarn", "rope.scaling.factor": 2.0, "attention.sliding_window": 8}
    state = {"group_count": 1, "time_step_rank": 1, "state_size": 2, "conv_kernel": 2, "inner_size": 2}
    pieces = {"ggml.model": "llama", "ggml.token_type": [2, 3, 3, 1, 1, 1, 1, 6], "ggml.scores": [0.5] * len(TOKENS)}
    pieces |= {"ggml.bos_token_id": 1, "tenon.end_token_ids": [2], "chat_template": "x"}
    merges = {"ggml.model": "gpt2", "ggml.pre": "tenon", "ggml.merges": ["a b"], "tenon.word_patterns": [r"\s+|\p{L}"]}
    for architecture, keys, tokenizer, shapes in [
        ("llama", scaling, pieces, attention),
        ("qwen2", {}, merges, attention),
        ("qwen35", {f"ssm.{k}": v for k, v in state.items()}, merges, {f"blk.0.{k}": v for k, v in recurrent.items()}),
    ]:
        keys = {f"{architecture}.{name}": value for name, value in (sizes | keys).items()}
        keys |= {f"tokenizer.{name}": value for name, value in (tokenizer | {"ggml.tokens": TOKENS}).items()}
        header = gguf_header(architecture, keys, common | shapes)
        yield from (header, header + bytes(600), header + b"x" * 600 + header)
    yield gguf_header("llama", {"split.count": 2, "split.no": 0, "split.tensors.count": 1}, {})
    yield gguf_header("llama", {}, {"a": (20, 32), "b": (20, 32)}) + b"x" * 200 + bytes(5000)
    yield from (b"<!DOCTYPE html>", b'{"error": "Not found"}', b"version https://git-lfs", safetensors({"a": (1,)}))


def safetensors(shapes):
    entries, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        entries[name] = {"dtype": "F16", "shape": shape, "data_offsets": [start, end]}
    # The spaces let the text change its length without its length being changed too.
    header = json.dumps(entries, separators=(",", ":")).encode() + b" " * 32
    return struct.pack("<Q", len(header)) + header + b" " * (end + 32)


def checkpoints():
    config = {"vocab_size": 2, "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1, "tie_word_embeddings": True}
    outer = {"model.embed_tokens.weight": (2, WIDTH), "model.norm.weight": (WIDTH,)}
    layer = {f"{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    layer |= {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    layer |= {f"mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    layer = {f"model.layers.0.{name}.weight": shape for name, shape in layer.items()}
    for settings in [
        {"model_type": "llama", "rope_scaling": {"rope_type": "llama3", "factor": 8}},
        {"architectures": ["MistralForCausalLM"], "sliding_window": 4, "layer_types": ["sliding_attention"]},
        {"model_type": "qwen2", "use_sliding_window": True, "rope_parameters": {"type": "yarn", "factor": 4.0}},
        {"model_type": "qwen3_5", "text_config": config | {"rope_parameters": {"mrope_section": [1, 1, 1]}}},
    ]:
        yield folder({"config.json": config | settings, "model.safetensors": safetensors(outer | layer)})
    index = {"weight_map": dict.fromkeys(outer, "1.safetensors") | dict.fromkeys(layer, "2.safetensors")}
    files = {"config.json": config | {"model_type": "llama"}, "model.safetensors.index.json": index}
    yield folder(files | {"1.safetensors": safetensors(outer), "2.safetensors": safetensors(layer)})


def tokenizers():
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    vocab = {name: number for number, name in enumerate(TOKENS)}
    model = {"type": "BPE", "vocab": vocab, "merges": [["a", "b"]], "unk_token": "<unk>", "byte_fallback": True}
    added = {"id": 8, "content": "<x>", "special": True, "lstrip": True, "single_word": False, "normalized": True}
    single = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {}}]
    template = {"type": "TemplateProcessing", "single": single, "special_tokens": {"<s>": {"ids": [1]}}}
    split = {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": r"\p{L}+|\s+(?!\S)|[\u0400-\u04ff]"}}
    marks = [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
    for pipeline in [
        {
            "pre_tokenizer": {
                "type": "Sequence",
                "pretokenizers": [split, {"type": "ByteLevel", "add_prefix_space": False}],
            }
        },
        {"normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}},
        {"normalizer": {"type": "Sequence", "normalizers": marks}, "post_processor": template},
    ]:
        yield folder({"tokenizer.json": pipeline | {"model": model, "added_tokens": [added]}})

    settings = {"tokenizer_class": "GPT2Tokenizer", "added_tokens_decoder": {"8": added}, "eos_token": "</s>"}
    settings |= {"additional_special_tokens": ["a"], "chat_template": [{"name": "tools", "template": "x"}]}
    files = {"tokenizer_config.json": settings, "added_tokens.json": {"<y>": 9}, "config.json": {"vocab_size": 12}}
    files |= {"generation_config.json": {"eos_token_id": [1, 2]}, "special_tokens_map.json": {"bos_token": "<s>"}}
    yield folder(files | {"vocab.json": vocab, "merges.txt": b"#version\na b\n", "chat_template.jinja": b"x"})

    pieces = [
        {"piece": name, "score": -1, "type": kind} for name, kind in zip(TOKENS, [2, 3, 3, 1, 1, 1, 4, 6], strict=True)
    ]
    proto = ModelProto(
        pieces=pieces, trainer_spec={"model_type": 2}, normalizer_spec={"remove_extra_whitespaces": False}
    )
    yield folder({"tokenizer.model": proto.SerializeToString()})
    yield folder(files | {"tokenizer.model": proto.SerializeToString()})


def allocations():
    plan = small()
    yield plan.text().encode()
    yield plan.text(cell="{:,}".format, delimiter=";", lineterminator="\r\n").encode("utf-16")
    yield plan.text(cell="{:.2E}".format, delimiter="\t").encode("utf-8-sig")
    yield plan.unquoted_eight_columns().encode()
    yield with_names(AWKWARD_NAMES).text().encode(errors="surrogateescape")


def listings():
    def answer(*paths):
        return [{"type": "file", "path": path, "size": 1, "oid": "a" * 40, "lfs": {"oid": "b" * 64}} for path in paths]

    index = {"model.safetensors.index.json": {"weight_map": {"a": "1.safetensors"}}}
    yield folder(index | {"answer": answer("config.json", "tokenizer.json", *index, "1.safetensors")})
    yield folder({"tag": b"q8_0", "answer": answer("x/m-Q8_0-00001-of-00002.gguf", "x/m-Q8_0-00002-of-00002.gguf")})
    yield folder({"answer": answer("m.Q4_K_M.gguf", "mmproj.gguf", "../m.gguf")})
    saved = {"format_version": 1, "files": {"m.gguf": {"size": 1, "blob_id": "a" * 40}}}
    yield folder({f"models--owner--name/trees/{'a' * 40}.json": saved})


def system_files():
    source = b'const char* ggml_version(void) { return "0.9.7"; } const char name[] = "ggml_new_object";'
    with tempfile.TemporaryDirectory() as place:
        flags = ["-shared", "-fPIC", "-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,norelro"]
        subprocess.run(["cc", "-x", "c", "-", *flags, "-o", f"{place}/seed"], input=source, check=True)
        yield Path(place, "seed").read_bytes()
    files = {"proc/meminfo": b"MemAvailable: 100 kB", "proc/self/cgroup": b"4:memory:/b\n0::/a/b\n"}
    files |= {f"sys/fs/cgroup/a/memory.{name}": b"1000" for name in ("max", "current")}
    files |= {"sys/fs/cgroup/a/memory.stat": b"active_file 5", "sys/fs/cgroup/memory/memory.limit_in_bytes": b"9"}
    yield folder(files | {"a/cpu.max": b"150 100", "cpu/cpu.cfs_quota_us": b"-1", "cpu/cpu.cfs_period_us": b"100"})


def programs():
    """That fuzzer reads its choices from the end: small values or any, which verifier, one op, its inputs, its id."""
    generator = random.Random(0)
    for op in range(64):
        for inputs in range(8):
            yield bytes(generator.choices([0, 1], [9, 1], k=60) + [op, inputs, 0, 0, 0])


SEEDS = {
    "allocations": allocations,
    "checkpoint": checkpoints,
    "gguf": gguf_files,
    "hub": listings,
    "program": programs,
    "system": system_files,
    "tokenizer": tokenizers,
}
