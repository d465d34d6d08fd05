import re

import pytest

from paths import ROOT


@pytest.mark.parametrize("command", ["convert", "devices", "inspect", "plan", "run"])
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


def test_devices(tenon):
    text = tenon("devices")
    assert re.search(r"^CPU: .+\n  memory: .+\n  features: \w+", text, re.MULTILINE)
    assert "\nReference: " in text
