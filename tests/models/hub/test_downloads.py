"""Downloads, against a hub of our own that misbehaves on request."""

import json
import os
import random
import resource
import signal
import ssl
import subprocess
import sys
import time

import pytest

import gguf
from models.hub.fake_hub import NAME, FakeHub
from models.tokenizer.styles import STYLES, convert
from paths import LLAMA, TENON

FILE = "model-Q4_K_M.gguf"


@pytest.fixture(scope="module")
def model_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tokenizer = STYLES["llama3"]()
    tokenizer.save(str(folder / "tokenizer.json"))
    convert(folder, tokenizer.get_vocab_size())
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def content(model_files):
    return model_files["model.gguf"] + random.Random(0).randbytes(200_000)


@pytest.fixture
def hub(content):
    hub = FakeHub({"README.md": b"Read me", FILE: content})
    yield hub
    hub.close()


@pytest.fixture
def folder_hub(hub, model_files):
    hub.files = {name: data for name, data in model_files.items() if name != "model.gguf"}
    hub.files |= {"tokenizer_config.json": b"{}", "README.md": b"Read me", "vocab.json": b"{}", "merges.txt": b""}
    hub.files |= {"pytorch_model.bin": b"old", "onnx/model.onnx": b"other", "consolidated.safetensors": b"twice"}
    return hub


class User:
    """Runs programs with a home of their own and nothing of the caller's settings."""

    def __init__(self, hub, home):
        self.home = home
        self.cache = home / ".cache" / "huggingface" / "hub"
        self.env = {"HOME": str(home), "HF_ENDPOINT": hub.url}
        self.env |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}

    def start(self, model=NAME, *, command=None, preexec_fn=None, **env):
        command = command or [TENON, "tokenize", "-m", model, "-p", "Hello", "--ids"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.env | env, cwd=self.home, text=True, preexec_fn=preexec_fn, **pipes)

    def succeeds(self, *arguments, **options):
        process = self.start(*arguments, **options)
        output, errors = process.communicate(timeout=60)
        assert process.returncode == 0, errors
        return output

    def fails(self, *arguments, **options):
        """Returns the message, which must be one line after any progress."""
        process = self.start(*arguments, **options)
        output, errors = process.communicate(timeout=60)
        lines = [line for line in errors.splitlines() if not line.startswith("Downloading")]
        assert (process.returncode, output, len(lines)) == (1, "", 1), errors
        return lines[0]

    def converts(self, model=NAME, **env):
        return self.succeeds(command=[TENON, "convert", model, "-o", "out.gguf"], **env)

    def python(self, call, **env):
        code = f"from huggingface_hub import *; print({call})"
        return self.succeeds(command=[sys.executable, "-c", code], HF_HUB_DISABLE_TELEMETRY="1", **env).strip()

    def cached(self, name=FILE):
        return [path.read_bytes() for path in self.cache.glob(f"models--owner--model/snapshots/*/{name}")]

    def blobs(self):
        return list(self.cache.glob("*/blobs/*"))

    def wait_for_partial(self, size):
        deadline = time.monotonic() + 30
        while [path.stat().st_size for path in self.blobs()] != [size]:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def user(hub, tmp_path):
    home = tmp_path / "Дом 家"
    home.mkdir()
    return User(hub, home)


def test_only_the_files_needed_are_downloaded(folder_hub, user):
    user.succeeds()
    assert sorted(folder_hub.downloaded()) == ["config.json", "tokenizer.json", "tokenizer_config.json"]
    user.converts()
    assert folder_hub.downloaded()[3:] == ["model.safetensors"]


def test_sharded_weights_are_those_of_the_index(folder_hub, user):
    from safetensors.numpy import load, save

    tensors = load(folder_hub.files.pop("model.safetensors"))
    places = {name: f"part {index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(places.values()):
        folder_hub.files[shard] = save({name: tensors[name] for name in tensors if places[name] == shard})
    folder_hub.files["model.safetensors.index.json"] = json.dumps({"weight_map": places}).encode()
    folder_hub.page_size = 3
    user.converts()
    assert folder_hub.downloaded()[3:] == ["model.safetensors.index.json", "part 0.safetensors", "part 1.safetensors"]


@pytest.mark.parametrize("bare", [False, True])
def test_a_cached_model_needs_no_network(hub, user, content, bare):
    hub.bare = bare
    first = user.succeeds()
    hub.seen.clear()
    assert user.succeeds() == user.succeeds(HF_HUB_OFFLINE="1") == first
    assert (hub.seen, user.cached()) == ([], [content])


def test_offline_mode_never_asks(hub, user):
    assert "HF_HUB_OFFLINE" in user.fails(HF_HUB_OFFLINE="true")
    assert hub.seen == []


def test_the_python_client_finds_our_downloads(hub, user, content):
    user.succeeds()
    path = user.python(f"hf_hub_download('{NAME}', '{FILE}')", HF_HUB_OFFLINE="1")
    assert (user.home / path).read_bytes() == content


def test_we_find_the_python_clients_downloads(hub, user):
    user.python(f"hf_hub_download('{NAME}', '{FILE}')")
    hub.seen.clear()
    user.succeeds(HF_HUB_OFFLINE="1")
    hub.faults["listing"] = ["silence"]
    user.succeeds(HF_HUB_ETAG_TIMEOUT="1000")
    user.succeeds()
    assert hub.downloaded() == []


def test_settings_that_another_client_left_out_are_fetched(folder_hub, user):
    user.succeeds()
    for path in [*user.cache.glob("*/trees/*"), *user.cache.glob("*/snapshots/*/tokenizer_config.json")]:
        path.unlink()
    user.succeeds()
    assert user.cached("tokenizer_config.json") == [b"{}"]


def test_a_cached_file_that_was_cut_short_is_fetched_again(hub, user, content):
    user.succeeds()
    os.truncate(user.blobs()[0], 1000)
    assert "not in the cache" in user.fails(HF_HUB_OFFLINE="1")
    user.succeeds()
    assert user.cached() == [content]


def test_an_earlier_commit_serves_when_the_hub_is_gone(hub, user, content):
    user.succeeds(f"{NAME}:Q4_K_M")
    hub.commit, hub.files["model-Q8_0.gguf"] = "2" * 40, content + b"8"
    user.succeeds(f"{NAME}:Q8_0")
    user.succeeds(f"{NAME}:Q4_K_M", HF_HUB_OFFLINE="1")
    user.succeeds(f"{NAME}:Q4_K_M")
    assert hub.downloaded() == [FILE, "model-Q8_0.gguf"]


@pytest.mark.parametrize(
    ("tag", "chosen"),
    [
        ("", FILE),
        (":q4_k", "model-Q4_K.gguf"),
        (":F16", "model.f16.gguf"),
        (":Q6_K", "Q6_K/model-Q6_K-00001-of-00002.gguf"),
        (":IQ2_S", "model-IQ2_S-imat.gguf"),
        (":b-Q2_K.gguf", "b-Q2_K.gguf"),
    ],
)
def test_a_tag_picks_one_quantisation(hub, user, content, tag, chosen):
    names = ["model-Q4_K", "model-BF16", "model.f16", "mmproj-F16", "model-IQ2_S-imat", "a-Q2_K", "b-Q2_K"]
    names += ["mtp-model-Q4_K", "eagle3-model-Q4_K", "dflash-model-F16"]
    names += [f"Q6_K/model-Q6_K-0000{part}-of-00002" for part in (1, 2)]
    hub.files |= {f"{name}.gguf": content for name in names}
    user.succeeds(NAME + tag)
    assert hub.downloaded() == [chosen]
    assert "a-Q2_K, b-Q2_K" in user.fails(f"{NAME}:Q2_K")
    assert "model-Q4_K_M" in user.fails(f"{NAME}:Q5_0")


def test_every_part_of_a_split_model_is_downloaded(hub, user, model_files, tmp_path):
    (tmp_path / "whole.gguf").write_bytes(model_files["model.gguf"])
    split = [LLAMA / "bin" / "llama-gguf-split", "--split-max-tensors", "4", "whole.gguf", "m-F16"]
    subprocess.run(split, cwd=tmp_path, check=True, capture_output=True)
    parts = sorted(tmp_path.glob("m-F16-*"))
    hub.files = {path.name: path.read_bytes() for path in parts[:-1]}
    assert parts[-1].name in user.fails(command=[TENON, "convert", f"{NAME}:F16", "-o", "out.gguf"])
    hub.files[parts[-1].name] = parts[-1].read_bytes()
    user.converts(f"{NAME}:F16")
    assert hub.downloaded() == [path.name for path in parts]
    assert len(gguf.GGUFReader(user.home / "out.gguf").tensors) == 11
    assert user.succeeds(parts[1]) == user.succeeds(f"{NAME}:F16")


@pytest.mark.parametrize(
    ("faults", "resumed"),
    [
        (["drop"] * 8, [False] + [True] * 8),
        (["stall"], [False, True]),
        (["silence"], [False, False]),
        ([429, 503], [False, False, False]),
        (["corrupt"], [False, False]),
        (["drop", "ignore range"], [False, True]),
        (["drop", "wrong range"], [False, True, False]),
        (["drop", 416], [False, True, False]),
        (["drop", (200, b"<html>Log in</html>")], [False, True, True]),
    ],
)
def test_passing_faults_are_survived(hub, user, content, faults, resumed):
    hub.faults[FILE] = list(faults)
    user.succeeds(HF_HUB_DOWNLOAD_TIMEOUT="2")
    assert user.cached() == [content]
    assert [seen.range is not None for seen in hub.downloads()] == resumed


def test_a_rate_limit_is_waited_out(hub, user):
    hub.faults["listing"] = [(429, b"", {"RateLimit": '"resolvers";r=9;t=200, "api";r=0;t=2'})]
    start = time.monotonic()
    process = user.start()
    assert "waiting 2 seconds" in process.communicate(timeout=60)[1]
    assert (process.returncode, time.monotonic() - start >= 2) == (0, True)


def test_a_public_model_needs_no_valid_login(hub, user):
    hub.expired_token = "hf_expired"
    user.succeeds(HF_TOKEN="hf_expired")
    assert hub.downloaded() == [FILE]


def test_the_hubs_variables_for_paths_links_and_progress(hub, user, content):
    settings = {"HF_HUB_DISABLE_SYMLINKS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    assert user.start(HF_HUB_CACHE="${HOME}/$DISK", DISK="large", **settings).communicate(timeout=60)[1] == ""
    [file] = (user.home / "large").rglob(FILE)
    assert (file.is_symlink(), file.read_bytes()) == (False, content)


def test_named_chat_templates_and_an_adapters_settings_are_downloaded(folder_hub, user):
    others = {"additional_chat_templates/tool_use.jinja": b"tools", "adapter_config.json": b'{"r": 8}'}
    folder_hub.files |= others
    user.succeeds()
    assert set(others) <= set(folder_hub.downloaded())


def test_a_busy_hub_is_asked_again(hub, user):
    hub.faults["listing"] = [429, 502]
    user.succeeds()
    assert hub.faults["listing"] == []


@pytest.mark.parametrize(
    ("key", "faults", "words"),
    [
        (FILE, ["corrupt"] * 2, "arrived damaged"),
        (FILE, [404], "404"),
        (FILE, [401], "401"),
        ("listing", [(200, b'[{"path": "a.gguf", "size": -1}]')], "not a list of files"),
        (FILE, [(302, b"", {"Location": "/content/" + FILE})] * 20, "redirects without end"),
        ("listing", [401], "set HF_TOKEN"),
        ("listing", [403], "accept its terms"),
        ("listing", [404] * 2, f"{NAME} was not found"),
        ("listing", [(429, b"", {"Retry-After": 3600})], "Try again in 3600 seconds"),
        ("listing", [(200, b"<html>Log in</html>")], "not a list of files"),
        ("listing", [500] * 20, "answered 500"),
    ],
)
def test_lasting_faults_get_one_line_and_leave_nothing(hub, user, key, faults, words):
    hub.faults[key] = list(faults)
    assert words in user.fails()
    assert user.blobs() == user.cached() == []


def test_small_files_are_verified_too(folder_hub, user):
    folder_hub.faults["config.json"] = ["corrupt"] * 2
    assert "config.json of owner/model arrived damaged" in user.fails()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_download_is_not_used_and_is_resumed(hub, user, content, stop):
    hub.faults[FILE] = ["stall"]
    process = user.start(HF_HUB_DOWNLOAD_TIMEOUT="1000")
    user.wait_for_partial(len(content) // 2)
    process.send_signal(stop)
    process.communicate(timeout=30)
    assert (process.returncode, user.cached()) == (-stop, [])
    user.succeeds()
    assert (user.cached(), hub.downloads()[-1].range) == ([content], f"bytes={len(content) // 2}-")


def test_a_full_disk_is_reported_and_the_download_resumes(hub, user, content):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    assert "cannot write" in user.fails(preexec_fn=limit_file_size)
    assert user.cached() == []
    user.succeeds()
    assert (user.cached(), hub.downloads()[-1].range) == ([content], "bytes=50000-")


def test_a_file_that_cannot_fit_is_not_started(hub, user):
    hub.edit_entry = lambda entry: entry | {"lfs": {"oid": "a" * 64, "size": 2**60}}
    assert "free" in user.fails()
    assert hub.downloaded() == []


def test_two_processes_download_once(hub, user, content):
    hub.faults[FILE] = ["stall"]
    first = user.start(HF_HUB_DOWNLOAD_TIMEOUT="1000")
    assert hub.stalled.wait(30)
    second = user.start()
    assert "Waiting for another process" in second.stderr.readline()
    hub.released.set()
    assert first.communicate(timeout=30)[0] == second.communicate(timeout=30)[0] != ""
    assert (hub.downloaded(), user.cached()) == ([FILE], [content])


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_only(folder_hub, user, source):
    folder_hub.token = "hf_made_up"
    if source == "file":
        user.cache.parent.mkdir(parents=True)
        (user.cache.parent / "token").write_bytes(b"\xef\xbb\xbfhf_made_up\r\n")
    user.converts(**({"HF_TOKEN": "hf_made_up"} if source == "variable" else {}))
    assert {(seen.server, seen.token) for seen in folder_hub.seen} == {("hub", "Bearer hf_made_up"), ("store", None)}


def test_the_token_does_not_return_with_a_redirect_from_elsewhere(hub, user):
    hub.faults[FILE] = [(302, b"", {"Location": f"{hub.url}/content/{FILE}"})]
    user.succeeds(HF_TOKEN="hf_made_up")
    assert [(seen.server, seen.token) for seen in hub.downloads()] == [("store", None), ("hub", None)]


def test_a_bad_token_is_named_and_not_shown(hub, user):
    hub.token = "hf_made_up"
    for token in ("hf_wrong", "hf_wrong\nsecond line"):
        message = user.fails(HF_TOKEN=token)
        assert "HF_TOKEN" in message
        assert "hf_wrong" not in message


@pytest.mark.parametrize("path", ["../../../../../../x-Q2_K.gguf", "a/../../x-Q2_K.gguf", "{home}/x-Q2_K.gguf"])
def test_names_in_a_listing_stay_in_their_folder(hub, user, content, path):
    hub.files[path.format(home=user.home)] = content
    assert "has no Q2_K file" in user.fails(f"{NAME}:Q2_K")
    assert list(user.home.parent.rglob("x-Q2_K.gguf")) == []


def test_hashes_and_shards_stay_in_their_folder(folder_hub, user):
    del folder_hub.files["model.safetensors"]
    folder_hub.files["../w.safetensors"] = b"weights"
    folder_hub.files["model.safetensors.index.json"] = b'{"weight_map": {"w": "../w.safetensors"}}'
    assert "lacks '../w.safetensors'" in user.fails(command=[TENON, "convert", NAME, "-o", "out.gguf"])
    folder_hub.commit = "2" * 40
    folder_hub.edit_entry = lambda entry: entry | {"oid": "../../escaped"}
    assert "no valid hash" in user.fails(HF_HOME="other")


@pytest.mark.parametrize("escape", ["../../../../../escaped", "../" * 11 + "escaped"])
def test_commits_and_tags_stay_in_their_folder(hub, user, content, escape):
    hub.bare = True
    hub.details = lambda file: {"X-Repo-Commit": escape, "ETag": escape, "X-Linked-Etag": escape}
    hub.edit_entry = lambda entry: entry | {"xetHash": escape}
    user.succeeds(HF_HUB_CACHE="a/b/c/d/e/f/g/h/i/j")
    (reference,) = user.home.rglob("refs/main")
    reference.write_text(escape)
    hub.bare, hub.commit = False, escape
    user.succeeds(HF_HUB_CACHE="a/b/c/d/e/f/g/h/i/j")
    assert {path.read_bytes() for path in reference.parents[1].glob(f"snapshots/*/{FILE}")} == {content}
    assert list(user.home.rglob("*escaped*")) == []


def test_a_model_in_pieces_and_attribute_files_are_not_taken_for_models(hub, user, content):
    hub.files |= {"._" + FILE: b"attributes", "m.Q8_0.gguf.part1of2": content, "m.Q8_0.gguf.part2of2": b"rest"}
    assert "only in pieces" in user.fails(f"{NAME}:Q8_0")
    user.succeeds()
    assert hub.downloaded() == [FILE]


@pytest.mark.parametrize(
    ("variable", "place"),
    [("HF_HOME", "there/hub"), ("HF_HUB_CACHE", "there"), ("XDG_CACHE_HOME", "there/huggingface/hub")],
)
def test_the_cache_follows_the_usual_variables(user, variable, place):
    user.succeeds(**{variable: "~/there"})
    assert (user.home / place / "models--owner--model" / "refs" / "main").read_text() == "1" * 40
    assert not user.cache.exists()


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_a_proxy_is_used(hub, user, variable):
    # The second server answers for the first, as a proxy would.
    user.succeeds(**{variable: hub.store_url})
    assert {seen.server for seen in hub.seen} == {"store"}


def test_certificates_are_checked_against_the_named_bundle(user, content, tmp_path):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=hub -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    secure = FakeHub({FILE: content}, tls)
    try:
        plain_url, user.env["HF_ENDPOINT"] = user.env["HF_ENDPOINT"], secure.url + "/"
        assert "cannot verify" in user.fails()
        for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            user.succeeds(**{variable: str(tmp_path / "cert"), "HF_HOME": variable})
        secure.store_url = plain_url
        assert "not https" in user.fails(SSL_CERT_FILE=str(tmp_path / "cert"))
    finally:
        secure.close()


@pytest.mark.parametrize("path", ["model.gguf", "models/model.gguf", "./owner/model", "a/b/c", "model", "owner/"])
def test_a_mistyped_path_is_a_missing_file(hub, user, path):
    assert f"cannot open {path}: No such file or directory" in user.fails(path)
    assert hub.seen == []


def test_a_name_beside_a_folder_is_reported_as_a_path_first(user):
    (user.home / "models").mkdir()
    assert "cannot open models/lama: No such file or directory" in user.fails("models/lama")
    assert not user.cache.exists()
