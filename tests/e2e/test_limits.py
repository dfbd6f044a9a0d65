"""`limits` and `max_body`."""
import contextlib
import itertools
import time

import pytest

from support import (CHUNKED, LAST_CHUNK, Ended, assert_on_time, assert_reply, chunk, echo, reply, request_bytes,
                     stream, wait_until)


def is_served(proxy):
    with contextlib.suppress(Ended):
        return proxy.get().status == 200


def head_of_size(size):
    return request_bytes(headers={"X-Padding": "x" * (size - len(request_bytes(headers={"X-Padding": ""})))})


@pytest.mark.parametrize("limits, size", [({}, 64 << 10), ({"head": "2KiB"}, 2 << 10)])
def test_the_size_of_a_head(serve, proxy_to, limits, size):
    service = serve()
    client = proxy_to(service, top={"limits": limits}).connect()
    client.send(head_of_size(size) * 2 + head_of_size(size + 1))
    assert client.read_response().status == client.read_response().status == 200
    assert_reply(client.read_response(), 431, "head_too_large", "not-sent", "http_request_error")
    client.wait_closed()
    assert len(service.requests) == 2


@pytest.mark.parametrize("beginning", ["GET /", "GET / HTTP/1.1\r\n", "GET / HTTP/1.1\r\nX-Long: "])
def test_a_head_is_refused_before_it_ends(serve, proxy_to, beginning):
    client = proxy_to(serve()).connect()
    client.send(beginning + "x" * 100000)
    assert_reply(client.read_response(), 431, "head_too_large")


@pytest.mark.parametrize("limits, count", [({}, 256), ({"fields": 20}, 20)])
def test_the_number_of_fields(serve, proxy_to, limits, count):
    proxy = proxy_to(serve(), top={"limits": limits})
    besides_host = [(f"X-{index}", "1") for index in range(count - 1)]
    assert proxy.get("/", besides_host).status == 200
    assert_reply(proxy.get("/", besides_host + [("X-Last", "1")]), 431, "head_too_large")


def test_trailers_are_limited_too(serve, proxy_to):
    service = serve()
    response = proxy_to(service).post("/", CHUNKED, b"0\r\nX-Long: " + b"x" * 200000)
    assert response.reason in ("head_too_large", "bad_request")
    assert not any(request.complete for request in service.requests)


def test_head_timeout_is_not_renewed_by_a_trickle(serve, proxy_to):
    client = proxy_to(serve(), top={"limits": {"head_timeout": "300ms"}}).connect()
    client.send("GET / HTTP/1.1\r\nX-Slow: ")
    while not client.peer_hangs_up(within=0.05) and time.monotonic() < client.started_at + 3:
        client.send("x")
    response = client.read_response()
    assert_reply(response, 408, "client_too_slow", "not-sent")
    assert response.json()["elapsed_ms"] >= 300 and response.elapsed < 3


def test_a_connection_that_says_nothing_is_closed(serve, proxy_to):
    client = proxy_to(serve(), top={"limits": {"head_timeout": "300ms", "client_idle": "300ms"}}).connect()
    client.read_to_end()
    assert_on_time(client.closed_at - client.started_at, 0.3)


def test_client_idle_runs_between_requests_only(serve, proxy_to):
    proxy = proxy_to(serve(reply(after=0.6)), top={"limits": {"client_idle": "500ms"}})
    client = proxy.connect()
    assert client.get().status == 200
    assert client.wait_closed() == "closed"
    assert_on_time(client.closed_at - client.started_at, 1.1)
    assert len(proxy.log(1)) == 1


def test_client_idle_ends_a_client_that_stops_reading(serve, proxy_to):
    service = serve(stream(itertools.repeat(bytes(1 << 16))))
    proxy = proxy_to(service, budget="60s", top={"limits": {"client_idle": "500ms"}})
    client = proxy.connect(receive_buffer=4096).start()
    assert service.request().connection.wait_closed() - client.started_at >= 0.5
    assert client.read_response().ending != "complete"


def test_a_connection_past_the_limit_is_not_served_until_another_ends(serve, proxy_to):
    service = serve(reply(after=0.3), reply(after=0.3), reply())
    proxy = proxy_to(service, top={"limits": {"connections": 2}})
    busy = [proxy.connect().start(), proxy.connect().start()]
    service.request(1)
    proxy.connect().start("GET", "/extra")
    assert [client.read_response().status for client in busy] == [200, 200]
    assert all(request.arrived_at > service.request(0).arrived_at + 0.3 for request in service.requests[2:])
    proxy.close_clients()
    wait_until(lambda: is_served(proxy), "a connection to be served again")


def test_a_declared_body_over_max_body_is_refused_unread(serve, proxy_to):
    service = serve(echo)
    proxy = proxy_to(service, max_body="1KiB")
    response = proxy.request("POST", "/", {"Content-Length": 1025, "Expect": "100-continue"})
    assert_reply(response, 413, "body_too_large", "not-sent", "http_request_error")
    assert (response.informational, response.headers["Connection"], service.connections) == ([], "close", [])
    assert proxy.post(body=bytes(1024)).body == bytes(1024)


def test_a_chunked_body_is_stopped_when_it_passes_max_body(serve, proxy_to):
    service = serve(echo)
    client = proxy_to(service, max_body="1KiB").connect()
    assert client.request("POST", "/", CHUNKED, chunk(bytes(512)) * 2 + LAST_CHUNK).body == bytes(1024)
    client.start("POST", "/", CHUNKED, chunk(bytes(1024)))
    request = service.request(1)
    client.send(chunk("x") + LAST_CHUNK)
    assert_reply(client.read_response(), 413, "body_too_large", "unknown")
    request.connection.wait_closed()
    assert not request.complete and len(request.body) <= 1024
