"""HTTP/2 one frame at a time, with no rules enforced, from either end. The test's own thread drives it."""
import contextlib
import struct
from dataclasses import dataclass

import hpack

from .client import Client
from .ports import Port
from .waiting import PATIENCE
from .wire import Ended, Fields, Wire

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM, ACK, END_HEADERS = 1, 1, 4
MAX_STREAMS, INITIAL_WINDOW = 3, 4
LARGEST = 2 ** 31 - 1


def frame(kind, stream=0, payload=b"", flags=0):
    return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, stream) + payload


def data(stream, payload=b"data", end=True):
    return frame(DATA, stream, payload, END_STREAM * end)


def rst_stream(stream, code):
    return frame(RST_STREAM, stream, struct.pack("!I", code))


def settings(values=None):
    return frame(SETTINGS, 0, b"".join(struct.pack("!HI", *pair) for pair in (values or {}).items()))


def window_update(stream, increment):
    return frame(WINDOW_UPDATE, stream, struct.pack("!I", increment))


def goaway(last_stream, code=0):
    return frame(GOAWAY, 0, struct.pack("!II", last_stream, code))


def ping():
    return frame(PING, 0, b"liveness")


@dataclass
class Frame:
    kind: int
    flags: int
    stream: int
    payload: bytes
    headers: Fields = None

    @property
    def ends_stream(self):
        return self.kind in (DATA, HEADERS) and bool(self.flags & END_STREAM)

    @property
    def code(self):
        return int.from_bytes(self.payload[4:8] if self.kind == GOAWAY else self.payload, "big")

    @property
    def last_stream(self):
        return int.from_bytes(self.payload[:4], "big")


class Frames(contextlib.AbstractContextManager):
    """`seen` lists every frame that has been read."""

    def __init__(self, wire):
        self.wire, self.seen = wire, []
        self.encoder, self._decoder = hpack.Encoder(), hpack.Decoder()

    def __exit__(self, *_):
        self.wire.close()

    def send(self, *frames):
        self.wire.send(b"".join(frames))

    def headers(self, stream, fields, end=True):
        return frame(HEADERS, stream, self.encoder.encode(fields), END_HEADERS | END_STREAM * end)

    def request(self, stream, fields=(), end=True, method="GET", target="/"):
        start = [(":method", method), (":scheme", "http"), (":authority", "example.test"), (":path", target)]
        return self.headers(stream, [*start, *fields], end)

    def response(self, stream, status=200, fields=(), end=True):
        return self.headers(stream, [(":status", str(status)), *fields], end)

    def read(self):
        length = int.from_bytes(self.wire.read_exactly(3), "big")
        received = Frame(*struct.unpack("!BBI", self.wire.read_exactly(6)), self.wire.read_exactly(length))
        if received.kind == HEADERS:
            received.headers = Fields(self._decoder.decode(received.payload))
        self.seen.append(received)
        return received

    def until(self, condition):
        while not condition(received := self.read()):
            pass
        return received

    def next(self, *kinds):
        return self.until(lambda received: received.kind in kinds)

    def until_closed(self):
        with contextlib.suppress(Ended):
            self.until(lambda _: False)
        return self.seen

    def round_trip(self):
        """Returns once the peer has dealt with everything sent so far."""
        self.send(ping())
        self.until(lambda received: received.kind == PING and received.flags & ACK)

    def of_kind(self, kind):
        return [received for received in self.seen if received.kind == kind]


def connect_frames(address, values=None, acknowledge=True, **options):
    """Returns after the exchange of settings. The options are those of Client."""
    client = Frames(Client(address, **options))
    client.send(PREFACE, settings(values))
    client.until(lambda received: received.kind == SETTINGS and received.flags & ACK)
    if acknowledge:
        client.send(frame(SETTINGS, flags=ACK))
    return client


class FrameUpstream(Port):
    def __init__(self):
        super().__init__()
        self.url, self._accepted = f"h2c://{self.address}", []
        self.socket.settimeout(PATIENCE)
        self.socket.listen()

    def __exit__(self, *_):
        for server in self._accepted:
            server.wire.close()
        self.socket.close()

    def accept(self, values=None):
        """Waits for the next connection and greets it."""
        connected, _ = self.socket.accept()
        connected.settimeout(PATIENCE)
        server = Frames(Wire(connected))
        self._accepted.append(server)
        assert server.wire.read_exactly(len(PREFACE)) == PREFACE
        server.next(SETTINGS)
        server.send(settings(values), frame(SETTINGS, flags=ACK))
        return server
