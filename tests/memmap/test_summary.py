"""Reading and analysis, seen through the summary."""

import csv
import re

import pytest

from memmap.allocations import (
    AWKWARD_NAMES,
    CACHE,
    HEADER,
    MIB,
    NIL,
    WEIGHTS,
    Allocations,
    scattered,
    small,
    with_names,
)


@pytest.fixture
def summary(tenon):
    """From a file's contents to its summary, with single spaces."""

    def summarise(contents, encoding="utf-8"):
        text = tenon("map", "-", input=contents.encode(encoding, "surrogateescape"))
        return re.sub(" +", " ", text)

    return summarise


def test_gives_each_buffer_and_what_is_alive_at_its_peak(summary):
    assert summary(small().text()).split("\n\n") == [
        "stdin: 17 MiB in 3 buffers; 15 tensors, 7 nodes. Fused away: 1 tensor of 64 MiB in all.",
        "CPU compute: 8 MiB\n"
        " Peak of 7 MiB alive at node 4 (wide-0), with 1 MiB (12.5%) in 1 gap.\n"
        " 4 MiB q-0 MUL_MAT f32 1048576x1x1x1 nodes 0 to 5\n"
        " 2 MiB wide-0 MUL_MAT f32 524288x1x1x1 node 4\n"
        " 1 MiB scratch of wide-0 MUL_MAT node 4",
        "CPU KV cache: 2 MiB\n"
        " 2 tensors: 2 layers of 1 MiB.\n"
        " 1 MiB cache_k_l0 f32 262144x1x1x1\n"
        " 1 MiB cache_k_l1 f32 262144x1x1x1",
        "CPU weights: 7 MiB\n"
        " 5 tensors: 2 layers of 2 MiB, and 3 MiB outside the layers.\n"
        " 3 MiB token_embd.weight f32 786432x1x1x1\n"
        " 1.5 MiB blk.0.ffn_up.weight f32 393216x1x1x1\n"
        " 1.5 MiB blk.1.ffn_up.weight f32 393216x1x1x1\n"
        " and 2 more\n",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_peak_and_gaps_equal_a_count_of_single_bytes(summary, seed):
    plan = scattered(200, seed)
    alive = [set() for _ in range(210)]
    for row in plan.rows:
        for step in range(row["first_use"], row["last_use"] + 1):
            alive[step].update(range(row["offset"], row["offset"] + row["size"]))
    peak = max(alive, key=len)
    free = set(range(max(row["offset"] + row["size"] for row in plan.rows))) - peak
    gaps = sum(byte - 1 not in free for byte in free)
    pattern = r"Peak of (\d+) B alive at node (\d+) .* with (\d+) B .* in (\d+) gap"
    found = re.search(pattern, summary(plan.text())).groups()
    assert [int(number) for number in found] == [len(peak), alive.index(peak), len(free), gaps]


@pytest.mark.parametrize(("storage", "buffer"), [("fused", NIL), ("client", CACHE)])
def test_scratch_lies_in_the_compute_buffer_wherever_its_node_does(summary, storage, buffer):
    plan = Allocations()
    plan.add("x", "NONE", 0, 100, (0, 0), "input")
    plan.add("y", "MUL_MAT", 0, 900, storage=storage, buffer=buffer, scratch_offset=100, scratch_size=50)
    assert "CPU compute: 150 B\n Peak of 150 B alive at node 0 (y), with no gaps." in summary(plan.text())


def test_tied_weights_count_once_and_stacks_of_layers_apart(summary):
    plan = Allocations()
    places = {"token_embd": 0, "output": 0, "enc.blk.0.attn_q": 1, "dec.blk.0.attn_q": 2, "dec.blk.1.attn_q": 5}
    for name, place in places.items():
        plan.add(f"{name}.weight", "NONE", place * MIB, MIB, (0, 0), "client", WEIGHTS)
    expected = (
        "CPU weights: 4 MiB\n"
        " 5 tensors: 3 layers of 1 MiB, and 1 MiB outside the layers. With gaps, the buffer spans 6 MiB."
    )
    assert expected in summary(plan.text())
    assert expected in summary(plan.unquoted_eight_columns())


def test_eight_columns_live_until_they_are_overwritten(summary):
    plan = small()
    plan.rows[8]["tensor_name"] = '"q" 0,0x1, (permuted)'
    text = summary(plan.unquoted_eight_columns())
    assert "Lifetimes are inferred" in text
    assert (
        "CPU compute: 7 MiB\n Peak of 7 MiB alive at row 12 (wide-0), with no gaps.\n"
        ' 4 MiB "q" 0,0x1, (permuted) rows 8 to 12\n 2 MiB wide-0 rows 12 to 14\n 1 MiB tokens rows 7 to 13\n'
    ) in text
    assert "CPU KV cache: 2 MiB\n 2 tensors: 2 layers of 1 MiB." in text
    assert "CPU weights: 7 MiB\n 5 tensors: 2 layers of 2 MiB" in text

    # A spreadsheet splits such a name, and pads the other rows to match.
    rows = [line.split(",") for line in plan.unquoted_eight_columns().splitlines()]
    assert summary("".join(",".join(row + [""] * (10 - len(row))) + "\n" for row in rows)) == text
    assert summary(plan.unquoted_eight_columns().replace(NIL, "0x0")) == text


def test_names_cannot_upset_a_terminal(summary):
    text = summary(with_names(AWKWARD_NAMES).text())
    assert re.findall(r"^ 1 MiB (.*) ADD", text, re.MULTILINE) == list(AWKWARD_NAMES.values())


SAVED_AGAIN = {
    "mark and CRLF": lambda plan: "\ufeff" + plan.text(lineterminator="\r\n"),
    "CR": lambda plan: plan.text(lineterminator="\r"),
    "semicolons": lambda plan: "sep=;\n" + plan.text(delimiter=";"),
    "spaces": lambda plan: plan.text().replace(",", ", "),
    "all quoted": lambda plan: plan.text(quoting=csv.QUOTE_ALL).rstrip(),
    "title and blank rows": lambda plan: "My plan,,\n\n" + plan.text().replace("\n", ",,\n,,,\n\n"),
    "columns reversed": lambda plan: plan.text(HEADER[::-1]),
    "headings retyped": lambda plan: plan.text().replace("tensor_name", " Tensor Name "),
    "commas": lambda plan: plan.text(cell="{:,}".format),
    "dots": lambda plan: plan.text(cell=lambda n: f"{n:,}".replace(",", ".") + ",00", delimiter=";"),
    "narrow spaces": lambda plan: plan.text(cell=lambda n: f"{n:,}".replace(",", "\u202f")),
    "two decimals": lambda plan: plan.text(cell="{:.2f}".format),
    "exponents": lambda plan: plan.text(cell="{:.8E}".format),
}


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_reads_a_file_that_a_spreadsheet_saved(summary, form):
    assert summary(SAVED_AGAIN[form](small())) == summary(small().text())


def test_reads_utf16_with_tabs(summary):
    assert summary(small().text(delimiter="\t"), "utf-16") == summary(small().text())


def test_three_zeros_are_thousands(summary):
    plan = with_names(["x"])
    plan.rows[0]["size"] = "512.000"
    assert "CPU compute: 500 KiB" in summary(plan.text())


def test_says_what_a_spreadsheet_has_lost(summary):
    plan = small()
    plan.rows[11]["size"] = "1.05E+08"
    assert re.search("Fused away: 1 tensor of 100 MiB in all.\nA spreadsheet has rounded", summary(plan.text()))
    plan.rows.sort(key=lambda row: row["tensor_name"])
    assert "The rows are out of order" in summary(plan.text())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("size", "-5", "size is '-5', but should be a whole number"),
        ("size", "1.5", "size is '1.5', but should be a whole number"),
        ("size", "4096.000", "size is '4096.000', but should be a whole number"),
        ("size", "1,2345", "size is '1,2345', but should be a whole number"),
        ("offset", str(2**63), f"offset is '{2**63}', but should be a whole number"),
        ("offset", "####", "offset is '####', but should be a whole number"),
        ("tensor_id", "Total", "tensor_id is 'Total', but should be a pointer"),
        ("first_use", 6, "last_use is '5', but should be at least first_use"),
        ("storage", "", "storage is missing, but should be client, input,"),
    ],
)
def test_names_the_line_and_cell_that_it_cannot_read(tenon, tmp_path, column, value, message):
    plan = small()
    plan.rows[8][column] = value
    assert f"bad.csv, line 10: {message}" in tenon.refuses("map", plan.save(tmp_path / "bad.csv"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n1,2,3\n", "is not a table of allocations"),
        ("PK\3\4", "save it as CSV"),
        (",".join(HEADER[:7]), "has no column 'size'"),
        (",".join([*HEADER, "size"]), "has two columns named 'size'"),
    ],
)
def test_refuses_other_files(tenon, tmp_path, contents, message):
    (tmp_path / "other.csv").write_text(contents)
    assert message in tenon.refuses("map", tmp_path / "other.csv")


def test_a_real_run_adds_up_to_what_the_command_allocated(tenon, tiny_gguf, tmp_path):
    run = tenon.attempt("run", "-m", tiny_gguf, "-p", "Hello", "-n", 1, "--map", tmp_path / "maps")
    allocated = re.search(r"KV cache ([\d,]+); compute ([\d,]+)", run.stderr.decode()).groups()
    text = tenon("map", tmp_path / "maps" / "allocs0.csv")
    for role, size in zip(("KV cache", "compute"), allocated, strict=True):
        shown, unit = re.search(rf"{role}: ([\d.]+) (.)iB", text).groups()
        assert float(shown) * {"K": 1024, "M": MIB}[unit] == pytest.approx(int(size.replace(",", "")), rel=0.01)
    assert text.count(": 3 layers of ") == 2
