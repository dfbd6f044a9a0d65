"""Strict HTTP/1.1 reading and plain writing, for both the test client and the test upstream."""
import contextlib
import re
import select
import socket
import ssl
import struct
import time

CHUNKED = {"Transfer-Encoding": "chunked"}
LAST_CHUNK = b"0\r\n\r\n"
FIELD_LINE = re.compile(r"([!#$%&'*+.^_`|~0-9A-Za-z-]+):[ \t]*([^\r\n\0]*?)[ \t]*")


def as_bytes(data):
    return data.encode("latin-1") if isinstance(data, str) else data


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), as_bytes(data))


class Fields:
    """Header or trailer lines, in order, from a dict or a list of pairs. Names match in any case."""

    def __init__(self, lines=()):
        self.lines = list(lines.items() if isinstance(lines, dict) else lines)

    def all(self, name):
        return [value for key, value in self.lines if key.lower() == name.lower()]

    def members(self, name):
        """Of a comma-separated list, over however many lines."""
        return [member.strip() for value in self.all(name) for member in value.split(",")]

    def get(self, name):
        values = self.all(name)
        assert len(values) <= 1, f"{name} is repeated: {values}"
        return values[0] if values else None

    def __getitem__(self, name):
        assert name in self, f"no {name} in {self}"
        return self.get(name)

    def __contains__(self, name):
        return bool(self.all(name))

    def __repr__(self):
        return repr(self.lines)

    def add_default(self, name, value):
        if name not in self:
            self.lines.append((name, value))

    def after(self, start_line):
        """A whole head. A value of None leaves its line out."""
        lines = [f"{name}: {value}" for name, value in self.lines if value is not None]
        return as_bytes("\r\n".join([start_line, *lines, "", ""]))


class Ended(Exception):
    """The peer closed or reset the connection."""


class Wire:
    """One end of a connection. `ended` becomes "closed" or "reset" when a read meets the end, at `closed_at`."""

    def __init__(self, connected):
        self.socket = connected
        self.unread = bytearray()
        self.ended = self.closed_at = None
        if connected.family != socket.AF_UNIX:
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data):
        try:
            self.socket.sendall(as_bytes(data))
        except (ConnectionError, ssl.SSLEOFError) as error:
            raise Ended from error

    def half_close(self):
        self.socket.shutdown(socket.SHUT_WR)

    def close(self):
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def peer_hangs_up(self, within):
        """Waits for a FIN or a reset, without reading."""
        poller = select.poll()
        poller.register(self.socket, select.POLLRDHUP)
        return bool(poller.poll(within * 1000))

    def fill(self):
        if not self.ended:
            try:
                data, ending = self.socket.recv(1 << 18), "closed"
            except (ConnectionError, ssl.SSLError):
                data, ending = b"", "reset"
            if data:
                self.unread += data
                return
            self.ended, self.closed_at = ending, time.monotonic()
        raise Ended

    def take(self, count):
        data = bytes(self.unread[:count])
        del self.unread[:count]
        return data

    def read_exactly(self, count):
        while len(self.unread) < count:
            self.fill()
        return self.take(count)

    def read_to_end(self):
        with contextlib.suppress(Ended):
            while True:
                self.fill()
        return self.take(len(self.unread))

    def read_line(self):
        while (end := self.unread.find(b"\n")) < 0:
            self.fill()
        line = self.take(end + 1)
        assert line.endswith(b"\r\n"), f"bare LF after {line[:200]}"
        return line[:-2].decode("latin-1")

    def read_fields(self):
        fields = Fields()
        while line := self.read_line():
            match = FIELD_LINE.fullmatch(line)
            assert match, f"not a field: {line[:200]!r}"
            fields.lines.append(match.groups())
        return fields

    def pieces(self, count):
        while count:
            if not self.unread:
                self.fill()
            piece = self.take(count)
            count -= len(piece)
            yield piece

    def framed_body(self, message):
        """Yields the body as it arrives, and sets message.trailers. Raises Ended if it is cut."""
        if "Transfer-Encoding" not in message.headers:
            length = message.headers.get("Content-Length") or "0"
            assert length.isdigit(), f"not a length: {length!r}"
            yield from self.pieces(int(length))
            return
        assert message.headers["Transfer-Encoding"].lower() == "chunked"
        assert "Content-Length" not in message.headers, "two framings at once"
        while size := self.read_chunk_size():
            yield from self.pieces(size)
            assert self.read_line() == "", "a chunk is longer than it says"
        message.trailers = self.read_fields()

    def read_chunk_size(self):
        line = self.read_line()
        assert re.fullmatch("[0-9A-Fa-f]+", line), f"not a chunk size: {line[:200]!r}"
        return int(line, 16)
