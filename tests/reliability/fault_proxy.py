"""An HTTP proxy that stands before a DynamoDB or S3 stand-in and misbehaves on request."""

import http.client
import json
import socket
import threading
import time
import zlib
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.processes import free_port
from tests.support.service import Server

_HOP_HEADERS = {"connection", "transfer-encoding", "content-length", "expect", "keep-alive"}


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    stalls_after: int | None = None
    """The number of the body's bytes after which nothing more comes."""

    @classmethod
    def of_json(cls, value, status=200):
        body = json.dumps(value).encode()
        return cls(status, body, {"Content-Type": "application/x-amz-json-1.0", "x-amz-crc32": zlib.crc32(body)})


@dataclass
class Call:
    proxy: "FaultProxy"
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def operation(self):
        """DynamoDB's name for it, or S3's HTTP method."""
        return self.headers.get("x-amz-target", self.method).rpartition(".")[2]

    def forward(self, body=None):
        with closing(http.client.HTTPConnection(self.proxy.upstream, timeout=60)) as upstream:
            upstream.request(self.method, self.path, body or self.body, self.headers)
            response = upstream.getresponse()
            return Answer(response.status, response.read(), _end_to_end(response.headers))


class FaultProxy:
    """`fault` is a function from a `Call` to an `Answer`, or to None, which cuts the connection."""

    def __init__(self, upstream_url):
        self.upstream = urlsplit(upstream_url).netloc
        self.fault = Call.forward
        self.bytes_per_second = None
        """The pace of each body, in both directions."""
        self.calls = Counter()
        self.mended = threading.Event()
        self._port = free_port()
        self._sockets = set()
        self._server = None
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        self.mend()
        return self

    def __exit__(self, *_):
        self.mended.set()
        self.go_down()

    def mend(self):
        """Ends every fault, hangs and an outage included."""
        self.fault, self.bytes_per_second = Call.forward, None
        self.mended.set()
        self.mended = threading.Event()
        if self._server is None:
            self._server = _Server(("127.0.0.1", self._port), _Handler)
            self._server.proxy = self
            threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def go_down(self):
        """Closes the port and every open connection."""
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        for one in list(self._sockets):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)


@contextmanager
def behind_proxies(backend, **options):
    """A service on `backend`, with the proxies before its stores as `dynamodb` and `s3`."""
    with (
        FaultProxy(backend.dynamodb_url) as dynamodb,
        FaultProxy(backend.s3_url) as s3,
        Server(replace(backend, dynamodb_url=dynamodb.url, s3_url=s3.url), **options) as server,
    ):
        server.dynamodb, server.s3 = dynamodb, s3
        yield server


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """The service hangs up on calls that it has given up on."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.proxy._sockets.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.proxy._sockets.discard(self.connection)

    def do_GET(self):
        proxy, length = self.server.proxy, int(self.headers.get("Content-Length", 0))
        body = b"".join(self.rfile.read(end - start) for start, end in self._paced(length))
        call = Call(proxy, self.command, self.path, _end_to_end(self.headers), body)
        proxy.calls[call.operation] += 1
        answer = proxy.fault(call) if len(call.body) == length else None
        if answer is None:
            self.close_connection = True
            return
        self.send_response_only(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(answer.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            for start, end in self._paced(answer.stalls_after or len(answer.body)):
                self.wfile.write(answer.body[start:end])
        if answer.stalls_after:
            proxy.mended.wait(60)
            self.close_connection = True

    def _paced(self, length):
        """The start and end of each piece of a body, when it is due."""
        pace = self.server.proxy.bytes_per_second
        step = pace // 10 if pace else length + 1
        for start in range(0, length, step):
            if start:
                time.sleep(0.1)
            yield start, min(start + step, length)

    do_POST = do_PUT = do_HEAD = do_DELETE = do_GET


def _end_to_end(headers):
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _HOP_HEADERS}
