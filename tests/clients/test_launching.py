"""How `tenon chat` and `serve` find llama.cpp, and what they tell it. Scripts stand for it and for the installer."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from clients.test_exec import BUILT_IN
from native import cc
from tiny_models import edit_json, rewrite_gguf, save_model

ECHO = f"""#!{sys.executable}
import json, os, sys
if sys.argv[1:] == ["--list-devices"]:
    sys.exit(print("Available devices:", os.environ.get("DEVICES", ""), sep="\\n"))
print(json.dumps([sys.argv, "libtenon-exec" in open("/proc/self/maps").read()]))
"""

INSTALLER = f"""#!{sys.executable}
import os, pathlib, sys, time
folder = pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1], "bin")
folder.mkdir(parents=True)
print("installing", sys.argv[-1], flush=True)
time.sleep(float(os.environ.get("SECONDS_TO_INSTALL", 0)))
(folder / "llama-cli").write_text({ECHO!r})
(folder / "llama-cli").chmod(0o755)
sys.exit(int(os.environ.get("INSTALLER_STATUS", 0)))
"""


@pytest.fixture
def programs(tenon):
    """The only folder on the PATH."""
    folder = tenon.folder / "bin"
    folder.mkdir()
    for name, text in {"llama-cli": ECHO, "llama-server": ECHO, "micromamba": INSTALLER}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    tenon.environment = {name: value for name, value in tenon.environment.items() if not name.startswith("LLAMA_")}
    tenon.environment |= {"PATH": str(folder), "HF_HUB_CACHE": str(tenon.folder / "hub")}
    return folder


def started(tenon, *arguments, **options):
    words, is_on_tenon = json.loads(tenon(*arguments, stdin=subprocess.DEVNULL, **options))
    assert is_on_tenon
    return words


def value(words, flag):
    assert words.count(flag) <= 1
    return words[words.index(flag) + 1] if flag in words else None


def installed(tenon):
    return sorted(path.name for path in tenon.cache.glob("tenon/programs/*") if path.is_dir())


@pytest.mark.parametrize("naming", [[], ["-m"], ["-hf"]])
def test_the_program_on_the_path_gets_the_model_and_all_further_flags(tenon, programs, tiny_gguf, naming):
    passed = ["--temp", "0", "-p", "two words", "-hft", "token", "-n", "-1"]
    words = started(tenon, "chat", *naming, tiny_gguf, *passed)
    assert (words[0], words[-len(passed) :]) == (str(programs / "llama-cli"), passed)
    assert (value(words, "-m"), value(words, "-c"), value(words, "-ngl")) == (str(tiny_gguf), "2048", None)
    assert installed(tenon) == []


def test_the_model_comes_first(tenon, programs, tiny_gguf):
    assert "name a model first" in tenon.refuses("serve", "--port", 1, tiny_gguf, status=2)
    assert "name a model first" in tenon.refuses("chat", status=2)
    assert "No such file" in tenon.refuses("chat", "absent.gguf")


def test_the_server_listens_on_localhost_and_the_users_choices_win(tenon, programs, tiny_gguf):
    assert value(started(tenon, "serve", tiny_gguf), "--host") == "127.0.0.1"
    words = started(tenon, "serve", tiny_gguf, "--host", "::1", "--ctx_size", 300, "--pooling", "last")
    assert [value(words, flag) for flag in ("--host", "-c", "--pooling")] == ["::1", None, "last"]
    tenon.environment |= {"LLAMA_ARG_HOST": "::1", "LLAMA_ARG_CTX_SIZE": "300"}
    assert not {"--host", "-c"} & set(started(tenon, "serve", tiny_gguf))


@pytest.mark.parametrize(
    ("flags", "requests", "context"), [([], "4", "8192"), (["-np", 3], "3", "6144"), (["-kvu"], None, "2048")]
)
def test_each_request_gets_the_whole_context(tenon, programs, tiny_gguf, flags, requests, context):
    words = started(tenon, "serve", tiny_gguf, *flags)
    assert (value(words, "-np"), value(words, "-c")) == (requests, context)


@pytest.mark.parametrize("architecture", ["llama", "unheard-of"])
def test_the_context_is_the_longest_that_fits(tenon, programs, tiny_gguf, architecture):
    sizes = {"block_count": 3, "embedding_length": 64, "attention.head_count": 4, "attention.head_count_kv": 2}
    keys = {f"{architecture}.{key}": size for key, size in (sizes | {"context_length": 2**30}).items()}
    model = rewrite_gguf(tiny_gguf, tenon.folder / "long.gguf", keys | {"general.architecture": architecture}, {})

    def context(gibibytes, *flags):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (gibibytes << 30,) * 2)

        return int(value(started(tenon, "chat", model, *flags, preexec_fn=limit), "-c"))

    assert context(1, "-ctk", "f32", "-ctv", "f32") < context(1) < context(2)
    if architecture == "llama":
        assert 2**29 < json.loads(tenon("plan", "-m", model, "-c", context(1), "--json"))["total"] < 2**30


def test_a_gpu_that_only_the_program_sees_is_left_to_it(tenon, programs, tiny_gguf):
    tenon.environment["DEVICES"] = "  ROCm0: Some card (8192 MiB, 8000 MiB free)"
    assert not {"-c", "-ngl"} & set(started(tenon, "chat", tiny_gguf))


def test_the_layers_that_fit_are_offloaded(tenon, programs, tiny_gguf):
    [manifest] = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    tenon.environment |= {"VK_ICD_FILENAMES": str(manifest), "GGML_VK_VISIBLE_DEVICES": "0"}
    tenon.environment["DEVICES"] = "  Vulkan0: llvmpipe (8192 MiB, 8000 MiB free)"
    words = started(tenon, "chat", tiny_gguf)
    assert (value(words, "-ngl"), value(words, "-c")) == ("4", "2048")
    assert value(started(tenon, "chat", tiny_gguf, "-ngl", 1), "-ngl") == "1"


def test_a_window_that_llama_cpp_ignores_limits_the_context(tenon, programs):
    folder = save_model(tenon.folder / "mistral", "mistral", sliding_window=512)
    assert value(started(tenon, "chat", folder), "-c") == "512"
    assert "would ignore the sliding_window" in tenon.refuses("chat", folder, "-c", 1024)
    edit_json(folder / "config.json", model_type="gemma3")
    assert f"convert_hf_to_gguf.py {folder} " in tenon.refuses("chat", folder)


def test_a_program_that_is_not_served_gives_way_to_the_pinned_one_which_is_installed_once(tenon, programs, tiny_gguf):
    cc("-x", "c", "-", "-o", programs / "llama-cli", input=BUILT_IN)
    first = tenon.attempt("chat", tiny_gguf, stdin=subprocess.DEVNULL).stderr.decode()
    assert "has ggml linked in statically" in first
    assert "Installing llama.cpp 9222 from conda-forge" in first and "installing llama.cpp ==9222" in first

    (programs / "micromamba").unlink()
    assert started(tenon, "chat", tiny_gguf)[0] == str(tenon.cache / "tenon/programs/llama.cpp-9222/bin/llama-cli")
    assert "llama.cpp-9222" in tenon("list")
    tenon("rm", "llama.cpp-9222")
    assert b"needs micromamba or python3" in tenon.attempt("chat", tiny_gguf).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, None])
def test_an_installation_that_does_not_finish_is_never_used(tenon, programs, tiny_gguf, ending):
    (programs / "llama-cli").unlink()
    usual = tenon.environment
    tenon.environment = usual | ({"SECONDS_TO_INSTALL": "600"} if ending else {"INSTALLER_STATUS": "1"})
    with tenon.start("chat", tiny_gguf) as process:
        while not process.stderr.readline().startswith(b"installing"):
            assert process.poll() is None
        if ending:
            process.send_signal(ending)
        # The pipes end only when the installer has gone too.
        process.communicate(timeout=30)
    assert process.returncode == (-ending if ending else 1)
    assert installed(tenon) == ["llama.cpp-9222.incomplete"]

    tenon.environment = usual
    started(tenon, "chat", tiny_gguf)
    assert installed(tenon) == ["llama.cpp-9222"]


def test_two_first_starts_install_once(tenon, programs, tiny_gguf):
    (programs / "llama-cli").unlink()
    tenon.environment["SECONDS_TO_INSTALL"] = "0.5"
    both = [tenon.start("chat", tiny_gguf, stdin=subprocess.DEVNULL) for _ in range(2)]
    assert sum(process.communicate(timeout=60)[1].count(b"installing") for process in both) == 1
    assert [process.returncode for process in both] == [0, 0]
