"""Serves a folder on loopback: server.py FOLDER [CERTIFICATE KEY].

It prints its process and its port, and ends with the process that WICK_TEST_PARENT numbers.
GET /.log gives the requests since the last one. `?do=A,B` scripts the answers to one URL, the last
repeating: a status, or words of `Handler.send_file` joined by hyphens. `?to=URL` redirects.
"""

import os
import ssl
import sys
import threading
import time
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

FOLDER = Path(sys.argv[1])
log: list[str] = []
visits: Counter[str] = Counter()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: Any) -> None:
        pass

    def answer(self, status: int, body: bytes, fields: dict[str, Any]) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Connection": "close", **fields}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def send_file(self, data: bytes, words: list[str]) -> None:
        if "changed" in words:
            data = data[::-1]
        tag = f'"{zlib.crc32(data)}"'
        fields: dict[str, Any] = {"ETag": "W/" + tag if "weak" in words else tag}
        status, size = 200, len(data)
        is_same = self.headers["If-Range"] == tag or "careless" in words
        if self.headers["Range"] and is_same and "whole" not in words:
            first = 1 if "misplaced" in words else int(self.headers["Range"][len("bytes=") : -1])
            fields["Content-Range"] = f"bytes {first}-{size - 1}/{size}"
            status, data = 206, data[first:]
        fields["Content-Length"] = len(data)
        if "chunked" in words:
            fields.update({"Content-Length": None, "Transfer-Encoding": "chunked"})
            data = b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
        if "hinted" in words:
            self.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")
        half = len(data) // 2
        self.answer(status, data[:half], fields)
        time.sleep(60 if "stall" in words else 0.1 if "slow" in words else 0)
        if "cut" not in words:
            self.wfile.write(data[half:])

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/.log":
            lines = "".join(log)
            log.clear()
            visits.clear()
            self.answer(200, lines.encode(), {})
            return
        log.append("|".join([self.path, *(f"{k}: {v}" for k, v in self.headers.items())]) + "|\n")
        query = parse_qs(url.query)
        steps = query.get("do", ["send"])[0].split(",")
        step = steps[min(visits[self.path], len(steps) - 1)]
        visits[self.path] += 1
        file = FOLDER / unquote(url.path).lstrip("/")
        if step.isdigit():
            self.answer(int(step), b"sorry", {"Retry-After": query.get("wait", ["0"])[0]})
        elif "to" in query:
            self.answer(302, b"moved", {"Location": query["to"][0].replace("SELF", self.path)})
        elif ".." not in file.parts and file.is_file():
            self.send_file(file.read_bytes(), step.split("-"))
        else:
            self.answer(404, b"no such file", {})


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 2:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2], sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(os.getpid(), server.server_port, flush=True)
while True:
    os.kill(int(os.environ["WICK_TEST_PARENT"]), 0)
    time.sleep(0.5)
