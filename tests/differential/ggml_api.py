"""ggml's C API through ctypes, with the signatures and constants read from our headers."""

import ctypes
import re
from ctypes import POINTER, c_bool, c_char, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

from paths import ROOT, soname


class Tensor(ctypes.Structure):
    pass


Tensor._fields_ = [
    ("type", c_int),
    ("buffer", c_void_p),
    ("ne", c_int64 * 4),
    ("nb", c_size_t * 4),
    ("op", c_int),
    ("op_params", c_int32 * 16),
    ("flags", c_int32),
    ("src", POINTER(Tensor) * 10),
    ("view_src", POINTER(Tensor)),
    ("view_offs", c_size_t),
    ("data", c_void_p),
    ("name", c_char * 64),
]


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


class TypeTraits(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("sizes", c_int64 * 3),
        ("is_quantized", c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64)),
    ]


C_TYPES = {
    "void": None,
    "bool": c_bool,
    "float": c_float,
    "int": c_int,
    "int32_t": c_int32,
    "uint8_t": ctypes.c_uint8,
    "uint32_t": c_uint32,
    "int64_t": c_int64,
    "size_t": c_size_t,
    "char*": c_char_p,
    "ggml_tensor*": POINTER(Tensor),
    "ggml_init_params": InitParams,
    "ggml_type_traits*": POINTER(TypeTraits),
}


def c_type(declaration):
    """The ctypes type of a result or a named parameter. Other pointers, arrays and handles are plain addresses."""
    words = [word for word in declaration.split() if word not in ("const", "struct")]
    if words[0] == "enum":
        return c_int
    return c_void_p if "[" in declaration else C_TYPES.get(words[0], c_void_p)


HEADERS = re.sub(
    r"//.*",
    "",
    "".join(
        (ROOT / "include" / f"{name}.h").read_text() for name in ("ggml", "ggml-alloc", "ggml-backend", "ggml-cpu")
    ),
)

# From a name without its prefix to its result and parameters.
FUNCTIONS = {
    name: (result, [] if parameters == "void" else [each.strip() for each in parameters.split(",")])
    for result, name, parameters in re.findall(r"GGML_\w*API\s+([\w\s*]+?)\s*\bggml_(\w+)\(([^()]*)\)", HEADERS)
}


def enum(name, headers=HEADERS):
    """The values of `enum ggml_NAME`, by their full names."""
    values = {}
    value = -1
    body = re.search(rf"enum ggml_{name} {{(.*?)}}", headers, re.S)[1]
    for member, given in re.findall(r"(GGML_\w+)(?: = (\d+))?", body):
        value = int(given) if given else value + 1
        if not member.endswith("_COUNT"):
            values[member] = value
    return values


TYPES = {member.removeprefix("GGML_TYPE_").lower(): value for member, value in enum("type").items()}


class Library:
    """One implementation of the API: `library.foo` is its ggml_foo."""

    def __init__(self, folder, release):
        self.release = release
        self._handle = ctypes.CDLL(str(Path(folder) / soname("ggml-cpu", release)))

    def has(self, name):
        return hasattr(self._handle, f"ggml_{name}")

    def __getattr__(self, name):
        result, parameters = FUNCTIONS[name]
        function = getattr(self._handle, f"ggml_{name}")
        function.restype = c_type(result)
        function.argtypes = [c_type(parameter) for parameter in parameters]
        setattr(self, name, function)
        return function


def mapped_libraries():
    """Every ggml library in this process."""
    return sorted(set(re.findall(r"/\S*/libggml[^/\s]*$", Path("/proc/self/maps").read_text(), re.M)))
