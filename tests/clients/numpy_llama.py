"""The tiny llama of tiny_models.py in double precision, sharing nothing with ggml or Tenon."""

import numpy as np

import gguf
from clients.tiny_models import HEAD, HEADS, KV_HEADS, LAYERS


class NumpyLlama:
    def __init__(self, path):
        tensors = gguf.GGUFReader(path).tensors
        self.weights = {tensor.name.removesuffix(".weight"): np.array(tensor.data, np.float64) for tensor in tensors}

    def norm(self, name, x):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * self.weights[name]

    def attention(self, prefix, x):
        count = len(x)
        turns = np.exp(1j * np.arange(count)[:, None, None] * 10000.0 ** (-np.arange(0, HEAD, 2) / HEAD))
        q, k, v = ((x @ self.weights[prefix + name].T).reshape(count, -1, HEAD) for name in "qkv")
        q, k = ((part.view(np.complex128) * turns).view(np.float64) for part in (q, k))
        k, v = (np.repeat(part, HEADS // KV_HEADS, 1) for part in (k, v))
        shares = np.tril(np.exp(q.transpose(1, 0, 2) @ k.transpose(1, 2, 0) / np.sqrt(HEAD)))
        mixed = shares @ v.transpose(1, 0, 2) / shares.sum(-1, keepdims=True)
        return mixed.transpose(1, 0, 2).reshape(count, -1) @ self.weights[prefix + "output"].T

    def feed_forward(self, prefix, x):
        gate, up = (x @ self.weights[prefix + name].T for name in ("gate", "up"))
        return (gate / (1 + np.exp(-gate)) * up) @ self.weights[prefix + "down"].T

    def log_probabilities(self, tokens):
        """For each token, those of the next."""
        x = self.weights["token_embd"][tokens]
        for layer in range(LAYERS):
            x = x + self.attention(f"blk.{layer}.attn_", self.norm(f"blk.{layer}.attn_norm", x))
            x = x + self.feed_forward(f"blk.{layer}.ffn_", self.norm(f"blk.{layer}.ffn_norm", x))
        logits = self.norm("output_norm", x) @ self.weights["output"].T
        return logits - np.log(np.exp(logits).sum(-1, keepdims=True))
