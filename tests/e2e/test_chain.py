"""Three proxies in a row, with a different protocol on each hop: HTTP/1.1, HTTP/2 under TLS, h2c, HTTP/1.1."""
import pytest

from support import assert_on_time, assert_told, hang, reply
from support.certificates import tls_listener, trusting


@pytest.fixture
def chain_to(proxy_to):
    def start(service, margin="50ms", **route):
        route = {"budget": "1m", **route}
        upstream = {"margin": margin, "trust_delivery": True}
        inner = proxy_to(service, upstream={"margin": margin}, **route)
        middle = proxy_to(f"h2c://{inner.address}", upstream=upstream, top=tls_listener(), **route)
        return proxy_to(f"https://{middle.address}", upstream={**upstream, **trusting()}, **route), middle, inner
    return start


def test_the_time_told_falls_at_each_hop(serve, chain_to):
    service = serve()
    chain = chain_to(service)
    assert chain[0].get("/", {"Request-Timeout-Ms": 5000}).status == 200
    told = [5000, *(proxy.log_line()["told_ms"] for proxy in chain)]
    for outer, inner in zip(told, told[1:]):
        assert_told(inner, outer - 55)
    assert service.request().told == told[-1]
    assert service.request().headers.members("Via") == ["1.1 curfew", "2 curfew", "2 curfew"]


def test_the_innermost_timer_fires_first(serve, chain_to):
    service = serve(hang)
    chain = chain_to(service, margin="400ms")
    response = chain[0].post("/", {"Request-Timeout-Ms": 1900})
    assert (response.status, response.reason, response.headers["Curfew-Delivery"]) == \
        (504, "deadline_exceeded", "unknown")
    assert_on_time(response.elapsed, service.request().told / 1000)
    assert [proxy.log_line()["reason"] for proxy in chain][1:] == ["upstream_deadline", "deadline_exceeded"]
    service.request().connection.wait_closed()


def test_a_client_that_leaves_cancels_the_innermost_upstream(serve, chain_to):
    service = serve(hang)
    chain = chain_to(service)
    client = chain[0].connect().start()
    request = service.request()
    client.close()
    request.connection.wait_closed()
    assert [proxy.log_line()["reason"] for proxy in chain] == ["client_left"] * 3


def test_not_sent_survives_the_way_back(free_port, chain_to):
    response = chain_to(free_port())[0].post()
    assert (response.status, response.headers["Curfew-Delivery"]) == (502, "not-sent")


def test_retries_do_not_multiply(serve, chain_to):
    service = serve(reply(503))
    assert chain_to(service, retry={"attempts": 3, "backoff": "0ms"})[0].get().status == 503
    assert len(service.requests) == 3
