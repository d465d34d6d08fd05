"""`tenon.activate()`, in a Python that was started in the ordinary way."""

import pickle
import re
import sys
from pathlib import Path

import pytest

from clients.test_exec import BUILT_IN, stand_in
from clients.test_model_families import error
from clients.test_whisper import TRANSCRIBE, words
from clients.whisper_model import SPEECH
from native import cc, output_of
from paths import LLAMA_BINDING, PYTHON_PACKAGE, TENON, WHISPER_BINDINGS

ACTIVATE = "import tenon; tenon.activate(); tenon.activate()\n"
SHOW_MAPS = "\nprint('MAPS', open('/proc/self/maps').read())"


def python(code, *arguments, paths, launcher=()):
    """What it prints, and whose ggml it has mapped."""
    search = ":".join(map(str, [PYTHON_PACKAGE, *paths]))
    text = output_of(*launcher, "env", f"PYTHONPATH={search}", sys.executable, "-c", code + SHOW_MAPS, *arguments)
    printed, maps = text.split("MAPS")
    libraries = re.findall(r"libggml(?!-rpc)[^/\s]*", maps)
    return printed, {"tenon" if name == "libggml-base-any.so" else "stock" for name in libraries}


def test_llama_cpp_python_gives_stocks_logits(tiny_model, tmp_path):
    script = Path(__file__).with_name("llama_binding_client.py")
    code = f"import runpy; runpy.run_path('{script}', run_name='__main__')"
    models = [tiny_model(name) for name in ("llama", "qwen3moe", "qwen35")]
    results = {}
    for whose, first in {"tenon": ACTIVATE, "stock": ""}.items():
        assert python(first + code, "every_setting", tmp_path / whose, *models, paths=[LLAMA_BINDING])[1] == {whose}
        results[whose] = pickle.loads((tmp_path / whose).read_bytes())
    for ours, stock in zip(results["tenon"], results["stock"], strict=True):
        for setting, (logits, ops) in ours.items():
            assert error(logits, stock[setting][0]) < 1e-5 and ops == stock[setting][1], setting


@pytest.mark.parametrize("version", WHISPER_BINDINGS)
def test_pywhispercpp_transcribes_beside_another_release(whisper_model, speech, version):
    code = ACTIVATE + "import llama_cpp; llama_cpp.llama_backend_init()" + TRANSCRIBE
    printed, whose = python(code, whisper_model, speech, paths=[LLAMA_BINDING, WHISPER_BINDINGS[version]])
    assert (words(printed), whose) == (words(SPEECH), {"tenon"})


def test_importing_tenon_alone_changes_nothing_and_a_late_call_says_so():
    code = "import tenon, llama_cpp\ntry: tenon.activate()\nexcept tenon.Error as error: print(error)"
    printed, whose = python(code, paths=[LLAMA_BINDING])
    assert "came too late: llama_cpp is already imported" in printed and whose == {"stock"}
    assert python(code, paths=[LLAMA_BINDING], launcher=[TENON, "exec"]) == ("", {"tenon"})


def import_error(site):
    (site / "llama_cpp/__init__.py").touch()
    return python(ACTIVATE + "try: import llama_cpp\nexcept ImportError as error: print(error)", paths=[site])[0]


def test_a_release_that_is_not_served_is_an_import_error(tmp_path):
    (tmp_path / "llama_cpp/lib").mkdir(parents=True)
    stand_in(tmp_path / "llama_cpp/lib", "0.9.4")
    assert re.search("built for ggml 0.9.4.*llama-cpp-python==0.3.38", import_error(tmp_path))


def test_a_ggml_that_is_built_in_is_an_import_error(tmp_path):
    (tmp_path / "llama_cpp/lib").mkdir(parents=True)
    cc("-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "llama_cpp/lib/libllama.so", input=BUILT_IN)
    assert "has ggml linked in statically" in import_error(tmp_path)
