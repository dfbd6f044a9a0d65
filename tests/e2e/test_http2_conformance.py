"""RFC 9113 where a proxy could stray: it answers later than a server would, or earlier, and holds streams itself."""
import pytest
from h2.errors import ErrorCodes

from support import hang, reply
from support.certificates import HTTP2, client_context, tls_listener
from support.frames import (CONTINUATION, DATA, END_HEADERS, GOAWAY, HEADERS, INITIAL_WINDOW, LARGEST, PING, PRIORITY,
                            PUSH_PROMISE, RST_STREAM, SETTINGS, connect_frames, data, frame, goaway, rst_stream,
                            settings, window_update)

pytest_plugins = "support.peers"

PROTOCOL, CLOSED = ErrorCodes.PROTOCOL_ERROR, ErrorCodes.STREAM_CLOSED
FLOW, SIZE = ErrorCodes.FLOW_CONTROL_ERROR, ErrorCodes.FRAME_SIZE_ERROR
CANCELLATION = rst_stream(1, ErrorCodes.CANCEL)


@pytest.fixture(params=["clear", "TLS"])
def connect(request, serve, proxy_to):
    """/held is never answered. Anything else is, at once and with the body unread."""
    def handler(request):
        if request.target == "/held":
            hang(request)
        request.respond(body=b"hello")

    secure = request.param == "TLS"
    proxy = proxy_to(serve(handler), top=tls_listener() if secure else {}, upstream={"concurrency": "none"})
    tls = client_context(HTTP2) if secure else None
    return lambda *values, **options: connect_frames(proxy.address, *values, tls=tls, **options)


def held(client, stream=1, fields=(), end=True):
    return client.request(stream, fields, end, "POST", "/held")


def answered(client, end=True):
    """Has a whole response on stream 1 before anything more is sent."""
    client.send(client.request(1, end=end))
    client.until(lambda received: received.ends_stream)
    return b""


def length(count):
    return [("content-length", str(count))]


CONNECTION_ERRORS = {
    "DATA on an idle stream": (PROTOCOL, lambda client: data(1)),
    "RST_STREAM on an idle stream": (PROTOCOL, lambda client: CANCELLATION),
    "WINDOW_UPDATE on an idle stream": (PROTOCOL, lambda client: window_update(1, 1)),
    "stray CONTINUATION": (PROTOCOL, lambda client: held(client) + frame(CONTINUATION, 1, b"", END_HEADERS)),
    "DATA after END_STREAM": (CLOSED, lambda client: held(client) + data(1)),
    "HEADERS after END_STREAM": (CLOSED, lambda client: held(client) + held(client)),
    "DATA after RST_STREAM": (CLOSED, lambda client: held(client, end=False) + CANCELLATION + data(1)),
    "HEADERS after RST_STREAM": (CLOSED, lambda client: held(client, end=False) + CANCELLATION + held(client)),
    "DATA on a finished stream": (CLOSED, lambda client: answered(client) + data(1)),
    "HEADERS on a finished stream": (CLOSED, lambda client: answered(client) + held(client)),
    "an even stream": (PROTOCOL, lambda client: held(client, 2)),
    "a stream that was skipped": (PROTOCOL, lambda client: held(client, 5) + held(client, 3)),
    "too many streams": (PROTOCOL, lambda client: b"".join(held(client, 1 + 2 * index) for index in range(129))),
    "a frame that is too large": (SIZE, lambda client: held(client, end=False) + data(1, bytes(16385))),
    "a frame inside a header block": (PROTOCOL, lambda client: frame(HEADERS, 1, b"\x82") + frame(PING, 0, bytes(8))),
    "an index outside the table": (ErrorCodes.COMPRESSION_ERROR, lambda client: frame(HEADERS, 1, b"\xc6", 5)),
    "a window that overflows": (FLOW, lambda client: window_update(0, LARGEST)),
    "an initial window that overflows": (FLOW, lambda client: settings({INITIAL_WINDOW: LARGEST + 1})),
    "a short SETTINGS": (SIZE, lambda client: frame(SETTINGS, 0, bytes(3))),
    "PUSH_PROMISE": (PROTOCOL, lambda client: frame(PUSH_PROMISE, 1, b"\0\0\0\2\x82", END_HEADERS)),
}

STREAM_ERRORS = {
    "more data than declared": (PROTOCOL, lambda client: held(client, 1, length(1), False) + data(1)),
    "less data than declared": (PROTOCOL, lambda client: held(client, 1, length(9), False) + data(1)),
    "a capital in a name": (PROTOCOL, lambda client: held(client, 1, [("X-Test", "1")])),
    "a line break in a value": (PROTOCOL, lambda client: held(client, 1, [("x-test", "1\r\nx-smuggled: 1")])),
    "a space in the path": (PROTOCOL, lambda client: client.request(1, target="/ HTTP/1.1")),
    "a space in the method": (PROTOCOL, lambda client: client.request(1, method="GET /")),
    "Transfer-Encoding": (PROTOCOL, lambda client: held(client, 1, [("transfer-encoding", "chunked")])),
    "TE other than trailers": (PROTOCOL, lambda client: held(client, 1, [("te", "gzip")])),
    "no path": (PROTOCOL, lambda client: client.headers(1, [(":method", "GET"), (":scheme", "http")])),
    "a pseudo-field in trailers":
        (PROTOCOL, lambda client: held(client, end=False) + client.headers(1, [(":method", "GET")])),
    "trailers that do not end":
        (PROTOCOL, lambda client: held(client, end=False) + client.headers(1, [("x-test", "1")], end=False)),
    "a window that overflows": (FLOW, lambda client: held(client, end=False) + window_update(1, LARGEST)),
}

HARMLESS = {
    "PRIORITY on an idle stream": lambda client: frame(PRIORITY, 1, bytes(5)),
    "PRIORITY on a finished stream": lambda client: answered(client) + frame(PRIORITY, 1, bytes(5)),
    "WINDOW_UPDATE on a finished stream": lambda client: answered(client) + window_update(1, 1),
    "RST_STREAM on a finished stream": lambda client: answered(client) + CANCELLATION,
    "an unknown reset code": lambda client: held(client, end=False) + rst_stream(1, 0xff),
    "an unknown frame": lambda client: frame(0x16, 0, bytes(8)),
    "an unknown setting": lambda client: settings({0xff: 1}),
    "frames that cross the proxy's reset": lambda client: (
        answered(client, end=False), client.next(RST_STREAM),
        held(client, 3) + data(1, end=False) + client.headers(1, [("x-sum", "1")]))[-1],
}


def test_connection_errors_get_goaway_and_then_a_close(connect):
    found = {}
    for name, (_, make_frames) in CONNECTION_ERRORS.items():
        with connect() as client:
            client.send(make_frames(client))
            last = client.until_closed()[-1]
            found[name] = (last.kind, last.code, client.wire.ended)
    assert found == {name: (GOAWAY, code, "closed") for name, (code, _) in CONNECTION_ERRORS.items()}


def test_stream_errors_get_a_reset_and_the_connection_lives(connect):
    for name, (code, make_frames) in STREAM_ERRORS.items():
        with connect() as client:
            client.send(make_frames(client), client.request(3))
            client.until(lambda received: received.ends_stream and received.stream == 3)
            assert [(each.kind, each.code) for each in client.seen if each.stream == 1] == [(RST_STREAM, code)], name


def test_harmless_frames_are_ignored(connect):
    for name, make_frames in HARMLESS.items():
        with connect() as client:
            client.send(make_frames(client), client.request(5))
            assert client.until(lambda received: received.ends_stream).payload == b"hello", name


def test_changes_of_the_window_are_followed_to_the_byte(connect):
    with connect({INITIAL_WINDOW: 0}) as client:
        client.send(client.request(1))
        client.next(HEADERS)
        for change, piece in [(settings({INITIAL_WINDOW: 3}), b"hel"),
                              (settings({INITIAL_WINDOW: 2}) + window_update(1, 2), b"l"),
                              (window_update(1, 1), b"o")]:
            client.send(change)
            assert client.next(DATA).payload == piece
        assert client.seen[-1].ends_stream


def test_a_stream_past_the_limit_is_refused_until_the_client_knows_the_limit(connect):
    with connect(acknowledge=False) as client:
        client.send(*(held(client, 1 + 2 * index) for index in range(129)))
        refusal = client.next(RST_STREAM)
        assert (refusal.stream, refusal.code) == (257, ErrorCodes.REFUSED_STREAM)


def test_a_clients_goaway_lets_its_open_stream_finish(connect):
    with connect() as client:
        client.send(client.request(1), goaway(0, 0xff))
        assert client.until_closed()[-1].payload == b"hello"


@pytest.mark.parametrize("preface", [b"PRI * HTTP/2.0\r\n\r\nXX\r\n\r\n", b"INVALID CONNECTION PREFACE\r\n\r\n"])
@pytest.mark.parametrize("secure", [False, True], ids=["clear", "TLS"])
def test_an_invalid_preface_ends_the_connection(serve, proxy_to, secure, preface):
    service = serve(reply())
    client = proxy_to(service, top=tls_listener() if secure else {}).connect(tls=secure and client_context(HTTP2))
    client.send(preface)
    client.read_to_end()
    assert client.ended == "closed" and not service.requests
