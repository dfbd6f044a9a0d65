"""`mode: observe` changes nothing, and says what enforcing would have done."""
import threading

import pytest

from support import reply, stream
from support.operating import start_watched


@pytest.mark.parametrize("handler, settings, headers, would_reason", [
    (reply(after=0.3), {"budget": "100ms"}, {}, "deadline_exceeded"),
    (stream([b"o", b"k"], every=0.15), {"budget": "100ms"}, {}, "deadline_exceeded"),
    (reply(), {}, {"Request-Timeout-Ms": "0"}, "deadline_exceeded"),
    (reply(), {}, {"Request-Timeout-Ms": "soon"}, "bad_deadline"),
    (reply(after=0.3), {"first_byte": "50ms"}, {}, "first_byte_timeout"),
    (reply(after=0.3), {"retry": {"try_timeout": "100ms"}}, {}, "try_timeout"),
    (stream([b"o", b"k"], every=0.3), {"idle": "50ms"}, {}, "idle_timeout"),
])
def test_what_would_be_cut_goes_through(serve, curfew, free_port, handler, settings, headers, would_reason):
    service = serve(handler)
    proxy, admin = start_watched(curfew, free_port, service, mode="observe", **settings)
    response = proxy.get("/", headers)
    assert (response.status, response.body, response.ending) == (200, b"ok", "complete")
    assert proxy.log_line(reason="ok", attempts=1)["would_reason"] == would_reason
    assert admin.value("observed_total", route="main", would_reason=would_reason) == 1
    assert admin.status()["routes"][0]["recent"]["observed"] == 1


def test_deadline_headers_are_neither_added_nor_changed(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, mode="observe")
    proxy.get(), proxy.get("/", {"grpc-timeout": "9S"})
    assert not any("Request-Timeout-Ms" in request.headers for request in service.requests)
    assert service.request(1).headers["grpc-timeout"] == "9S"
    assert [(line["budget_ms"], line["told_ms"], "would_reason" in line) for line in proxy.log(2)] == [
        (10000, None, False), (8995, None, False)]


def test_nothing_is_held_back(serve, proxy_to):
    release = threading.Event()
    service = serve(reply(when=release))
    proxy = proxy_to(service, mode="observe", upstream={"concurrency": 1})
    clients = [proxy.connect().start() for _ in range(3)]
    service.request(2)
    release.set()
    assert [client.read_response().status for client in clients] == [200] * 3
    assert sorted(line.get("would_reason", "") for line in proxy.log(3)) == ["", "overloaded", "overloaded"]
