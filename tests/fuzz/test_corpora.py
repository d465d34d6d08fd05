"""Every input that a fuzzer starts from is still handled or refused, with the promises in docs/testing.md kept."""

import pytest

from fuzz.run import archive, lay_out_corpus, run
from fuzz.seeds import SEEDS
from paths import BUILD


@pytest.mark.parametrize("name", SEEDS)
def test_corpus(name, tmp_path):
    assert archive(name).exists(), f"make fuzz FUZZERS={name} KEEP=1 writes its corpus"
    lay_out_corpus(name, tmp_path / "corpus")
    inputs = sorted((tmp_path / "corpus").iterdir())
    status, log = run(BUILD / "bin" / f"fuzz-{name}", tmp_path, *inputs)
    assert status == 0, log[-4000:]
    assert log.count("\nExecuted ") == len(inputs)
