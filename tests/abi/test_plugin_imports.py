"""Private functions of ggml 1.0 that its GPU plug-ins call, against stock's."""

import ctypes

import numpy as np
import pytest

import gguf
from paths import LIB, STOCK_LIB


@pytest.fixture(scope="module")
def libraries():
    return [ctypes.CDLL(str(folder / "libggml-base.so.1")) for folder in (LIB, STOCK_LIB["1.0"])]


@pytest.mark.parametrize("rounds", [True, False])
def test_the_range_that_yarn_blends(libraries, rounds):
    def range_by(library):
        ends = (ctypes.c_float * 2)()
        library.ggml_rope_yarn_corr_dims(128, 4096, *map(ctypes.c_float, [1e4, 32, 1]), ctypes.c_bool(rounds), ends)
        return list(ends)

    ours, stock = map(range_by, libraries)
    assert ours == pytest.approx(stock)
    assert ours[0].is_integer() == rounds


@pytest.mark.parametrize("name", ["q4_K", "iq4_xs", "iq2_xs"])
def test_the_quantisers_that_sycl_calls(libraries, name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    values = np.random.default_rng(1).standard_normal(512, "f4")
    blocks = np.zeros(2 * gguf.GGML_QUANT_SIZES[kind][1], "u1")
    importance = np.ones(256, "f4")
    both, length = (values.ctypes, blocks.ctypes), ctypes.c_int64
    if name == "iq2_xs":
        assert libraries[0].quantize_iq2_xs(*both, length(2), length(256), importance.ctypes) == blocks.size
    else:
        getattr(libraries[0], f"quantize_row_{name}_ref")(*both, length(512))
    assert np.mean((gguf.dequantize(blocks, kind) - values) ** 2) < (0.15 if name == "iq2_xs" else 0.01)
