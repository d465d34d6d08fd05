"""Real graphs on the emulated DSP: those of `tenon run`, and those of llama.cpp."""

import functools
import re

import numpy as np
import pytest

import gguf
from clients.tiny_models import write_model
from native import cc
from paths import LIB, LLAMA, ROOT
from tiny_models import QWEN35, TEXT, normalised_error, rewrite_gguf, save_model, stock

STEPS = 32
# Each character is a token.
PROMPT = "A joiner cuts the tenon a little"
# Rounding activations to 8 bits turns the least difference into a step, which later layers and tokens inherit.
TOLERANCE = 3e-3
FAMILIES = {"llama": {}, "qwen35": QWEN35}


@pytest.fixture
def tenon(tenon):
    tenon.environment["TENON_HEXAGON_EMULATOR"] = "1"
    return tenon


@pytest.fixture(scope="module")
def converted(module_tenon):
    folder = functools.cache(lambda family: save_model(module_tenon.folder / family, **FAMILIES[family]))

    @functools.cache
    def model(family, kind):
        if family != "sliding":
            return module_tenon.convert(folder(family), "--type", kind, name=f"{family}-{kind}.gguf")
        window = {"llama.attention.sliding_window": 5}
        floats = rewrite_gguf(model("llama", "f32"), module_tenon.folder / "sliding.gguf", window, {})
        return module_tenon.convert(floats, "--type", kind, name=f"{family}-{kind}.gguf")

    return model


@pytest.fixture(scope="module")
def quantised_by_llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama-models")

    @functools.cache
    def quantised(family, kind):
        path = folder / f"{family}-{kind}.gguf"
        stock("llama-quantize", write_model(family, folder / "f32.gguf"), path, kind)
        return path

    return quantised


@pytest.fixture(scope="module")
def shadow_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("shadow") / "shadow.so"
    source = ROOT / "tests/backends/hexagon/shadow.c"
    cc("-shared", "-fPIC", f"-I{ROOT}/include", source, "-o", library, f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lggml-base")
    return library


def check_shadowed(tenon, library, *arguments):
    record = tenon.folder / "steps"
    tenon.environment |= {"LD_PRELOAD": str(library), "SHADOW_RECORD": str(record)}
    tenon(*arguments)
    messages, sent_bytes, buffers, errors = np.loadtxt(record).T
    assert len(errors) >= STEPS
    assert set(messages) == {1}
    assert max(sent_bytes) <= 64
    assert set(buffers) == {0}
    assert errors.max() < TOLERANCE


@pytest.mark.parametrize(("kind", "flash"), [("q8_0", "on"), ("q4_0", "on"), ("q4_0", "off")])
@pytest.mark.parametrize("family", [*FAMILIES, "sliding"])
def test_steps_give_the_cpus_logits_with_one_message_each(tenon, converted, shadow_library, family, kind, flash):
    options = ["-p", "T", "-n", STEPS + 1, "--seed", 1, "--ignore-eos", "-c", 256, "-fa", flash]
    check_shadowed(tenon, shadow_library, "run", "-m", converted(family, kind), *options)


@pytest.mark.parametrize(("kind", "flash"), [("q8_0", "on"), ("q4_0", "off")])
@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_llamas_graphs_compile_and_step(tenon, quantised_by_llama, shadow_library, family, kind, flash):
    options = ["-p", PROMPT, "-o", tenon.folder / "results.gguf", "-ub", 1, "-c", 256, "-fa", flash, "--device", "none"]
    program = [LLAMA / "bin/llama-results", "-m", quantised_by_llama(family, kind)]
    check_shadowed(tenon, shadow_library, "exec", "--", *program, *options)


@pytest.mark.parametrize(
    ("family", "kind", "options"),
    [("qwen35", "q8_0", []), ("llama", "q4_0", ["-fa", "off", "-ngl", 2]), ("llama", "q5_1", ["-ctk", "f32"])],
)
def test_tenon_run_on_the_dsp(tenon, converted, family, kind, options):
    """The DSP lacks Q5_1, so those products go to the CPU."""
    model = converted(family, kind)
    dsp, cpu = (tenon.logits(model, TEXT[:60], "--device", device, *options) for device in ["HTP0", "CPU"])
    assert 0 < normalised_error(dsp, cpu) < TOLERANCE


@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_llama_offloads_every_layer(tenon, quantised_by_llama, family):
    def run(*options):
        path = tenon.folder / "results.gguf"
        options = ["-m", quantised_by_llama(family, "q4_0"), "-p", PROMPT, "-o", path, "-c", 256, "-v", *options]
        result = tenon.attempt("exec", "--", LLAMA / "bin/llama-results", *options)
        log = result.stderr.decode(errors="replace")
        assert result.returncode == 0, log[-3000:]
        return next(np.array(each.data) for each in gguf.GGUFReader(path).tensors if each.name == "logits"), log

    dsp, log = run("--device", "HTP0", "-ngl", 99)
    assert "HTP0 model buffer size" in log
    # The CPU looks up the embeddings, and the DSP does the rest.
    assert set(re.findall(r"graph splits = (\d+)", log)) == {"2"}
    assert 0 < normalised_error(dsp, run("--device", "none")[0]) < TOLERANCE
