"""A client's HTTP server on loopback."""

import contextlib
import http.client
import json
import re
import signal
import socket
import time
from pathlib import Path

from paths import LLAMA


class Server:
    def __init__(self, process, port):
        self.process = process
        self.port = port

    @contextlib.contextmanager
    def request(self, path, body=None):
        """Gives the response, and closes the connection however much of it has been read."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            text = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, text, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                yield response

    def call(self, path, body=None):
        with self.request(path, body) as response:
            text = response.read()
            assert response.status == 200, text
            return json.loads(text)

    def answers(self, path):
        with contextlib.suppress(ConnectionError), self.request(path) as response:
            return response.status == 200
        return False

    def resident_kib(self):
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])


@contextlib.contextmanager
def running(clients, log_path, command, *, ready_path):
    """Runs it under `tenon exec`, and checks at the end that it stops on SIGINT."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", port]
    with log_path.open("w") as log, clients.started(command, on_tenon=True, stdout=log, stderr=log) as process:
        server = Server(process, port)
        deadline = time.monotonic() + 300
        while not server.answers(ready_path):
            assert process.poll() is None and time.monotonic() < deadline, log_path.read_text(errors="replace")[-4000:]
            time.sleep(0.1)
        yield server
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 0


def serving(clients, log_path, *options):
    return running(clients, log_path, [LLAMA / "bin" / "llama-server", *options], ready_path="/health")
