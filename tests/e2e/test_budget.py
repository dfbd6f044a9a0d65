"""One budget for a request, and what the upstream is told of it."""
import time

import pytest

from support import assert_on_time, assert_reply, assert_told, hang, reply, request_bytes

PATIENT = {"budget": "30s", "max_budget": "60s"}


def test_the_upstream_is_told_the_budget_less_the_margin(serve, proxy_to):
    service = serve()
    response = proxy_to(service, budget="5s").get()
    assert (response.status, response.body, response.reason) == (200, b"ok", None)
    assert_told(service.request().told, 4990, spent=response.elapsed)


def test_both_margins_can_be_set(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, upstream={"margin": "2s"}, reply_margin="3s", **PATIENT)
    assert proxy.get().status == proxy.get("/", {"Request-Timeout-Ms": 20000}).status == 200
    assert_told(service.request(0).told, 28000)
    assert_told(service.request(1).told, 15000)


def test_a_silent_upstream_gets_504_at_the_deadline(serve, proxy_to):
    response = proxy_to(serve(hang), budget="500ms").get()
    assert_reply(response, 504, "deadline_exceeded", "unknown", "http_response_timeout", title="Gateway Timeout",
                 phase="response", budget_ms=500, budget_source="route", attempts=1)
    assert_on_time(response.elapsed, 0.5)
    assert 500 <= response.json()["elapsed_ms"] <= response.elapsed * 1000 + 1
    assert "500 ms" in response.json()["detail"]


def test_a_callers_deadline_is_answered_a_reply_margin_early(serve, proxy_to):
    service = serve(hang)
    response = proxy_to(service).get("/", {"Request-Timeout-Ms": 400})
    assert_reply(response, 504, "deadline_exceeded", budget_ms=395, budget_source="request-timeout-ms")
    assert_on_time(response.elapsed, 0.395)
    assert_told(service.request().told, 385)


def test_a_caller_that_asks_for_too_much_gets_the_routes_budget(serve, proxy_to):
    response = proxy_to(serve(hang), budget="300ms").get("/", {"Request-Timeout-Ms": 60000})
    assert_reply(response, 504, "deadline_exceeded", budget_ms=300, budget_source="route")
    assert_on_time(response.elapsed, 0.3)


def test_a_caller_may_ask_for_up_to_max_budget(serve, proxy_to):
    service = serve(reply(after=0.3))
    assert proxy_to(service, budget="100ms", max_budget="9s").get("/", {"Request-Timeout-Ms": 8000}).status == 200
    assert_told(service.request().told, 7985)


@pytest.mark.parametrize("headers, allowed", [
    ({"Request-Timeout-Ms": "5000"}, 4995),
    ({"request-timeout-ms": "5000.9"}, 4995),
    ({"Request-Timeout-Ms": "9" * 40}, 60000),
    ({"Request-Timeout-Ms": ""}, 30000),
    ({"Request-Timeout-Ms": "9000, 5000"}, 4995),
    ([("Request-Timeout-Ms", "5000"), ("Request-Timeout-Ms", "9000")], 4995),
    ({"grpc-timeout": "5S"}, 4995),
    ({"grpc-timeout": "5000m"}, 4995),
    ({"grpc-timeout": "5000000u"}, 4995),
    ({"grpc-timeout": "1M"}, 59995),
    ({"grpc-timeout": "99999999H"}, 60000),
    ({"Connect-Timeout-Ms": "5000"}, 4995),
    ({"Request-Timeout-Ms": "9000", "grpc-timeout": "5S", "Connect-Timeout-Ms": "7000"}, 4995),
    ({"Expect-Within": "5", "x-envoy-expected-rq-timeout-ms": "5000"}, 30000),
], ids=str)
def test_what_a_caller_is_allowed(serve, proxy_to, headers, allowed):
    service = serve()
    proxy = proxy_to(service, **PATIENT)
    response = proxy.get("/", headers)
    assert_told(service.request().told, allowed - 10, spent=response.elapsed)
    assert proxy.log_line()["budget_ms"] == allowed


def test_no_header_that_was_read_goes_on_stale(serve, proxy_to):
    service = serve()
    proxy_to(service).get("/", {"Request-Timeout-Ms": 5000, "grpc-timeout": "1H", "Connect-Timeout-Ms": 9000})
    request = service.request()
    assert int(request.headers["Connect-Timeout-Ms"]) == request.told
    *digits, unit = request.headers["grpc-timeout"]
    assert int(int("".join(digits)) / {"m": 1, "u": 1000, "n": 1000000}[unit]) == request.told


def test_an_expired_request_is_never_sent(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    for name, value in [("Request-Timeout-Ms", "0"), ("Request-Timeout-Ms", "-20"), ("Request-Timeout-Ms", "0.9"),
                        ("Request-Timeout-Ms", "15"), ("grpc-timeout", "0m"), ("grpc-timeout", "500n"),
                        ("Connect-Timeout-Ms", "0")]:
        assert_reply(proxy.get("/", {name: value}), 504, "deadline_exceeded", "not-sent", "proxy_internal_response",
                     phase="arrival", attempts=0, budget_source=name.lower())
    assert service.connections == []


def test_a_malformed_deadline_is_refused(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    for name, value in [("Request-Timeout-Ms", "soon"), ("Request-Timeout-Ms", "5s"), ("Request-Timeout-Ms", "1e3"),
                        ("Request-Timeout-Ms", "500, x"), ("grpc-timeout", "500"), ("grpc-timeout", "5s"),
                        ("grpc-timeout", "123456789m"), ("Connect-Timeout-Ms", "1.5"),
                        ("Connect-Timeout-Ms", "12345678901")]:
        response = proxy.get("/", {name: value})
        assert_reply(response, 400, "bad_deadline", "not-sent", "http_request_error")
        assert name.lower() in response.json()["detail"].lower()
    assert service.connections == []


def test_under_min_budget_the_504_comes_at_once(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, min_budget="6s", **PATIENT)
    response = proxy.get("/", {"Request-Timeout-Ms": 6000})
    assert_reply(response, 504, "deadline_exceeded", "not-sent", phase="arrival")
    assert_on_time(response.elapsed, 0)
    assert service.connections == []
    assert proxy.get("/", {"Request-Timeout-Ms": 9000}).status == 200


def test_the_clock_starts_at_the_first_byte_of_the_head(serve, proxy_to):
    service = serve()
    client = proxy_to(service).connect()
    head = request_bytes()
    client.send(head[:1])
    time.sleep(0.6)
    client.send(head[1:])
    assert client.read_response().status == 200
    assert service.request().told < 9990 - 200


def test_the_clock_does_not_run_between_requests(serve, proxy_to):
    service = serve()
    client = proxy_to(service).connect()
    for index in range(2):
        time.sleep(0.15)
        response = client.get()
        assert_told(service.request(index).told, 9990, spent=response.elapsed)


def test_without_a_budget_only_a_callers_deadline_is_told(serve, proxy_to):
    service = serve(reply(), reply(), hang)
    proxy = proxy_to(service, budget="none", first_byte="10s", idle="10s")
    assert proxy.get().status == proxy.get("/", {"Request-Timeout-Ms": 3600000}).status == 200
    assert "Request-Timeout-Ms" not in service.request(0).headers
    assert_told(service.request(1).told, 3599985)
    assert_reply(proxy.get("/", {"Request-Timeout-Ms": 200}), 504, "deadline_exceeded")


def test_the_time_shrinks_at_every_hop(serve, proxy_to):
    service = serve()
    hops = [proxy_to(service)]
    hops.insert(0, proxy_to(hops[0]))
    hops.insert(0, proxy_to(hops[0]))
    response = hops[0].get("/", {"Request-Timeout-Ms": 5000})
    told = [5000] + [hop.log_line()["told_ms"] for hop in hops]
    for received, passed_on in zip(told, told[1:]):
        assert_told(passed_on, received - 15, spent=response.elapsed)
    assert service.request().told == told[-1]


def test_an_upstream_that_gives_up_as_told_counts_as_an_expiry(serve, proxy_to):
    def obey(request):
        reply(504, b"gave up", after=request.told / 1000 * 0.95)(request)

    proxy = proxy_to(serve(reply(504, b"at once"), obey), budget="3300ms", upstream={"margin": "3s"})
    assert [proxy.get().body for _ in range(2)] == [b"at once", b"gave up"]
    assert [(line["status"], line["reason"]) for line in proxy.log(2)] == [(504, "ok"), (504, "upstream_deadline")]
