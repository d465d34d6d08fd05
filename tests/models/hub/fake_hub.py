"""A hub on the loopback interface. Like the real one it redirects large files to a second server."""

import contextlib
import hashlib
import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

NAME = "owner/model"


@dataclass
class Seen:
    server: str
    method: str
    path: str
    token: str | None
    range: str | None


def is_lfs(path):
    return path.endswith((".gguf", ".safetensors"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # Tests kill their clients.
            super().handle()

    def do_GET(self):
        self.server.hub.answer(self)

    def do_HEAD(self):
        self.server.hub.answer(self)

    def reply(self, status, body=b"", headers=None, send=None):
        """`send` cuts the body short of its stated length."""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:send])
        self.close_connection = send is not None


class FakeHub:
    def __init__(self, files, tls=None):
        self.files = files
        self.commit = "1" * 40
        self.token = None  # required, if set
        self.expired_token = None
        self.bare = False  # a mirror that knows no commits
        self.page_size = 1000
        self.edit_entry = lambda entry: entry
        self.faults = defaultdict(list)  # by file, or "listing": what goes wrong with its next requests
        self.quantisations = []  # the repositories that a search for them finds
        self.seen = []
        self.stalled, self.released = threading.Event(), threading.Event()
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        for server in self.servers:
            server.hub = self
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        scheme = "https" if tls else "http"
        self.url, self.store_url = (f"{scheme}://127.0.0.1:{server.server_port}" for server in self.servers)

    def close(self):
        self.released.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def downloads(self):
        return [seen for seen in self.seen if seen.method == "GET" and seen.path.startswith("/content/")]

    def downloaded(self):
        return [seen.path.removeprefix("/content/") for seen in self.downloads()]

    def answer(self, request):
        url = urlsplit(request.path)
        path = unquote(url.path)
        server = "hub" if request.server is self.servers[0] else "store"
        token = request.headers.get("Authorization")
        self.seen.append(Seen(server, request.command, path, token, request.headers.get("Range")))

        revision = "main" if self.bare or "/main" in path else self.commit
        file = path.removeprefix(f"/{NAME}/resolve/{revision}/")
        lacks_token = self.token and token != f"Bearer {self.token}"
        if server == "hub" and (lacks_token or token == f"Bearer {self.expired_token}"):
            request.reply(401)
        elif path == f"/api/models/{NAME}/revision/main" and not self.bare:
            request.reply(200, json.dumps({"id": NAME, "sha": self.commit}).encode())
        elif path == f"/api/models/{NAME}/tree/{revision}":
            self.send_listing(request, url)
        elif path == "/api/models" and f"base_model:quantized:{NAME}" in parse_qs(url.query)["filter"]:
            request.reply(200, json.dumps([{"id": name} for name in self.quantisations]).encode())
        elif file in self.files:
            location = (self.store_url if is_lfs(file) else "") + "/content/" + quote(file)
            request.reply(302 if is_lfs(file) else 307, headers={"Location": location} | self.details(file))
        elif path.startswith("/content/"):
            self.send_file(request, path.removeprefix("/content/"))
        else:
            request.reply(404)

    def details(self, file):
        data = self.files[file]
        tag = hashlib.sha256(data).hexdigest() if is_lfs(file) else git_hash(data)
        headers = {"X-Repo-Commit": self.commit, "X-Linked-Etag": f'"{tag}"', "X-Linked-Size": len(data)}
        return {} if self.bare else headers

    def take_fault(self, request, key):
        """Returns the fault, or "answered" after one that is the whole answer."""
        fault = self.faults[key].pop(0) if self.faults[key] else None
        if isinstance(fault, int):
            request.reply(fault, b"no", {"Retry-After": 0})
        elif isinstance(fault, tuple):
            request.reply(*fault)
        elif fault == "silence":
            self.released.wait()
        else:
            return fault
        return "answered"

    def send_listing(self, request, url):
        if self.take_fault(request, "listing"):
            return
        entries = [{"type": "directory", "path": "folder", "size": 0, "oid": "0" * 40}]
        for path, data in self.files.items():
            entry = {"type": "file", "path": path, "size": len(data), "oid": git_hash(data)}
            if is_lfs(path):
                lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 134}
                entry |= {"oid": git_hash(b"pointer"), "lfs": lfs}
            entries.append(self.edit_entry(entry))
        start = int(parse_qs(url.query).get("cursor", ["0"])[0])
        end = start + self.page_size
        link = {"Link": f'<{self.url}{url.path}?cursor={end}>; rel="next"'} if end < len(entries) else {}
        request.reply(200, json.dumps(entries[start:end]).encode(), link)

    def send_file(self, request, file):
        fault = self.take_fault(request, file)
        if fault == "answered":
            return
        data, status, headers = self.files[file], 200, self.details(file)
        if fault == "corrupt":
            data = data[:-1] + bytes([data[-1] ^ 1])
        if request.headers.get("Range") and fault != "ignore range":
            start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-")) - (fault == "wrong range")
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
            data, status = data[start:], 206
        half = len(data) // 2
        request.reply(status, data, headers, send=half if fault in ("drop", "stall") else None)
        if fault == "stall":
            self.stalled.set()
            self.released.wait()
            request.wfile.write(data[half:])
