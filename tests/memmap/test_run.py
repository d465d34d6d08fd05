"""The map of a whole run."""

import json
import re
import shutil

import pytest

from paths import LLAMA

MIB = 1 << 20


@pytest.fixture(scope="module")
def one_token(module_tenon, real_model_gguf):
    """llama.cpp with a context of 8,192, of which it uses a few tokens."""
    folder = module_tenon.folder / "maps"
    program = [LLAMA / "bin/llama-completion", "-m", real_model_gguf("q8_0"), "-c", 8192, "-no-cnv", "--no-warmup"]
    module_tenon("exec", "--map", folder, *program, "-p", "The capital of France is", "-n", 4)
    return folder


def buffers_in(folder):
    return {buffer["holds"]: buffer for buffer in json.loads((folder / "run0.json").read_text())["buffers"]}


def test_a_few_tokens_commit_little_of_a_long_cache(one_token, real_model_gguf):
    buffers = buffers_in(one_token)
    assert buffers["caches"]["reserved"] == 180 * MIB
    assert 0 < buffers["caches"]["resident"] < 6 * MIB
    assert buffers["compute"]["resident"] < buffers["compute"]["reserved"] / 4
    assert buffers["weights"]["resident"] == pytest.approx(real_model_gguf("q8_0").stat().st_size, rel=0.02)


def test_the_record_has_the_plans_bytes_and_the_cache_as_it_was_at_the_end(tenon, real_model_gguf):
    flags = ["-m", real_model_gguf("q8_0"), "-c", 4096, "--draft-max", 0]
    tenon("run", *flags, "-p", "Once", "-n", 200, "--ignore-eos", "--map", tenon.folder)
    planned, buffers = json.loads(tenon("plan", *flags, "--json"))["devices"][0], buffers_in(tenon.folder)
    assert (buffers["caches"]["reserved"], buffers["compute"]["reserved"]) == (planned["kv_cache"], planned["compute"])
    assert 200 <= buffers["caches"]["resident"] / (planned["kv_cache"] / 4096) <= 300
    assert sum(plan["runs"] for plan in json.loads((tenon.folder / "run0.json").read_text())["plans"]) == 200


def test_the_page_starts_on_what_ran(tenon, browser, one_token):
    summary = tenon("map", one_token)
    assert re.search(r"CPU +caches +[\d.]+ [KM]iB +180 MiB\n", summary) and "only reserved" not in summary

    browser.open(one_token / "map.html")
    assert [name.split(": ")[1] for name in browser.each("select", "e.value")] == ["ran once", "ran 3 times"]
    assert "allocs0.csv: only reserved" in browser.evaluate("document.querySelector('select').textContent")
    rows = [row.split("\t") for row in browser.each(".process tr")]
    assert [row[1] for row in rows] == ["Holds", "weights", "caches", "compute", "rest of the process", "total"]
    assert rows[2][3] == "180 MiB"
    assert browser.seen("Runtime.exceptionThrown") == []


def test_one_plan_that_ran_stands_alone_until_another_is_asked_for(tenon, browser, tiny_gguf):
    tenon("run", "-m", tiny_gguf, "-p", "a b", "-n", 0, "--map", tenon.folder)
    tenon("map", tenon.folder, "-o", tenon.folder / "page.html")
    browser.open(tenon.folder / "page.html")
    assert browser.each("select", "e.value") == ["allocs1.csv: ran once"]
    browser.click(browser.point("#compare"))
    assert browser.each("select", "e.value") == ["allocs1.csv: ran once", "allocs0.csv: only reserved"]


def test_a_folder_of_many_plans_and_no_record_says_so(tenon, one_token):
    assert "has no allocs0.csv" in tenon.refuses("map", tenon.folder)
    for number in range(14):
        shutil.copy(one_token / "allocs1.csv", tenon.folder / f"allocs{number}.csv")
    summary = tenon("map", tenon.folder)
    assert "no record of a run" in summary and "Of 14 plans" in summary
    (tenon.folder / "run0.json").write_text("[]")
    assert "run0.json is not a record of a run" in tenon.refuses("map", tenon.folder)
