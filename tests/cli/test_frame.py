import re

import pytest

from paths import ROOT


@pytest.mark.parametrize("command", ["convert", "devices", "inspect", "list", "plan", "pull", "rm", "run"])
def test_each_command_has_help_with_examples_and_documented_options(tenon, command):
    assert f"\n  {command} " in tenon("--help")
    text = tenon(command, "--help")
    assert text == tenon("help", command)
    assert f"Examples:\n  tenon {command}" in text
    manual = (ROOT / "docs" / "command.md").read_text()
    assert [option for option in re.findall(r"--[a-z-]+", text) if option not in manual] == []


def test_version(tenon):
    version = re.search(r"project\(tenon VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert tenon("--version") == f"tenon {version}\n"


def test_usage_mistakes(tenon):
    assert "no command 'walk'" in tenon.refuses("walk", status=2)
    assert "MODEL is required" in tenon.refuses("inspect", status=2)
    assert "--output is required" in tenon.refuses("convert", "model.gguf", status=2)


@pytest.mark.parametrize("flag", ["-hx", "-hff", "-prompt", "--bogus", "--bogus=1", "-Z"])
@pytest.mark.parametrize(
    "command", [["run", "-p", "a"], ["list"], ["convert", "a", "-o", "b"], ["exec"], ["--version"]]
)
def test_an_unknown_flag_is_an_error_even_beside_a_call_for_help(tenon, command, flag):
    assert flag in tenon.refuses(*command, flag, "x", status=2)
    assert flag in tenon.refuses(*command, flag, "--help", status=2)


@pytest.mark.parametrize("command", [["plan"], ["tokenize", "-p", "a"], ["run", "-p", "a", "-n3", "--temp=0"]])
def test_hf_works_wherever_m_does(tenon, tiny_gguf, command):
    assert (
        tenon(*command, "-hf", tiny_gguf) == tenon(*command, "--hf-repo", tiny_gguf) == tenon(*command, "-m", tiny_gguf)
    )


def test_devices(tenon):
    text = tenon("devices")
    assert re.search(r"^CPU: .+\n  memory: .+\n  features: \w+", text, re.MULTILINE)
    assert "\nReference: " in text
