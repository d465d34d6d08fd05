"""ggml 1.0's RPC back end, a plug-in of version 3, with its client or its server on Tenon."""

import contextlib
import pickle
import socket
import subprocess
import time
from pathlib import Path

import pytest

from clients.test_llama_binding import PYTHON
from clients.test_model_families import error
from paths import TENON

SCRIPT = Path(__file__).with_name("llama_binding_client.py")
FAMILIES = ["llama", "qwen3moe", "qwen35"]


@contextlib.contextmanager
def serving(*launcher):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
    endpoint = "{}:{}".format(*address)
    command = [*launcher, *PYTHON, SCRIPT, "serve_cpu", "unused", endpoint]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection(address):
                    break
                time.sleep(0.1)
            yield endpoint
        finally:
            server.kill()


@pytest.fixture(scope="module")
def logits(clients, tiny_model, tmp_path_factory):
    def of(endpoint, *, on_tenon):
        path = tmp_path_factory.mktemp("rpc") / "results"
        command = ["env", f"RPC_SERVER={endpoint}", *PYTHON, SCRIPT, "over_rpc", path, *map(tiny_model, FAMILIES)]
        assert f"RPC0[{endpoint}] compute buffer size" in clients.run(command, on_tenon=on_tenon).stderr
        return [each for model in pickle.loads(path.read_bytes()) for each in model]

    return of


@pytest.fixture(scope="module")
def stock_logits(logits):
    with serving() as endpoint:
        return logits(endpoint, on_tenon=False)


@pytest.mark.parametrize("on_tenon", ["client", "server"])
def test_it_gives_stocks_logits(logits, stock_logits, on_tenon):
    with serving(*([TENON, "exec", "--"] if on_tenon == "server" else [])) as endpoint:
        ours = logits(endpoint, on_tenon=on_tenon == "client")
    assert max(error(*pair) for pair in zip(ours, stock_logits, strict=True)) < 1e-5
