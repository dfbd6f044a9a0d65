"""traceparent, the export of spans, and Server-Timing."""
import json
import re
import subprocess
import time

import pytest

from support import PATIENCE, drop, hang, reply, wait_until
from support.admin import reload
from support.operating import start_watched

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SAMPLED, UNSAMPLED = f"00-{TRACE}-{PARENT}-01", f"00-{TRACE}-{PARENT}-00"
SERVER, CLIENT = 2, 3


def tracing(collector, **settings):
    return {"tracing": {"otlp": getattr(collector, "url", collector), **settings}}


def flatten(attributes):
    values = {each["key"]: each["value"] for each in attributes}
    assert len(values) == len(attributes)
    return {key: int(value["intValue"]) if "intValue" in value else value["stringValue"]
            for key, value in values.items()}


def spans_at(collector):
    """In the order received, each with its attributes merged in."""
    return [{**span, **flatten(span["attributes"])} for request in collector.requests if request.complete
            for span in json.loads(request.body)["resourceSpans"][0]["scopeSpans"][0]["spans"]]


@pytest.mark.parametrize("value", [SAMPLED, UNSAMPLED, "nonsense"])
def test_without_tracing_it_is_passed_on_untouched(serve, proxy_to, value):
    service = serve()
    proxy = proxy_to(service)
    proxy.get("/", {"traceparent": value, "tracestate": "a=b"})
    assert [service.request().headers[name] for name in ("traceparent", "tracestate")] == [value, "a=b"]
    assert proxy.log_line()["trace_id"] == (None if value == "nonsense" else TRACE)


def test_a_span_for_the_exchange_and_for_each_attempt(serve, proxy_to):
    service, collector = serve(reply(503), drop, reply(after=0.05)), serve()
    proxy = proxy_to(service, retry={"attempts": 3}, top={"name": "edge", **tracing(collector, sample=0)})
    before = time.time_ns()
    proxy.get('/a"b\\?secret', {"traceparent": SAMPLED, "tracestate": "a=b", "Request-Timeout-Ms": "5005"})
    exchange, *attempts = wait_until(lambda: spans_at(collector), "spans")

    export = collector.request()
    assert (export.method, export.target, export.headers["Content-Type"]) == ("POST", "/v1/traces", "application/json")
    assert flatten(json.loads(export.body)["resourceSpans"][0]["resource"]["attributes"]) == {"service.name": "edge"}
    assert {"traceId": TRACE, "parentSpanId": PARENT, "kind": SERVER, "name": "main", "url.path": '/a"b\\',
            "curfew.budget_ms": 5000, "curfew.budget_source": "request-timeout-ms", "curfew.attempts": 3,
            "http.response.status_code": 200}.items() <= exchange.items()
    assert [(span["curfew.reason"], span.get("http.response.status_code"), "status" in span) for span in attempts] == [
        ("ok", 503, True), ("upstream_closed", None, True), ("ok", 200, False)]
    for span, request in zip(attempts, service.requests, strict=True):
        assert (span["traceId"], span["parentSpanId"], span["kind"]) == (TRACE, exchange["spanId"], CLIENT)
        assert request.headers["traceparent"] == f"00-{TRACE}-{span['spanId']}-01"
        assert request.headers["tracestate"] == "a=b"
        assert request.told == span["curfew.told_ms"] < span["curfew.budget_ms"] <= 5000
    assert len({span["spanId"] for span in [exchange, *attempts]}) == 4
    times = [int(span[edge]) for span in attempts for edge in ("startTimeUnixNano", "endTimeUnixNano")]
    times = [before, int(exchange["startTimeUnixNano"]), *times, int(exchange["endTimeUnixNano"]), time.time_ns()]
    assert times == sorted(times) and times[-3] - times[-4] >= 50e6


def test_a_hedge_and_an_expiry_show_in_their_spans(serve, proxy_to):
    collector = serve()
    proxy = proxy_to(serve(hang, reply(), hang), hedge="50ms", top=tracing(collector))
    assert [proxy.get().status, proxy.post("/", {"Request-Timeout-Ms": "400"}).status] == [200, 504]
    proxy.stop()
    assert [(span["kind"], span["curfew.reason"], span.get("curfew.phase")) for span in spans_at(collector)] == [
        (SERVER, "ok", None), (CLIENT, "superseded", None), (CLIENT, "ok", None),
        (SERVER, "deadline_exceeded", "response"), (CLIENT, "deadline_exceeded", "response")]


@pytest.mark.parametrize("headers", [{}, {"traceparent": "nonsense", "tracestate": "a=b"}])
def test_a_trace_starts_here_without_a_valid_parent(serve, proxy_to, headers):
    service, collector = serve(), serve()
    proxy = proxy_to(service, top=tracing(f"http://localhost:{collector.port}/custom"))
    proxy.get("/", headers)
    proxy.stop()
    exchange, attempt = spans_at(collector)
    assert re.fullmatch("[0-9a-f]{32}", exchange["traceId"]) and "parentSpanId" not in exchange
    assert service.request().headers["traceparent"] == f"00-{exchange['traceId']}-{attempt['spanId']}-01"
    assert "tracestate" not in service.request().headers
    assert (proxy.log_line()["trace_id"], collector.request().target) == (exchange["traceId"], "/custom")


def test_the_caller_decides_and_otherwise_chance(serve, proxy_to):
    service, collector = serve(), serve()
    proxy = proxy_to(service, top=tracing(collector, sample=0.25))
    client = proxy.connect()
    for _ in range(40):
        client.get("/", {"traceparent": UNSAMPLED})
    for _ in range(300):
        client.get()
    proxy.stop()
    assert {request.headers["traceparent"] for request in service.requests[:40]} == {UNSAMPLED}
    traces = {span["traceId"] for span in spans_at(collector)}
    assert 30 < len(traces) < 125 and TRACE not in traces
    assert sum("traceparent" in request.headers for request in service.requests[40:]) == len(traces)


def test_only_what_may_be_retried_is(serve, curfew, free_port):
    collector = serve(reply(503), reply(), reply(400))
    proxy, admin = start_watched(curfew, free_port, serve(), top=tracing(collector))
    proxy.get()
    admin.wait_value(2, "spans_exported_total")
    assert collector.requests[0].body == collector.requests[1].body
    proxy.get()
    admin.wait_value(2, "spans_dropped_total")
    assert len(collector.requests) == 3
    proxy.wait_stderr("(?s)it answered 503.*accepts spans again.*it answered 400")


def test_a_stuck_collector_costs_only_spans(serve, curfew, free_port):
    proxy, admin = start_watched(curfew, free_port, serve(), match={"path": "/routed"},
                                 top={"access_log": "none", **tracing(serve(hang))})
    subprocess.run(["h2load", "-n", "12000", "-c", "2", "-m", "50", f"{proxy.url}/{'x' * 600}"], check=True,
                   capture_output=True, timeout=4 * PATIENCE)
    admin.wait_value(12000, "requests_total")
    assert admin.value("spans_dropped_total") > 0
    assert proxy.get("/routed").status == 200
    proxy.stop()
    assert "12002 spans were dropped" in proxy.stderr()


def test_tracing_follows_a_reload(serve, proxy_to, free_port):
    service, collector = serve(), serve()
    proxy = proxy_to(service, top=tracing(free_port()))
    assert proxy.get().status == 200
    proxy.wait_stderr("cannot export to the collector: .*refused")
    assert reload(proxy, {**proxy.config, **tracing(collector)})
    proxy.get()
    wait_until(lambda: spans_at(collector), "spans at the new collector")
    assert reload(proxy, {**proxy.config, "tracing": "none"})
    proxy.get()
    assert "traceparent" not in service.request(2).headers


def timings(response):
    return dict(member.split(";dur=") for member in response.headers.members("Server-Timing"))


def test_server_timing(serve, proxy_to):
    service = serve(reply(after=0.05, headers={"Server-Timing": "db;dur=7"}))
    assert timings(proxy_to(service).get()) == {"db": "7"}
    proxy = proxy_to(service, server_timing=True, top={"name": "edge"})
    response = proxy.get()
    times = {name: float(value) for name, value in timings(response).items()}
    assert (times["db"], times["edge-budget"]) == (7, 10000)
    assert 45 <= times["edge-queue"] + times["edge-connect"] + times["edge-upstream"] <= times["edge"] + 0.01
    assert times["edge"] <= response.elapsed * 1000
    assert list(timings(proxy.get("/", {"Request-Timeout-Ms": "0"}))) == ["edge", "edge-budget"]
