"""Compares `tenon finetune` with PyTorch and PEFT: the loss at each step from the same start, and the time.

python bench/finetune.py build/bin/tenon MODEL_FOLDER TEXT_FILE
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import gguf

MODULES = {
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "attn_qkv": "linear_attn.in_proj_qkv",
    "attn_gate": "linear_attn.in_proj_z",
    "ssm_alpha": "linear_attn.in_proj_a",
    "ssm_beta": "linear_attn.in_proj_b",
    "ssm_out": "linear_attn.out_proj",
}


def with_adapter(folder: Path, start: Path) -> Any:
    """The model in F32, with the first factors of an untrained adapter. The second factors are zeros in both."""
    import peft
    import torch
    from transformers import AutoModelForCausalLM

    factors = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(start).tensors}
    rank = len(next(iter(factors.values())))
    config = peft.LoraConfig(r=rank, lora_alpha=16, target_modules="all-linear")
    model: Any = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), config)
    for name, values in factors.items():
        if match := re.fullmatch(r"blk\.(\d+)\.(\w+)\.weight\.lora_a", name):
            module = model.get_submodule(f"base_model.model.model.layers.{match[1]}.{MODULES[match[2]]}")
            module.lora_A["default"].weight.data = torch.tensor(values)
    return model


def train_with_peft(model: Any, batches: list[list[tuple[list[int], int]]], rate: float) -> list[float]:
    """A batch is a list of examples, and an example its tokens and the place of its first target."""
    import torch

    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], rate, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / len(batches))
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        total: Any = 0
        for tokens, first in batch:
            logits = model(torch.tensor([tokens[:-1]]), use_cache=False).logits[0, first - 1 :]
            total = total + torch.nn.functional.cross_entropy(logits, torch.tensor(tokens[first:]), reduction="sum")
        loss = total / sum(len(tokens) - first for tokens, first in batch)
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def losses_in(output: str) -> list[float]:
    return [float(loss) for loss in re.findall(r"^step \S+  loss (\S+)", output, re.M)]


def main() -> None:
    import torch
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenon")
    parser.add_argument("folder", type=Path, help="a model whose texts have no opening token")
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--tokens", type=int, default=512)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rate", type=float, default=2e-4)
    arguments = parser.parse_args()

    tokens = Tokenizer.from_file(str(arguments.folder / "tokenizer.json")).encode(arguments.text.read_text()).ids
    size = arguments.tokens
    if len(tokens) <= arguments.steps * size:
        parser.error(f"the text has {len(tokens)} tokens, which is too few for the steps")
    batches = [[(tokens[step * size : (step + 1) * size + 1], 1)] for step in range(arguments.steps)]

    with tempfile.TemporaryDirectory() as folder:
        adapter = Path(folder) / "adapter.gguf"
        command = [arguments.tenon, "finetune", arguments.folder, arguments.text, "-o", adapter, "--type", "f32"]
        command += ["-c", size, "-t", arguments.threads, "--lr", arguments.rate, "--no-shuffle", "--held-out", 0]

        def run(steps: int) -> str:
            words = [str(word) for word in [*command, "--steps", steps]]
            return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout

        run(0)
        model = with_adapter(arguments.folder, adapter)
        start = time.perf_counter()
        ours = losses_in(run(arguments.steps))
        our_seconds = time.perf_counter() - start

    torch.set_num_threads(arguments.threads)
    start = time.perf_counter()
    theirs = train_with_peft(model, batches, arguments.rate)
    their_seconds = time.perf_counter() - start
    print(f"last loss: Tenon {ours[-1]:.4f}, PEFT {theirs[-1]:.4f}")
    print(f"largest difference in a step's loss: {max(abs(np.divide(ours, theirs) - 1)):.4%}")
    print(f"Tenon {our_seconds:.1f} s, with loading; PEFT {their_seconds:.1f} s; {their_seconds / our_seconds:.2f}x")


if __name__ == "__main__":
    main()
