"""Calls the type and GGUF functions of one libggml-base. Stock's and ours share a soname, so each gets a process."""

import ctypes as c
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from paths import soname

lib = None
STRING, ARRAY = 8, 9
# By GGUF value type: the suffix of its accessors, and its C type.
VALUE_TYPES = {
    0: ("u8", c.c_uint8),
    1: ("i8", c.c_int8),
    2: ("u16", c.c_uint16),
    3: ("i16", c.c_int16),
    4: ("u32", c.c_uint32),
    5: ("i32", c.c_int32),
    6: ("f32", c.c_float),
    7: ("bool", c.c_bool),
    STRING: ("str", c.c_char_p),
    10: ("u64", c.c_uint64),
    11: ("i64", c.c_int64),
    12: ("f64", c.c_double),
}


class Library:
    """`library.encode(...)` runs this module's `encode` in the library's process."""

    def __init__(self, folder, release="0.12"):
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), load, (folder, release))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.pool.shutdown()

    def __getattr__(self, name):
        function = globals().get(name)
        if name.startswith("_") or function is None:
            raise AttributeError(name)
        return lambda *args: self.pool.submit(function, *args).result()


class Traits(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("block_elements", c.c_int64),
        ("interleave", c.c_int64),
        ("block_bytes", c.c_size_t),
        ("quantized", c.c_bool),
        ("to_float", c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_int64)),
        ("from_float", c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_int64)),
    ]


class ContextParams(c.Structure):
    _fields_ = [("size", c.c_size_t), ("buffer", c.c_void_p), ("no_alloc", c.c_bool)]


class OpenParams(c.Structure):
    _fields_ = [("no_alloc", c.c_bool), ("context", c.POINTER(c.c_void_p))]


def load(folder, release):
    global lib
    path = Path(folder, soname("ggml-base", release)).resolve()
    lib = c.CDLL(str(path))
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    assert {name for name in mapped if "libggml-base" in name} == {str(path)}


def call(name, result, *args):
    """Integers and pointers are both passed as 64-bit words."""
    function = getattr(lib, name)
    function.restype = result
    words = [arg.ctypes.data if isinstance(arg, np.ndarray) else arg for arg in args]
    return function(*[c.c_int64(word) if isinstance(word, int) else word for word in words])


def traits(type_id):
    return call("ggml_get_type_traits", c.POINTER(Traits), type_id).contents


def type_table(count):
    """By name: number, elements and bytes in a block, whether it is quantised, whether it needs importance."""
    rows = {i: traits(i) for i in range(count)}
    return {
        row.name.decode(): (
            i,
            row.block_elements,
            row.block_bytes,
            row.quantized,
            call("ggml_quantize_requires_imatrix", c.c_bool, i),
        )
        for i, row in rows.items()
        if row.block_elements
    }


def decode(type_id, data):
    row = traits(type_id)
    values = np.empty(data.size // row.block_bytes * row.block_elements, np.float32)
    if row.to_float:
        row.to_float(data.ctypes.data, values.ctypes.data, values.size)
    elif row.name == b"q8_K":
        call("dequantize_row_q8_K", None, data, values, values.size)
    return values


def encode(type_id, values, importance=None):
    rows, columns = values.shape
    data = np.empty(rows * call("ggml_row_size", c.c_size_t, type_id, columns), np.uint8)
    assert call("ggml_quantize_chunk", c.c_size_t, type_id, values, data, 0, rows, columns, importance) == data.size
    return data


def encode_row(type_id, values):
    """For the types that hold activations, which stock's ggml_quantize_chunk does not take."""
    row = traits(type_id)
    data = np.empty(values.size // row.block_elements * row.block_bytes, np.uint8)
    if row.from_float:
        row.from_float(values.ctypes.data, data.ctypes.data, values.size)
    else:
        call(f"quantize_row_{row.name.decode()}_ref", None, values, data, values.size)
    return data


def valid_blocks(type_id, data):
    blocks = data.reshape(-1, traits(type_id).block_bytes)
    return [call("ggml_validate_row_data", c.c_bool, type_id, block, block.size) for block in blocks]


def set_entry(gguf, key, value_type, value):
    suffix, c_type = VALUE_TYPES[value_type]
    if not isinstance(value, list):
        call(f"gguf_set_val_{suffix}", None, gguf, key, c_type(value))
    elif value_type == STRING:
        call("gguf_set_arr_str", None, gguf, key, (c_type * len(value))(*value), len(value))
    else:
        call("gguf_set_arr_data", None, gguf, key, value_type, (c_type * len(value))(*value), len(value))


def write_gguf(path, entries, tensors, only_meta=False, base=None, removed=()):
    """Entries are (key, type, value), after those of the file `base`. Tensors are (name, type, shape, bytes)."""
    gguf = call("gguf_init_empty", c.c_void_p)
    if base:
        source = call("gguf_init_from_file", c.c_void_p, bytes(base), OpenParams(True, None))
        call("gguf_set_kv", None, gguf, source)
        call("gguf_free", None, source)
    for entry in entries:
        set_entry(gguf, *entry)
    for key in removed:
        call("gguf_remove_key", c.c_int64, gguf, key)
    # As a quantiser does: add F32 tensors without data, then give each its type and bytes.
    context = call("ggml_init", c.c_void_p, ContextParams(1 << 20, None, True))
    for name, _, shape, _ in tensors:
        tensor = call("ggml_new_tensor_4d", c.c_void_p, context, 0, *shape)
        call("ggml_set_name", None, tensor, name)
        call("gguf_add_tensor", None, gguf, tensor)
    call("ggml_free", None, context)
    for name, type_id, _, data in tensors:
        call("gguf_set_tensor_type", None, gguf, name, type_id)
        call("gguf_set_tensor_data", None, gguf, name, data)
    assert call("gguf_write_to_file", c.c_bool, gguf, bytes(path), only_meta)
    call("gguf_free", None, gguf)


def get_entry(gguf, i):
    key = call("gguf_get_key", c.c_char_p, gguf, i)
    value_type = call("gguf_get_kv_type", c.c_int, gguf, i)
    if value_type != ARRAY:
        suffix, c_type = VALUE_TYPES[value_type]
        return key, value_type, call(f"gguf_get_val_{suffix}", c_type, gguf, i)
    value_type = call("gguf_get_arr_type", c.c_int, gguf, i)
    count = call("gguf_get_arr_n", c.c_size_t, gguf, i)
    if value_type == STRING:
        return key, value_type, [call("gguf_get_arr_str", c.c_char_p, gguf, i, j) for j in range(count)]
    elements = call("gguf_get_arr_data", c.POINTER(VALUE_TYPES[value_type][1]), gguf, i)
    return key, value_type, [elements[j] for j in range(count)]


def get_tensor(gguf, context, i):
    name = call("gguf_get_tensor_name", c.c_char_p, gguf, i)
    tensor = call("ggml_get_tensor", c.c_void_p, context, name)
    shape = tuple((c.c_int64 * 4).from_address(tensor + 16))  # `ne` follows `type` and `buffer`
    data = c.string_at(call("ggml_get_data", c.c_void_p, tensor), call("gguf_get_tensor_size", c.c_size_t, gguf, i))
    return name, call("gguf_get_tensor_type", c.c_int, gguf, i), shape, data


def read_gguf(path):
    """The entries and tensors, in the form that `write_gguf` takes."""
    context = c.c_void_p()
    gguf = call("gguf_init_from_file", c.c_void_p, bytes(path), OpenParams(False, c.pointer(context)))
    assert gguf
    entries = [get_entry(gguf, i) for i in range(call("gguf_get_n_kv", c.c_int64, gguf))]
    tensors = [get_tensor(gguf, context, i) for i in range(call("gguf_get_n_tensors", c.c_int64, gguf))]
    call("gguf_free", None, gguf)
    call("ggml_free", None, context)
    return entries, tensors
