"""`tenon pull`, `list` and `rm`, in a cache that the hub's own client shares."""

import json
import signal
import sys
from pathlib import Path

import pytest
from huggingface_hub import scan_cache_dir

from models.hub.fake_hub import NAME, FakeHub
from native import output_of


@pytest.fixture
def hub(tenon, tiny_folder):
    hub = FakeHub({path.name: path.read_bytes() for path in tiny_folder.iterdir()})
    tenon.environment |= {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tenon.folder / "hub")}
    yield hub
    hub.close()


@pytest.fixture
def gguf_hub(hub):
    hub.files = {"m-Q4_K_M.gguf": b"4" * 4000, "m-Q8_0.gguf": b"8" * 8000, "twin-Q2_K.gguf": b"8" * 8000}
    hub.files |= {f"m-F16-0000{part}-of-00002.gguf": b"%d" % part * 9000 for part in (1, 2)}
    return hub


def listed(tenon):
    return {item["name"]: (item["bytes"], item["has"]) for item in json.loads(tenon("list", "--json"))}


def bytes_on_disk(tenon):
    return sum(path.stat().st_size for path in tenon.folder.rglob("*") if path.is_file() and not path.is_symlink())


def test_a_pulled_model_is_listed_runs_without_the_hub_and_is_removed_whole(tenon, hub):
    assert b"empty" in tenon.attempt("list").stderr
    path = Path(tenon("pull", NAME).strip())
    assert listed(tenon) == {NAME: (bytes_on_disk(tenon), "safetensors, converted to q8_0")}
    assert f"\n{NAME} " in tenon("list")
    assert [repository.repo_id for repository in scan_cache_dir(tenon.folder / "hub").repos] == [NAME]

    hub.seen.clear()
    assert tenon.greedy(NAME, "The", 4) == tenon.greedy(path, "The", 4)
    assert hub.seen == []
    tenon("rm", NAME)
    assert (listed(tenon), bytes_on_disk(tenon)) == ({}, 0)
    assert "is not in the cache" in tenon.refuses("rm", NAME)


def test_pull_fetches_only_what_has_changed(tenon, hub):
    first = tenon("pull", "-hf", NAME)
    hub.commit = "2" * 40
    hub.files["config.json"] += b"\n"
    hub.seen.clear()
    assert tenon("pull", NAME) != first
    assert hub.downloaded() == ["config.json"]
    assert not Path(first.strip()).exists()


def test_each_quantisation_is_listed_and_removed_by_itself(tenon, gguf_hub):
    for tag in "q4_k_m", "Q8_0", "F16", "Q2_K":
        tenon("pull", f"{NAME}:{tag}")
    sizes = {name.removeprefix(NAME): size for name, (size, _) in listed(tenon).items()}
    assert sizes == {":F16": 18000, ":Q4_K_M": 4000, ":Q8_0": 8000, ":Q2_K": 8000}

    tenon("rm", f"{NAME}:f16", f"{NAME}:twin-Q2_K.gguf")
    assert set(listed(tenon)) == {f"{NAME}:Q4_K_M", f"{NAME}:Q8_0"}
    assert {
        file.size_on_disk
        for each in scan_cache_dir(tenon.folder / "hub").repos
        for revision in each.revisions
        for file in revision.files
    } == {4000, 8000}
    tenon("rm", f"{NAME}:Q4_K_M", f"{NAME}:Q8_0")
    assert (listed(tenon), bytes_on_disk(tenon)) == ({}, 0)


def test_what_the_hubs_client_downloaded_is_listed(tenon, gguf_hub):
    code = f"import huggingface_hub; huggingface_hub.hf_hub_download('{NAME}', 'm-Q8_0.gguf')"
    output_of(sys.executable, "-c", code, env=tenon.environment)
    assert listed(tenon) == {f"{NAME}:Q8_0": (8000, "GGUF")}


def test_an_interrupted_pull_is_shown_and_goes_on(tenon, hub):
    hub.faults["model.safetensors"] = ["stall"]
    with tenon.start("pull", NAME) as process:
        assert hub.stalled.wait(30)
        while not any(path.stat().st_size for path in tenon.folder.rglob("*.incomplete")):
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
    assert listed(tenon)[NAME][1] == "an unfinished download"
    tenon("pull", NAME)
    assert hub.downloads()[-1].range is not None
    assert listed(tenon)[NAME][1] == "safetensors, converted to q8_0"


@pytest.mark.parametrize("by_path", [True, False])
def test_of_a_folder_only_the_conversions_are_removed(tenon, hub, tiny_copy, by_path):
    before = sorted(tiny_copy.iterdir())
    tenon.greedy(tiny_copy, "The", 1)
    [name] = listed(tenon)
    tenon("rm", tiny_copy if by_path else name)
    assert (listed(tenon), sorted(tiny_copy.iterdir())) == ({}, before)
    for outside in tiny_copy, tiny_copy / "config.json", "..", "../..", "":
        assert "is not in the cache" in tenon.refuses("rm", outside)


def test_a_whisper_file_is_chosen_by_its_size(tenon, hub):
    hub.files = {"ggml-base.bin": b"b" * 20, "ggml-base.en.bin": b"e" * 30, "ggml-tiny.bin": b"t" * 10}
    assert tenon("pull", NAME).endswith("/ggml-base.bin\n")
    assert tenon("pull", f"{NAME}:base.en").endswith("/ggml-base.en.bin\n")
    assert "base, base.en, tiny" in tenon.refuses("pull", f"{NAME}:huge")
    tenon("rm", f"{NAME}:base")
    assert listed(tenon) == {f"{NAME}:base.en": (30, "whisper.cpp")}


@pytest.mark.parametrize("command", [["run", "-p", "a", "-m"], ["convert", "-o", "/dev/null"], ["chat"], ["pull"]])
def test_an_unknown_architecture_is_pointed_to_its_gguf_before_its_weights_are_fetched(tenon, hub, command):
    def advice():
        result = tenon.attempt(*command, NAME)
        assert result.returncode == 1
        return result.stderr.decode().splitlines()[-1]

    hub.files["config.json"] = json.dumps({"model_type": "gemma3"}).encode()
    assert f"base_model:quantized:{NAME} and run: tenon chat" in advice()
    hub.quantisations = ["other/model-GGUF"]
    assert advice().endswith(": tenon chat other/model-GGUF")
    hub.files["model-Q5_K_M.gguf"] = b"5"
    assert advice().endswith(f": tenon chat {NAME}:Q5_K_M")
    assert "model.safetensors" not in hub.downloaded()
