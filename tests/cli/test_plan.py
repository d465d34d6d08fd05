"""tenon plan, against what tenon run asks of the kernel and against sizes worked out here."""

import json
import re
import resource
from collections import Counter

import pytest

import gguf
from native import cc
from paths import ROOT
from tiny_models import QWEN35, TEXT, save_model, stock

KINDS = {"weights": "weights", "kv_cache": "KV cache", "recurrent_state": "recurrent state", "compute": "compute"}
MODELS = {
    "llama": {"head_dim": 32},
    "qwen3.5": QWEN35,
    # So many heads that attention's scratch, which is not monotonic in tokens or cells, decides the peak.
    "many heads": {"num_hidden_layers": 1, "num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 128},
}


@pytest.fixture(scope="module")
def models(module_tenon):
    folders = {name: save_model(module_tenon.folder / name, **settings) for name, settings in MODELS.items()}
    return {name: module_tenon.convert(folders[name], "--type", "q8_0", name=f"{name}.gguf") for name in MODELS}


@pytest.fixture(scope="module")
def mmap_recorder(tmp_path_factory):
    library = tmp_path_factory.mktemp("recorder") / "record_mmap.so"
    cc("-shared", "-fPIC", ROOT / "tests" / "cli" / "record_mmap.c", "-o", library)
    return library


def plan(tenon, model, *arguments):
    return json.loads(tenon("plan", "-m", model, "--json", *arguments))


def reported(errors):
    """The memory lines of a run, in the form of a plan's devices."""
    devices = []
    for name, total, rest in re.findall(r"^memory: (\w+): (\d+) bytes(.*)", errors.replace(",", ""), re.MULTILINE):
        sizes = dict(re.findall(r"; ([^;]+) (\d+)", rest))
        kinds = {key: int(sizes.get(label, 0)) for key, label in KINDS.items()}
        devices.append({"name": name, "total": int(total)} | kinds)
    return devices


@pytest.mark.parametrize(
    ("name", "prompt_length", "flags"),
    [
        ("llama", 1200, "-c 800"),
        ("llama", 1200, "-c 800 -b 100 -fa off"),
        ("llama", 30, "-c 70 -ctk q8_0 -ctv q4_0"),
        ("llama", 30, "-c 40 --device Reference -ngl 2"),
        ("qwen3.5", 1200, "-c 800"),
        ("qwen3.5", 30, "-c 40 --device Reference -ngl 3"),
        ("many heads", 30, "-c 1280 -b 1"),
        ("many heads", 2000, "-c 1280 -b 4"),
    ],
)
def test_a_run_to_the_end_of_the_context_allocates_the_plan_and_no_more(
    tenon, models, mmap_recorder, name, prompt_length, flags
):
    devices = plan(tenon, models[name], *flags.split())["devices"]
    tenon.environment["LD_PRELOAD"] = str(mmap_recorder)
    prompt = (TEXT * 10)[:prompt_length]
    errors = tenon.attempt("run", "-m", models[name], "-p", prompt, "--ignore-eos", *flags.split()).stderr.decode()
    assert "tokens is full" in errors
    assert reported(errors) == devices

    buffers = Counter(size for device in devices for kind in ("kv_cache", "compute") if (size := device[kind]))
    # The state, and the copy that drafting goes back to.
    buffers.update(size // 2 for device in 2 * devices if (size := device["recurrent_state"]))
    during_run = errors[: errors.index("\nmemory: ")]
    taken, returned = (Counter(map(int, re.findall(rf"\n{call} (\d+)", during_run))) for call in ("mmap", "munmap"))
    # A buffer that grew would have been returned. The rest are the threads' workspaces, which no plan counts.
    assert buffers <= taken - returned
    assert max(taken - buffers, default=0) < 2**22
    tensor_data = models[name].stat().st_size - gguf.GGUFReader(models[name]).data_offset
    assert sum(device["weights"] for device in devices) == tensor_data


def test_the_kv_cache_has_the_size_worked_out_by_hand(tenon, models):
    blocks = 3 * 1024 * 2  # layers, cells, and heads of 32
    for flags, size in {"": 64 + 64, "--cache-type q8_0": 34 + 34, "--cache-type f32 -ctv q4_0": 128 + 18}.items():
        assert plan(tenon, models["llama"], "-c", 1000, *flags.split())["devices"][0]["kv_cache"] == blocks * size


def test_ngl_counts_back_from_the_output(tenon, tiny_gguf):
    tensors = gguf.GGUFReader(tiny_gguf).tensors
    layer_cache = plan(tenon, tiny_gguf)["devices"][0]["kv_cache"] // 3
    for count, layers, names in [(1, 0, "output"), (3, 2, "output|blk.[12]"), (4, 3, ""), ("all", 3, "")]:
        device, cpu = plan(tenon, tiny_gguf, "-dev", "Reference", "-ngl", count)["devices"]
        assert device["weights"] == sum(tensor.n_bytes for tensor in tensors if re.match(names, tensor.name))
        assert (device["kv_cache"], cpu["kv_cache"]) == (layers * layer_cache, (3 - layers) * layer_cache)
    assert plan(tenon, tiny_gguf, "-dev", "Reference", "-ngl", 0) == plan(tenon, tiny_gguf)


def test_layers_are_shared_in_the_proportions_given(tenon, tiny_gguf):
    def cached_layers(flags):
        devices = plan(tenon, tiny_gguf, "-dev", "Reference,CPU", *flags.split())["devices"]
        return [3 * device["kv_cache"] // sum(each["kv_cache"] for each in devices) for device in devices]

    # The output is the fourth layer, and has no cache.
    assert cached_layers("-ts 1,3") == [1, 2]
    assert cached_layers("-ts 0.5/0.5") == cached_layers("-ts 2,1 -ngl 3") == [2, 1]
    assert cached_layers("-sm none") == [3, 0]
    assert cached_layers("-sm none -mg 1") == [3]


def test_only_the_header_is_needed(tenon, tmp_path, tiny_gguf):
    header = gguf.GGUFReader(tiny_gguf).data_offset
    for size in (header, header + 1000):
        (tmp_path / "cut.gguf").write_bytes(tiny_gguf.read_bytes()[:size])
        assert plan(tenon, tmp_path / "cut.gguf") == plan(tenon, tiny_gguf)
    (tmp_path / "cut.gguf").write_bytes(tiny_gguf.read_bytes()[: header // 2])
    assert "cut.gguf" in tenon.refuses("plan", "-m", tmp_path / "cut.gguf")


def test_a_split_model_has_the_plan_of_the_whole(tenon, tmp_path, tiny_gguf):
    stock("llama-gguf-split", "--split-max-tensors", 8, tiny_gguf, tmp_path / "part")
    assert plan(tenon, next(tmp_path.glob("part-*"))) == plan(tenon, tiny_gguf)


def test_fit_gives_the_largest_context_or_the_shortfall(tenon, tiny_gguf):
    def total(context):
        return plan(tenon, tiny_gguf, "-c", context)["total"]

    for budget in (total(100), total(1024), total(1024) - 1):
        found = plan(tenon, tiny_gguf, "--fit", budget)
        assert found["total"] == total(found["fit"]["context"]) <= budget < total(found["fit"]["context"] + 1)

    assert plan(tenon, tiny_gguf, "--fit", "1.5GiB")["fit"] == {"bytes": 3 << 29, "context": 2048, "shortfall": 0}
    assert plan(tenon, tiny_gguf, "--fit", "2kB")["fit"] == {"bytes": 2000, "context": 0, "shortfall": total(1) - 2000}
    assert f"one token lacks {total(1) - 2048:,} bytes" in tenon("plan", "-m", tiny_gguf, "--fit", "2K")
    assert f"{total(1024):,} bytes" in tenon("plan", "-m", tiny_gguf, "-c", 1024)


def test_run_refuses_a_context_beyond_the_limit_and_names_one_that_runs(tenon, tiny_gguf):
    def run(context, *arguments):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))

        result = tenon.attempt(
            "run", "-m", tiny_gguf, "-p", TEXT, "-n", 4, "-t", 2, "-c", context, *arguments, preexec_fn=limit
        )
        return result.returncode, result.stderr.decode()

    status, message = run(10**6)
    assert (status, "ulimit -v" in message) == (1, True)
    largest = int(re.search(r"the largest context that fits is (\d+)", message)[1])
    assert plan(tenon, tiny_gguf, "-c", largest)["total"] > 2**28
    assert run(largest - 1024)[0] == 0
    assert "largest context" in run(largest + 1024)[1]
    assert run(largest + 1024, "--no-memory-check", "-t", 1)[0] == 0


def test_run_takes_the_threads_that_the_address_space_has_room_for(tenon, tiny_gguf):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (400_000 << 10, 400_000 << 10))

    command = ["run", "-m", tiny_gguf, "-p", TEXT, "-n", 8, "--temp", 0]
    limited = tenon.attempt(*command, "-t", 64, preexec_fn=limit)
    assert (limited.returncode, limited.stdout) == (0, tenon.attempt(*command, "-t", 1).stdout)


def test_run_refuses_more_than_the_machine_has(tenon, tiny_gguf):
    assert "largest context that fits" in tenon.refuses("run", "-m", tiny_gguf, "-p", "a", "-c", 2**30, "-b", 4096)


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        ("--fit much", 2, "--fit takes a size"),
        ("--fit 8GiBs", 2, "--fit takes a size"),
        ("-ngl some", 2, "-ngl takes a number"),
        ("-ts 1,x", 2, "--tensor-split takes proportions"),
        ("-ts 1,1", 1, "2 proportions for 1 device"),
        ("-mg 1", 1, "numbered up to 0"),
        ("-dev Reference,CPU -sm row", 1, "Reference cannot share the rows"),
        ("-ctk q4_k", 2, "q8_0"),
        ("--cache-type q8_0", 1, "blocks of 32 values, and this model's heads have 16"),
        ("-c 2000000000 -b 2000000000", 1, "too large"),
        ("--device CUDA9", 1, "no device 'CUDA9'"),
    ],
)
def test_mistakes(tenon, tiny_gguf, arguments, status, expected):
    assert expected in tenon.refuses("plan", "-m", tiny_gguf, *arguments.split(), status=status)


def test_quantised_values_need_flash_attention(tenon, models):
    assert "needs flash attention" in tenon.refuses("plan", "-m", models["llama"], "-ctv", "q8_0", "-fa", "off")
