"""`tenon chat`, `serve` and `transcribe`, with the real programs and models."""

import json
import os
import re
import shlex
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import openai
import pytest

from clients.server import Server
from clients.test_whisper import words
from clients.whisper_model import AUDIO_CONTEXT, SPEECH, fetch
from paths import LIB, LLAMA, TENON, WHISPER
from tiny_models import Tenon, tensor_types

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def tenon(tmp_path_factory):
    command = Tenon(tmp_path_factory.mktemp("conversation"))
    command.environment["PATH"] = f"{TENON.parent}:{os.environ['PATH']}:{LLAMA / 'bin'}:{WHISPER / 'bin'}"
    return command


def follow_advice(tenon, message, *more):
    """Runs the command that ends a message."""
    command = message[message.rindex(": tenon ") + 2 :]
    return tenon(*shlex.split(command)[1:], *more, input=b"")


def test_each_line_of_a_pipe_is_a_turn_and_its_end_ends_the_chat(tenon, real_model_gguf):
    lines = f"{QUESTION}\r\nAnd of Italy?".encode()
    text = tenon("chat", real_model_gguf("q8_0"), "--temp", 0, "-n", 20, input=lines)
    assert 0 < text.index("Paris") < text.index("Rome")


@pytest.mark.parametrize("lines", [b"", b"\n", b"/exit\n"])
def test_a_chat_with_no_turn_ends(tenon, tiny_gguf, lines):
    # On one core, llama-cli mostly reaches its prompt before its inference thread has run.
    command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), TENON, "chat", tiny_gguf]
    for _ in range(4):
        result = subprocess.run(command, env=tenon.environment, input=lines, capture_output=True, timeout=60)
        assert result.returncode == 0 and b"Exiting" in result.stdout


def test_run_says_why_it_stopped_at_once_and_what_answers(tenon, real_model_gguf):
    result = tenon.attempt("run", "-m", real_model_gguf("q8_0"), "-p", QUESTION, "--temp", 0)
    note = result.stderr.decode().splitlines()[0]
    assert result.stdout == b"" and "ended the text at once" in note
    assert "Paris" in follow_advice(tenon, note, "--temp", 0, "-n", 20)


def test_an_architecture_that_only_llama_cpp_knows_gets_commands_that_work(tenon, tiny_model):
    model, output = tiny_model("gemma2"), tenon.folder / "it's new.gguf"
    assert "Exiting" in follow_advice(tenon, tenon.refuses("run", "-m", model, "-p", "a"))
    follow_advice(tenon, tenon.refuses("convert", model, "-o", output, "--type", "q8_0"))
    assert "Q8_0" in tensor_types(output).values()


def test_a_flag_that_llama_cpp_does_not_know_is_an_error(tenon, tiny_gguf):
    result = tenon.attempt("chat", tiny_gguf, "--bogus", input=b"")
    assert result.returncode == 1 and b"--bogus" in result.stderr


@pytest.fixture(scope="module")
def server(tenon, real_model_gguf):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    flags = ["--port", port, "--temp", 0, "-n", 40, "--ui-config", '{"temperature": 0}']
    with (
        (tenon.folder / "log").open("w") as log,
        tenon.start("serve", real_model_gguf("q8_0"), *flags, stdout=log, stderr=log) as process,
    ):
        try:
            server = Server(process, port)
            while not server.answers("/health"):
                assert process.poll() is None, (tenon.folder / "log").read_text()
                time.sleep(0.05)
            yield server
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="none") as opened:
        yield opened


def ask(client, question, **options):
    return client.chat.completions.create(model="any", messages=[{"role": "user", "content": question}], **options)


def test_the_server_is_on_tenon_and_on_localhost_alone(server):
    mapped = set(re.findall(r"/.*/libggml(?!-vulkan|-rpc).*", Path(f"/proc/{server.process.pid}/maps").read_text()))
    assert mapped == {str((LIB / "libggml-base-any.so").resolve())}
    listening = re.findall(rf"(\w+):{server.port:04X} 0+:0000 0A", Path("/proc/net/tcp").read_text())
    assert listening == ["0100007F"]


def test_openai_streams_a_chat(client):
    pieces = [chunk.choices[0].delta.content or "" for chunk in ask(client, QUESTION, stream=True) if chunk.choices]
    assert len(pieces) > 5 and "Paris" in "".join(pieces)
    assert [model.id for model in client.models.list()] == ["q8_0.gguf"]


def test_openai_gets_json_by_a_schema(client):
    city = {"type": "string", "enum": ["Paris", "Rome"]}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"], "additionalProperties": False}
    answer = ask(
        client, QUESTION, response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    )
    assert json.loads(answer.choices[0].message.content) == {"city": "Paris"}


def test_openai_gets_embeddings_and_chat_goes_on(client):
    before = ask(client, QUESTION).choices[0].message.content
    texts = ["The cat sat on the mat.", "A kitten lay on the rug.", "Quarterly revenue fell by 3%."]
    cat, kitten, revenue = (
        np.array(each.embedding) for each in client.embeddings.create(model="any", input=texts).data
    )
    assert cat.shape == (576,) and cat @ cat == pytest.approx(1) and cat @ kitten > cat @ revenue
    assert ask(client, QUESTION).choices[0].message.content == before


def test_the_web_page_answers(server, browser):
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not browser.evaluate(condition):
            assert time.monotonic() < deadline, browser.evaluate("document.body.innerText")
            time.sleep(0.1)

    browser.open(f"http://127.0.0.1:{server.port}/")
    wait_for("document.querySelector('textarea') !== null")
    browser.type("textarea", QUESTION)
    wait_for("document.querySelector('button[type=submit]:enabled') !== null")
    browser.click(browser.point("button[type=submit]"))
    wait_for("document.body.innerText.includes('Paris')")
    browser.open("about:blank")


@pytest.fixture(scope="module")
def whisper_folder():
    return [fetch(name) for name in ("config.json", "vocab.json", "model.safetensors")][0].parent


def test_transcribe_converts_the_model_and_gives_the_words(tenon, whisper_folder, speech):
    flags = ["--no-timestamps", "--audio-ctx", AUDIO_CONTEXT]
    assert words(tenon("transcribe", speech, "-m", whisper_folder, *flags)) == words(SPEECH)


def test_the_converted_whisper_has_the_published_filters_and_the_same_weights(tenon, whisper_folder, whisper_model):
    ours, theirs = Path(tenon("pull", whisper_folder).strip()).read_bytes(), whisper_model.read_bytes()
    start = struct.calcsize("14i")
    assert ours[:start] == theirs[:start]
    filters = [np.frombuffer(data, "<f4", 80 * 201, start) for data in (ours, theirs)]
    np.testing.assert_allclose(*filters, atol=1e-8)
    # The order of the tensors is free.
    counts = [np.bincount(np.frombuffer(data, np.uint8, offset=start + filters[0].nbytes)) for data in (ours, theirs)]
    np.testing.assert_array_equal(*counts)


def test_transcribe_fails_where_whisper_cli_would_end_with_status_0(tenon, whisper_model, speech, tiny_folder):
    assert "unknown argument: --bogus" in tenon.refuses("transcribe", speech, "-m", whisper_model, "--bogus", status=2)
    assert tenon.attempt("transcribe", speech, "-m", whisper_model, "-l", "xx").returncode == 2
    assert "ffmpeg -i" in tenon.refuses("transcribe", __file__, "-m", whisper_model)
    assert "No such file" in tenon.refuses("transcribe", "absent.wav")
    assert "is not a Whisper model" in tenon.refuses("transcribe", speech, "-m", tiny_folder)


def test_a_speech_model_given_to_run_is_pointed_to_transcribe(tenon, whisper_folder):
    assert f"tenon transcribe -m {whisper_folder} AUDIO" in tenon.refuses("run", "-m", whisper_folder, "-p", "a")
