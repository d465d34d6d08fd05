"""`tenon run` guesses tokens and checks them in batches, which changes nothing but its speed."""

import re

import pytest

from tiny_models import QWEN35, TEXT, save_model, speak_only_ascii

PASSAGE = (
    "A joiner marks the shoulders with a knife, saws the cheeks a little thick, and pares them with a wide chisel "
    "until the tenon slides home under the pressure of one hand. The mortise is chopped first, because it is easier to "
    "trim a tenon than to widen a hole. Glue goes on last of all."
)


def run(tenon, model, prompt, *flags):
    """The text, and how many guesses held out of how many."""
    result = tenon.attempt("run", "-m", model, "-p", prompt, "--ignore-eos", *flags)
    assert result.returncode == 0, result.stderr.decode()
    counts = re.search(r"draft: (\d+) of (\d+)", result.stderr.decode())
    return result.stdout, tuple(map(int, counts.groups())) if counts else (0, 0)


@pytest.mark.parametrize("sampling", [("--temp", 0), ("--seed", 3)])
def test_a_text_that_is_in_the_prompt_is_guessed(tenon, real_model_gguf, sampling):
    prompt = f"{PASSAGE}\n\n{PASSAGE}\n\n{PASSAGE[:30]}"
    plain, none = run(tenon, real_model_gguf("q8_0"), prompt, "-n", 70, "--draft-max", 0, *sampling)
    drafted, (held, _) = run(tenon, real_model_gguf("q8_0"), prompt, "-n", 70, *sampling)
    assert (drafted, none) == (plain, (0, 0))
    assert b"widen a hole" in plain
    assert held > 0


@pytest.mark.parametrize("settings", [{}, QWEN35], ids=["llama", "recurrent"])
@pytest.mark.parametrize("sampling", [("--temp", 0), ("--seed", 3)])
def test_a_draft_model_leaves_the_text_the_same(tenon, tmp_path, settings, sampling):
    large = speak_only_ascii(save_model(tmp_path / "large", **settings))
    small = tenon.convert(large, "--type", "q4_0")
    plain, _ = run(tenon, large, TEXT, "-n", 200, "--draft-max", 0, *sampling)
    drafted, (_, guessed) = run(tenon, large, TEXT, "-n", 200, "--draft", small, *sampling)
    assert drafted == plain
    assert guessed > 0


def test_a_draft_model_with_other_tokens_is_refused(tenon, tiny_gguf, real_model_gguf):
    message = tenon.refuses("run", "-m", real_model_gguf("q8_0"), "--draft", tiny_gguf, "-p", "a")
    assert f"{tiny_gguf} cannot draft for this model: its token" in message


def test_a_draft_model_without_room_for_guesses_is_refused(tenon, tiny_gguf):
    assert "--draft needs" in tenon.refuses("run", "-m", tiny_gguf, "--draft", tiny_gguf, "--draft-max", 0, "-p", "a")
