"""A program for llama-cpp-python: llama_binding_client.py TASK OUTPUT MODEL... pickles what the task gives for each."""

import ctypes
import os
import pickle
import sys
import zlib
from pathlib import Path

import llama_cpp
import numpy as np

PROMPT = "A joiner cuts the tenon a little thick and pares it until it fits"
TOKENS = 48
# Flash attention, the most tokens in a step, and how many sequences share the cache.
SETTINGS = {"whole": (1, 128, 1), "in pieces": (0, 20, 1), "token by token": (1, 1, 1), "side by side": (1, 128, 3)}


def library(name):
    return ctypes.CDLL(str(Path(llama_cpp.__file__).parent / "lib" / f"lib{name}.so.1"))


ggml = library("ggml-base")
ggml.ggml_op_desc.restype = ctypes.c_char_p
ggml.ggml_op_desc.argtypes = [ctypes.c_void_p]


def decoded(model, flash, step, sequences, observed=True):
    """The logits of some arbitrary tokens, and the ops that they took."""
    ops = set()

    @llama_cpp.ggml_backend_sched_eval_callback
    def note_op(node, _is_asking, _data):
        ops.add(ggml.ggml_op_desc(node).decode())
        return False

    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_batch, options.n_ubatch, options.n_seq_max = 256, 128, step, sequences
    options.flash_attn_type, options.kv_unified = flash, True
    if observed:
        options.cb_eval = note_op
    options.n_threads = options.n_threads_batch = 2
    context = llama_cpp.llama_init_from_model(model, options)
    words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    batch = llama_cpp.llama_batch_init(TOKENS, 0, 1)
    batch.n_tokens = TOKENS
    for i, token in enumerate(np.random.default_rng(1).permutation(words)[:TOKENS]):
        batch.token[i], batch.n_seq_id[i], batch.logits[i] = token, 1, True
        batch.pos[i], batch.seq_id[i][0] = divmod(i, sequences)
    assert llama_cpp.llama_decode(context, batch) == 0
    logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), (TOKENS, words)).astype(np.float64)
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
    return logits, ops


def every_setting(path):
    model = llama_cpp.llama_model_load_from_file(path.encode(), llama_cpp.llama_model_default_params())
    results = {name: decoded(model, *setting) for name, setting in SETTINGS.items()}
    llama_cpp.llama_model_free(model)
    return results


def serve_cpu(endpoint):
    registry = library("ggml")
    registry.ggml_backend_dev_by_name.restype = ctypes.c_void_p
    cpu = ctypes.c_void_p(registry.ggml_backend_dev_by_name(b"CPU"))
    one = ctypes.c_size_t(1)
    library("ggml-rpc").ggml_backend_rpc_start_server(endpoint.encode(), None, one, one, ctypes.byref(cpu))


def over_rpc(path):
    """On the server that RPC_SERVER names."""
    add_server = library("ggml-rpc").ggml_backend_rpc_add_server
    add_server.restype = ctypes.c_void_p
    library("ggml").ggml_backend_register(ctypes.c_void_p(add_server(os.environ["RPC_SERVER"].encode())))
    return offloaded(path)


def offloaded(path):
    """With all layers on the device, and with half."""
    results = []
    for layers in (99, 2):
        options = llama_cpp.llama_model_default_params()
        options.n_gpu_layers = layers
        model = llama_cpp.llama_model_load_from_file(path.encode(), options)
        results += [decoded(model, *SETTINGS[name], observed=False)[0] for name in ("whole", "in pieces")]
        llama_cpp.llama_model_free(model)
    return results


def first_sequence(model, tokens, flash, step, sequences=1, unified=True):
    """A checksum of each token's logits, with `step` tokens in a batch. Other sequences go alongside."""
    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_batch, options.n_ubatch, options.n_seq_max = 768 * sequences, 512, 512, sequences
    options.flash_attn_type, options.kv_unified = flash, unified
    options.n_threads = options.n_threads_batch = 2
    context = llama_cpp.llama_init_from_model(model, options)
    words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    batch = llama_cpp.llama_batch_init(512, 0, 1)
    places = [divmod(i, sequences) for i in range(tokens * sequences)]
    checksums = []
    for start in range(0, len(places), step):
        piece = places[start : start + step]
        batch.n_tokens = len(piece)
        for i, (position, sequence) in enumerate(piece):
            batch.token[i] = zlib.crc32(f"{position} {sequence}".encode()) % words
            batch.pos[i], batch.n_seq_id[i], batch.logits[i] = position, 1, sequence == 0
            batch.seq_id[i][0] = sequences - 1 - sequence
        assert llama_cpp.llama_decode(context, batch) == 0
        rows = (llama_cpp.llama_get_logits_ith(context, i) for i in range(len(piece)) if batch.logits[i])
        checksums += [zlib.crc32(np.ctypeslib.as_array(row, (words,))) for row in rows]
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
    return checksums


def every_batch(path):
    model = llama_cpp.llama_model_load_from_file(path.encode(), llama_cpp.llama_model_default_params())
    tokens = 300 if llama_cpp.llama_model_n_params(model) < 1e7 else 66
    results = {}
    for flash in (0, 1):
        results[flash] = {f"by {step}": first_sequence(model, tokens, flash, step) for step in (1, 2, 7, 64, 512)}
        results[flash]["in a shared cache"] = first_sequence(model, tokens, flash, 20, sequences=2)
        results[flash]["in another slot"] = first_sequence(model, tokens, flash, 20, sequences=2, unified=False)
    llama_cpp.llama_model_free(model)
    return results


def everyday_use(path):
    llama = llama_cpp.Llama(path, n_ctx=128, n_threads=2, logits_all=True, verbose=False)
    llama.eval(llama.tokenize(PROMPT.encode()))
    logits = llama.scores[: llama.n_tokens].astype(np.float64)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    reply = llama.create_chat_completion(question, max_tokens=8, temperature=0)["choices"][0]["message"]["content"]
    embedder = llama_cpp.Llama(path, n_ctx=128, n_threads=2, embedding=True, pooling_type=1, verbose=False)
    return {"logits": logits, "reply": reply, "embeddings": np.array(embedder.embed([PROMPT, "Glue"]))}


if __name__ == "__main__":
    task, output, *paths = sys.argv[1:]
    llama_cpp.llama_backend_init()
    Path(output).write_bytes(pickle.dumps([globals()[task](path) for path in paths]))
