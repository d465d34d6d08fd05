"""Tiny random models in Hugging Face's format, and ways to run the command on them."""

import json
import os
import subprocess

import numpy as np

import gguf
from paths import LLAMA, TENON

TEXT = (
    "The river carried small boats past the mill, where 12 workers counted sacks of grain until the evening bell. "
    "Nobody knew why the old bridge hummed in winter; children said that it was singing to the fish. "
)
END = "<|endoftext|>"
SIZES = {
    "vocab_size": 384,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
# Settings for save_model: three recurrent layers, then one of attention. Rows hold whole blocks of 32.
QWEN35 = {
    "model_type": "qwen3_5_text",
    "num_hidden_layers": 4,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]},
}


def save_tokenizer(folder):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=320, special_tokens=[END], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([TEXT], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": END, "eos_token": END}))


def save_model(folder, model_type="llama", dtype="float32", shard_size="1GB", gain=1.3, **settings):
    """No weight is 0 or 1 and attention is sharp, so that a tensor misplaced or left out shows in the logits."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **(SIZES | settings)))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 2:
                weight.normal_(0, gain / weight.shape[1] ** 0.5)
            elif name.endswith("A_log"):
                # Some heads remember for hundreds of tokens.
                weight.uniform_(-6, 0)
            else:
                stored_less_one = model_type == "qwen3_5_text" and "linear_attn" not in name
                weight.normal_(1 if "norm" in name and not stored_less_one else 0, 0.3)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard_size)
    save_tokenizer(folder)
    return folder


def edit_json(path, drop=(), **changes):
    content = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in content.items() if key not in drop}))


def edit_tensors(folder, change):
    """Calls `change` on the dictionary of an unsharded F32 model's tensors."""
    from safetensors.numpy import load_file, save_file

    tensors = {name: array.copy() for name, array in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def encode(folder, text):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def speak_only_ascii(folder):
    """Random tokens are seldom whole characters, which would blur a comparison of texts."""

    def silence_the_rest(tensors):
        head = tensors["lm_head.weight"]
        head[np.setdiff1d(np.arange(len(head)), encode(folder, TEXT))] = 0

    edit_tensors(folder, silence_the_rest)
    return folder


def reference_greedy(folder, prompt, most, **options):
    """The text and its length in tokens. It ends before the first choice so close that rounding could change it."""
    import torch
    from tokenizers import Tokenizer
    from transformers import AutoModelForCausalLM

    ids = encode(folder, prompt)
    options |= {"max_new_tokens": most, "do_sample": False, "output_scores": True, "return_dict_in_generate": True}
    output = AutoModelForCausalLM.from_pretrained(folder).generate(torch.tensor([ids]), **options)
    margins = [-float(scores[0].topk(2).values.diff()) for scores in output.scores]
    count = next((step for step, margin in enumerate(margins) if margin < 0.01), len(margins))
    tokens = output.sequences[0, len(ids) : len(ids) + count].tolist()
    return Tokenizer.from_file(str(folder / "tokenizer.json")).decode(tokens), count


def reference_logits(folder, text):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with torch.no_grad():
        return model(torch.tensor([encode(folder, text)]), logits_to_keep=1, use_cache=False).logits[0, -1].numpy()


def normalised_error(actual, expected):
    assert actual.shape == expected.shape
    return float(np.sum((actual - expected) ** 2) / np.sum(expected**2))


def stock(program, *arguments):
    """Runs a program of llama.cpp's on its own ggml, and returns its stdout."""
    result = subprocess.run([LLAMA / "bin" / program, *map(str, arguments)], capture_output=True, timeout=600)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]
    return result.stdout


def stock_greedy(model, prompt, count):
    output = stock("llama-simple", "-m", model, "-n", count, prompt).decode(errors="replace")
    assert output.startswith(prompt)
    return output[len(prompt) : -1]


def tensor_types(path):
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def rewrite_gguf(source, target, keys, tensors):
    """Copies a file with changes; None removes a key or tensor."""
    reader = gguf.GGUFReader(source)
    values = {name: field.contents() for name, field in reader.fields.items() if not name.startswith("GGUF.")} | keys
    writer = gguf.GGUFWriter(target, values.pop("general.architecture"))
    for name, value in values.items():
        if value is not None:
            writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
    for name, data in ({tensor.name: tensor.data for tensor in reader.tensors} | tensors).items():
        if data is not None:
            writer.add_tensor(name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


class Tenon:
    """The command, with a cache and scratch files in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self.environment = os.environ | {"HF_ASSETS_CACHE": str(self.cache)}

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([TENON, *map(str, arguments)], env=self.environment, **(pipes | options))

    def attempt(self, *arguments, **options):
        command = [TENON, *map(str, arguments)]
        return subprocess.run(command, env=self.environment, capture_output=True, timeout=600, **options)

    def __call__(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout.decode()

    def refuses(self, *arguments, status=1):
        """Returns the message, having checked that it is the only line but for progress."""
        result = self.attempt(*arguments)
        lines = [line for line in result.stderr.decode().splitlines() if not line.startswith("Converting")]
        assert (result.returncode, result.stdout, len(lines)) == (status, b"", 1), result.stderr.decode()
        return lines[0]

    def convert(self, model, *arguments, name="model.gguf"):
        self("convert", model, "-o", self.folder / name, *arguments)
        return self.folder / name

    def logits(self, model, text, *arguments):
        path = self.folder / "logits.f32"
        assert self("run", "-m", model, "-p", text, "-n", 0, "--save-logits", path, *arguments) == ""
        return np.fromfile(path, np.float32)

    def greedy(self, model, text, count, *arguments):
        return self("run", "-m", model, "-p", text, "-n", count, "--temp", 0, *arguments)
