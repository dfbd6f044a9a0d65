"""A client that sends exactly what it is given, and tells a whole response from a cut one."""
import contextlib
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from .waiting import PATIENCE
from .wire import Ended, Fields, Wire, as_bytes

STATUS_LINE = re.compile(r"HTTP/1\.[01] ([1-9]\d\d) (.*)")


def request_bytes(method="GET", target="/", headers=(), body=None, version="1.1"):
    """Adds Host, and Content-Length if there is a body, unless they are given (as None, to leave them out)."""
    fields = Fields(headers)
    fields.add_default("Host", "example.test")
    if body is not None and "Transfer-Encoding" not in fields:
        fields.add_default("Content-Length", len(body))
    return fields.after(f"{method} {target} HTTP/{version}") + as_bytes(body or b"")


def in_parallel(count, action):
    """The results of action(0), action(1)..., each run in its own thread."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(action, range(count)))


class Response:
    """Made when its head has arrived. After finish(), `ending` is "complete", "cut" (by a FIN) or "reset"."""

    def __init__(self, client, method):
        line = client.read_line()
        match = STATUS_LINE.fullmatch(line)
        assert match, f"not a status line: {line[:200]!r}"
        self.status, self.phrase = int(match[1]), match[2]
        self.headers, self.trailers = client.read_fields(), Fields()
        self.reason = self.headers.get("Curfew-Reason")
        self.body = bytearray()
        self.informational = []
        self.ending = self.elapsed = None
        self._client, self._started_at = client, client.started_at
        self._pieces = self._read_pieces(method)

    def _read_pieces(self, method):
        if method == "HEAD" or self.status < 200 or self.status in (204, 304):
            return
        if "Content-Length" in self.headers or "Transfer-Encoding" in self.headers:
            yield from self._client.framed_body(self)
            return
        try:
            yield from self._client.pieces(1 << 62)
        except Ended:
            if self._client.ended == "reset":
                raise

    def read(self, count):
        """Reads until the body so far is at least that long, and returns it."""
        while len(self.body) < count:
            self.body += next(self._pieces)
        return self.body

    def finish(self):
        try:
            for piece in self._pieces:
                self.body += piece
            self.ending = "complete"
        except Ended:
            self.ending = "reset" if self._client.ended == "reset" else "cut"
        self.elapsed = time.monotonic() - self._started_at
        return self

    def json(self):
        return json.loads(self.body)

    def __repr__(self):
        return f"<{self.status} {self.ending} {self.headers} {bytes(self.body[:400])}>"


class Client(Wire, contextlib.AbstractContextManager):
    """`started_at` is just before the first byte of the latest request, so a Response's `elapsed` is never short."""

    def __init__(self, address, tls=None, server_name="localhost", source=None, receive_buffer=None):
        """The address is host:port or unix:/path; `tls` is an ssl.SSLContext; `source` is the IP to connect from."""
        if address.startswith("unix:"):
            connection, target = socket.socket(socket.AF_UNIX), address.removeprefix("unix:")
        else:
            host, _, port = address.rpartition(":")
            connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
            target = (host.strip("[]"), int(port))
        if source:
            connection.bind((source, 0))
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        connection.settimeout(PATIENCE)
        self.started_at, self.method = time.monotonic(), "GET"
        connection.connect(target)
        super().__init__(tls.wrap_socket(connection, server_hostname=server_name) if tls else connection)

    def __exit__(self, *_):
        self.close()

    def start(self, method="GET", target="/", headers=(), body=None, version="1.1"):
        """Sends a request, or the beginning of one."""
        data = request_bytes(method, target, headers, body, version)
        self.started_at, self.method = time.monotonic(), method
        self.send(data)
        return self

    def read_head(self, method=None):
        """The next head, even an informational one."""
        return Response(self, method or self.method)

    def read_response(self, method=None):
        informational = []
        while (response := self.read_head(method)).status < 200 and response.status != 101:
            informational.append(response)
        response.informational = informational
        return response.finish()

    def request(self, *request, **options):
        return self.start(*request, **options).read_response()

    def get(self, target="/", headers=()):
        return self.request("GET", target, headers)

    def wait_closed(self):
        """The peer must end the connection with nothing more sent. Returns "closed" or "reset"."""
        assert self.read_to_end() == b""
        return self.ended
