"""`make follow-ggml`, on the headers of ggml 1.0 and on a made-up release after it."""

import shutil
import subprocess
import sys

from paths import LIB, ROOT, STOCK_INCLUDE


def follow(tree):
    command = [sys.executable, ROOT / "scripts/follow_ggml.py", LIB / "libggml-base.so.1", tree]
    return subprocess.run(command, capture_output=True, text=True)


def findings(tree):
    done = follow(tree)
    assert done.returncode == 0, done.stderr
    return [line.strip() for line in done.stdout.splitlines() if line.startswith("  ") and line != "  the same"]


def test_the_newest_release_differs_only_in_the_split_state_which_the_table_has():
    assert [line for line in findings(STOCK_INCLUDE["1.0"].parent) if "ggml_backend_meta_split_state" not in line] == []


def test_each_kind_of_change_is_listed(tmp_path):
    header = shutil.copytree(STOCK_INCLUDE["1.0"], tmp_path / "ggml/include") / "ggml.h"
    text = header.read_text()
    for old, new in {
        "GGML_OP_SQRT,": "GGML_OP_CUBE, GGML_OP_SQRT,",
        "GGML_OP_LOG,": "",
        "GGML_TYPE_COUNT ": "GGML_TYPE_Q7 = 44, GGML_TYPE_LAST ",
        "ggml_time_init(void);": "ggml_time_init(int clock); GGML_API int ggml_novelty(void);",
        "int32_t flags;": "int64_t flags;",
        "#define GGML_MAX_SRC ": "#define GGML_MAX_SRC 2 + ",
    }.items():
        assert old in text
        text = text.replace(old, new, 1)
    header.write_text(text)
    (tmp_path / "ggml/src").mkdir()
    (tmp_path / "ggml/src/ggml-common.h").write_text(
        "typedef struct { char a[20]; } block_q4_0;\ntypedef struct { char a[34]; } block_q8_0;"
    )

    found = findings(tmp_path)
    assert {
        "new: GGML_OP_CUBE, after GGML_OP_SQR",
        "dropped: GGML_OP_LOG",
        "new: GGML_TYPE_Q7 = 44",
        "changed: sizeof(block_q4_0) = 20, from 18",
        "new: int ggml_novelty(void)",
        "changed: void ggml_time_init(int clock)",
        "changed: sizeof(((struct ggml_tensor*)0)->flags) = 8, from 4",
        "changed: GGML_MAX_SRC = 12, from 10",
    } <= set(found)
    assert not any("q8_0" in line for line in found)


def test_a_folder_without_ggml_is_refused(tmp_path):
    done = follow(tmp_path)
    assert done.returncode != 0
    assert "has no include/ggml.h" in done.stderr
