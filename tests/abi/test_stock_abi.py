"""Our headers and libraries against those of stock ggml 0.12.0. test_follow_ggml.py does the like for 1.0."""

import re
from pathlib import Path

import pytest

from ggml_headers import Headers
from native import build_client, cc, output_of, symbols
from paths import LIB, LLAMA, ROOT, STOCK_INCLUDE, STOCK_LIB, WHISPER, soname

STOCK = Headers(STOCK_INCLUDE["0.12"])
NEWEST = Headers(STOCK_INCLUDE["1.0"])
OURS = Headers(ROOT / "include")
LIBRARIES = ["ggml", "ggml-base", "ggml-cpu"]


def test_sizes_offsets_enums_and_constants_are_stocks():
    assert {"offsetof(struct ggml_tensor, view_offs)", "offsetof(struct ggml_cplan, use_ref)"} <= STOCK.layouts.keys()
    assert {"GGML_OP_GLU", "GGML_ROPE_TYPE_IMROPE", "GGML_N_TASKS_MAX", "GGUF_TYPE_ARRAY"} <= STOCK.constants.keys()
    # The capabilities' new last byte was padding in the device's properties.
    grown = {"GGML_OP_COUNT", "GGML_TYPE_COUNT", "GGML_GLU_OP_COUNT", "sizeof(struct ggml_backend_dev_caps)"}
    grown.add("sizeof(((struct ggml_backend_dev_props*)0)->caps)")
    ours = OURS.layouts | OURS.constants
    assert {fact for fact, value in (STOCK.layouts | STOCK.constants).items() if ours[fact] != value} == grown

    computed = ["GGML_PAD(33, 16)", "GGML_TENSOR_SIZE"]
    assert OURS.values(computed) == STOCK.values(computed)
    assert {
        name: macro for name, macro in STOCK.macros.items() if macro[1].startswith('"')
    }.items() <= OURS.macros.items()


def test_every_macro_exists_and_takes_as_many_arguments():
    ours = {name: parameters for name, (parameters, _) in OURS.macros.items()}
    assert {name: parameters for name, (parameters, _) in STOCK.macros.items()}.items() <= ours.items()


def test_the_kernel_shorthands_declare_the_same_locals(tmp_path):
    tensors = "".join(
        f"struct ggml_tensor* {name} = &(struct ggml_tensor){{.ne = {{{i}1, {i}2, {i}3, {i}4}}, .nb = {{{i}5, {i}6}}}};"
        for i, name in enumerate(["src0", "src1", "src2", "dst"], 1)
    )
    source = f"""int main(void) {{ {tensors}
        {{ GGML_TENSOR_UNARY_OP_LOCALS printf("%ld %zu %ld %zu\\n", ne03, nb01, ne2, nb0); }}
        {{ GGML_TENSOR_BINARY_OP_LOCALS printf("%ld %zu %ld\\n", ne12, nb11, ne3); }}
        {{ GGML_TENSOR_BINARY_OP_LOCALS01 printf("%ld %zu\\n", ne01, nb10); }}
        {{ src1 = NULL; GGML_TENSOR_TERNARY_OP_LOCALS printf("%ld %ld %zu\\n", ne10, ne21, nb21); }}
    }}"""
    assert OURS.run(source) == STOCK.run(source)


def test_signatures_and_typedefs_are_stocks():
    assert len(STOCK.functions) > 600
    own = {"ggml_gallocr_export_allocs", "ggml_backend_sched_get_graph_copy", "tenon_use_max_name"}
    assert OURS.functions.keys() == STOCK.functions.keys() | NEWEST.functions.keys() | own
    assert OURS.conflicts([*STOCK.typedefs, *STOCK.functions.values()]) == []
    OURS.output("", "-fsyntax-only", "-std=c11", "-pedantic", "-Wall", "-Werror")


def test_llamas_headers_and_the_owning_pointers_compile_with_ours(tmp_path):
    for name in ["llama.h", "llama-cpp.h"]:
        (tmp_path / name).write_bytes((STOCK.folder / name).read_bytes())
    names = set(re.findall(r"\bgg\w+_(?:ptr|deleter)\b", (STOCK.folder / "ggml-cpp.h").read_text()))
    source = '#include "llama-cpp.h"\n#include "ggml-cpp.h"\n' + "".join(f"{name} a_{name};" for name in names)
    assert len(names) == 14
    cc("-fsyntax-only", "-std=c++11", f"-I{tmp_path}", f"-I{OURS.folder}", "-xc++", "-", input=source)


def exported_from(folder, release):
    return set().union(*(symbols(folder / soname(name, release), "defined") for name in LIBRARIES))


@pytest.mark.parametrize("release", STOCK_LIB)
def test_every_declared_function_is_exported(release):
    assert OURS.functions.keys() - exported_from(LIB, release) == set()


@pytest.mark.parametrize(
    ("package", "release"),
    [(LLAMA, "0.12"), (WHISPER, "0.9"), (STOCK_LIB["1.0"].parent, "1.0")],
    ids=lambda p: Path(p).name,
)
def test_every_symbol_that_a_package_imports_is_exported(package, release):
    patterns = [f"bin/{package.name}-*", "lib/libllama*.so", "lib/libwhisper*.so", "lib/libmtmd.so"]
    imported = set().union(*(symbols(path, "undefined") for pattern in patterns for path in package.glob(pattern)))
    # Stock's libraries also export instances of C++ templates, which the C++ runtime has too.
    from_ggml = imported & exported_from(package / "lib", release)
    needed = {name for name in from_ggml if not re.match(r"_Z[A-Z]", name)}
    assert len(needed) > 200
    assert needed - exported_from(LIB, release) == set()


def test_tensors_pools_and_graphs_answer_as_stock_does(tmp_path):
    source = Path(__file__).with_name("report.c")
    stock = output_of(build_client(source, tmp_path / "stock", STOCK.folder, LLAMA / "lib", "ggml-base")).splitlines()
    ours = output_of(build_client(source, tmp_path / "ours", OURS.folder, LIB, "ggml-base")).splitlines()
    assert len(stock) > 7000
    for our_line, stock_line in zip(ours, stock, strict=True):
        if stock_line.startswith("graph overhead"):
            assert int(our_line.split()[-1]) <= int(stock_line.split()[-1])
        else:
            assert our_line == stock_line
