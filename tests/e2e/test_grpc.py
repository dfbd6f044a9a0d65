"""gRPC between a real client and a real server. Messages are plain bytes."""
import itertools
import queue
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from grpc import StatusCode

from support import LATENESS, PATIENCE, assert_on_time, assert_told, reply, wait_until
from support.certificates import authority, localhost, tls_listener, trusting
from support.frames import DATA, HEADERS, RST_STREAM, data, rst_stream

pytest_plugins = "support.peers"

KINDS = ["unary_unary", "unary_stream", "stream_unary", "stream_stream"]
OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0), ("grpc.so_reuseport", 0)]
GRPC = [("content-type", "application/grpc")]
MESSAGE = b"\0\0\0\0\2ok"


class Call:
    """One call, as the server sees it."""

    def __init__(self, context, messages):
        self.context, self.messages = context, messages
        self.remaining, self.arrived_at = context.time_remaining(), time.monotonic()
        self.metadata, self.ended = dict(context.invocation_metadata()), threading.Event()
        if not context.add_callback(self.ended.set):
            self.ended.set()


def echo(call):
    yield from call.messages


def hang(call):
    call.ended.wait(10 * PATIENCE)
    yield from ()


def one_then_hang(call):
    yield b"first"
    yield from hang(call)


def fail(code, details="scripted", metadata=()):
    def behaviour(call):
        call.context.set_trailing_metadata(metadata)
        call.context.abort(code, details)
    return behaviour


class Server(grpc.GenericRpcHandler):
    """The first call gets the first behaviour and so on. A behaviour takes a Call and yields messages."""

    def __init__(self, behaviours, secure):
        self.behaviours, self.calls = behaviours, []
        self.server = grpc.server(ThreadPoolExecutor(8), [self], options=OPTIONS)
        if secure:
            pair = (Path(localhost().key).read_bytes(), Path(localhost().cert).read_bytes())
            port = self.server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
        else:
            port = self.server.add_insecure_port("127.0.0.1:0")
        self.url = f"{'https' if secure else 'h2c'}://127.0.0.1:{port}"
        self.server.start()

    def service(self, details):
        kind = details.method.rpartition("/")[2]

        def handle(request, context):
            behaviour = self.behaviours[min(len(self.calls), len(self.behaviours) - 1)]
            self.calls.append(call := Call(context, request if kind.startswith("stream") else [request]))
            return behaviour(call) if kind.endswith("stream") else b"".join(behaviour(call))
        return getattr(grpc, f"{kind}_rpc_method_handler")(handle)

    def call(self, index=0):
        wait_until(lambda: len(self.calls) > index, f"call {index} to reach the server")
        return self.calls[index]


@pytest.fixture
def serve_grpc(cleanup):
    def start(*behaviours, secure=False):
        server = Server(behaviours, secure)
        cleanup.callback(lambda: server.server.stop(None).wait())
        return server
    return start


@pytest.fixture
def channel_to(cleanup):
    def connect(proxy, secure=False):
        credentials = grpc.ssl_channel_credentials(Path(authority().cert).read_bytes())
        return cleanup.enter_context(grpc.secure_channel(proxy.address, credentials, OPTIONS) if secure else
                                     grpc.insecure_channel(proxy.address, OPTIONS))
    return connect


def start(channel, kind="unary_unary", messages=(b"hello",), **options):
    method = getattr(channel, kind)(f"/test.Service/{kind}")
    request = iter(messages) if kind.startswith("stream") else b"".join(messages)
    return method(request, **options) if kind.endswith("stream") else method.future(request, **options)


def outcome(channel, kind="unary_unary", messages=(b"hello",), **options):
    """The bytes received, and the finished call."""
    call, received = start(channel, kind, messages, **options), b""
    try:
        for message in call if kind.endswith("stream") else [call.result(PATIENCE)]:
            received += message
    except grpc.RpcError:
        pass
    return received, call


@pytest.mark.parametrize("secure", [False, True], ids=["clear", "TLS"])
def test_every_kind_of_call_carries_large_messages_and_metadata(serve_grpc, proxy_to, channel_to, secure):
    def echo_with_metadata(call):
        call.context.send_initial_metadata([("x-first", "1")])
        call.context.set_trailing_metadata([("x-last-bin", call.metadata["x-blob-bin"])])
        yield from call.messages

    settings = {"upstream": trusting(), "top": tls_listener()} if secure else {}
    channel = channel_to(proxy_to(serve_grpc(echo_with_metadata, secure=secure), **settings), secure)
    messages = [random.Random(size).randbytes(size) for size in (1, 0, 1_500_000, 70_000)]
    for kind in KINDS:
        received, call = outcome(channel, kind, messages, metadata=[("x-blob-bin", b"\0\xff")])
        assert (call.code(), received == b"".join(messages)) == (StatusCode.OK, True), kind
        assert ("x-first", "1") in call.initial_metadata() and ("x-last-bin", b"\0\xff") in call.trailing_metadata()


def test_a_bidirectional_call_takes_turns(serve_grpc, proxy_to, channel_to):
    outgoing = queue.Queue()
    call = start(channel_to(proxy_to(serve_grpc(echo))), "stream_stream", iter(outgoing.get, None))
    for number in range(20):
        outgoing.put(b"%d" % number)
        assert next(call) == b"%d" % number
    outgoing.put(None)
    assert list(call) == []


@pytest.mark.parametrize("timeout, budget, allowed", [(None, "5s", 5), (60, "5s", 5), (4, "1m", 4)])
def test_the_server_has_less_time_than_the_caller_or_the_route(serve_grpc, proxy_to, channel_to, timeout, budget,
                                                               allowed):
    server = serve_grpc(echo)
    channel = channel_to(proxy_to(server, budget=budget, upstream={"margin": "200ms"}))
    for index, kind in enumerate(KINDS):
        assert outcome(channel, kind, timeout=timeout)[1].code() == StatusCode.OK
        # grpcio rounds the caller's timeout up to three digits.
        assert allowed - 0.2 - LATENESS < server.call(index).remaining < allowed - 0.18
        assert_told(int(server.call(index).metadata["request-timeout-ms"]), allowed * 1000 - 190)


@pytest.mark.parametrize("kind", KINDS)
def test_an_expired_call_gets_status_4_and_the_server_stops(serve_grpc, proxy_to, channel_to, kind):
    server = serve_grpc(echo, one_then_hang)
    proxy = proxy_to(server, budget="500ms", max_budget="1m")
    channel = channel_to(proxy)
    outcome(channel, timeout=PATIENCE)
    started_at = time.monotonic()
    received, call = outcome(channel, kind)
    assert (call.code(), received) == (StatusCode.DEADLINE_EXCEEDED, b"first" if kind.endswith("stream") else b"")
    assert_on_time(time.monotonic() - started_at, 0.44)
    assert server.call(1).ended.wait(PATIENCE)
    assert proxy.log(2)[1]["reason"] in ("deadline_exceeded", "upstream_deadline")


@pytest.mark.parametrize("kind", KINDS)
def test_a_cancelled_call_fires_the_servers_callback(serve_grpc, proxy_to, channel_to, kind):
    server = serve_grpc(hang)
    proxy = proxy_to(server, budget="1m")
    call = start(channel_to(proxy), kind)
    assert not server.call().ended.is_set()
    call.cancel()
    assert server.call().ended.wait(PATIENCE)
    assert proxy.log_line()["reason"] == "client_left"


def test_a_silence_between_messages_ends_in_status_4_from_the_proxy(serve_grpc, proxy_to, channel_to):
    server = serve_grpc(one_then_hang)
    received, call = outcome(channel_to(proxy_to(server, budget="1m", idle="500ms")), "unary_stream")
    assert (received, call.code()) == (b"first", StatusCode.DEADLINE_EXCEEDED)
    assert {"curfew-reason": "idle_timeout", "curfew-delivery": "unknown"}.items() <= \
        dict(call.trailing_metadata()).items()
    assert server.call().ended.wait(PATIENCE)


def test_many_timeouts_do_not_make_the_server_end_the_connection(serve_grpc, proxy_to, channel_to):
    """A gRPC server ends a connection that sends it three PINGs with no response between them."""
    server = serve_grpc(hang)
    channel = channel_to(proxy_to(server, budget="1m", upstream={"concurrency": "none"}))
    bystander = start(channel)
    server.call(0)
    for index in range(1, 8):
        call = start(channel)
        server.call(index)
        call.cancel()
        assert server.call(index).ended.wait(PATIENCE)
    assert not bystander.done() and not server.call(0).ended.is_set()


@pytest.mark.parametrize("details", ["not found: ", "100% \N{SNOWMAN}"])
def test_a_servers_own_error_is_relayed(serve_grpc, proxy_to, channel_to, details):
    _, call = outcome(channel_to(proxy_to(serve_grpc(fail(StatusCode.NOT_FOUND, details, [("x-why", "gone")])))))
    assert (call.code(), call.details()) == (StatusCode.NOT_FOUND, details.strip())
    assert ("x-why", "gone") in call.trailing_metadata()


@pytest.mark.parametrize("route, code, reason", [
    ({}, StatusCode.UNAVAILABLE, "connect_refused"),
    ({"match": {"prefix": "/other.Service"}}, StatusCode.UNIMPLEMENTED, "no_route"),
    ({"min_budget": "4500ms"}, StatusCode.DEADLINE_EXCEEDED, "deadline_exceeded"),
], ids=["refused", "no route", "no time"])
def test_the_proxys_errors_are_grpc_errors(free_port, proxy_to, channel_to, route, code, reason):
    _, call = outcome(channel_to(proxy_to(f"h2c://{free_port().address}", **route)), timeout=4)
    metadata = dict(call.trailing_metadata())
    assert (call.code(), metadata["curfew-reason"], metadata["curfew-delivery"]) == (code, reason, "not-sent")


def test_a_request_past_max_body_is_resource_exhausted(serve_grpc, proxy_to, channel_to):
    channel = channel_to(proxy_to(serve_grpc(echo), max_body="1KiB"))
    assert outcome(channel, "stream_unary", itertools.repeat(bytes(100), 50))[1].code() == StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("route, pushback, calls", [
    ({"idempotent": True}, None, 2), ({}, None, 1), ({"idempotent": True}, "300", 2),
    ({"idempotent": True}, "-1", 1), ({"idempotent": True}, "60000", 1),
], ids=["idempotent", "unsafe", "pushback", "veto", "pushback past the deadline"])
def test_unavailable_is_retried_where_that_is_safe_and_wanted(serve_grpc, proxy_to, channel_to, route, pushback, calls):
    metadata = [("grpc-retry-pushback-ms", pushback)] if pushback else []
    server = serve_grpc(fail(StatusCode.UNAVAILABLE, metadata=metadata), echo)
    received, call = outcome(channel_to(proxy_to(server, retry={}, **route)))
    assert len(server.calls) == calls
    assert (received, call.code()) == ((b"hello", StatusCode.OK) if calls == 2 else (b"", StatusCode.UNAVAILABLE))
    if pushback == "300":
        assert_on_time(server.call(1).arrived_at - server.call(0).arrived_at, 0.3)


def test_a_grpc_deadline_is_translated_to_envoys_header(serve_grpc, proxy_to, channel_to):
    server = serve_grpc(echo)
    proxy = proxy_to(server, upstream={"send_headers": ["x-envoy-expected-rq-timeout-ms"], "margin": "100ms"})
    outcome(channel_to(proxy), timeout=3)
    assert_told(int(server.call().metadata["x-envoy-expected-rq-timeout-ms"]), 2910)


@pytest.mark.parametrize("timeout, status", [("5S", "5"), ("0m", "4"), ("soon", "13"), ("123456789m", "13")])
def test_a_trailers_only_answer_is_one_frame(serve_grpc, proxy_to, frames_to, timeout, status):
    client = frames_to(proxy_to(serve_grpc(fail(StatusCode.NOT_FOUND))))
    client.send(client.request(1, [*GRPC, ("grpc-timeout", timeout)], False, "POST", "/test.Service/unary_unary"),
                data(1, MESSAGE))
    answer = client.until(lambda received: received.stream == 1)
    assert (answer.kind, answer.ends_stream) == (HEADERS, True)
    assert (answer.headers[":status"], answer.headers["grpc-status"]) == ("200", status)


@pytest.mark.parametrize("sent, is_reset, ending", [
    (MESSAGE, False, "4"), (MESSAGE, True, "14"), (MESSAGE + MESSAGE[:3], False, None), (MESSAGE[:-1], True, None),
], ids=["expiry between", "reset between", "expiry in a prefix", "reset in a payload"])
def test_a_status_follows_only_a_whole_message(frame_upstream, proxy_to, frames_to, sent, is_reset, ending):
    client = frames_to(proxy_to(frame_upstream, budget="1m" if is_reset else "700ms"))
    client.send(client.request(1, GRPC, False, "POST"), data(1, MESSAGE))
    server = frame_upstream.accept()
    server.next(DATA)
    server.send(server.response(1, fields=GRPC, end=False), data(1, sent, end=False), rst_stream(1, 2) * is_reset)
    assert client.next(DATA).payload == sent
    last = client.next(HEADERS, RST_STREAM)
    assert (last.headers and last.headers["grpc-status"]) == ending
    assert not ending or last.headers["grpc-retry-pushback-ms"] == "-1"


def test_a_web_server_in_place_of_a_grpc_one_is_seen_as_such(serve, proxy_to, channel_to):
    assert outcome(channel_to(proxy_to(serve(reply(404)))))[1].code() == StatusCode.UNIMPLEMENTED
