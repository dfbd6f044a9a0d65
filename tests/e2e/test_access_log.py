"""One JSON object a line, for every request."""
import time
from datetime import datetime

from support import assert_told, hang, reply

MEMBERS = """time request_id trace_id client method host path route upstream server status upstream_status reason phase
    delivery attempts budget_ms budget_source told_ms queue_ms connect_ms first_byte_ms elapsed_ms bytes_in
    bytes_out""".split()
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


def test_the_line_of_a_relayed_response(serve, proxy_to):
    service = serve(reply(201, bytes(5000), after=0.1))
    proxy = proxy_to(service)
    headers = {"Request-Timeout-Ms": 5000, "traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01"}
    response = proxy.post("/orders?token=secret", headers, bytes(3000))
    line = proxy.log_line()
    assert set(MEMBERS) <= set(line)
    expected = {
        "request_id": response.headers["X-Request-Id"], "trace_id": TRACE_ID, "client": "127.0.0.1", "method": "POST",
        "host": "example.test", "path": "/orders", "route": "main", "upstream": "service", "status": 201,
        "upstream_status": 201, "reason": "ok", "attempts": 1, "budget_ms": 4995, "budget_source": "request-timeout-ms",
        "told_ms": service.request().told, "bytes_in": 3000, "bytes_out": 5000,
    }
    assert {name: line[name] for name in expected} == expected
    assert service.address in line["server"]
    assert 0 <= line["queue_ms"] + line["connect_ms"] <= line["elapsed_ms"] - 99
    assert 100 <= line["first_byte_ms"] <= line["elapsed_ms"]
    assert abs(datetime.fromisoformat(line["time"]).timestamp() - time.time()) < 10
    assert "secret" not in proxy.log_path.read_text()


def test_the_line_of_an_expiry(serve, proxy_to):
    proxy = proxy_to(serve(hang), budget="400ms")
    proxy.get()
    line = proxy.log_line()
    assert [line[name] for name in ("status", "reason", "phase", "delivery")] == [
        504, "deadline_exceeded", "response", "unknown"]
    assert line.get("upstream_status") is None and line.get("first_byte_ms") is None
    assert line["elapsed_ms"] >= 400
    assert_told(line["told_ms"], 390)


def test_each_request_has_one_line_however_it_ends(serve, proxy_to):
    proxy = proxy_to(serve(), match={"prefix": "/api"})
    proxy.connect().close()
    for target in "/api", "/other", "/api/../x", "/not valid":
        proxy.get(target)
    proxy.stop()
    assert [(line["status"], line["reason"]) for line in proxy.log()] == [
        (200, "ok"), (404, "no_route"), (400, "bad_request"), (400, "bad_request")]


def test_a_clients_text_stays_text(serve, proxy_to):
    proxy = proxy_to(serve())
    proxy.get('/a","status":1,"b\\%0A%s')
    proxy.get("/caf\xe9\xff")
    quoted, _ = proxy.log(2)
    assert (quoted["path"], quoted["status"]) == ('/a","status":1,"b\\%0A%s', 200)


def test_a_log_file_is_appended_to_and_found_beside_the_configuration(serve, proxy_to, tmp_path):
    log_file = tmp_path / "requests.log"
    log_file.write_text("earlier\n")
    proxy = proxy_to(serve(), top={"access_log": "../requests.log"})
    proxy.get("/logged")
    proxy.stop()
    earlier, line = log_file.read_text().splitlines()
    assert (earlier, "/logged" in line, proxy.log()) == ("earlier", True, [])


def test_no_log(serve, proxy_to):
    proxy = proxy_to(serve(), top={"access_log": "none"})
    assert proxy.get().status == 200
    proxy.stop()
    assert proxy.log() == [] and not (proxy.folder / "none").exists()
