"""The wheel and the conda package, as a new user meets them."""

import os
import re
import select
import socket
import sys
import zipfile

from native import output_of
from paths import PACKAGING


def test_the_wheel_needs_only_what_manylinux_has(wheel):
    shown = " ".join(output_of(PACKAGING / "bin/auditwheel", "show", wheel).split())
    tag = re.search(r'consistent with the following platform tag: "(manylinux_\w+)"', shown)[1]
    assert tag in wheel.name
    names = zipfile.ZipFile(wheel).namelist()
    assert {"tenon/py.typed", "tenon/lib/native.pyi", "tenon/licences/nanobind"} <= set(names)


def test_pip_install_and_one_command_answer_a_question(wheel, tmp_path, real_model_folder):
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    output_of(tmp_path / "venv/bin/pip", "install", "--no-compile", wheel)
    environment = os.environ | {"PATH": str(tmp_path / "venv/bin"), "HF_ASSETS_CACHE": str(tmp_path / "cache")}
    chat = ["tenon", "chat", "HuggingFaceTB/SmolLM2-135M-Instruct", "--temp", 0, "-n", 20]
    question = {"input": "What is the capital of France?", "cwd": tmp_path}
    assert "Paris" in output_of(*chat, env=environment, **question)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        route = {"https_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_proxy": "", "NO_PROXY": ""}
        assert "Paris" in output_of(*chat, env=environment | route, timeout=120, **question)
        assert select.select([proxy], [], [], 0)[0] == [], "the second start tried the network"
    assert output_of("python", "-c", "import tenon; print(float(tenon.tensor(2.0) * 3))", env=environment) == "6.0\n"
    output_of("tenon", "rm", "llama.cpp-9222", env=environment)
