"""Our headers and libraries against those of stock ggml 0.12.0. The C compiler does the reading."""

import re
from pathlib import Path

import pytest

from native import build_client, cc, output_of, symbols
from paths import LIB, LLAMA, ROOT, WHISPER

STOCK = LLAMA / "include"
OURS = ROOT / "include"
HEADERS = ["ggml.h", "ggml-alloc.h", "ggml-backend.h", "ggml-cpu.h", "ggml-opt.h", "gguf.h"]
INCLUDES = "".join(f'#include "{name}"\n' for name in HEADERS)
LIBRARIES = ["libggml.so.0", "libggml-base.so.0", "libggml-cpu.so.0"]


def declarations(include):
    """The preprocessed text of the headers themselves, without the system's."""
    parts = re.split(r'^# \d+ "([^"]*)".*$', cc("-E", f"-I{include}", "-xc", "-", input=INCLUDES), flags=re.M)
    text = "".join(body for name, body in zip(parts[1::2], parts[2::2], strict=True) if Path(name).parent == include)
    return " ".join(re.sub(r"__attribute__ ?\(\(.*?\)\)\)", "", text).split())


def functions(include):
    return {name: text for text, name in re.findall(r"\bextern ([^;(]*?(\w+) ?\([^;]*);", declarations(include))}


def macros(include):
    text = cc("-E", "-dM", f"-I{include}", "-xc", "-", input=INCLUDES)
    found = re.findall(r"^#define (GG\w+)(\([^)]*\))? ?(.*)", text, flags=re.M)
    return {name: (parameters.count(",") + bool(parameters), body) for name, parameters, body in found}


def run_with(include, source, folder):
    cc(f"-I{include}", "-xc", "-", "-o", folder / "facts", input=INCLUDES + source)
    return output_of(folder / "facts").splitlines()


def fields(body):
    """Paths to a struct's fields, such as "adamw.alpha"."""
    for inner, name in re.findall(r" ?(?:struct \{([^}]*)\}|[^;]*?) ?(\w+)(?:\[[^;]*\])? ?;", body):
        yield name
        yield from (f"{name}.{field}" for field in fields(inner))


def test_sizes_offsets_enums_and_constants_are_stocks(tmp_path):
    text = declarations(STOCK)
    facts = ["sizeof(ggml_fp16_t)", "sizeof(ggml_bf16_t)", "sizeof(ggml_guid)", "GGML_PAD(33, 16)", "GGML_TENSOR_SIZE"]
    for name, body in re.findall(r"(struct \w+) \{((?:[^{}]|\{[^}]*\})*)\}", text):
        facts += [f"sizeof({name})", f"_Alignof({name})"]
        for field in fields(body):
            facts += [f"offsetof({name}, {field})", f"sizeof((({name}*)0)->{field})"]
    for name, body in re.findall(r"(enum \w+) \{([^}]*)\}", text):
        facts += [f"sizeof({name})", *re.findall(r"\bGG\w+", body)]
    constants = {name: body for name, (parameters, body) in macros(STOCK).items() if not parameters}
    facts += [name for name, body in constants.items() if re.match(r"\(?-?\d", body)]
    assert {"offsetof(struct ggml_tensor, view_offs)", "offsetof(struct ggml_cplan, use_ref)"} <= set(facts)
    assert {"GGML_OP_GLU", "GGML_ROPE_TYPE_IMROPE", "GGML_N_TASKS_MAX", "GGUF_TYPE_ARRAY"} <= set(facts)

    lines = [f'printf("{fact} %lld\\n", (long long)({fact}));' for fact in facts]
    lines += [f"puts({name});" for name, body in constants.items() if body.startswith('"')]
    source = "int main(void) {\n" + "\n".join(lines) + "\n}"
    assert run_with(OURS, source, tmp_path) == run_with(STOCK, source, tmp_path)


def test_every_macro_exists_and_takes_as_many_arguments():
    ours = {name: parameters for name, (parameters, _) in macros(OURS).items()}
    assert {name: parameters for name, (parameters, _) in macros(STOCK).items()}.items() <= ours.items()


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
    assert run_with(OURS, source, tmp_path) == run_with(STOCK, source, tmp_path)


def test_signatures_and_typedefs_are_stocks():
    """C accepts a second declaration only if it agrees with the first."""
    stock = functions(STOCK)
    assert len(stock) > 600
    assert functions(OURS).keys() == stock.keys() | {"ggml_gallocr_export_allocs", "ggml_backend_sched_get_graph_copy"}
    typedefs = re.findall(r"\btypedef [^;{]*;", declarations(STOCK))
    source = INCLUDES + "\n".join(typedefs) + "".join(f"\n{text};" for text in stock.values())
    cc("-fsyntax-only", "-std=c11", "-pedantic", "-Wall", "-Werror", f"-I{OURS}", "-xc", "-", input=source)


def test_llamas_headers_and_the_owning_pointers_compile_with_ours(tmp_path):
    for name in ["llama.h", "llama-cpp.h"]:
        (tmp_path / name).write_bytes((STOCK / name).read_bytes())
    names = set(re.findall(r"\bgg\w+_(?:ptr|deleter)\b", (STOCK / "ggml-cpp.h").read_text()))
    source = '#include "llama-cpp.h"\n#include "ggml-cpp.h"\n' + "".join(f"{name} a_{name};" for name in names)
    assert len(names) == 14
    cc("-fsyntax-only", "-std=c++11", f"-I{tmp_path}", f"-I{OURS}", "-xc++", "-", input=source)


def exported_from(folder):
    return set().union(*(symbols(folder / name, "defined") for name in LIBRARIES))


def test_every_declared_function_is_exported():
    assert functions(OURS).keys() - exported_from(LIB) == set()


@pytest.mark.parametrize("package", [LLAMA, WHISPER], ids=["llama", "whisper"])
def test_every_symbol_that_a_package_imports_is_exported(package):
    files = [*package.glob(f"bin/{package.name}-*"), *package.glob(f"lib/lib{package.name}*.so")]
    files += package.glob("lib/libmtmd.so")
    imported = set().union(*(symbols(path, "undefined") for path in files))
    # Stock's libraries also export instances of C++ templates, which the C++ runtime has too.
    needed = {name for name in imported & exported_from(package / "lib") if "gg" in name or not name.startswith("_Z")}
    assert len(needed) > 200
    assert needed - exported_from(LIB) == set()


def test_tensors_pools_and_graphs_answer_as_stock_does(tmp_path):
    source = Path(__file__).with_name("report.c")
    stock = output_of(build_client(source, tmp_path / "stock", STOCK, LLAMA / "lib", "ggml-base")).splitlines()
    ours = output_of(build_client(source, tmp_path / "ours", OURS, LIB, "ggml-base")).splitlines()
    assert len(stock) > 7000
    for our_line, stock_line in zip(ours, stock, strict=True):
        if stock_line.startswith("graph overhead"):
            assert int(our_line.split()[-1]) <= int(stock_line.split()[-1])
        else:
            assert our_line == stock_line
