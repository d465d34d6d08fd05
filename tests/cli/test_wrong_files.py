"""What a failed download or a wrong click leaves is named for what it is, by every command."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import resource
import shutil
import struct
import subprocess
import tarfile
import wave
import zipfile

import numpy as np
import pytest

import gguf
from paths import LLAMA, TENON
from tiny_models import TEXT, edit_json, edit_tensors, rewrite_gguf, save_model, stock

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 269060552\n"
WEB_PAGE = b'<!doctype html>\n<html class="">\n\t<head>\n\t\t<meta charset="utf-8" />'
OF_WEIGHTS = {
    "run": ["run", "-p", "a", "-n", 1, "-m"],
    "bench": ["bench", "-m"],
    "convert": ["convert", "-o", os.devnull],
}
OF_MODELS = OF_WEIGHTS | {"plan": ["plan", "-m"]}
OF_FILES = OF_MODELS | {
    "inspect": ["inspect"],
    "verify": ["inspect", "--verify"],
    "tokenize": ["tokenize", "-p", "a", "-m"],
}


def refusal(tenon, model, commands=OF_FILES):
    """The message, which all the commands must agree on."""
    (message,) = {tenon.refuses(*words, model) for words in commands.values()}
    assert str(model.parent) in message
    return message


def saved(tenon, content, name="model.gguf"):
    (tenon.folder / name).write_bytes(content)
    return tenon.folder / name


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(name):
    def write(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr(name, "GGUF")

    return written(write)


def write_tar(stream):
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.gguf"))


def write_wave(stream):
    with wave.open(stream, "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))


OTHER_FILES = {
    "is empty": b"",
    "starts with zeros": bytes(100_000),
    "a web page": WEB_PAGE,
    "git lfs pull": LFS_POINTER,
    "a Xet pointer": b"# xet version 0\nfilesize = 5\nhash = '00'\n",
    "git annex get": b"/annex/objects/SHA256E-s5--00.gguf\n",
    "cp -rL": b"../../blobs/" + b"0" * 64,
    "'AccessDenied'": b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code><Message>Expired</Message></Error>',
    "Invalid username or password": b'{"error":"Invalid username or password."}',
    "'Entry not found'": b"Entry not found",
    "'Accès refus\\xe9'": "Accès refus".encode() + b"\xe9",
    "curl -L": b"Found. Redirecting to https://cdn.example/model.gguf",
    "with its headers": b"HTTP/2 200\r\ncontent-length: 5\r\n\r\nGGUF\3\0\0\0",
    "an Ollama manifest": b'{"schemaVersion":2,"layers":[]}',
    "a shortcut to a web address": b"[InternetShortcut]\r\nURL=https://example.org/\r\n",
    "a Windows shortcut": bytes.fromhex("4c0000000114020000000000c000000000000046"),
    "without the leading ._": bytes.fromhex("0005160700020000") + b"Mac OS X        ",
    "a zip archive": zipped("model.gguf"),
    "a tar archive": written(write_tar),
    "gzip": gzip.compress(b"GGUF", mtime=0),
    "xz": lzma.compress(b"GGUF"),
    "bzip2": bz2.compress(b"GGUF"),
    "zstd": bytes.fromhex("28b52ffd04582100004747554600000000"),
    "a Python pickle": pickle.dumps({"weight": [1.0]}),
    "a NumPy array": written(lambda stream: np.save(stream, np.ones(2))),
    "a WAV recording": written(write_wave),
    "an ONNX model": b"\x08\x07\x12\x07pytorch\x1a\x052.1.0",
    "old GGJT format": struct.pack("<II", 0x67676A74, 3),
    "old GGML format": struct.pack("<II", 0x67676D6C, 32000),
    "for whisper.cpp": struct.pack("<II", 0x67676D6C, 51865),
    "an importance matrix": struct.pack("<ii", 210, 19) + b"blk.0.attn_q.weight",
    "PowerShell": "GGUF\3\0\0\0".encode("utf-16"),
}


@pytest.mark.parametrize("expected", OTHER_FILES)
def test_another_kind_of_file(tenon, expected):
    assert expected in refusal(tenon, saved(tenon, OTHER_FILES[expected]))


def test_one_file_of_a_folder(tenon, tiny_folder):
    import torch

    assert "a safetensors file, not a GGUF file. Use the folder" in refusal(
        tenon, saved(tenon, (tiny_folder / "model.safetensors").read_bytes())
    )
    for name in ("config.json", "tokenizer.json"):
        assert "Use the folder that holds it" in refusal(tenon, tiny_folder / name)
    torch.save({"weight": torch.ones(2)}, tenon.folder / "pytorch_model.bin")
    assert "a PyTorch checkpoint" in refusal(tenon, tenon.folder / "pytorch_model.bin")


def test_a_file_cut_anywhere_gives_the_part_and_both_sizes(tenon, tiny_gguf):
    whole, reader = tiny_gguf.read_bytes(), gguf.GGUFReader(tiny_gguf)
    middle, last = reader.tensors[9], reader.tensors[-1]
    for size, part in [(20, "the header"), (3000, "the metadata"), (middle.field.offset + 12, "the tensor table")]:
        message = refusal(tenon, saved(tenon, whole[:size]))
        assert f"ends inside {part}" in message
        assert f"{size:,} of at least" in message
    for size, tensor in [(middle.data_offset + 5, middle), (len(whole) - 1, last)]:
        model = saved(tenon, whole[:size])
        expected = f"ends inside tensor '{tensor.name}': {size:,} of {len(whole):,} bytes. Download it again."
        assert expected in refusal(tenon, model, OF_WEIGHTS | {"inspect": ["inspect"]})
        for command in ("plan", "tokenize"):
            result = tenon.attempt(*OF_FILES[command], model)
            assert (result.returncode, f"warning: {model} ends" in result.stderr.decode()) == (0, True)


@pytest.mark.parametrize(
    ("version", "expected"),
    [(1, "version 1, which is too old"), (4, "version 4, which is too new"), (3 << 24, "big-endian")],
)
def test_another_version(tenon, tiny_gguf, version, expected):
    assert expected in refusal(tenon, saved(tenon, b"GGUF" + struct.pack("<I", version) + tiny_gguf.read_bytes()[8:]))


def test_version_two_runs_and_a_retired_type_is_named(tenon, tiny_gguf):
    whole = tiny_gguf.read_bytes()
    assert np.array_equal(tenon.logits(saved(tenon, b"GGUF\2" + whole[5:]), TEXT), tenon.logits(tiny_gguf, TEXT))
    entry = gguf.GGUFReader(tiny_gguf).tensors[0].field
    at = entry.offset + sum(part.nbytes for part in entry.parts[:4])
    assert f"'{entry.name}' as q4_0_4_4" in refusal(tenon, saved(tenon, whole[:at] + b"\x1f" + whole[at + 1 :]))


def test_a_download_that_stopped_in_a_file_of_full_length(tenon, tiny_gguf):
    whole, tensors = tiny_gguf.read_bytes(), gguf.GGUFReader(tiny_gguf).tensors

    def stopped(size):
        os.truncate(saved(tenon, whole[:size]), len(whole))
        return tenon.folder / "model.gguf"

    for size in (24, 3000, tensors[5].field.offset + 12):
        assert "zeros in place of its header" in refusal(tenon, stopped(size))
    for tensor, offset in [(tensors[9], 100), (tensors[9], 0), (tensors[-1], 50_000)]:
        message = refusal(tenon, stopped(tensor.data_offset + offset), OF_WEIGHTS)
        assert "zeros in place of data" in message
        assert f"in tensor '{tensor.name}'" in message

    # A made-up model may have been written with nothing but zeros, or with a one here and there.
    start = tensors[0].data_offset
    for content in (whole[:start], whole[:start] + np.eye(3, 64, dtype=np.float32).tobytes()):
        result = tenon.attempt(*OF_WEIGHTS["run"], saved(tenon, content.ljust(len(whole), b"\0")))
        assert (result.returncode, b"unless it was made so" in result.stderr) == (0, True)


def test_a_huge_empty_file_is_refused_without_reading_it(tenon, tiny_gguf):
    rows = 2**27
    reader = gguf.GGUFReader(tiny_gguf)
    writer = gguf.GGUFWriter(tenon.folder / "huge.gguf", "llama")
    writer.add_tensor_info("huge", (rows, 64), np.dtype("float32"), rows * 256)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with open(tenon.folder / "huge.gguf", "ab") as file:
        file.write(bytes(-file.tell() % 32))
        start = file.tell()
        file.write(reader.tensors[0].data.tobytes()[:10_000])
        file.truncate(start + rows * 256)
    result = tenon.attempt(
        *OF_WEIGHTS["convert"], file.name, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
    )
    os.unlink(file.name)
    assert f"zeros in place of data from byte {start + 10_000:,} to its end" in result.stderr.decode()


def test_zeros_that_models_do_have_are_not_damage(tenon, tiny_copy):
    def pad_and_silence(tensors):
        tensors["lm_head.weight"][300:] = 0
        tensors["lm_head.weight"][:, 40:] = 0
        for name in ("self_attn.o_proj", "mlp.down_proj"):
            tensors[f"model.layers.2.{name}.weight"][:] = 0

    edit_tensors(tiny_copy, pad_and_silence)
    for type_name in ("f32", "q8_0"):
        result = tenon.attempt(*OF_WEIGHTS["run"], tenon.convert(tiny_copy, "--type", type_name))
        assert (result.returncode, b"zeros" in result.stderr) == (0, False)


def test_a_download_appended_to_another(tenon, tiny_gguf):
    whole = tiny_gguf.read_bytes()
    for size, commands in [(3000, OF_FILES), (len(whole) // 2, OF_WEIGHTS)]:
        message = refusal(tenon, saved(tenon, whole[:size] + whole), commands)
        assert f"starts over after {size:,} bytes" in message
        mended = subprocess.check_output([*message.split("`")[1].split(), tenon.folder / "model.gguf"])
        assert mended == whole
    for extra, words in [(whole, "holds the model twice"), (whole[-5000:], f"accounts for only {len(whole):,}")]:
        result = tenon.attempt(*OF_WEIGHTS["run"], saved(tenon, whole + extra))
        assert (result.returncode, words in result.stderr.decode()) == (0, True)


def test_a_file_copied_as_text(tenon, tiny_gguf):
    model = saved(tenon, tiny_gguf.read_bytes().replace(b"\n", b"\r\n"))
    assert "Copy it again in binary mode" in refusal(tenon, model, OF_WEIGHTS)


def test_stock_llama_cpp_on_tenon_tells_the_cause_too(tenon, tiny_gguf):
    whole = tiny_gguf.read_bytes()
    for content, words in [
        (LFS_POINTER, "git lfs pull"),
        (whole[:200_000] + whole, "starts over"),
        (whole[:200_000].ljust(len(whole), b"\0"), "zeros in place of data"),
    ]:
        result = tenon.attempt("exec", LLAMA / "bin" / "llama-simple", "-m", saved(tenon, content), "-n", 1, "a")
        assert (result.returncode, words.encode() in result.stderr) == (1, True)


@pytest.mark.parametrize("ending", [".part", ".crdownload", ".aria2", ".incomplete", ".downloadInProgress"])
def test_a_download_that_is_still_under_way(tenon, tiny_gguf, ending):
    half = tiny_gguf.read_bytes()[:200_000]
    partial = saved(tenon, half, "model.gguf" + ending)
    beside = f"{partial.name} lies beside it, so its download has not finished"
    assert beside in refusal(tenon, tenon.folder / "model.gguf")
    assert beside in refusal(tenon, saved(tenon, b""))
    assert beside in refusal(tenon, saved(tenon, half), OF_WEIGHTS)
    assert "download that has not finished" in refusal(tenon, partial, OF_WEIGHTS)


def test_a_file_cut_into_pieces(tenon, tiny_gguf):
    whole = tiny_gguf.read_bytes()
    first = saved(tenon, whole[:200_000], "model.gguf.part1of2")
    second = saved(tenon, whole[200_000:], "model.gguf.part2of2")
    for model in (first, second, tenon.folder / "model.gguf"):
        assert f"with `cat`. Here are {first.name}, {second.name}" in refusal(tenon, model, OF_WEIGHTS)


def test_what_is_no_regular_file(tenon, tiny_gguf):
    (tenon.folder / "link.gguf").symlink_to("../../blobs/0123")
    assert "blobs/0123, which does not exist" in refusal(tenon, tenon.folder / "link.gguf")
    os.mkfifo(tenon.folder / "pipe.gguf")
    assert "is a pipe" in refusal(tenon, tenon.folder / "pipe.gguf")
    (tenon.folder / "models").mkdir()
    shutil.copy(tiny_gguf, tenon.folder / "models" / "a-Q4_0.gguf")
    assert "Name one of them: a-Q4_0.gguf" in refusal(tenon, tenon.folder / "models")


def test_a_file_that_may_not_be_read(tenon, tiny_gguf):
    os.chmod(model := shutil.copy(tiny_gguf, tenon.folder), 0)
    as_mortal = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    result = subprocess.run([*as_mortal, TENON, "inspect", model], capture_output=True, text=True)
    assert f"cannot open {model}: Permission denied" in result.stderr


@pytest.mark.parametrize(
    ("architecture", "keys", "expected"),
    [
        ("llama", {"general.type": "adapter", "adapter.type": "lora"}, "a LoRA adapter"),
        ("clip", {}, "--mmproj"),
        ("", {"general.type": "imatrix"}, "an importance matrix"),
        ("controlvector", {}, "a control vector"),
    ],
)
def test_a_gguf_file_that_only_accompanies_a_model(tenon, architecture, keys, expected):
    writer = gguf.GGUFWriter(tenon.folder / "model.gguf", architecture)
    for key, value in keys.items():
        writer.add_string(key, value)
    writer.add_tensor("a", np.ones((2, 2), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert expected in refusal(tenon, tenon.folder / "model.gguf", OF_MODELS | {"tokenize": OF_FILES["tokenize"]})
    assert "1 tensors" in tenon("inspect", tenon.folder / "model.gguf")


def test_a_vocabulary_alone_serves_only_for_tokenizing(tenon, tiny_gguf):
    no_tensors = {tensor.name: None for tensor in gguf.GGUFReader(tiny_gguf).tensors}
    model = rewrite_gguf(tiny_gguf, tenon.folder / "vocabulary.gguf", {}, no_tensors)
    assert "only a vocabulary" in refusal(tenon, model, OF_MODELS)
    assert tenon(*OF_FILES["tokenize"], model) == tenon(*OF_FILES["tokenize"], tiny_gguf)


def test_parts_of_a_split_model(tenon, tiny_gguf):
    for name, most in [("a", 10), ("b", 12)]:
        stock("llama-gguf-split", "--split-max-tensors", most, tiny_gguf, tenon.folder / name)
    first, second, third = sorted(tenon.folder.glob("a-*-of-00003.gguf"))
    assert np.array_equal(tenon.logits(second, TEXT), tenon.logits(tiny_gguf, TEXT))

    whole = second.read_bytes()
    second.write_bytes(whole[:-1])
    assert f"{second} ends inside tensor" in refusal(tenon, first, OF_WEIGHTS)
    second.write_bytes(WEB_PAGE)
    assert f"{second} is a web page" in refusal(tenon, third, OF_MODELS)
    shutil.copy(tenon.folder / "b-00002-of-00003.gguf", second)
    assert "repeats tensor" in refusal(tenon, first, OF_MODELS)
    shutil.copy(third, second)
    assert "is not part 2 of 3" in refusal(tenon, first, OF_MODELS)
    second.write_bytes(whole)
    first.unlink()
    third.unlink()
    assert f"missing: {first}, {third}" in refusal(tenon, second, OF_MODELS)


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("sharded"), shard_size="200KB")


OF_FOLDERS = OF_MODELS | {"inspect": ["inspect"]}


def test_a_folder_whose_shards_did_not_all_arrive(tenon, sharded):
    folder = shutil.copytree(sharded, tenon.folder / "model")
    first, second, *_, last = sorted(folder.glob("*.safetensors"))
    whole = second.read_bytes()
    for content, commands, words in [
        (LFS_POINTER, OF_FOLDERS, "is a Git LFS pointer"),
        (WEB_PAGE, OF_FOLDERS, "is a web page"),
        (bytes(len(whole)), OF_FOLDERS, "starts with zeros"),
        (whole[:-1], OF_FOLDERS, "Download it again"),
        (whole[:50_001].ljust(len(whole), b"\0"), OF_MODELS, "zeros in place of data from byte 50,001"),
    ]:
        second.write_bytes(content)
        message = refusal(tenon, folder, commands)
        assert (str(second) in message, words in message) == (True, True), message
    first.unlink()
    last.unlink()
    assert f"lacks {first.name}, {last.name}" in refusal(tenon, folder, OF_FOLDERS)
    (folder / "model.safetensors.index.json").unlink()
    assert "download the index too" in refusal(tenon, folder, OF_FOLDERS)


def test_an_index_cannot_lead_out_of_its_folder(tenon, sharded):
    folder = shutil.copytree(sharded, tenon.folder / "model")
    index = folder / "model.safetensors.index.json"
    places = json.loads(index.read_text())["weight_map"]
    shard = places["model.norm.weight"]
    outside = (folder / shard).rename(tenon.folder / shard)
    for name in (f"../{shard}", str(outside), f"..\\{shard}", f"./../{shard}", f"{shard}\0.safetensors", ".."):
        edit_json(index, weight_map={key: name if place == shard else place for key, place in places.items()})
        assert f"{index} names " in tenon.refuses("inspect", folder)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json"])
def test_a_folder_whose_settings_did_not_arrive(tenon, tiny_copy, name):
    whole = (tiny_copy / name).read_bytes()
    for content, words in [
        (LFS_POINTER, "git lfs pull"),
        (WEB_PAGE, "is a web page"),
        (b"Entry not found", "starts with 'Entry not found'"),
        (bytes(len(whole)), "starts with zeros"),
        (whole[: len(whole) // 2], "cut short"),
        (whole[: len(whole) // 2].ljust(len(whole), b"\0"), "cut short"),
        (whole.rstrip()[:-1] + b",}", "unexpected '}'"),
        (whole.decode().replace('"', "“").encode(), "invalid literal"),
    ]:
        (tiny_copy / name).write_bytes(content)
        message = tenon.refuses("inspect", tiny_copy)
        assert (name in message, words in message) == (True, True), message
    (tiny_copy / name).unlink()
    (tiny_copy / name).symlink_to("../../blobs/0123")
    assert "cp -rL" in refusal(tenon, tiny_copy)


def test_a_folder_of_another_kind(tenon, tiny_copy):
    (tiny_copy / "model.safetensors").rename(tiny_copy / "pytorch_model.bin")
    assert "pytorch_model.bin cannot be read" in refusal(tenon, tiny_copy, OF_FOLDERS)
    (tiny_copy / "config.json").unlink()
    assert "without config.json" in refusal(tenon, tiny_copy, OF_FOLDERS)
    (tiny_copy / "snapshots").mkdir()
    assert "an entry of the hub's cache" in refusal(tenon, tiny_copy, OF_FOLDERS)
    (tiny_copy / "adapter_config.json").write_text("{}")
    assert "a LoRA adapter" in refusal(tenon, tiny_copy, OF_FOLDERS)


def test_a_prompt_or_table_that_is_not_plain_text(tenon, tiny_gguf):
    for words in (["run", "-m", tiny_gguf, "-f"], ["tokenize", "-m", tiny_gguf, "-f"], ["map"]):
        assert "is a GGUF file, not text" in tenon.refuses(*words, tiny_gguf)
        assert "is an Office document" in tenon.refuses(*words, saved(tenon, zipped("[Content_Types].xml")))
    for content, warning in [
        ("one\ncafé".encode("cp1252"), "line 2 of stdin is not UTF-8"),
        (rb"{\rtf1\ansi Hello}", "rich text"),
        ("GGUF café".encode(), ""),
    ]:
        result = tenon.attempt("tokenize", "-m", tiny_gguf, "--stdin", input=content)
        assert (result.returncode, warning in result.stderr.decode(), bool(result.stderr)) == (0, True, bool(warning))
