"""Trains as llama-finetune does, through llama-cpp-python's libraries: llama_training_client.py MODEL OPTIMIZER.

Prints the loss of each epoch over one batch.
"""

import sys
from ctypes import CDLL, Structure, byref, c_double, c_int, c_int64, c_uint32, c_void_p, cast
from pathlib import Path

import llama_cpp
import numpy as np

TOKENS = 256
I32 = 26


class TrainingOptions(Structure):
    _fields_ = [("context", c_uint32), ("filter", c_void_p * 2), ("settings", c_void_p * 2), ("optimizer", c_int)]


ggml, llama = (
    CDLL(str(next((Path(llama_cpp.__file__).parent / "lib").glob(f"lib{name}.so.*"))))
    for name in ["ggml-base", "llama"]
)


def pointer(function, *arguments):
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def main(path, optimizer):
    loading = llama_cpp.llama_model_default_params()
    loading.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
    model = llama_cpp.llama_model_load_from_file(path.encode(), loading)
    options = llama_cpp.llama_context_default_params()
    options.n_ctx = options.n_batch = options.n_ubatch = TOKENS
    options.type_k = options.type_v = 0
    options.n_threads = options.n_threads_batch = 2
    context = c_void_p(llama_cpp.llama_init_from_model(model, options))

    data = pointer(ggml.ggml_opt_dataset_init, I32, I32, *map(c_int64, [TOKENS, TOKENS, 1, 1]))
    tokens = (np.arange(TOKENS + 1, dtype="i4") * 7) % 50
    for part, values in [(ggml.ggml_opt_dataset_data, tokens[:-1]), (ggml.ggml_opt_dataset_labels, tokens[1:])]:
        ggml.ggml_backend_tensor_set(
            pointer(part, data), c_void_p(values.ctypes.data), c_int64(0), c_int64(values.nbytes)
        )

    functions = [llama.llama_opt_param_filter_all, ggml.ggml_opt_get_default_optimizer_params]
    training = TrainingOptions(0, *((cast(function, c_void_p).value, None) for function in functions), int(optimizer))
    llama.llama_opt_init(context, c_void_p(model), training)
    for _ in range(3):
        result = pointer(ggml.ggml_opt_result_init)
        llama.llama_opt_epoch(context, data, result, None, c_int64(1), None, None)
        loss = c_double()
        ggml.ggml_opt_result_loss(result, byref(loss), None)
        print(loss.value)


if __name__ == "__main__":
    main(*sys.argv[1:])
