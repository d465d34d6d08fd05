"""A program for llama-cpp-python: llama_client.py OUTPUT SPLITS MODEL... pickles the results of each in each."""

import ctypes
import os
import pickle
import sys
from pathlib import Path

import llama_cpp
import numpy as np

SPLITS = {"none": 0, "layer": 1, "row": 2, "tensor": 3}
PROMPT, STEPS = 70, 6


def library(name):
    return ctypes.CDLL(str(Path(llama_cpp.__file__).parent / "lib" / f"lib{name}.so.1"))


def traffic():
    """For each rank's device: its messages, their bytes, the tensors that it was handed, and its collectives."""
    registry = library("ggml")
    registry.ggml_backend_dev_get.restype = ctypes.c_void_p
    rows = []
    for index in range(registry.ggml_backend_dev_count()):
        device, counts = ctypes.c_void_p(registry.ggml_backend_dev_get(ctypes.c_size_t(index))), (ctypes.c_uint64 * 4)()
        if registry.tenon_rank_get_traffic(device, counts) & 1:
            rows.append(list(counts))
    return np.array(rows, dtype=np.int64)


class Context:
    def __init__(self, model, step, observer=None):
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_batch, options.n_ubatch, options.flash_attn_type = 256, 128, step, 1
        options.n_threads = options.n_threads_batch = 1
        if observer:
            options.cb_eval = observer
        self.handle = llama_cpp.llama_init_from_model(model, options)
        self.words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def decode(self, positions, *, every=True):
        batch = llama_cpp.llama_batch_init(len(positions), 0, 1)
        batch.n_tokens = len(positions)
        for i, position in enumerate(positions):
            batch.token[i], batch.pos[i] = position * 37 % self.words, position
            batch.n_seq_id[i], batch.seq_id[i][0], batch.logits[i] = 1, 0, every or position == positions[-1]
        assert llama_cpp.llama_decode(self.handle, batch) == 0
        llama_cpp.llama_batch_free(batch)
        rows = len(positions) if every else 1
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self.handle), (rows, self.words)).copy()

    def save(self):
        state = (ctypes.c_uint8 * llama_cpp.llama_state_seq_get_size(self.handle, 0))()
        assert llama_cpp.llama_state_seq_get_data(self.handle, state, len(state), 0) == len(state)
        return state

    def restore(self, state):
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.handle), True)
        assert llama_cpp.llama_state_seq_set_data(self.handle, state, len(state), 0) == len(state)

    def close(self):
        llama_cpp.llama_free(self.handle)


def results_of(model):
    context = Context(model, 128)
    logits = {"prefill": context.decode(range(PROMPT))}
    state = context.save()
    steps = [context.decode([position]) for position in range(PROMPT, PROMPT + STEPS - 1)]
    before = traffic()
    logits["decode"] = np.concatenate([*steps, context.decode([PROMPT + STEPS - 1])])
    one_step = traffic() - before
    context.restore(state)
    logits["restored"] = context.decode(range(PROMPT, PROMPT + STEPS))
    context.close()

    context = Context(model, 16)
    logits["pipelined"] = context.decode(range(PROMPT), every=False)
    context.close()

    observer = llama_cpp.ggml_backend_sched_eval_callback(lambda _node, _is_asking, _data: True)
    context = Context(model, 128, observer)
    logits["observed"] = context.decode(range(5))
    context.close()
    return {"logits": logits, "traffic": one_step}


def run(path, split):
    options = llama_cpp.llama_model_default_params()
    options.split_mode, options.n_gpu_layers = SPLITS[split], 0 if split == "none" else 99
    model = llama_cpp.llama_model_load_from_file(os.fsencode(path), options)
    results = results_of(model)
    llama_cpp.llama_model_free(model)
    return results


if __name__ == "__main__":
    output, splits, *paths = sys.argv[1:]
    llama_cpp.llama_backend_init()
    results = {(Path(path).stem, split): run(path, split) for path in paths for split in splits.split(",")}
    Path(output).write_bytes(pickle.dumps(results))
