"""Deadline headers of other ecosystems, which are read only if `deadline_headers` lists them."""
import time
from datetime import datetime, timezone

import pytest

from support import assert_reply, assert_told


def rfc3339(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


@pytest.mark.parametrize("name, value, unit_ms", [
    ("x-envoy-expected-rq-timeout-ms", "5000", 1),
    ("x-envoy-upstream-rq-timeout-ms", "5000", 1),
    ("X-YaTaxi-Client-TimeoutMs", "5000", 1),
    ("Expect-Within", "5.0", 1000),
    ("X-Server-Timeout", "5", 1000),
    ("Request-Timeout", "5", 1000),
])
def test_a_known_header_is_rewritten_or_dropped_if_malformed(serve, proxy_to, name, value, unit_ms):
    service = serve()
    proxy = proxy_to(service, top={"deadline_headers": [name]})
    assert proxy.get("/", {name: value}).status == proxy.get("/", {name: "soon"}).status == 200
    rewritten, dropped = service.requests
    assert_told(rewritten.told, 4985)
    assert rewritten.told - unit_ms < round(float(rewritten.headers[name]) * unit_ms) <= rewritten.told
    assert proxy.log_line()["budget_source"] == name.lower()
    assert_told(dropped.told, 9990)
    assert name not in dropped.headers


def test_zero_is_no_deadline_only_in_envoys_headers(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, top={"deadline_headers": ["x-envoy-expected-rq-timeout-ms", "Expect-Within"]})
    assert proxy.get("/", {"x-envoy-expected-rq-timeout-ms": 0}).status == 200
    assert_told(service.request().told, 9990)
    assert_reply(proxy.get("/", {"Expect-Within": 0}), 504, "deadline_exceeded", "not-sent")


@pytest.mark.parametrize("form, write, read", [
    ("epoch_ms", lambda seconds: int(seconds * 1e3), lambda text: int(text) / 1e3),
    ("epoch_us", lambda seconds: int(seconds * 1e6), lambda text: int(text) / 1e6),
    ("rfc3339", rfc3339, lambda text: datetime.fromisoformat(text).timestamp()),
], ids=["epoch_ms", "epoch_us", "rfc3339"])
def test_a_deadline_given_as_an_instant(serve, proxy_to, form, write, read):
    service = serve()
    proxy = proxy_to(service, top={"deadline_headers": [{"name": "X-Deadline", "format": form}]})
    deadline = time.time() + 5
    assert proxy.get("/", {"X-Deadline": write(deadline)}).status == 200
    assert_told(service.request().told, 4985)
    assert deadline - 1.5 < read(service.request().headers["X-Deadline"]) < deadline - 0.01
    assert_reply(proxy.get("/", {"X-Deadline": write(time.time() - 1)}), 504, "deadline_exceeded", "not-sent")
    assert_reply(proxy.get("/", {"X-Deadline": "tomorrow"}), 400, "bad_deadline")


def test_send_headers_translates_for_the_upstream(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, upstream={"send_headers": ["x-envoy-expected-rq-timeout-ms"]})
    proxy.get("/", {"grpc-timeout": "5S", "x-envoy-expected-rq-timeout-ms": 60000})
    assert_told(service.request().told, 4985)
    assert int(service.request().headers["x-envoy-expected-rq-timeout-ms"]) == service.request().told
