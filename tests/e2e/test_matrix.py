"""The same promises for every pair of client protocol and upstream protocol."""
import random
import threading

import pytest

from support import assert_on_time, assert_reply, assert_told, echo, hang, reply
from support.certificates import HTTP1, HTTP2, client_context, server_context, tls_listener, trusting
from support.http2 import wait_cancelled

pytest_plugins = "support.peers"

PROTOCOLS = {"http1": (HTTP1, False), "https1": (HTTP1, True), "h2c": (HTTP2, False), "h2": (HTTP2, True)}


class Pair:
    """One proxy and its upstream, with clients that are used alike whichever protocol they speak."""

    def __init__(self, proxy, service, connect, version):
        self.proxy, self.service, self.connect, self.is_http2 = proxy, service, connect, version == HTTP2

    def start(self, *request):
        """Returns functions that finish the request and abandon it."""
        started = self.connect().start(*request)
        return (started.finish, started.cancel) if self.is_http2 else (started.read_response, started.close)


@pytest.fixture(params=PROTOCOLS)
def client_protocol(request):
    return PROTOCOLS[request.param]


@pytest.fixture(params=PROTOCOLS)
def upstream_protocol(request):
    return PROTOCOLS[request.param]


@pytest.fixture
def pair(client_protocol, upstream_protocol, serve, serve_http2, proxy_to, http2_to):
    def start(*handlers):
        version, secure = upstream_protocol
        service = (serve_http2 if version == HTTP2 else serve)(*handlers, tls=secure and server_context(version))
        upstream = trusting() if secure else {}
        version, secure = client_protocol
        proxy = proxy_to(service, upstream=upstream, top=tls_listener() if secure else {}, budget="1m")
        tls = client_context(version) if secure else None
        return Pair(proxy, service, lambda: http2_to(proxy, tls=tls) if version == HTTP2 else proxy.connect(tls=tls),
                    version)
    return start


def half_answer(then):
    def handler(request):
        request.respond(200, b"half", {"Content-Length": 8})
        then(request)
    return handler


def test_a_deadline_is_told_and_enforced_before_and_after_the_head(pair):
    pair = pair(reply(), hang, half_answer(hang))
    client = pair.connect()
    assert client.get().body == b"ok"

    response = client.get("/", {"Request-Timeout-Ms": 300})
    assert_reply(response, 504, "deadline_exceeded", delivery="unknown", phase="response", budget_ms=295)
    assert_on_time(response.elapsed, 0.295)
    assert_told(pair.service.request(1).told, 285)
    wait_cancelled(pair.service.request(1))

    response = client.get("/", {"Request-Timeout-Ms": 500})
    assert (response.status, response.body) == (200, b"half") and response.ending != "complete"
    assert_on_time(response.elapsed, 0.495)
    wait_cancelled(pair.service.request(2))
    assert pair.proxy.log_line(phase="body")["reason"] == "deadline_exceeded"


def test_an_end_that_gives_up_is_passed_on_to_the_other(pair):
    head_was_relayed = threading.Event()
    pair = pair(hang, half_answer(lambda request: (request.wait_for(head_was_relayed), request.close())))
    _, abandon = pair.start("POST", "/", (), b"data")
    request = pair.service.request(0)
    abandon()
    wait_cancelled(request)
    assert pair.proxy.log_line(reason="client_left")["status"] == 499

    started = pair.connect().start()
    response = started if pair.is_http2 else started.read_head()
    assert response.read(4) == b"half"
    head_was_relayed.set()
    assert response.finish().ending != "complete"
    assert pair.proxy.log_line(reason="upstream_closed")["status"] == 200


def test_large_bodies_arrive_intact(pair):
    pair = pair(echo)
    client = pair.connect()
    for size in (3_000_001, 65535, 1):
        body = random.Random(size).randbytes(size)
        response = client.request("PUT", "/", (), body)
        assert (response.status, response.ending, response.body == body) == (200, "complete", True)
    assert len(pair.service.connections) == 1
