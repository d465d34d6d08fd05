"""Stock llama-server on loopback."""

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

    def is_ready(self):
        with contextlib.suppress(ConnectionError), self.request("/health") as response:
            return response.status == 200
        return False

    def resident_kib(self):
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])


@contextlib.contextmanager
def serving(clients, log_path, *options):
    """Runs it under `tenon exec`, and checks at the end that it stops on SIGTERM."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [LLAMA / "bin" / "llama-server", *options, "--host", "127.0.0.1", "--port", port]
    with log_path.open("w") as log, clients.started(command, on_tenon=True, stdout=log, stderr=log) as process:
        server = Server(process, port)
        deadline = time.monotonic() + 300
        while not server.is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log_path.read_text(errors="replace")[-4000:]
            time.sleep(0.1)
        yield server
        process.send_signal(signal.SIGTERM)
        assert process.wait(timeout=60) == 0
