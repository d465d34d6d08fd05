"""GGUF files against stock ggml and the `gguf` package, in both directions."""

import numpy as np
import pytest

import gguf
from format_worker import ARRAY, STRING, Library
from paths import LIB, LLAMA

SAMPLES = {
    0: [255, 0],
    1: [-128, 127],
    2: [65535, 1],
    3: [-32768, 2],
    4: [2**32 - 1, 3],
    5: [-(2**31), 4],
    6: [0.15625, -1.0],
    7: [True, False, True],
    STRING: ["naïve 模型".encode(), b"", b"two\nlines"],
    10: [2**64 - 1, 5],
    11: [-(2**63), 6],
    12: [0.1, -2.0],
}
ENTRIES = [(b"general.architecture", STRING, b"test")]
ENTRIES += [(b"one.%d" % value_type, value_type, values[0]) for value_type, values in SAMPLES.items()]
ENTRIES += [(b"many.%d" % value_type, value_type, values) for value_type, values in SAMPLES.items()]


def tensor(name, type_id, shape):
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(type_id)]
    return name, type_id, shape, np.random.default_rng(type_id).bytes(int(np.prod(shape)) // elements * size)


TENSORS = [
    tensor(b"scalar", 0, (1, 1, 1, 1)),
    tensor(b"odd", 1, (3, 5, 1, 1)),
    tensor(b"blk.0.q4_0", 2, (64, 3, 1, 1)),
    tensor(b"n" * 63, 14, (256, 1, 2, 1)),
    tensor(b"four", 26, (2, 3, 4, 5)),
    tensor(b"last", 8, (32, 1, 1, 1)),
]


@pytest.fixture(scope="module")
def stock():
    with Library(LLAMA / "lib") as library:
        yield library


@pytest.fixture(scope="module")
def tenon():
    with Library(LIB) as library:
        yield library


def write_with_package(path, alignment):
    writer = gguf.GGUFWriter(path, "test")
    for key, value_type, value in ENTRIES[1:]:
        if isinstance(value, list):
            writer.add_key_value(key.decode(), value, gguf.GGUFValueType(ARRAY), gguf.GGUFValueType(value_type))
        else:
            writer.add_key_value(key.decode(), value, gguf.GGUFValueType(value_type))
    writer.add_custom_alignment(alignment)
    for name, type_id, shape, data in TENSORS:
        rows = np.frombuffer(data, np.uint8).reshape(*shape[:0:-1], -1)
        writer.add_tensor(name.decode(), rows, raw_dtype=gguf.GGMLQuantizationType(type_id))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize(
    ("entries", "tensors", "only_meta", "removed"),
    [
        ([], [], False, []),
        (ENTRIES, [], False, []),
        (ENTRIES, TENSORS, False, []),
        (ENTRIES, TENSORS, True, []),
        ([*ENTRIES, (b"one.4", STRING, b"replaced"), (b"none", 5, [])], TENSORS, False, [b"many.7", b"absent"]),
    ],
    ids=["empty", "no tensors", "whole", "header only", "edited"],
)
def test_the_same_calls_write_stocks_bytes(stock, tenon, tmp_path, entries, tensors, only_meta, removed):
    stock.write_gguf(tmp_path / "stock", entries, tensors, only_meta, None, removed)
    tenon.write_gguf(tmp_path / "tenon", entries, tensors, only_meta, None, removed)
    assert (tmp_path / "tenon").read_bytes() == (tmp_path / "stock").read_bytes()


def test_copied_metadata_gives_stocks_bytes(stock, tenon, tmp_path):
    write_with_package(tmp_path / "base", 32)
    for name, library in (("stock", stock), ("tenon", tenon)):
        library.write_gguf(tmp_path / name, [(b"one.0", 0, 7)], TENSORS, False, tmp_path / "base")
    assert (tmp_path / "tenon").read_bytes() == (tmp_path / "stock").read_bytes()


def test_we_read_stocks_file(stock, tenon, tmp_path):
    stock.write_gguf(tmp_path / "model", ENTRIES, TENSORS)
    assert tenon.read_gguf(tmp_path / "model") == (ENTRIES, TENSORS)


@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_we_read_the_packages_file(tenon, tmp_path, alignment):
    write_with_package(tmp_path / "model", alignment)
    assert tenon.read_gguf(tmp_path / "model") == ([*ENTRIES, (b"general.alignment", 4, alignment)], TENSORS)


@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_stock_and_the_package_read_our_file(stock, tenon, tmp_path, alignment):
    entries = [*ENTRIES, (b"general.alignment", 4, alignment)]
    tenon.write_gguf(tmp_path / "model", entries, TENSORS)
    assert stock.read_gguf(tmp_path / "model") == (entries, TENSORS)

    reader = gguf.GGUFReader(tmp_path / "model")
    for key, value_type, value in entries:
        field = reader.fields[key.decode()]
        assert field.types[-1] == value_type
        if value_type == STRING:
            value = [text.decode() for text in value] if isinstance(value, list) else value.decode()
        assert field.contents() == value
    padded = [(t.name.encode(), t.tensor_type, (*t.shape, 1, 1, 1)[:4], t.data.tobytes()) for t in reader.tensors]
    assert padded == TENSORS
