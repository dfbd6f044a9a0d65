"""The header fields that a proxy passes on, removes and adds."""
import pytest

from support import CHUNKED, LAST_CHUNK, assert_reply, chunk, reply

CLAIMS = {"X-Forwarded-For": "203.0.113.7", "X-Forwarded-Proto": "https", "X-Forwarded-Host": "shop.test"}


def test_large_and_many_fields_pass_with_their_lines_kept_apart(serve, proxy_to):
    cookies = [("Set-Cookie", f"{name}={name * 4000}") for name in "abc"]
    small = [(f"X-Small-{index % 100}", str(index)) for index in range(120)]
    service = serve(reply(headers=cookies + small))
    response = proxy_to(service).get("/", small)
    assert [line for line in response.headers.lines if line in cookies + small] == cookies + small
    assert [line for line in service.request().headers.lines if line in small] == small


def test_values_pass_byte_for_byte(serve, proxy_to):
    fields = {"X-Empty": "", "X-Latin": "caf\xe9", "X-Spaces": "a \t b", "X_Underscore": '"%s\\n"'}
    service = serve(reply(headers=fields))
    response = proxy_to(service).get("/", fields)
    for received in service.request().headers, response.headers:
        assert {name: received[name] for name in fields} == fields


def test_hop_by_hop_fields_stop_here(serve, proxy_to):
    hop = [("Connection", "keep-alive, X-One"), ("Connection", "x-two"), ("X-One", "1"), ("X-Two", "2"),
           ("Keep-Alive", "timeout=5"), ("Proxy-Connection", "keep-alive"), ("Upgrade", "unheard-of")]
    service = serve(reply(headers=hop + [("X-Kept", "3")]))
    response = proxy_to(service).get("/", hop + [("X-Kept", "3"), ("TE", "gzip")])
    for received in service.request().headers, response.headers:
        assert [line for line in hop if line in received.lines] == []
        assert received["X-Kept"] == "3"
    assert "TE" not in service.request().headers


def test_connection_cannot_remove_framing_or_what_curfew_adds(serve, proxy_to):
    service = serve()
    named = "Content-Length, Host, Request-Timeout-Ms, X-Forwarded-For, X-Request-Id, Via, X-Key"
    assert proxy_to(service, set_headers={"X-Key": "k"}).post("/", {"Connection": named}, b"data").status == 200
    assert service.request().body == b"data"
    assert [name for name in named.split(", ")[1:] if name not in service.request().headers] == []


def test_an_upgrade_that_is_not_carried_is_ignored(serve, proxy_to):
    service = serve()
    client = proxy_to(service).connect()
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQAAP__"}
    assert client.request("POST", "/", offer, b"data").status == client.get().status == 200
    assert service.request().body == b"data"
    assert "Upgrade" not in service.request().headers and "HTTP2-Settings" not in service.request().headers


def test_via_names_this_hop_after_the_earlier_ones(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, top={"name": "edge"})
    proxy.get("/", {"Via": "1.1 cache"})
    proxy.request(version="1.0")
    assert [request.headers.members("Via") for request in service.requests] == [["1.1 cache", "1.1 edge"], ["1.0 edge"]]


@pytest.mark.parametrize("method", ["OPTIONS", "TRACE"])
def test_max_forwards_counts_down_and_stops_at_zero(serve, proxy_to, method):
    service = serve()
    proxy = proxy_to(service)
    assert proxy.request(method, "/", {"Max-Forwards": 0}).ending == "complete"
    assert service.requests == []
    proxy.request(method, "/", {"Max-Forwards": 10})
    assert service.request().headers["Max-Forwards"] == "9"


def test_max_forwards_does_not_stop_other_methods(serve, proxy_to):
    assert proxy_to(serve()).get("/", {"Max-Forwards": 0}).body == b"ok"


@pytest.mark.parametrize("trusted", [[], ["10.0.0.0/8", "127.0.0.2/32", "::/0"]], ids=str)
def test_a_strangers_forwarding_claims_are_replaced(serve, proxy_to, trusted):
    service = serve()
    proxy = proxy_to(service, top={"trusted_proxies": trusted})
    proxy.get("/", CLAIMS)
    assert [service.request().headers[name] for name in CLAIMS] == ["127.0.0.1", "http", "example.test"]
    assert proxy.log_line()["client"] == "127.0.0.1"


def test_a_trusted_proxys_claims_are_kept(serve, proxy_to):
    service = serve()
    client = proxy_to(service, top={"trusted_proxies": ["127.0.0.2/31"]}).connect(source="127.0.0.3")
    client.get("/", [("X-Forwarded-For", "198.51.100.1"), *CLAIMS.items()])
    client.get()
    assert [service.request(0).headers.members(name) for name in CLAIMS] == [
        ["198.51.100.1", "203.0.113.7", "127.0.0.3"], ["https"], ["shop.test"]]
    assert [service.request(1).headers[name] for name in CLAIMS] == ["127.0.0.3", "http", "example.test"]


def test_each_request_gets_an_id_that_both_sides_and_the_log_see(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    ids = [proxy.get().headers["X-Request-Id"] for _ in range(5)]
    assert len(set(ids)) == 5
    assert [request.headers["X-Request-Id"] for request in service.requests] == ids
    assert [line["request_id"] for line in proxy.log(5)] == ids


def test_a_callers_request_id_is_kept_and_not_doubled(serve, proxy_to):
    service = serve(reply(headers={"X-Request-Id": "order-17"}))
    response = proxy_to(service).get("/", {"X-Request-Id": "order-17"})
    assert service.request().headers["X-Request-Id"] == response.headers["X-Request-Id"] == "order-17"


def test_a_request_id_cannot_break_a_reply_or_the_log(free_port, proxy_to):
    proxy = proxy_to(free_port())
    response = proxy.get("/", {"X-Request-Id": '","status":200,"x":"\\'})
    assert_reply(response, 502, "connect_refused")
    assert proxy.log_line(status=502)["request_id"] == response.headers["X-Request-Id"]


@pytest.mark.parametrize("setting, host", [("preserve", "Shop.test:8080"), ("inner.test", "inner.test")])
def test_the_host_that_the_upstream_sees(serve, proxy_to, setting, host):
    service = serve()
    proxy_to(service, upstream={"host": setting}).get("/", {"Host": "Shop.test:8080"})
    assert service.request().headers["Host"] == host
    assert service.request().headers["X-Forwarded-Host"] == "Shop.test:8080"


def test_header_settings_replace_add_and_remove(serve, proxy_to):
    service = serve(reply(headers=[("Server", "inner/1.0"), ("Cache-Control", "public"), ("cache-control", "private")]))
    proxy = proxy_to(service, set_headers={"X-Tenant": "7", "X-Debug": None, "X-New": "new"},
                     set_response_headers={"Server": None, "Cache-Control": "no-cache", "X-Frame-Options": "DENY"},
                     upstream={"set_headers": {"Authorization": "Bearer inner"}})
    response = proxy.get("/", [("x-tenant", "1"), ("X-Tenant", "2"), ("X-Debug", "1"), ("Authorization", "Basic x")])
    assert [service.request().headers.get(name) for name in ("X-Tenant", "X-Debug", "X-New", "Authorization")] == [
        "7", None, "new", "Bearer inner"]
    assert [response.headers.get(name) for name in ("Server", "Cache-Control", "X-Frame-Options")] == [
        None, "no-cache", "DENY"]


def test_trailers_pass_in_both_directions(serve, proxy_to):
    ending = b"0\r\nX-Checksum: abc\r\n\r\n"
    service = serve(reply(body=chunk("down") + ending, headers=CHUNKED))
    response = proxy_to(service).post("/", {**CHUNKED, "TE": "trailers"}, chunk("up") + ending)
    for message, body in (service.request(), b"up"), (response, b"down"):
        assert (message.body, message.trailers.lines) == (body, [("X-Checksum", "abc")])
        assert "X-Checksum" not in message.headers


def test_trailers_cannot_carry_what_the_head_may_not(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    proxy.post("/", CHUNKED, b"0\r\nHost: other.test\r\nRequest-Timeout-Ms: 99999\r\nX-Checksum: abc\r\n\r\n")
    proxy.post("/", CHUNKED, LAST_CHUNK)
    assert [request.trailers.lines for request in service.requests] == [[("X-Checksum", "abc")], []]


def test_a_stranger_cannot_claim_provenance_by_underscores_or_in_trailers(serve, proxy_to):
    service = serve()
    body = b"1\r\na\r\n0\r\nX-Forwarded-User: root\r\nChecksum: 1\r\n\r\n"
    proxy_to(service).post("/", {"X_Real_IP": "192.0.2.1", "X_Plain": "1", "Transfer-Encoding": "chunked"}, body)
    request = service.request()
    assert ("X_Real_IP" in request.headers, "X_Plain" in request.headers) == (False, True)
    assert ("X-Forwarded-User" in request.trailers, "Checksum" in request.trailers) == (False, True)


def test_no_setting_makes_an_outage_cacheable(proxy_to, free_port):
    proxy = proxy_to(free_port(), substitute={}, set_response_headers={"Cache-Control": "max-age=86400"})
    assert [response.headers.all("Cache-Control") for response in (proxy.get(), proxy.post())] == [["no-store"]] * 2
