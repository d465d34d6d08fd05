import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from paths import BUILD
from tiny_models import END, TEXT, edit_json, edit_tensors, encode, reference_greedy, save_model, speak_only_ascii


def start_endless(tenon, model, **options):
    return tenon.start("run", "-m", model, "-p", "a", "-n", 10**6, "-c", 10**6, "--ignore-eos", **options)


@pytest.fixture
def ascii_model(tiny_copy):
    return speak_only_ascii(tiny_copy)


@pytest.mark.parametrize("attention", ["on", "off"])
def test_greedy_text_is_that_of_transformers_across_a_step_of_the_cache(tenon, ascii_model, attention):
    prompt = (TEXT * 3)[:536]
    expected, count = reference_greedy(ascii_model, prompt, 32)
    assert 256 - count + 4 < len(encode(ascii_model, prompt)) < 256
    assert tenon.greedy(ascii_model, prompt, count, "-fa", attention) == expected


def test_the_end_token_stops_the_text_unless_ignored(tenon, ascii_model):
    (first,) = encode(ascii_model, tenon.greedy(ascii_model, TEXT, 1))
    edit_tensors(ascii_model, lambda t: np.copyto(t["lm_head.weight"][0], 2 * t["lm_head.weight"][first]))
    assert tenon.greedy(ascii_model, TEXT, 8) == ""
    expected, count = reference_greedy(ascii_model, TEXT, 8, suppress_tokens=[0])
    assert tenon.greedy(ascii_model, TEXT, count, "--ignore-eos") == expected != ""


def test_a_character_that_spans_tokens_is_written_whole(tenon, tiny_copy):
    text = "你😀"
    cycle = encode(tiny_copy, text)
    assert len(set(cycle)) == len(text.encode())

    def say_the_cycle(tensors):
        for step, token in enumerate(cycle):
            direction = np.eye(64)[step] * 1000 + 0.1
            tensors["model.embed_tokens.weight"][token] = direction
            tensors["lm_head.weight"][cycle[(step + 1) % len(cycle)]] = direction
        tensors["model.norm.weight"][:] = 1

    edit_tensors(tiny_copy, say_the_cycle)
    # This kind of socket keeps each write apart. The last two tokens begin a character that is never finished.
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs, tenon.start("run", "-m", tiny_copy, "-p", text, "-n", 16, "--temp", 0, stdout=theirs):
        theirs.close()
        assert [piece.decode() for piece in iter(lambda: ours.recv(100), b"")] == list(text * 2)


def test_a_seed_repeats_the_text(tenon, tiny_gguf):
    def sample(*arguments):
        return tenon.attempt("run", "-m", tiny_gguf, "-p", TEXT, "-n", 24, "--ignore-eos", *arguments)

    assert sample("-s", 1).stdout == sample("--seed", 1, "-t", 1).stdout != sample("-s", 2).stdout
    unseeded = sample()
    assert unseeded.stdout == sample("-s", unseeded.stderr.decode().split("seed: ")[1].strip()).stdout
    assert unseeded.stdout != sample().stdout
    for narrow in (["--top-k", 1], ["--top-p", 0], ["--min-p", 1]):
        assert sample("--temp", 5, *narrow).stdout == sample("--temp", 0).stdout


def test_a_prompt_from_a_file_or_stdin_is_taken_whole(tenon, tmp_path, tiny_gguf):
    prompt = f"-fa {END}héllo\r\n"
    (tmp_path / "prompt.txt").write_bytes(prompt.encode())
    expected = tenon.logits(tiny_gguf, prompt).tobytes()
    for source in (tmp_path / "prompt.txt", "-"):
        tenon("run", "-m", tiny_gguf, "-f", source, "-n", 0, "--save-logits", tmp_path / "out", input=prompt.encode())
        assert (tmp_path / "out").read_bytes() == expected


def test_an_empty_prompt_is_the_first_token(tenon, tiny_gguf):
    assert np.array_equal(tenon.logits(tiny_gguf, ""), tenon.logits(tiny_gguf, END))


def test_the_context_bounds_prompt_and_text(tenon, ascii_model):
    length = len(encode(ascii_model, TEXT))
    result = tenon.attempt("run", "-m", ascii_model, "-p", TEXT, "-c", length + 5, "--temp", 0)
    assert result.returncode == 0
    assert result.stdout.decode() == tenon.greedy(ascii_model, TEXT, 5)
    assert f"context of {length + 5} tokens is full" in result.stderr.decode()
    assert f"prompt: {length} tokens" in result.stderr.decode()

    message = tenon.refuses("run", "-m", ascii_model, "-p", TEXT, "-c", length - 1)
    assert f"{length} tokens, more than the context of {length - 1}" in message
    assert "more than the context of 2048" in tenon.refuses("run", "-m", ascii_model, "-p", TEXT * 30)


def test_neither_weights_nor_unused_context_take_private_memory(tenon, real_model_gguf):
    model = real_model_gguf("q8_0")
    with tenon.start("run", "-m", model, "-p", "Once", "-c", 32768, "--ignore-eos") as process:
        assert process.stdout.read(1)
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.kill()
    private = int(status.split("RssAnon:")[1].split()[0]) * 1024
    # The whole context would take 720 MiB.
    assert private < model.stat().st_size + 64 * 2**20


def test_a_changed_folder_is_converted_again(tenon, tiny_copy):
    before = tenon.logits(tiny_copy, TEXT)
    assert b"Converting" not in tenon.attempt("run", "-m", tiny_copy, "-p", "a", "-n", 1).stderr

    weights = tiny_copy / "model.safetensors"
    old = weights.stat()
    edit_tensors(tiny_copy, lambda t: np.negative(t["lm_head.weight"], out=t["lm_head.weight"]))
    os.utime(weights, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert weights.stat().st_size == old.st_size
    assert np.array_equal(tenon.logits(tiny_copy, TEXT), -before)

    edit_json(tiny_copy / "config.json", rms_norm_eps=0.5)
    assert not np.array_equal(tenon.logits(tiny_copy, TEXT), -before)
    assert len(list(tenon.cache.rglob("*.gguf"))) == 1
    tenon.logits(tiny_copy, TEXT, "--type", "Q4_0")
    assert len(list(tenon.cache.rglob("*.gguf"))) == 2


def test_the_default_model_is_the_real_one_at_q8_0(tenon, real_model_gguf):
    prompt = "The capital of France is"
    assert "Paris" in tenon("run", "-p", prompt, "-n", 4, "--temp", 0, "--save-logits", tenon.folder / "default")
    assert (tenon.folder / "default").read_bytes() == tenon.logits(real_model_gguf("q8_0"), prompt).tobytes()


def test_a_hub_model_of_another_architecture_is_refused_before_its_weights_are_fetched(tenon, tmp_path):
    tenon.environment["HF_HUB_CACHE"] = str(tmp_path / "hub")
    result = tenon.attempt("run", "-m", "openai-community/gpt2", "-p", "a")
    assert result.returncode == 1
    assert "unknown architecture 'gpt2'" in result.stderr.decode().splitlines()[-1]
    assert b"safetensors" not in result.stderr


def test_a_folder_with_an_unusual_name(tenon, tmp_path, tiny_copy, tiny_gguf):
    folder = tiny_copy.rename(tmp_path / ("модель 模型 " * 10))
    assert np.array_equal(tenon.logits(f"{folder}/", TEXT), tenon.logits(tiny_gguf, TEXT))
    model = tenon.convert(folder, name=f"{folder.name}/модель 模型.gguf")
    assert np.array_equal(tenon.logits(model, TEXT), tenon.logits(tiny_gguf, TEXT))


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        ("-p a -m absent.gguf", 1, "absent.gguf"),
        ("-f absent.txt", 1, "absent.txt"),
        ("-p a --device CUDA9", 1, "no device 'CUDA9'; those present are CPU"),
        ("-p a --type q4_0", 1, "already a GGUF file"),
        ("-p a --save-logits absent/logits", 1, "absent/logits"),
        ("", 2, "give a prompt"),
        ("-p a -f b", 2, "not both"),
        ("-p a --type q9", 2, "unknown type 'q9'"),
        ("-p a -n many", 2, "-n takes a whole number"),
        ("-p a --top-p 1.5", 2, "--top-p takes a number from 0 to 1"),
        ("-p a --temp nan", 2, "--temp takes a number"),
        ("-p a -fa maybe", 2, "on, off"),
        ("-p a --colour", 2, "--colour"),
    ],
)
def test_mistakes(tenon, tiny_gguf, arguments, status, expected):
    assert expected in tenon.refuses("run", "-m", tiny_gguf, *arguments.split(), status=status)


def test_logits_never_replace_the_model(tenon, tmp_path, tiny_gguf):
    model = shutil.copy(tiny_gguf, tmp_path)
    assert "overwrite" in tenon.refuses("run", "-m", model, "-p", "a", "--save-logits", model)
    assert Path(model).read_bytes() == tiny_gguf.read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_generation_and_keeps_the_timings(tenon, tiny_gguf, number):
    with start_endless(tenon, tiny_gguf, bufsize=0) as process:
        start = process.stdout.read(1)
        process.send_signal(number)
        rest, errors = process.communicate(timeout=60)
    assert process.returncode == -number
    assert (start + rest).decode()
    assert b"prompt: 1 token" in errors
    assert b"tenon:" not in errors


def test_an_interrupt_stops_a_batch_midway(tenon, tmp_path):
    """Left alone, the reference back end would take many seconds over this one batch, and then save the logits."""
    folder = save_model(tmp_path / "model", head_dim=64, num_hidden_layers=40)
    arguments = ["-p", TEXT * 15, "-b", 8192, "-c", 8192, "--device", "Reference", "--save-logits", tmp_path / "out"]
    with tenon.start("run", "-m", tenon.convert(folder), *arguments) as process:
        assert b"trained for a context" in process.stderr.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=60) == (b"", b"")
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
    assert not (tmp_path / "out").exists()


def test_a_reader_that_leaves_ends_the_run_quietly(tenon, tiny_gguf):
    with start_endless(tenon, tiny_gguf) as process:
        assert process.stdout.read(1)
        process.stdout.close()
        assert process.wait(60) == -signal.SIGPIPE
        assert b"tenon:" not in process.stderr.read()


def test_output_that_cannot_be_written_is_an_error(tenon, tmp_path, tiny_gguf):
    with open("/dev/full", "wb") as full, start_endless(tenon, tiny_gguf, stdout=full) as process:
        assert b"cannot write the output" in process.communicate(timeout=60)[1]
    assert process.returncode == 1

    # With stdout closed, the first file to be opened must not take its place.
    arguments = ["-p", "a", "-n", 8, "-s", 1, "--save-logits", tmp_path / "out"]
    result = tenon.attempt("run", "-m", tiny_gguf, *arguments, preexec_fn=lambda: os.close(1))
    assert (result.returncode, b"cannot write the output" in result.stderr) == (1, True)
    assert (tmp_path / "out").read_bytes() == tenon.logits(tiny_gguf, "a").tobytes()


def test_the_generator_example(tenon, real_model_gguf):
    model, prompt = real_model_gguf("q8_0"), "The capital of France is"
    output = subprocess.check_output([BUILD / "bin" / "example-generate", model, prompt], text=True)
    assert output == tenon.greedy(model, prompt, 32) + "\n"
