"""The replies that curfew makes itself, and what they say about delivery."""
import pytest

from support import assert_on_time, assert_reply, config_for, drop, hang, raw, reply, reset


def test_a_refused_connection(free_port, proxy_to):
    nobody = free_port()
    response = proxy_to(nobody).post()
    assert_reply(response, 502, "connect_refused", "not-sent", "connection_refused", title="Bad Gateway")
    assert_on_time(response.elapsed, 0)
    assert "x-should-retry" not in response.headers
    assert nobody.address not in repr(response.headers) + response.body.decode()


def test_a_missing_unix_socket(socket_path, proxy_to):
    response = proxy_to(f"unix:{socket_path}").get()
    assert_reply(response, 502, "connect_refused", "not-sent")
    assert str(socket_path) not in response.body.decode()


def test_a_name_that_does_not_resolve(proxy_to):
    response = proxy_to("http://nowhere.invalid:8000", upstream={"connect_timeout": "12s"}, budget="13s").post()
    assert_reply(response, 502, "dns_failed", "not-sent", "dns_error")
    assert b"nowhere" not in response.body


def test_an_upstream_that_comes_up_later_is_used(free_port, serve, proxy_to):
    port = free_port()
    proxy = proxy_to(port)
    assert [proxy.get().reason for _ in range(10)] == ["connect_refused"] * 10
    serve(port=port.port)
    assert proxy.get().status == 200


@pytest.mark.parametrize("handler", [drop, reset, raw("HTTP/1.1 200 OK\r\nContent-Le", then=drop)],
                         ids=["close", "reset", "half a head"])
def test_an_upstream_that_closes_without_answering(serve, proxy_to, handler):
    service = serve(handler)
    assert_reply(proxy_to(service).get(), 502, "upstream_closed", "unknown", "connection_terminated")
    assert len(service.requests) == 1


@pytest.mark.parametrize("answer", [
    "SSH-2.0-Server\r\n",
    "HTTP/1.1 2000 OK\r\n\r\n",
    "HTTP/1.1 099 Low\r\n\r\n",
    "HTTP/1.1 200 OK\r\nBad Name: 1\r\nContent-Length: 0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nX-Nul: a\0b\r\nContent-Length: 0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    "HTTP/1.1 200 OK\r\nX-Endless: " + "x" * (2 << 20),
], ids=lambda answer: repr(answer[:60]))
def test_an_invalid_response(serve, proxy_to, answer):
    service = serve(raw(answer, then=hang))
    assert_reply(proxy_to(service).get(), 502, "upstream_invalid", "unknown", "http_protocol_error")
    service.request().connection.wait_closed()


def test_ten_via_entries_are_a_loop(serve, proxy_to):
    proxy = proxy_to(serve())
    nine = [("Via", "1.1 a, 1.1 b, 1.0 c")] * 3
    assert proxy.get("/", nine).status == 200
    assert_reply(proxy.get("/", nine + [("Via", "1.1 d")]), 502, "loop", "not-sent", "proxy_loop_detected")


def test_a_proxy_that_is_its_own_upstream_ends_the_loop(free_port, proxy_to):
    port = free_port()
    response = proxy_to(port, top={"listen": port.address}).get()
    assert (response.status, response.reason) == (502, "loop")


def test_a_request_that_cannot_get_its_turn_in_time_is_shed(serve, proxy_to):
    service = serve(hang)
    proxy = proxy_to(service, upstream={"concurrency": 1}, budget="60s", min_budget="9s")
    proxy.connect().start()
    service.request()
    response = proxy.post("/", {"Request-Timeout-Ms": 9700})
    assert_reply(response, 503, "overloaded", "not-sent", "connection_limit_reached", phase="queue")
    assert int(response.headers["Retry-After"]) >= 1
    assert len(service.requests) == 1


def test_an_https_upstream_that_speaks_in_the_clear(serve, proxy_to):
    not_tls = proxy_to(serve())
    assert_reply(proxy_to(f"https://{not_tls.address}").post(), 502, "tls_failed", "not-sent", "tls_protocol_error")


def test_no_route(serve, proxy_to):
    response = proxy_to(serve(), match={"prefix": "/api"}).get("/other")
    assert_reply(response, 404, "no_route", "not-sent", "destination_not_found", title="Not Found")


def test_a_reply_names_this_hop_and_carries_the_routes_response_headers(free_port, proxy_to):
    proxy = proxy_to(free_port(), top={"name": "edge"}, set_response_headers={"Access-Control-Allow-Origin": "*"})
    response = proxy.get()
    assert response.headers["Proxy-Status"] == "edge; error=connection_refused"
    assert response.headers["Access-Control-Allow-Origin"] == "*"


def test_the_connection_survives_replies_to_whole_requests(serve, proxy_to):
    client = proxy_to(serve(hang, reply()), match={"prefix": "/api"}).connect()
    assert client.request("POST", "/api", {"Request-Timeout-Ms": 400}, b"whole").status == 504
    assert client.get("/other").status == 404
    assert client.request("HEAD", "/other").reason == "no_route"
    assert client.get("/api", {"Request-Timeout-Ms": "soon"}).status == 400
    assert client.get("/api").body == b"ok"


def test_a_reply_to_an_unfinished_request_can_be_read_before_the_close(serve, proxy_to):
    client = proxy_to(serve(), match={"prefix": "/api"}).connect()
    response = client.request("POST", "/other", {"Content-Length": 1 << 30}, bytes(6 << 20))
    assert_reply(response, 404, "no_route")
    assert response.headers["Connection"] == "close"
    client.wait_closed()


def test_only_unsafe_requests_of_unknown_delivery_are_marked_not_to_retry(serve, curfew):
    config = config_for(serve(drop))
    config["routes"].append({"match": {"prefix": "/search"}, "upstream": "service", "budget": "9s", "idempotent": True})
    proxy = curfew(config)
    for method, target, advice in [("POST", "/", "false"), ("PATCH", "/", "false"), ("PUT", "/", None),
                                   ("DELETE", "/", None), ("GET", "/", None), ("POST", "/search", None)]:
        response = proxy.request(method, target, body=b"")
        assert_reply(response, 502, "upstream_closed", "unknown")
        assert response.headers.get("x-should-retry") == advice, (method, target)


@pytest.mark.parametrize("trusted, delivery", [(False, "unknown"), (True, "not-sent")])
def test_an_upstreams_word_on_delivery_counts_only_if_trusted(free_port, proxy_to, trusted, delivery):
    inner = proxy_to(free_port())
    response = proxy_to(inner, upstream={"trust_delivery": trusted}).post()
    assert (response.status, response.reason) == (502, "connect_refused")
    assert response.headers["Curfew-Delivery"] == delivery
    assert response.headers.get("x-should-retry") == (None if trusted else "false")


def test_a_trusted_not_sent_does_not_hide_an_earlier_attempt(serve, proxy_to):
    service = serve(drop, reply(502, headers={"Curfew-Delivery": "not-sent"}))
    response = proxy_to(service, upstream={"trust_delivery": True}, retry={"backoff": "0ms"}).get()
    assert len(service.requests) == 2
    assert response.headers["Curfew-Delivery"] == "unknown"


def test_an_upstreams_own_error_is_relayed_untouched(serve, proxy_to):
    proxy = proxy_to(serve(reply(503, b"<h1>Busy</h1>", {"Retry-After": 7})))
    response = proxy.get()
    assert (response.status, response.body, response.reason) == (503, b"<h1>Busy</h1>", None)
    assert response.headers["Retry-After"] == "7"
    assert proxy.log_line()["reason"] == "ok"
