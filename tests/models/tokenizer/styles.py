"""Small tokenizers in the styles of real models, texts to try them on, and ways to run the tokenize commands."""

import json
import random
import subprocess

import numpy as np
from safetensors.numpy import save_file
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from paths import LLAMA, TENON

TEXTS = [
    "",
    " ",
    "Hello, world! It's 2024; they'RE here, we'll see 1234567 things (3.14159).",
    " leading and trailing  ",
    "a  b   c    d\t\te\n\n\nf \n \r\n\r g\u00a0h\u2003i\u3000j\u180ek\u0085l\x0b\x0c m\u200b \u180e\u180e x",
    "def f(x):\n    if x >= 10:\n        return {'a': [1, 2], \"b\\n\": None}  # done\n\n\n\t}//\r\n/usr/lib/",
    "Привет, мир! Größe naïve Ελληνικά עברית العربية ١٢٣ हिन्दी में ภาษาไทย",
    "你好，世界。日本語のテキスト、カタカナ。한국어 문장 ½ Ⅷ ² １２３",
    "😀 👩‍👩‍👧‍👦 🇺🇦 👍🏽 ❤️ 🦙🦙🦙",
    "cafe\u0301 A\u030a \u212b o\u0323\u0302 o\u0302\u0323 \u1112\u1161\u11ab \u0958 \ufb01 \uac00\u11a7",
    "camelCaseWord HTTPServer XMLHttpRequest ǅungla snake_case ▁marked▁ text",
]
SPECIAL_TEXTS = [
    "<s>start</s>end",
    "a <s> b</s> </s></s>\n<s",
    "<tool>call</tool> <tool <tool>s",
    "x  <strip>\n y<strip>",
    "word sword word_ word, (word)",
    "a<late>b <late> c",
]
ALPHABET = [
    *"abcdeABC  \n\r\t0123456789'.,-_/()",
    *["'s", "'LL", "  ", "é", "e\u0301", "\u0323", "ж", "Ж", "中", "の", "한", "😀", "٣", "ि", "क", "\u00a0", "\u2028"],
    *["the", " the", "ing", "Hello", " world", "\x01", "\x7f", "\ufffd"],
]


def random_text(seed, extra=(), length=3000):
    return "".join(random.Random(seed).choices([*ALPHABET, *extra], k=length))


CORPUS = TEXTS * 3 + [random_text(100 + seed, length=300) for seed in range(20)]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTION + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = CONTRACTION + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + SPACES
CASED = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]%s[\p{Ll}\p{Lm}\p{Lo}\p{M}]%s"
TEKKEN = CASED % ("*", "+") + "|" + CASED % ("+", "*") + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES


def split(*patterns):
    steps = [pre.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def train(pre_tokenizer, *, normalizer=None, bos=False, byte_level=True, byte_fallback=False, **options):
    tokenizer = Tokenizer(models.BPE(byte_fallback=byte_fallback, **options))
    tokenizer.normalizer = normalizer
    # Merges learnt across the edges of words show any mistake in finding those edges.
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False) if byte_level else pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=1200,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=pre.ByteLevel.alphabet() if byte_level else [],
        limit_alphabet=256 if byte_level else 70,
        max_token_length=8,
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.pre_tokenizer = pre_tokenizer
    if byte_fallback:
        saved = json.loads(tokenizer.to_str())
        vocab = saved["model"]["vocab"]
        vocab.update({f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)})
        tokenizer = Tokenizer.from_str(json.dumps(saved))
    tokenizer.add_tokens(
        [
            AddedToken("<tool>", normalized=False),
            AddedToken("<tool>s", normalized=False),
            AddedToken("<strip>", lstrip=True, rstrip=True, normalized=False),
            AddedToken("<late>", normalized=True),
        ]
    )
    if byte_level:
        tokenizer.add_tokens([AddedToken("word_", single_word=True, normalized=False)])
    if bos:
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def pieces(pre_tokenizer=None, normalizer=None, byte_fallback=True, fuse_unk=True):
    options = {"unk_token": "<unk>", "fuse_unk": fuse_unk, "byte_fallback": byte_fallback}
    return train(pre_tokenizer, normalizer=normalizer, bos=True, byte_level=False, **options)


STYLES = {
    "llama3": lambda: train(split(LLAMA3), bos=True, ignore_merges=True),
    "llama3-merges": lambda: train(split(LLAMA3)),
    "qwen2": lambda: train(split(QWEN2), normalizer=normalizers.NFC()),
    "qwen35": lambda: train(split(QWEN35), normalizer=normalizers.NFC()),
    "tekken": lambda: train(split(TEKKEN), bos=True, ignore_merges=True),
    "unnamed": lambda: train(split(r"\p{N}{1,2}", r"[\u0400-\u04ff]+|\s+$", r"(?=[A-Z])")),
    "prefixed": lambda: train(pre.ByteLevel(add_prefix_space=True)),
    "llama2": lambda: pieces(
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    ),
    "mistral": lambda: pieces(pre.Metaspace(prepend_scheme="first", split=False)),
    "metaspace": lambda: pieces(pre.Metaspace(), byte_fallback=False),
    "unprefixed": lambda: pieces(pre.Metaspace(prepend_scheme="never"), byte_fallback=False, fuse_unk=False),
}


def write_json(path, value):
    path.write_text(json.dumps(value))


def convert(folder, vocab_size):
    """Gives the folder the smallest weights that make it a model, and returns it as a GGUF file."""
    width = 32
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": vocab_size,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 64,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    shapes = {"embed_tokens": (vocab_size, width), "norm": (width,)}
    shapes |= {f"layers.0.{name}_layernorm": (width,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (width, width) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (width, width) for name in ("gate", "up", "down")}
    write_json(folder / "config.json", config)
    weights = {f"model.{name}.weight": np.ones(shape, np.float16) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    subprocess.run([TENON, "convert", folder, "-o", folder / "model.gguf"], check=True, capture_output=True)
    return folder / "model.gguf"


def run(model, text, *flags, program=(TENON, "tokenize"), **options):
    data = text.encode() if isinstance(text, str) else text
    command = [*program, "-m", model, "--stdin", *flags]
    return subprocess.run(command, input=data, capture_output=True, timeout=60, **options)


def ids(model, text, *flags, **options):
    result = run(model, text, "--ids", *flags, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return json.loads(result.stdout)


STOCK = (LLAMA / "bin" / "llama-tokenize", "--no-escape", "--log-disable")
