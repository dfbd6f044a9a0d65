"""`hedge`: a second attempt beside a slow first one."""
import threading
import time

import pytest

from support import assert_on_time, assert_reply, assert_told, drop, echo, hang, in_parallel, reply, stream


def test_the_hedge_wins_and_the_first_attempt_is_cancelled(serve, proxy_to):
    service = serve(hang, echo)
    proxy = proxy_to(service, hedge="200ms")
    client = proxy.connect()
    response = client.request("PUT", body=b"data")
    assert response.body == b"data"
    assert_on_time(response.elapsed, 0.2)
    assert_told(service.request(1).told, 9791)
    assert_on_time(service.request(0).connection.wait_closed() - client.started_at, 0.2)
    assert proxy.log_line(status=200)["attempts"] == 2


def test_the_first_attempt_can_still_win(serve, proxy_to):
    def answer_once_hedged(request):
        service.request(1)
        request.respond(body=b"first")

    service = serve(answer_once_hedged, hang)
    assert proxy_to(service, hedge="100ms", budget="60s").get().body == b"first"
    service.request(1).connection.wait_closed()


@pytest.mark.parametrize("failure", [drop, reply(503)], ids=["close", "503"])
def test_a_hedge_that_fails_does_not_spoil_the_first_attempt(serve, proxy_to, failure):
    def answer_after_the_hedge(request):
        service.request(1)
        reply(body=b"first", after=0.2)(request)

    service = serve(answer_after_the_hedge, failure)
    assert proxy_to(service, hedge="100ms").get().body == b"first"


def test_a_hedge_goes_to_another_server_and_shares_the_deadline(serve, proxy_to):
    servers = [serve(hang), serve(hang)]
    response = proxy_to(*servers, hedge="100ms", budget="700ms").get()
    assert_reply(response, 504, "deadline_exceeded", "unknown", attempts=2)
    assert_on_time(response.elapsed, 0.7)
    for server in servers:
        server.request().connection.wait_closed()


def test_a_client_that_leaves_cancels_both(serve, proxy_to):
    service = serve(hang)
    client = proxy_to(service, hedge="50ms", budget="60s").connect().start()
    service.request(1)
    client.close()
    for request in service.requests:
        request.connection.wait_closed()


def test_a_response_that_has_begun_is_not_hedged(serve, proxy_to):
    service = serve(stream(["slow"], every=0.7))
    assert proxy_to(service, hedge="500ms").get().body == b"slow"
    assert len(service.requests) == 1


@pytest.mark.parametrize("method, headers, size", [
    ("POST", {}, 4), ("POST", {"Idempotency-Key": "k"}, 4), ("PUT", {}, 100000)], ids=["write", "keyed", "large"])
def test_what_cannot_be_repeated_is_not_hedged(serve, proxy_to, method, headers, size):
    service = serve(reply(after=0.3))
    proxy = proxy_to(service, hedge="50ms", retry={"keyed_writes": True})
    assert proxy.request(method, "/", headers, bytes(size)).status == 200
    assert len(service.requests) == 1


def test_no_hedge_while_the_upstream_is_at_its_limit(serve, proxy_to):
    service = serve(reply(after=0.3))
    assert proxy_to(service, hedge="50ms", upstream={"concurrency": 1}).get().status == 200
    assert len(service.requests) == 1


def test_hedges_spend_the_retry_allowance(serve, proxy_to):
    service = serve(reply(after=0.4))
    proxy = proxy_to(service, hedge="50ms")
    clients = [proxy.connect().start() for _ in range(60)]
    assert {client.read_response().status for client in clients} == {200}
    assert 10 <= len(service.requests) - 60 <= 60 / 5 + 10 * (time.monotonic() - clients[0].started_at + 1)


def test_auto_learns_what_is_slow(serve, proxy_to):
    def stall_once(request):
        (hang if request.target == "/stall" and first.acquire(blocking=False) else reply(after=0.02))(request)

    first = threading.Lock()
    service = serve(stall_once)
    proxy = proxy_to(service, hedge="auto")
    assert in_parallel(10, lambda _: {proxy.get().status for _ in range(20)}) == [{200}] * 10
    assert len(service.requests) < 200 * 1.25
    response = proxy.get("/stall")
    assert response.status == 200
    assert_on_time(response.elapsed, 0.04)


def test_a_veto_on_either_attempt_stops_a_retry(serve, proxy_to):
    vetoed = threading.Event()

    def veto(request):
        request.respond(503, headers={"x-should-retry": "false"})
        request.pause(0.1)
        vetoed.set()

    service = serve(reply(503, when=vetoed), veto, reply())
    response = proxy_to(service, hedge="200ms", retry={"attempts": 3}).get()
    assert (response.status, len(service.requests)) == (503, 2)
