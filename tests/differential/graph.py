"""What a case builds its graph with, and what is recorded of it."""

import ctypes
import zlib

import numpy as np

from differential.ggml_api import FUNCTIONS, TYPES, InitParams

TYPE_NAMES = {number: name for name, number in TYPES.items()}
DTYPES = {"f32": "f4", "f16": "f2", "bf16": "u2", "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"}


# Where single precision overflows, vanishes or cancels on the way to a result, and F16 loses all: middle, half range.
EXTREMES = {
    "constant": (3.3, 0),
    "offset": (1e4, 0.01),
    "beyond_f16": (0, 1e6),
    "huge": (0, 1e30),
    "largest": (2e38, 1e38),
    "tiny": (0, 1e-25),
}


def padded(shape):
    return [*shape, 1, 1, 1][:4]


class Graph:
    """`graph.foo(...)` calls ggml_foo, passing the context if it takes one. Shapes are in ggml's order.

    Libraries quantise differently, so the first run adds its quantised inputs to `blocks` and the others reuse them.
    """

    def __init__(self, library, name, blocks, is_stock):
        self.library = library
        self.expected = None
        self._is_stock = is_stock
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.called = set()
        self.callbacks = []
        self._blocks = blocks
        self._inputs = []
        self._context = library.init(InitParams(1 << 18, None, True))

    def __getattr__(self, name):
        self.called.add(name)
        function = getattr(self.library, name)
        context = [self._context] if "ggml_context" in FUNCTIONS[name][1][0] else []
        return lambda *arguments: function(*context, *arguments)

    def tensor(self, values, kind="f32"):
        """An input with these values; the array's last axis is ggml's first."""
        values = np.ascontiguousarray(values)
        tensor = self.new_tensor_4d(TYPES[kind], *padded(values.shape[::-1]))
        self.set_name(tensor, f"in{len(self._inputs)}".encode())
        self._inputs.append((tensor, self._encode(values, kind)))
        return tensor

    def random(self, shape, kind="f32", layout="dense", low=-1.0, high=1.0):
        """Uniform values, stored in one of these ways:

        dense       as a new tensor is
        spaced      inside a larger tensor, with gaps after each row and matrix
        permuted    with axes 1 and 2 exchanged
        transposed  with axes 0 and 1 exchanged
        channels    with axis 2 innermost
        """
        shape = padded(shape)

        def dense(stored):
            return self.tensor(self.rng.uniform(low, high, stored[::-1]), kind)

        if layout == "dense":
            return dense(shape)
        if layout == "spaced":
            block = self.library.blck_size(TYPES[kind])
            parent = dense([shape[0] + 3 * block, shape[1] + 2, shape[2] + 1, shape[3]])
            strides = parent.contents.nb
            return self.view_4d(parent, *shape, *strides[1:], strides[0] + strides[1])
        axes = {"permuted": (0, 2, 1, 3), "transposed": (1, 0, 2, 3), "channels": (2, 0, 1, 3)}[layout]
        return self.permute(dense([shape[axis] for axis in axes]), *axes)

    def unusual(self, shape, kind="f32", layout="dense", plain_kind="f32", **bounds):
        """`random`, in a type or layout that stock's op aborts on. So stock gets a dense copy of `plain_kind`."""
        tensor = self.random(shape, kind, layout, **bounds)
        return self.cast(self.cont(tensor), TYPES[plain_kind]) if self._is_stock else tensor

    def extreme(self, shape, distribution):
        """Floats of one of the EXTREMES: an input, and its values as doubles."""
        mean, deviation = EXTREMES[distribution]
        values = (mean + deviation * self.rng.uniform(-1, 1, shape[::-1])).astype("f4")
        return self.tensor(values), values.astype("f8")

    def indices(self, shape, limit, kind="i32", distinct=False):
        """Integers below `limit`; if `distinct`, none occurs twice in a row."""
        if not distinct:
            return self.tensor(self.rng.integers(limit, size=shape[::-1]), kind)
        return self.tensor(self.rng.random([*shape[:0:-1], limit]).argsort()[..., : shape[0]], kind)

    def _encode(self, values, kind):
        if kind == "bf16":
            return (values.astype("f4").view("u4") >> 16).astype("u2").tobytes()
        if kind in DTYPES:
            return values.astype(DTYPES[kind]).tobytes()
        key = len(self._inputs)
        if key not in self._blocks:
            floats = values.astype("f4").reshape(-1, values.shape[-1])
            importance = np.ones(floats.shape[1], "f4")
            blocks = ctypes.create_string_buffer(self.library.row_size(TYPES[kind], floats.size))
            self.library.quantize_chunk(
                TYPES[kind], floats.ctypes.data, blocks, 0, *floats.shape, importance.ctypes.data
            )
            self._blocks[key] = blocks.raw
        return self._blocks[key]

    def run(self, result, backend):
        """Computes `result`, and frees the graph. Returns a description of each node, and the result's values."""
        library = self.library
        graph = self.new_graph()
        self.build_forward_expand(graph, result)
        buffer = self.backend_alloc_ctx_tensors(backend)
        # Anything that an op should write and does not then shows as a small positive number.
        library.backend_buffer_clear(buffer, 0x3C)
        for tensor, data in self._inputs:
            if data:
                library.backend_tensor_set(tensor, data, 0, len(data))
        status = library.backend_graph_compute(backend, graph)

        nodes = [self._describe(library.graph_node(graph, i)) for i in range(library.graph_n_nodes(graph))]
        # Where the result is a view, the bytes around it matter too.
        values = [self._values(tensor) for tensor in (result, result.contents.view_src) if tensor]
        library.backend_buffer_free(buffer)
        library.free(self._context)
        return {"status": status, "nodes": nodes, "values": values, "expected": self.expected}

    def _describe(self, pointer):
        node = pointer.contents
        op = self.library.op_name(node.op).decode()
        return {
            "op": op,
            "description": self.library.op_desc(pointer),
            "name": node.name,
            "type": node.type,
            "shape": node.ne[:],
            "strides": node.nb[:],
            # A custom op's parameters are addresses.
            "parameters": None if "CUSTOM" in op else node.op_params[:],
            "sources": [source.contents.name if source else None for source in node.src],
            "view": (node.view_src.contents.name, node.view_offs) if node.view_src else None,
        }

    def _values(self, pointer):
        tensor = pointer.contents
        kind = TYPE_NAMES[tensor.type]
        if kind in DTYPES:
            values = elements(pointer).copy()
            return (values.astype("u4") << 16).view("f4") if kind == "bf16" else values
        values = np.empty(tensor.ne[::-1], "f4")
        decode = self.library.get_type_traits(tensor.type).contents.to_float
        for index in np.ndindex(values.shape[:3]):
            offset = sum(place * stride for place, stride in zip(index, tensor.nb[:0:-1], strict=True))
            decode(tensor.data + offset, values[index].ctypes.data, tensor.ne[0])
        return values


def elements(pointer):
    """An unquantised tensor's own memory, as an array whose last axis is ggml's first."""
    tensor = pointer.contents
    dtype = np.dtype(DTYPES[TYPE_NAMES[tensor.type]])
    if 0 in tensor.ne:
        return np.empty(tensor.ne[::-1], dtype)
    size = dtype.itemsize + sum((length - 1) * stride for length, stride in zip(tensor.ne, tensor.nb, strict=True))
    return np.ndarray(tensor.ne[::-1], dtype, (ctypes.c_char * size).from_address(tensor.data), 0, tensor.nb[::-1])
