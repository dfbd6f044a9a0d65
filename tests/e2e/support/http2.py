"""An HTTP/2 client and upstream on python3-h2, shaped like their HTTP/1.1 counterparts."""
import contextlib
import json
import select
import socket
import ssl
import threading
import time

import h2.config
import h2.connection
import h2.exceptions
import h2.settings
from h2 import events
from h2.errors import ErrorCodes

from .client import Client
from .upstream import Upstream
from .waiting import PATIENCE, wait_until
from .wire import Ended, Fields, as_bytes


def pairs(headers):
    return [(name.lower(), str(value)) for name, value in Fields(headers).lines]


class Stream:
    """What has been received, which grows by itself. While `stalled`, the peer gets no more window."""

    def __init__(self, connection, stream_id, stalled=False):
        self.connection, self.id, self.stalled = connection, stream_id, stalled
        self.headers, self.trailers, self.body, self.informational = None, Fields(), bytearray(), []
        self.complete, self.reset_code, self.finished_at = False, None, None

    @property
    def is_cut(self):
        return self.reset_code is not None or self.connection.closed_at is not None

    def wait(self, condition, what):
        with self.connection.changed:
            assert self.connection.changed.wait_for(condition, PATIENCE), f"waited {PATIENCE} s for {what}"

    def wait_reset(self):
        self.wait(lambda: self.reset_code is not None, "RST_STREAM")
        return self.reset_code

    def read(self, count):
        self.wait(lambda: len(self.body) >= count, f"{count} bytes")
        return self.body

    def _call(self, method, *arguments, **options):
        with self.connection.changed:
            if self.is_cut:
                raise Ended
            method(self.id, *arguments, **options)
            self.connection.flush()

    def send_headers(self, headers, end=False):
        self._call(self.connection.state.send_headers, pairs(headers), end_stream=end)

    def send(self, data, end=False):
        state, rest = self.connection.state, memoryview(as_bytes(data))
        with self.connection.changed:
            while rest:
                self.wait(lambda: self.is_cut or state.local_flow_control_window(self.id) > 0, "a window")
                size = 0 if self.is_cut else min(state.local_flow_control_window(self.id), 16384)
                self._call(state.send_data, bytes(rest[:size]), end_stream=end and size >= len(rest))
                rest = rest[size:]
            if end and not data:
                self._call(state.end_stream)

    def cancel(self, code=ErrorCodes.CANCEL):
        self._call(self.connection.state.reset_stream, code)


class Response(Stream):
    """After finish(), `ending` is "complete" or "reset"."""

    def finish(self):
        self.wait(lambda: self.complete or self.is_cut, "the response to end")
        self.ending = "complete" if self.complete else "reset"
        self.elapsed = (self.finished_at or self.connection.closed_at) - self.started_at
        return self

    @property
    def status(self):
        return int(self.headers[":status"])

    @property
    def reason(self):
        return self.headers.get("Curfew-Reason")

    def json(self):
        return json.loads(self.body)


class Request(Stream):
    @property
    def told(self):
        return int(self.headers["Request-Timeout-Ms"])

    def read_body(self):
        self.wait(lambda: self.complete or self.is_cut, "the request to end")
        if not self.complete:
            raise Ended
        return self.body

    def respond(self, status=200, body=b"ok", headers=()):
        """The stream stays open if the body is shorter than a Content-Length that is given."""
        is_whole = int(Fields(headers).get("Content-Length") or 0) <= len(body)
        self.send_headers([(":status", status), *pairs(headers)], end=is_whole and not body)
        if body:
            self.send(body, end=is_whole)

    def pause(self, seconds):
        with self.connection.changed:
            if self.connection.changed.wait_for(lambda: self.is_cut, seconds):
                raise Ended

    def wait_for(self, event):
        while not event.wait(0.005):
            self.pause(0)

    def close(self):
        self.cancel(ErrorCodes.INTERNAL_ERROR)
        raise Ended


class Connection:
    """One thread calls run(). Any other uses the socket only while it holds `changed`."""

    def __init__(self, connected, is_client, settings=None):
        self.socket, self.streams, self.closed_at = connected, {}, None
        self.changed, self._unsent = threading.Condition(), bytearray()
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(
            is_client, header_encoding="latin-1", normalize_inbound_headers=False, normalize_outbound_headers=False,
            validate_outbound_headers=False))
        self.state.local_settings = h2.settings.Settings(is_client, settings)
        self.state.initiate_connection()
        self.state.increment_flow_control_window(1 << 30)
        connected.setblocking(False)

    def flush(self):
        self._unsent += self.state.data_to_send()
        with contextlib.suppress(OSError):
            while self._unsent:
                del self._unsent[:self.socket.send(self._unsent[:16384])]

    def run(self, on_request=None):
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        while not self.closed_at:
            poller.poll(10)
            with self.changed:
                for event in self.state.receive_data(self._receive()):
                    self._note(event, on_request)
                self.flush()
                self.changed.notify_all()

    def _receive(self):
        try:
            data = self.socket.recv(1 << 18)
        except (BlockingIOError, ssl.SSLWantReadError):
            return b""
        except OSError:
            data = b""
        self.closed_at = None if data else time.monotonic()
        return data

    def _note(self, event, on_request):
        stream = self.streams.get(getattr(event, "stream_id", None))
        if isinstance(event, events.RequestReceived):
            stream = self.streams[event.stream_id] = Request(self, event.stream_id)
            stream.headers = Fields(event.headers)
            on_request(stream)
        elif isinstance(event, events.ResponseReceived):
            stream.headers = Fields(event.headers)
        elif isinstance(event, events.InformationalResponseReceived):
            stream.informational.append(Fields(event.headers))
        elif isinstance(event, events.TrailersReceived):
            stream.trailers = Fields(event.headers)
        elif isinstance(event, events.DataReceived):
            stream.body += event.data
            if not stream.stalled:
                self.state.acknowledge_received_data(event.flow_controlled_length, stream.id)
        elif isinstance(event, events.StreamEnded):
            stream.complete, stream.finished_at = True, time.monotonic()
        elif isinstance(event, events.StreamReset):
            stream.reset_code, stream.finished_at = event.error_code, stream.finished_at or time.monotonic()


class Http2Client(Connection, contextlib.AbstractContextManager):
    def __init__(self, address, **options):
        """The options are those of Client."""
        super().__init__(Client(address, **options).socket, is_client=True)
        self._scheme = "https" if options.get("tls") else "http"
        self._reader = threading.Thread(target=self.run, daemon=True)
        self._reader.start()

    def __exit__(self, *_):
        self.close()

    def close(self):
        with self.changed, contextlib.suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)
        self._reader.join(PATIENCE)
        self.socket.close()

    def start(self, method="GET", target="/", headers=(), body=None, end=True, stalled=False, host="example.test"):
        with self.changed:
            response = Response(self, self.state.get_next_available_stream_id(), stalled)
            self.streams[response.id], response.started_at = response, time.monotonic()
            response.send_headers([(":method", method), (":scheme", self._scheme), (":authority", host),
                                   (":path", target), *pairs(headers)], end=end and not body)
        if body:
            with contextlib.suppress(Ended):
                response.send(body, end)
        return response

    def request(self, *request, **options):
        return self.start(*request, **options).finish()

    def get(self, target="/", headers=()):
        return self.request("GET", target, headers)


class Http2Upstream(Upstream):
    """Each request's handler runs in a thread of its own. `settings` maps HTTP/2 setting codes to values."""

    def __init__(self, *handlers, settings=None, **options):
        self._settings = settings
        super().__init__(*handlers, **options)
        self.url = self.url.replace("http://", "h2c://")

    def _serve(self, wire):
        try:
            if self._tls:
                wire.socket.do_handshake()
            Connection(wire.socket, False, self._settings).run(self._start_handler)
        except OSError:
            pass
        except Exception as error:
            self._errors.append(error)
        finally:
            wire.close()
            wire.closed_at = time.monotonic()

    def _start_handler(self, request):
        threading.Thread(target=self._run_handler, args=[request], daemon=True).start()

    def _run_handler(self, request):
        try:
            self._handle(request)
        except (Ended, h2.exceptions.StreamClosedError):
            pass
        except Exception as error:
            self._errors.append(error)


def wait_cancelled(request):
    """In whichever way the request's protocol cancels."""
    if isinstance(request, Request):
        assert request.wait_reset() == ErrorCodes.CANCEL
    else:
        wait_until(lambda: request.connection.closed_at, "the upstream connection to close")
