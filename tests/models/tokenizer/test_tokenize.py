"""Token ids against `tokenizers`, `sentencepiece` and stock llama.cpp."""

import functools
import io
import json
import resource
import shutil
import unicodedata

import pytest
import sentencepiece
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import gguf
from models.tokenizer.styles import (
    CORPUS,
    SPECIAL_TEXTS,
    STOCK,
    STYLES,
    TEXTS,
    convert,
    ids,
    random_text,
    run,
    write_json,
)
from tiny_models import rewrite_gguf

REAL = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}
ADDED = ["<s>", "</s>", "<tool>", "<strip>", "<late>", "word_", "<|im_start|>", "<|endoftext|>", "<|im_"]
PLAIN = "|".join(TEXTS) + random_text(1)
MIXED = "|".join(SPECIAL_TEXTS) + PLAIN + random_text(2, ADDED)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A function from a style to its folder and its reference tokenizer."""

    @functools.cache
    def make(style):
        folder = tmp_path_factory.mktemp(style)
        if style in REAL:
            for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
                shutil.copyfile(hf_hub_download(REAL[style], name), folder / name)
        else:
            STYLES[style]().save(str(folder / "tokenizer.json"))
            write_json(folder / "tokenizer_config.json", {"bos_token": "<s>", "eos_token": "</s>"})
        return folder, Tokenizer.from_file(str(folder / "tokenizer.json"))

    return make


@pytest.fixture(scope="module")
def converted(model):
    return functools.cache(lambda style: convert(model(style)[0], model(style)[1].get_vocab_size() + 5))


@pytest.mark.parametrize("style", [*REAL, *STYLES])
def test_a_folder_gives_the_ids_of_tokenizers(model, style):
    folder, reference = model(style)
    for text in [MIXED, *TEXTS[:4], *SPECIAL_TEXTS[:2], "<late>x"]:
        assert ids(folder, text) == reference.encode(text).ids, text[:80]


@pytest.mark.parametrize("style", [*REAL, *STYLES])
def test_a_converted_file_gives_the_ids_of_tokenizers(model, converted, style):
    for text in (MIXED, " " + PLAIN):
        assert ids(converted(style), text) == model(style)[1].encode(text).ids


@pytest.mark.parametrize("style", ["smollm2", "llama3", "llama2"])
def test_special_tokens_can_be_left_out_and_read_as_text(model, style):
    folder, _ = model(style)
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.encode_special_tokens = True
    expected = reference.encode(MIXED, add_special_tokens=False).ids
    assert ids(folder, MIXED, "--no-bos", "--no-parse-special") == expected


def as_stock_can_read(style, text):
    """Leaves out what docs/tokenizers.md lists as beyond llama.cpp."""
    text = unicodedata.normalize("NFC", text)
    if style == "tekken":
        text = "".join(c for c in text if c.isascii() or unicodedata.category(c)[0] not in "LM")
    return text


@pytest.mark.parametrize(
    ("style", "name"),
    [
        ("smollm2", "smollm"),
        ("gpt2", "gpt-2"),
        ("llama3", "llama-bpe"),
        ("llama3-merges", "smaug-bpe"),
        ("qwen2", "qwen2"),
        ("qwen35", "qwen35"),
        ("tekken", "tekken"),
        ("llama2", "default"),
        ("mistral", "default"),
    ],
)
def test_stock_llama_cpp_gives_the_same_ids_from_a_converted_file(model, converted, style, name):
    text = as_stock_can_read(style, PLAIN) + ("<s>" if style == "mistral" else "<s>a</s> b<tool>c<|endoftext|>")
    assert ids(converted(style), text, program=STOCK) == model(style)[1].encode(text).ids
    if style not in REAL:
        assert gguf.GGUFReader(converted(style)).fields["tokenizer.ggml.pre"].contents() == name


@pytest.mark.parametrize("style", ["unnamed", "prefixed"])
def test_stock_llama_cpp_refuses_a_splitting_that_it_would_get_wrong(converted, style):
    result = run(converted(style), "text", program=STOCK[:1])
    assert result.returncode != 0
    assert b"unknown pre-tokenizer" in result.stderr


def train_sentencepiece(folder, **options):
    settings = {
        "model_type": "bpe",
        "vocab_size": 700,
        "byte_fallback": True,
        "character_coverage": 0.98,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "split_digits": True,
        "minloglevel": 2,
        "num_threads": 1,
        "hard_vocab_limit": False,
    }
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(CORPUS), model_writer=written, **settings | options)
    (folder / "tokenizer.model").write_bytes(written.getvalue())
    return sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())


@pytest.mark.parametrize(
    "options", [{}, {"byte_fallback": False}, {"add_dummy_prefix": False}, {"user_defined_symbols": ["<tool>", "ing"]}]
)
def test_tokenizer_model_gives_the_ids_of_sentencepiece(tmp_path, options):
    reference = train_sentencepiece(tmp_path, **options)
    file = convert(tmp_path, reference.vocab_size())
    for text in (PLAIN + "a<tool>b <tool>", " x", ""):
        assert ids(tmp_path, text) == ids(file, text) == reference.encode(text, add_bos=True)
    if not options:
        assert ids(file, PLAIN, program=STOCK) == reference.encode(PLAIN, add_bos=True)


@pytest.mark.parametrize("space", ["\u2581", " "])
def test_runs_of_spaces_as_pieces_give_the_ids_of_sentencepiece(tmp_path, space):
    runs = ["\u2581" * length for length in (2, 3, 4, 8)]
    reference = train_sentencepiece(tmp_path, user_defined_symbols=runs)
    code = " def f(x):\n    if x:\n         return  x\n"
    file = convert(tmp_path, reference.vocab_size())
    # As llama.cpp's converter writes it, in one spelling or the other.
    pieces = [reference.id_to_piece(id) for id in range(reference.vocab_size())]
    spelt = [space * len(piece) if piece in runs else piece for piece in pieces]
    keys = {"tokenizer.tenon.matching": None, "tokenizer.ggml.tokens": spelt}
    for source in (tmp_path, file, rewrite_gguf(file, tmp_path / "stock.gguf", keys, {})):
        assert ids(source, code) == reference.encode(code, add_bos=True), source


def test_tokens_that_only_the_settings_call_special_are_matched_whole(model, tmp_path):
    from transformers import PreTrainedTokenizerFast

    folder, reference = model("llama3")
    shutil.copy(folder / "tokenizer.json", tmp_path)
    first, second = sorted(
        name for name in reference.get_vocab() if name.isascii() and name.isalpha() and len(name) == 2
    )[:2]
    write_json(tmp_path / "tokenizer_config.json", {"additional_special_tokens": [first], "mask_token": second})
    text = f"{PLAIN[:500]} {first}e {second}e"
    assert ids(tmp_path, text) == PreTrainedTokenizerFast.from_pretrained(tmp_path).encode(text)


@pytest.mark.parametrize("legacy", [True, False])
def test_the_legacy_setting_decides_on_a_space_after_special_tokens(tmp_path, legacy):
    reference = train_sentencepiece(tmp_path)
    added = {"2": {"content": "</s>", "special": True, "normalized": True}}
    write_json(tmp_path / "tokenizer_config.json", {"legacy": legacy, "added_tokens_decoder": added})
    before = reference.encode("Hello", add_bos=True, add_eos=True)
    after = reference.encode("a") if legacy else [reference.piece_to_id("a")]
    assert ids(tmp_path, "Hello</s>a") == before + after


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model_type": "unigram"}, "unigram"),
        ({"normalization_rule_name": "nmt_nfkc"}, "normalisation"),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
    ],
)
def test_other_sentencepiece_models_are_refused(tmp_path, options, cause):
    train_sentencepiece(tmp_path, **options)
    assert_refused(tmp_path, "tokenizer.model", cause)


def test_a_tokenizer_model_that_is_cut_short_is_refused(tmp_path):
    train_sentencepiece(tmp_path)
    whole = (tmp_path / "tokenizer.model").read_bytes()
    for size in (0, 1, 16, len(whole) // 2, len(whole) - 1):
        (tmp_path / "tokenizer.model").write_bytes(whole[:size])
        assert_refused(tmp_path, "tokenizer.model", "cut short")


@pytest.mark.parametrize(("style", "name"), [("gpt2", "GPT2Tokenizer"), ("qwen2", "Qwen2TokenizerFast")])
def test_vocab_and_merges_files_are_enough(model, tmp_path, style, name):
    reference = model(style)[1]
    reference.model.save(str(tmp_path))
    merges = tmp_path / "merges.txt"
    merges.write_bytes(b"\xef\xbb\xbf" + merges.read_bytes().replace(b"\n", b"\r\n"))
    write_json(tmp_path / "tokenizer_config.json", {"tokenizer_class": name})
    write_json(tmp_path / "added_tokens.json", {"<extra>": 60000})
    text = PLAIN + "<|endoftext|>"
    assert ids(tmp_path, text + "<extra>") == [*reference.encode(text).ids, 60000]

    write_json(tmp_path / "tokenizer_config.json", {"tokenizer_class": "OtherTokenizer"})
    assert_refused(tmp_path, "OtherTokenizer")


def assert_refused(model, *words):
    result = run(model, "text")
    message = result.stderr.decode()
    assert (result.returncode, result.stdout, message.count("\n")) == (1, b"", 1), message
    assert all(word in message for word in words), message


def split_step(pattern, behavior="Isolated"):
    step = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}
    return {"type": "Sequence", "pretokenizers": [step, {"type": "ByteLevel", "add_prefix_space": False}]}


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("normalizer", {"type": "Lowercase"}, "Lowercase"),
        ("pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("pre_tokenizer", None, "neither byte-level"),
        ("pre_tokenizer", split_step("a", "MergedWithNext"), "MergedWithNext"),
        ("pre_tokenizer", split_step("(a"), "not valid"),
        ("pre_tokenizer", split_step(r"[\p{L}&&[^a]]"), "character classes"),
        ("model.type", "Unigram", "Unigram"),
        ("model.dropout", 0.1, "dropout"),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("model.vocab", {"a": -1}, "-1 is not a token id"),
        ("model.vocab", {"a": 2**40}, "not a token id"),
        ("model.vocab", {"a": 0, "b": 0}, "two tokens"),
        ("model.merges", ["no such"], "merge 1"),
        ("model.merges", [7], "must be string"),
        ("added_tokens", [{"id": 5}], "content"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(model, tmp_path, path, value, cause):
    saved = place = json.loads(model("llama3")[1].to_str())
    *parents, last = path.split(".")
    for parent in parents:
        place = place[parent]
    place[last] = value
    write_json(tmp_path / "tokenizer.json", saved)
    assert_refused(tmp_path, "tokenizer.json", cause)


@pytest.mark.parametrize(
    ("style", "settings", "before", "after"),
    [
        ("qwen2", {}, [], []),
        ("qwen2", {"add_bos_token": True, "add_eos_token": True}, [1], [2]),
        ("llama3", {"add_bos_token": False}, [1], []),
    ],
)
def test_settings_add_tokens_only_where_there_is_no_template(model, tmp_path, style, settings, before, after):
    folder, reference = model(style)
    shutil.copy(folder / "tokenizer.json", tmp_path)
    write_json(tmp_path / "tokenizer_config.json", {"bos_token": {"content": "<s>"}, "eos_token": "</s>"} | settings)
    assert ids(tmp_path, "Hello") == before + reference.encode("Hello", add_special_tokens=False).ids + after


def test_conversion_keeps_a_real_models_chat_template(model, converted):
    settings = json.loads((model("smollm2")[0] / "tokenizer_config.json").read_text())
    assert settings["chat_template"].encode() in converted("smollm2").read_bytes()


@pytest.mark.parametrize(
    "templates",
    [
        [{"name": "default", "template": "old"}, {"name": "tool_use", "template": "tools"}],
        {"default": "old", "tool_use": "tools"},
    ],
)
def test_conversion_keeps_chat_templates_and_the_ends_of_generation(model, tmp_path, templates):
    folder, reference = model("llama3")
    shutil.copy(folder / "tokenizer.json", tmp_path)
    write_json(tmp_path / "tokenizer_config.json", {"eos_token": "</s>", "chat_template": templates})
    write_json(tmp_path / "generation_config.json", {"eos_token_id": [2, reference.token_to_id("<tool>")]})
    (tmp_path / "chat_template.jinja").write_bytes(b"{{ a }}\r\nb")
    fields = gguf.GGUFReader(convert(tmp_path, reference.get_vocab_size())).fields
    expected = {
        "chat_template": "{{ a }}\nb",
        "chat_template.tool_use": "tools",
        "ggml.bos_token_id": 1,
        "ggml.eos_token_id": 2,
        "ggml.eot_token_id": reference.token_to_id("<tool>"),
    }
    assert {name: fields[f"tokenizer.{name}"].contents() for name in expected} == expected


def limit_resources():
    resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))
    # A hundred times what is needed, and far too little for quadratic work.
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("style", ["gpt2", "qwen2", "tekken", "llama2"])
def test_long_runs_need_little_stack_and_no_quadratic_time(model, style):
    folder, reference = model(style)
    size = 128 << 10
    runs = ["a" * size, "\n" * 50_000, " " * size, "A" * size, "7" * size, "-" * size, "\u0301\u0323" * (size // 4)]
    text = ".x".join(runs)
    assert ids(folder, text, preexec_fn=limit_resources) == reference.encode(text).ids


@pytest.mark.parametrize("style", ["smollm2", "qwen2"])
def test_a_long_line_and_a_log_of_empty_lines_come_back_exactly(model, style):
    for text in ("Ab1+/" * (128 << 10))[: 128 << 10], "start\n" + "\n" * 50_000 + "end\r\n":
        listing = run(model(style)[0], text, preexec_fn=limit_resources).stdout.splitlines()
        assert b"".join(line.split(b" -> ")[1][1:-1] for line in listing).decode("unicode_escape") == text


def test_the_listing_shows_one_token_a_line(model):
    result = run(model("gpt2")[0], b"Hi\n\xff<|endoftext|>", "--show-count")
    assert result.stdout.decode().splitlines() == [
        " 17250 -> 'Hi'",
        "   198 -> '\\n'",
        "   187 -> '\\xff'",
        " 50256 -> '<|endoftext|>'",
        "Total number of tokens: 4",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_prompts_and_tokenizers_are_read_as_windows_saves_them(model, tmp_path, encoding):
    folder, reference = model("llama3")
    saved = (folder / "tokenizer.json").read_text().replace("\n", "\r\n")
    (tmp_path / "tokenizer.json").write_bytes(saved.encode(encoding))
    text = "Some text, été 😀\r\n"
    assert ids(tmp_path, text.encode(encoding)) == reference.encode(text).ids
