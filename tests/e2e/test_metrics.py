"""/metrics, /status and the rest of the admin listener."""
import json
import subprocess
import threading

import pytest

from support import Client, config_for, hang, in_parallel, reply, wait_until
from support.admin import Admin, refuses, reload
from support.operating import echoing_tunnel, open_tunnel, start_watched

HOSTILE_NAME = 'a "b" \\n {c="d"} <script>é'


@pytest.fixture
def watched(curfew, free_port):
    return lambda *servers, **settings: start_watched(curfew, free_port, *servers, **settings)


def test_promtool_accepts_the_metrics_whatever_the_names(serve, watched):
    service = serve(reply(), hang)
    proxy, admin = watched(service, service, name=HOSTILE_NAME, budget="300ms", upstream={"concurrency": 5})
    proxy.get(), proxy.get()
    admin.wait_value(2, "requests_total", route=HOSTILE_NAME)
    check = subprocess.run(["promtool", "check", "metrics"], input=admin.exposition(), capture_output=True, text=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")
    series = [(name, json.dumps(labels)) for name, labels, _ in admin.samples()]
    assert len(series) == len(set(series))
    assert admin.status()["routes"][0]["name"] == HOSTILE_NAME


def test_outcomes_are_counted_by_reason_code_and_phase(serve, watched):
    proxy, admin = watched(serve(reply(body=b"12345"), reply(404), reply(777), hang), match={"prefix": "/in"})
    proxy.post("/in", body=b"abc"), proxy.get("/in"), proxy.get("/in"), proxy.get("/out")
    proxy.get("/in", {"Request-Timeout-Ms": "400"}), proxy.get("/in", {"Request-Timeout-Ms": "0"})
    admin.wait_value(6, "requests_total")
    counted = {(*labels.values(), value) for name, labels, value in admin.samples()
               if name in ("curfew_requests_total", "curfew_failures_total")}
    assert counted == {
        ("main", "ok", "200", 1), ("main", "ok", "404", 1), ("main", "ok", "7xx", 1), ("", "no_route", "404", 1),
        ("main", "deadline_exceeded", "504", 2), ("main", "deadline_exceeded", "response", 1),
        ("main", "deadline_exceeded", "arrival", 1), ("", "no_route", "arrival", 1)}
    assert [admin.value(f"{name}_total") for name in ("attempts", "cancellations", "request_body_bytes")] == [4, 1, 3]
    recent = admin.status()["routes"][0]["recent"]
    assert (recent["requests"], recent["expiries"]) == (5, {"arrival": 1, "response": 1})


def test_histograms_measure_time_and_share_of_budget(serve, watched):
    proxy, admin = watched(serve(reply(after=0.11)), budget="10s")
    elapsed = proxy.get().elapsed
    admin.wait_value(1, "request_duration_seconds_count")
    assert [admin.value("request_duration_seconds_bucket", le=le) for le in ("0.1", "10", "+Inf")] == [0, 1, 1]
    assert [admin.value("budget_used_ratio_bucket", le=le) for le in ("0.01", "0.9")] == [0, 1]
    seconds = admin.value("request_duration_seconds_sum")
    assert 0.11 <= seconds <= elapsed
    assert admin.value("budget_used_ratio_sum") == pytest.approx(seconds / 10, abs=1e-5)
    assert admin.value("route_budget_seconds") == 10
    assert admin.status()["routes"][0]["recent"]["latency_ms"]["p50"] > 100


def test_gauges_follow_the_queue(serve, watched):
    release = threading.Event()
    proxy, admin = watched(serve(reply(when=release)), upstream={"concurrency": 1})
    clients = [proxy.connect().start() for _ in range(2)]
    admin.wait_value(1, "upstream_queued", upstream="service")
    gauges = ["requests_in_flight", "connections", "upstream_in_flight", "upstream_concurrency_limit",
              "upstream_limiting", "server_in_flight"]
    assert [admin.value(name) for name in gauges] == [2, 2, 1, 1, 1, 1]
    release.set()
    assert [client.read_response().status for client in clients] == [200, 200]
    admin.wait_value(2, "queue_wait_seconds_count")
    assert (admin.value("queue_wait_seconds_bucket", le="0.0001"), admin.value("requests_in_flight")) == (1, 0)


def test_retries_and_hedges_are_counted(serve, watched):
    retrying, admin = watched(serve(reply(503), reply()), retry={})
    assert retrying.get().status == 200
    admin.wait_value(1, "retries_total")
    hedging, admin = watched(serve(hang, reply()), hedge="50ms")
    assert hedging.get().status == 200
    admin.wait_value(1, "hedges_total")


def test_server_health(serve, watched, free_port):
    good, dead = serve(), free_port()
    _, admin = watched(good, dead, upstream={"health": {"path": "/", "every": "20ms"}})
    admin.wait_value(0, "server_healthy", server=dead.address)
    admin.wait_value(1, "server_healthy", server=good.address)
    assert [server["health"] for server in admin.status()["upstreams"][0]["servers"]] == ["healthy", "down"]


def test_a_tunnel_is_in_flight_but_no_latency(serve, watched):
    proxy, admin = watched(serve(echoing_tunnel))
    with open_tunnel(proxy):
        assert admin.value("requests_in_flight") == 1
    admin.wait_value(1, "requests_total", code="101")
    assert admin.value("request_duration_seconds_count") == 0


def test_every_worker_is_counted_and_no_request_makes_a_label(serve, watched):
    proxy, admin = watched(serve(), top={"workers": 3})
    in_parallel(30, lambda index: proxy.request("PATCH", f"/secret{index}", {"Host": f"secret{index}.test"}))
    admin.wait_value(30, "requests_total", reason="ok")
    assert admin.exposition().count("curfew_requests_total{") == 1
    assert "secret" not in admin.exposition() + json.dumps(admin.status())


def test_counters_follow_a_routes_name_through_a_reload(serve, watched):
    release = threading.Event()
    service = serve(reply(), reply(when=release))
    proxy, admin = watched(service)
    proxy.get()
    waiting = proxy.connect().start()
    service.request(1)
    proxy.config["routes"].insert(0, {"name": "new", "match": {"path": "/new"}, "upstream": "service", "budget": "1s"})
    assert reload(proxy, proxy.config)
    release.set()
    waiting.read_response()
    admin.wait_value(2, "requests_total", route="main")
    del proxy.config["routes"][1]
    assert reload(proxy, proxy.config)
    assert admin.value("requests_total") is None
    assert not reload(proxy, "routes: [")
    assert [admin.value("reloads_total", result=result) for result in ("success", "failure")] == [2, 1]
    assert (admin.value("last_reload_successful"), admin.status()["last_reload_failed"]) == (0, True)


def test_an_idle_route_costs_one_line(serve, curfew, free_port):
    admin = Admin(free_port().address)
    routes = "".join(f"- {{name: r{index}, match: {{path: /{index}}}}}\n" for index in range(10000))
    curfew(f"listen: ${{LISTEN}}\nadmin: {admin.address}\nupstreams: {{a: {{servers: '{serve().url}'}}}}\n"
           f"defaults: {{upstream: a, budget: 1s}}\nroutes:\n{routes}")
    assert admin.exposition().count('{route="') == len(admin.status()["routes"]) == 10000


def test_the_admin_listener_is_read_only(serve, watched):
    service = serve()
    proxy, admin = watched(service)
    assert [admin.get(path).status for path in ("/healthz", "/readyz?verbose", "/<b>")] == [200, 200, 404]
    assert b"<b>" not in admin.get("/<b>").body
    refusal = admin.request("POST", "/status", (), b"data")
    assert (refusal.status, refusal.headers["Allow"]) == (405, "GET, HEAD")
    assert admin.request("GET", "/", {"Bad Name": "x"}).status == 400
    with Client(admin.address) as client:
        assert int(client.request("HEAD", "/metrics").headers["Content-Length"]) > 0
        assert client.get("/healthz").body == b"ok\n"
    assert proxy.get("/metrics").body == b"ok" and len(service.requests) == 1


def test_idle_connections_do_not_lock_out_a_health_check(serve, watched, cleanup):
    _, admin = watched(serve())
    for _ in range(150):
        cleanup.enter_context(Client(admin.address))
    assert admin.get("/healthz").elapsed < 8


def test_the_admin_address_follows_a_reload(serve, curfew, free_port, socket_path):
    config = config_for(serve())
    proxy = curfew(config)
    first, second = free_port().address, f"unix:{socket_path}"
    assert reload(proxy, {**config, "admin": first}) and Admin(first).get("/healthz").status == 200
    assert reload(proxy, {**config, "admin": second}) and Admin(second).get("/healthz").status == 200
    assert refuses(first)
    assert reload(proxy, config)
    wait_until(lambda: refuses(second), "the admin socket to go")
