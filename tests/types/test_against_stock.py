"""Every type's codec against stock ggml's, and against the `gguf` package."""

import functools

import numpy as np
import pytest

import gguf
from format_worker import Library
from paths import LIB, STOCK_LIB

COLUMNS = 1536
TYPE_COUNT = 44
# Without importance, these follow a fixed rule and no search.
ROUNDED = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4", "nvfp4", "tq1_0", "tq2_0", "q1_0", "q2_0"]
SEARCHED = ["q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "iq4_nl", "iq4_xs"]
SEARCHED += ["iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"]
FOR_ACTIVATIONS = ["q8_1", "q8_K"]
HALVES = ["f16", "bf16"]
KINDS = ["gaussian", "heavy-tailed", "real"]


@pytest.fixture(scope="module")
def stock():
    with Library(STOCK_LIB["1.0"], "1.0") as library:
        yield library


@pytest.fixture(scope="module")
def tenon():
    with Library(LIB, "1.0") as library:
        yield library


@pytest.fixture(scope="module")
def types(stock):
    return stock.type_table(TYPE_COUNT)


@pytest.fixture(scope="module")
def weights(real_model_folder):
    """A function from a kind of weights to a matrix of them."""
    from safetensors import safe_open

    def real():
        names = ["0.self_attn.q_proj", "3.mlp.down_proj", "15.mlp.up_proj", "29.self_attn.o_proj"]
        with safe_open(real_model_folder / "model.safetensors", "pt") as model:
            parts = [model.get_tensor(f"model.layers.{name}.weight").float().numpy() for name in names]
        return np.vstack([part.reshape(-1, COLUMNS)[:8] for part in parts])

    @functools.cache
    def make(kind):
        random = np.random.default_rng(1)
        makers = {
            "gaussian": lambda: random.normal(0, 0.02, (32, COLUMNS)),
            "heavy-tailed": lambda: 0.02 * random.standard_t(3, (32, COLUMNS)),
            "real": real,
        }
        return np.ascontiguousarray(makers[kind](), np.float32)

    return make


def random_blocks(row, count=2048):
    """Enough to reach every codebook entry, and scales that are subnormal or not finite."""
    return np.random.default_rng(row[0]).integers(0, 256, count * row[2], np.uint8)


def assert_same_bits(ours, theirs):
    numbers = ~np.isnan(theirs)
    np.testing.assert_array_equal(np.isnan(ours), ~numbers)
    np.testing.assert_array_equal(ours[numbers].view(np.uint32), theirs[numbers].view(np.uint32))


def test_the_type_table_is_stocks(tenon, types):
    assert tenon.type_table(TYPE_COUNT) == types
    assert {name for name, row in types.items() if row[3]} == {*ROUNDED, *SEARCHED, *FOR_ACTIVATIONS}


@pytest.mark.parametrize("name", [*ROUNDED, *SEARCHED, "q8_K"])
def test_any_bytes_decode_to_stocks_bits(stock, tenon, types, name):
    data = random_blocks(types[name])
    assert_same_bits(tenon.decode(types[name][0], data), stock.decode(types[name][0], data))


@pytest.mark.parametrize("name", [*ROUNDED, *SEARCHED, "q8_K", *HALVES, "f8_e4m3", "f32", "i32"])
def test_the_same_blocks_are_valid(stock, tenon, types, name):
    data = random_blocks(types[name])
    assert tenon.valid_blocks(types[name][0], data) == stock.valid_blocks(types[name][0], data)


@pytest.mark.parametrize("name", HALVES)
def test_halves_convert_as_in_stock(stock, tenon, types, name):
    type_id = types[name][0]
    every_half = np.arange(1 << 16, dtype=np.uint16).view(np.uint8)
    exact = stock.decode(type_id, every_half)
    assert_same_bits(tenon.decode(type_id, every_half), exact)

    # Each half, the ties beyond it, and their neighbours.
    steps = np.array([0, 1, 0xFFF, 0x1000, 0x1001, 0x7FFF, 0x8000, 0x8001], np.uint32)
    noise = np.random.default_rng(2).integers(0, 1 << 32, (8, 1 << 16), np.uint32)
    values = np.vstack([exact.view(np.uint32) + steps[:, None], noise]).view(np.float32)
    np.testing.assert_array_equal(tenon.encode(type_id, values), stock.encode(type_id, values))


def test_eight_bit_floats_convert_as_in_stock(stock, tenon, types):
    type_id = types["f8_e4m3"][0]
    exact = stock.decode(type_id, np.arange(256, dtype=np.uint8))
    assert_same_bits(tenon.decode(type_id, np.arange(256, dtype=np.uint8)), exact)

    ladder = np.unique(exact[~np.isnan(exact)])
    ties = (ladder[1:] + ladder[:-1]) / 2
    beyond = np.float32([449, 464, 465, 1e9, -1e9, np.inf, -np.inf, 1e-30, -0.0, np.nan, -np.nan])
    values = np.concatenate([ladder, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), beyond])[None]
    np.testing.assert_array_equal(tenon.encode_row(type_id, values), stock.encode_row(type_id, values))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ROUNDED + FOR_ACTIVATIONS)
def test_plain_rounding_gives_stocks_bytes(stock, tenon, types, weights, name, kind):
    ours, theirs = (library.encode_row(types[name][0], weights(kind)) for library in (tenon, stock))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "importance"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ROUNDED + SEARCHED)
def test_squared_error_is_within_two_percent_of_stocks(stock, tenon, types, weights, name, kind, weighted):
    type_id, *_, needs_importance = types[name]
    values = weights(kind)
    importance = np.random.default_rng(3).lognormal(0, 1.2 if weighted else 0, COLUMNS).astype(np.float32)

    def error(data):
        decoded = stock.decode(type_id, data).reshape(values.shape)
        return np.sum(importance * (decoded.astype(np.float64) - values) ** 2)

    ours = tenon.encode(type_id, values, importance if weighted else None)
    theirs = stock.encode(type_id, values, importance if weighted or needs_importance else None)
    ratio = error(ours) / error(theirs)
    print(f"{name} on {kind} weights, {'with' if weighted else 'no'} importance: {ratio:.2f}")
    assert ratio <= 1.02


# The package has no Q1_0 or Q2_0.
@pytest.mark.parametrize("name", sorted({*ROUNDED, *SEARCHED} - {"q1_0", "q2_0"}))
def test_the_gguf_package_decodes_our_blocks_alike(tenon, types, weights, name):
    type_id = types[name][0]
    data = tenon.encode(type_id, weights("gaussian"))
    theirs = gguf.quants.dequantize(data, gguf.GGMLQuantizationType(type_id))
    np.testing.assert_array_equal(tenon.decode(type_id, data), theirs)
