"""`retry`: more attempts from the same budget, and only where repeating is safe."""
import itertools
import random
import time

import pytest

from support import (CHUNKED, LAST_CHUNK, assert_on_time, assert_reply, assert_told, chunk, drop, echo, hang, reply,
                     reset, stream)

AT_ONCE = {"backoff": "0ms"}
KEY = {"Idempotency-Key": "order-17"}
busy = reply(503, b"busy")


def test_nothing_is_retried_unless_the_route_asks(serve, proxy_to):
    service = serve(busy, reply())
    response = proxy_to(service).get()
    assert (response.status, len(service.requests)) == (503, 1)
    assert "Curfew-Attempts" not in response.headers


@pytest.mark.parametrize("failure", [reply(429), reply(502), reply(503), reply(504), drop, reset],
                         ids=["429", "502", "503", "504", "close", "reset"])
def test_a_failure_is_retried(serve, proxy_to, failure):
    service = serve(failure, reply(body=b"second"))
    proxy = proxy_to(service, retry={})
    response = proxy.get()
    assert (response.status, response.body, response.headers["Curfew-Attempts"]) == (200, b"second", "2")
    assert len({request.headers["X-Request-Id"] for request in service.requests}) == 1
    assert proxy.log_line(status=200, reason="ok")["attempts"] == 2


@pytest.mark.parametrize("retry, status, attempts", [
    ({}, 500, 1), ({}, 404, 1), ({}, 503, 2), ({"attempts": 4}, 503, 4), ({"attempts": 1}, 503, 1),
    ({"statuses": [500]}, 500, 2), ({"statuses": [500]}, 503, 1)], ids=str)
def test_the_last_response_is_relayed_when_attempts_run_out(serve, proxy_to, retry, status, attempts):
    service = serve(lambda request: request.respond(status, str(len(service.requests))))
    response = proxy_to(service, retry={**retry, **AT_ONCE}).get()
    assert (response.status, int(response.body), len(service.requests)) == (status, attempts, attempts)
    assert response.headers["Curfew-Attempts"] == str(attempts)


@pytest.mark.parametrize("method, headers, route, deliveries", [
    ("PUT", {}, {}, 2),
    ("DELETE", {}, {}, 2),
    ("POST", {}, {}, 1),
    ("PATCH", {}, {}, 1),
    ("POST", KEY, {}, 1),
    ("POST", {}, {"idempotent": True}, 2),
    ("POST", KEY, {"retry": {"keyed_writes": True}}, 2),
    ("POST", {}, {"retry": {"keyed_writes": True}}, 1),
    ("POST", {"Idempotency-Key": ""}, {"retry": {"keyed_writes": True}}, 1),
], ids=str)
def test_what_is_safe_to_repeat(serve, proxy_to, method, headers, route, deliveries):
    service = serve()
    proxy = proxy_to(service, **{"retry": {}, **route})
    for failure in drop, busy:
        service.handlers, service.requests = [failure], []
        proxy.request(method, "/", headers, b"data")
        assert [request.body for request in service.requests] == [b"data"] * deliveries


def test_a_retry_prefers_a_server_not_yet_tried(serve, proxy_to):
    servers = [serve(busy) for _ in range(3)]
    proxy = proxy_to(*servers, retry={"attempts": 3, **AT_ONCE})
    for count in 1, 2, 3:
        proxy.get()
        assert [len(server.requests) for server in servers] == [count] * 3


def test_each_attempt_is_told_only_what_is_left(serve, proxy_to):
    service = serve(reply(503, after=0.1), reply(503, after=0.1), reply())
    response = proxy_to(service, budget="5s", retry={"attempts": 3, **AT_ONCE}).get()
    for request, most in zip(service.requests, [4990, 4890, 4790], strict=True):
        assert_told(request.told, most, spent=response.elapsed)


def test_no_number_of_attempts_passes_the_deadline(serve, proxy_to):
    service = serve(hang)
    client = proxy_to(service, budget="700ms", retry={"attempts": 10, "try_timeout": "300ms", **AT_ONCE}).connect()
    response = client.get()
    assert response.status == 504
    assert_on_time(response.elapsed, 0.689)
    assert 2 <= len(service.requests) <= 3
    for index, request in enumerate(service.requests):
        assert request.told <= min(290, 690 - 300 * index)
        request.connection.wait_closed()


def test_try_timeout_is_told_and_ends_the_attempt(serve, proxy_to):
    service = serve(hang, reply())
    client = proxy_to(service, retry={"try_timeout": "400ms"}).connect()
    assert client.get("/", {"Request-Timeout-Ms": 5000}).status == 200
    for request in service.requests:
        assert_told(request.told, 391)
    assert_on_time(service.request(0).connection.wait_closed() - client.started_at, 0.4)


def test_a_post_is_not_repeated_after_try_timeout(serve, proxy_to):
    service = serve(hang)
    response = proxy_to(service, retry={"try_timeout": "400ms"}).post()
    assert_reply(response, 504, "try_timeout", "unknown", "http_response_timeout", attempts=1)
    assert_on_time(response.elapsed, 0.4)
    assert (response.headers["x-should-retry"], response.headers["Curfew-Attempts"]) == ("false", "1")
    assert len(service.requests) == 1


def test_first_byte_is_per_attempt(serve, proxy_to):
    response = proxy_to(serve(hang), first_byte="200ms", retry=AT_ONCE).get()
    assert_reply(response, 504, "first_byte_timeout", attempts=2)
    assert_on_time(response.elapsed, 0.4)


def test_try_timeout_covers_the_body_and_a_begun_response_is_not_retried(serve, proxy_to):
    service = serve(stream(itertools.repeat("x"), every=0.05))
    proxy = proxy_to(service, retry={"try_timeout": "400ms"})
    response = proxy.get()
    assert response.status == 200 and response.ending != "complete"
    assert_on_time(response.elapsed, 0.4)
    assert (proxy.log_line()["reason"], len(service.requests)) == ("try_timeout", 1)


def test_backoff_is_jittered_from_zero_up(serve, proxy_to):
    service = serve(busy)
    proxy = proxy_to(service, retry={"backoff": "300ms"})
    for client in [proxy.connect().start("GET", f"/{index}") for index in range(9)]:
        assert client.read_response().status == 503
    arrivals = [[request.arrived_at for request in service.requests if request.target == f"/{index}"]
                for index in range(9)]
    waits = [second - first for first, second in arrivals]
    assert_on_time(max(waits), 0.05)
    assert max(waits) - min(waits) > 0.02


@pytest.mark.parametrize("pushback, wait", [
    ({"Retry-After": 1}, 1), ({"retry-after-ms": 300}, 0.3), ({"grpc-retry-pushback-ms": 300}, 0.3),
    ({"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0), ({"Retry-After": "soon"}, 0)], ids=str)
def test_a_retry_waits_as_long_as_the_server_asks(serve, proxy_to, pushback, wait):
    service = serve(reply(503, headers=pushback), reply())
    assert proxy_to(service, retry={}).get().status == 200
    assert_on_time(service.request(1).arrived_at - service.request(0).arrived_at, wait)
    assert_told(service.request(1).told, 9990 - wait * 1000)


@pytest.mark.parametrize("headers", [
    {"Retry-After": "10"}, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, {"Retry-After": "9" * 30},
    {"retry-after-ms": "9990"}, {"grpc-retry-pushback-ms": "-1"}, {"x-should-retry": "false"}], ids=str)
def test_a_response_that_rules_out_a_retry_is_relayed_at_once(serve, proxy_to, headers):
    service = serve(reply(503, b"busy", headers))
    response = proxy_to(service, retry={}).get()
    assert (response.status, response.body, len(service.requests)) == (503, b"busy", 1)
    assert {name: response.headers[name] for name in headers} == headers
    assert_on_time(response.elapsed, 0)


def test_a_retry_needs_min_budget(serve, proxy_to):
    service = serve(reply(503, b"busy", {"Retry-After": 5}))
    response = proxy_to(service, min_budget="5s", retry={}).get()
    assert (response.body, len(service.requests)) == (b"busy", 1)
    assert_on_time(response.elapsed, 0)


def test_a_client_that_leaves_during_the_backoff_ends_it(serve, proxy_to):
    service = serve(reply(503, headers={"Retry-After": 30, "Connection": "close"}))
    proxy = proxy_to(service, budget="60s", retry={})
    client = proxy.connect().start()
    request = service.request()
    time.sleep(0.1)
    client.close()
    assert proxy.log_line()["reason"] == "client_left"
    assert service.requests == [request]


@pytest.mark.parametrize("workers", [1, 4])
def test_retries_stay_within_a_fifth_of_requests_plus_ten_a_second(serve, proxy_to, workers):
    service = serve(busy)
    proxy = proxy_to(service, retry={"attempts": 3, **AT_ONCE}, top={"workers": workers})
    clients = [proxy.connect() for _ in range(12)]
    started_at = time.monotonic()
    assert {client.get().status for _ in range(25) for client in clients} == {503}
    assert 300 / 10 <= len(service.requests) - 300 <= 300 / 5 + 10 * (time.monotonic() - started_at + 1)


@pytest.mark.parametrize("size, route, deliveries", [
    (64 << 10, {}, 2), ((64 << 10) + 1, {}, 1), (1 << 20, {"max_body": "1MiB"}, 2)], ids=str)
@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])
def test_a_retry_sends_the_same_bytes_or_is_not_made(serve, proxy_to, size, route, deliveries, chunked):
    service, body = serve(busy, reply()), random.Random(3).randbytes(size)
    framing, data = (CHUNKED, chunk(body) + b"0\r\nX-Checksum: abc\r\n\r\n") if chunked else ({}, body)
    response = proxy_to(service, retry={}, **route).request("PUT", "/", framing, data)
    assert response.status == (200 if deliveries == 2 else 503)
    assert [request.body == body for request in service.requests] == [True] * deliveries
    assert ["X-Checksum" in request.trailers for request in service.requests] == [chunked] * deliveries


def test_a_retry_may_begin_while_the_body_is_still_arriving(serve, proxy_to):
    def fail_half_way(request):
        request.read(4)
        request.close()

    service = serve(fail_half_way, echo)
    client = proxy_to(service, retry={}).connect().start("PUT", "/", CHUNKED, chunk("one "))
    service.request(1)
    client.send(chunk("two") + LAST_CHUNK)
    assert client.read_response().body == b"one two"


def test_three_hops_of_three_attempts_make_three_deliveries(serve, proxy_to):
    service = hop = serve(busy)
    for _ in range(3):
        hop = proxy_to(hop, retry={"attempts": 3, **AT_ONCE})
    response = hop.get()
    assert (response.status, response.body, len(service.requests)) == (503, b"busy", 3)
    assert response.headers["Curfew-Attempts"].isdigit()


def test_an_inner_hops_own_error_is_not_retried_either(serve, proxy_to):
    service = serve(drop)
    response = proxy_to(proxy_to(service, retry={"attempts": 3}), retry={"attempts": 3}).get()
    assert (response.reason, len(service.requests)) == ("upstream_closed", 3)


def test_a_delivered_request_is_never_called_not_sent(serve, free_port, proxy_to):
    service = serve(drop)
    proxy = proxy_to(service, free_port(), retry={"keyed_writes": True, **AT_ONCE})
    for headers in {}, {}, KEY, KEY:
        assert_reply(proxy.post("/", headers), 502, "upstream_closed", "unknown")
    assert len([request for request in service.requests if "Idempotency-Key" not in request.headers]) == 2


def test_a_post_that_was_not_sent_is_retried(free_port, proxy_to):
    assert_reply(proxy_to(free_port(), retry={"attempts": 3}).post(), 502, "connect_refused", "not-sent", attempts=3)


def test_an_upstreams_answer_is_more_useful_than_a_later_refusal(serve, free_port, proxy_to):
    proxy = proxy_to(serve(reply(503, b"closed for the night")), free_port(), retry=AT_ONCE)
    assert [proxy.get().body for _ in range(2)] == [b"closed for the night"] * 2


def test_a_response_that_was_kept_back_is_relayed_whole(serve, proxy_to):
    def busy_in_two_parts(request):
        request.respond(503, b"bu", {"Content-Length": 4})
        request.pause(0.02)
        request.send("sy")

    response = proxy_to(serve(busy_in_two_parts, hang), retry={"try_timeout": "600ms"}).get()
    assert (response.status, response.body, response.ending) == (503, b"busy", "complete")


def test_without_a_deadline_a_distant_retry_after_is_relayed(serve, proxy_to):
    service = serve(reply(429, headers={"Retry-After": 86400}))
    assert proxy_to(service, budget="none", first_byte="5s", idle="5s", retry={}).get().status == 429


def test_a_key_that_the_upstream_never_saw_makes_no_write_safe(serve, proxy_to):
    service = serve(drop)
    proxy = proxy_to(service, retry={"keyed_writes": True}, set_headers={"Idempotency-Key": None})
    assert (proxy.post("/", {"Idempotency-Key": "k"}).status, len(service.requests)) == (502, 1)
