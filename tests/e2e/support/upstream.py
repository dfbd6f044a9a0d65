"""A scripted HTTP/1.1 upstream. A handler is a function of one Request, called as soon as its head has arrived."""
import contextlib
import re
import socket
import ssl
import threading
import time

from .ports import authority, bound_socket
from .waiting import PATIENCE, wait_until
from .wire import CHUNKED, LAST_CHUNK, Ended, Fields, Wire, as_bytes, chunk

REQUEST_LINE = re.compile(r"(\S+) (\S+) HTTP/(1\.[01])")


class Connection(Wire):
    """`closed_at` is when either side ended it."""

    def wait_closed(self):
        return wait_until(lambda: self.closed_at, "the upstream connection to close")


class Request:
    """`body` is what has been read so far, and `complete` says whether that is all of it."""

    def __init__(self, connection):
        line = connection.read_line()
        match = REQUEST_LINE.fullmatch(line)
        assert match, f"not a request line: {line[:200]!r}"
        self.method, self.target, self.version = match.groups()
        self.headers, self.trailers = connection.read_fields(), Fields()
        self.connection, self.arrived_at = connection, time.monotonic()
        self.body, self.complete = bytearray(), False
        self._pieces = connection.framed_body(self)

    @property
    def told(self):
        return int(self.headers["Request-Timeout-Ms"])

    def read(self, count):
        """Reads until the body so far is at least that long."""
        while len(self.body) < count:
            self.body += next(self._pieces)

    def read_body(self):
        for piece in self._pieces:
            self.body += piece
        self.complete = True
        return self.body

    def send(self, data):
        self.connection.send(data)

    def respond(self, status=200, body=b"ok", headers=()):
        """Adds Content-Length unless some framing is given. With that, `body` may be only the beginning."""
        fields = Fields(headers)
        if "Transfer-Encoding" not in fields:
            fields.add_default("Content-Length", len(body))
        self.send(fields.after(f"HTTP/1.1 {status} Scripted") + (b"" if self.method == "HEAD" else as_bytes(body)))

    def pause(self, seconds):
        """Works for a while. The handler ends at once if the connection does."""
        if self.connection.peer_hangs_up(within=seconds):
            raise Ended

    def wait_for(self, event):
        """Like pause, until a threading.Event is set."""
        while not event.wait(0.005):
            self.pause(0)

    def close(self):
        """Ends the connection, and the handler with it."""
        raise Ended

    def reset(self):
        self.connection.reset()
        raise Ended

    def __repr__(self):
        return f"<{self.method} {self.target} {self.headers}>"


def reply(status=200, body=b"ok", headers=(), after=0, when=None):
    """Reads the body, waits `after` seconds and for the event `when`, and responds."""
    def handler(request):
        request.read_body()
        if after:
            request.pause(after)
        if when:
            request.wait_for(when)
        request.respond(status, body, headers)
    return handler


def raw(data, then=None):
    """Reads the body, sends these bytes, and goes on with another handler."""
    def handler(request):
        request.read_body()
        request.send(data)
        if then:
            then(request)
    return handler


def stream(pieces, every=0, then=None):
    """A chunked 200 with a pause after each piece. It ends with the last chunk, or goes on with another handler."""
    def handler(request):
        request.read_body()
        request.respond(200, b"", CHUNKED)
        for piece in pieces:
            request.send(chunk(piece))
            request.pause(every)
        (then or raw(LAST_CHUNK))(request)
    return handler


def echo(request):
    request.respond(body=request.read_body())


def hang(request):
    request.read_body()
    request.pause(10 * PATIENCE)


def drop(request):
    request.read_body()
    request.close()


def reset(request):
    request.read_body()
    request.reset()


class Upstream(contextlib.AbstractContextManager):
    """The first request goes to the first handler and so on; the last one takes the rest. The default is reply().

    `handlers` may be replaced at any time. `path` is for a unix socket, `tls` an ssl.SSLContext.
    What a handler raises, and any request that is not strictly valid, fails the test when the upstream stops.
    """

    def __init__(self, *handlers, host="127.0.0.1", port=0, path=None, tls=None):
        self.handlers = handlers or [reply()]
        self.requests, self.connections = [], []
        self._tls, self._errors, self._threads, self._lock = tls, [], [], threading.Lock()
        if path:
            self._listener = socket.socket(socket.AF_UNIX)
            self._listener.bind(str(path))
            self.address = self.url = f"unix:{path}"
        else:
            self._listener = bound_socket(host, port)
            self.port = self._listener.getsockname()[1]
            self.address = authority(host, self.port)
            self.url = f"{'https' if tls else 'http'}://{self.address}"
        self._listener.listen(1024)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def request(self, index=0):
        """Waits for the head of that request."""
        wait_until(lambda: len(self.requests) > index, f"request {index} to reach the upstream")
        return self.requests[index]

    def _accept(self):
        with self._listener, contextlib.suppress(OSError):
            while True:
                accepted, _ = self._listener.accept()
                if self._tls:
                    accepted = self._tls.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False)
                self.connections.append(Connection(accepted))
                self._threads.append(threading.Thread(target=self._serve, args=[self.connections[-1]], daemon=True))
                self._threads[-1].start()

    def _serve(self, connection):
        try:
            while True:
                self._handle(Request(connection))
        except (Ended, ssl.SSLError):
            pass
        except Exception as error:
            self._errors.append(error)
        finally:
            closed_at = connection.closed_at or time.monotonic()
            connection.close()
            connection.closed_at = closed_at

    def _handle(self, request):
        with self._lock:
            handlers = self.handlers
            handler = handlers[min(len(self.requests), len(handlers) - 1)]
            self.requests.append(request)
        handler(request)
        request.read_body()

    def stop(self):
        """Stops listening and ends every connection."""
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection.socket, socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join(PATIENCE)
        if self._errors:
            raise self._errors.pop(0)

    def __exit__(self, *_):
        self.stop()
