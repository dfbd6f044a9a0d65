"""`fallback` upstreams and `substitute` answers."""
import pytest

from support import assert_on_time, assert_reply, assert_told, drop, echo, hang, reply, stream

CREDENTIALS = {"Authorization": "Bearer caller", "Cookie": "id=1", "X-Api-Key": "caller", "Api-Key": "caller"}
SUBSTITUTE = {"status": 200, "content_type": "application/json", "body": "null"}
busy = reply(503, b"busy")


def falling_back_to(*servers, **settings):
    """Route keys for one fallback upstream a server, named spare0, spare1..."""
    upstreams = {f"spare{index}": {"servers": [server.url], **settings} for index, server in enumerate(servers)}
    return {"fallback": list(upstreams), "top": {"upstreams": upstreams}}


@pytest.mark.parametrize("failure", [busy, reply(429), drop, hang], ids=["503", "429", "close", "first_byte"])
def test_a_failed_upstream_hands_over_to_its_fallback(serve, proxy_to, failure):
    proxy = proxy_to(serve(failure), first_byte="500ms", **falling_back_to(serve(echo)))
    response = proxy.request("PUT", body=b"data")
    assert (response.status, response.body) == (200, b"data")
    assert proxy.log_line(status=200, reason="ok", attempts=2)["upstream"] == "spare0"


@pytest.mark.parametrize("status", [200, 404, 500])
def test_an_answer_that_is_not_listed_is_final(serve, proxy_to, status):
    spare = serve()
    assert proxy_to(serve(reply(status)), **falling_back_to(spare)).get().status == status
    assert spare.requests == []


def test_retries_come_first_then_fallbacks_in_order_from_one_budget(serve, proxy_to):
    service, spares = serve(reply(500, after=0.1)), [serve(reply(500)), serve(), serve()]
    proxy = proxy_to(service, retry={"statuses": [500]}, **falling_back_to(*spares, margin="2s"))
    assert proxy.get().status == 200
    assert (len(service.requests), spares[2].requests) == (2, [])
    assert service.request(1).arrived_at < spares[0].request().arrived_at < spares[1].request().arrived_at
    assert_told(spares[1].request().told, 7800)


def test_a_pushback_that_does_not_fit_goes_to_the_fallback_at_once(serve, proxy_to):
    response = proxy_to(serve(reply(429, headers={"Retry-After": 60})), retry={}, **falling_back_to(serve())).get()
    assert response.status == 200
    assert_on_time(response.elapsed, 0)


def test_no_fallback_once_the_budget_is_spent(serve, proxy_to):
    spare = serve()
    assert_reply(proxy_to(serve(hang), budget="300ms", **falling_back_to(spare)).get(), 504, "deadline_exceeded")
    assert spare.connections == []


def test_a_write_falls_back_only_if_it_was_not_sent(serve, free_port, proxy_to):
    port, spare = free_port(), serve(echo)
    proxy = proxy_to(port, retry={"keyed_writes": True}, **falling_back_to(spare))
    assert proxy.post().body == b"data"
    serve(busy, port=port.port)
    assert proxy.post().body == proxy.post("/", {"Idempotency-Key": "k"}).body == b"busy"
    assert len(spare.requests) == 1


def test_a_fallback_gets_its_own_host_and_nobody_elses_credentials(serve, proxy_to):
    service, spare = serve(busy), serve()
    proxy = proxy_to(service, set_headers={"X-Route-Secret": "route"},
                     upstream={"set_headers": {"X-First-Key": "first"}},
                     **falling_back_to(spare, set_headers={"X-Spare-Key": "spare"}))
    proxy.get("/a?b", {**CREDENTIALS, "Accept": "text/plain"})
    secrets = [*CREDENTIALS, "X-Route-Secret", "X-First-Key", "X-Spare-Key"]
    assert [name for name in secrets if name not in service.request().headers] == ["X-Spare-Key"]
    assert [name for name in secrets if name in spare.request().headers] == ["X-Spare-Key"]
    assert (spare.request().target, spare.request().headers["Host"]) == ("/a?b", spare.address)
    assert spare.request().headers["Accept"] == "text/plain"


def test_pass_headers_and_host_say_otherwise(serve, proxy_to):
    spare = serve()
    proxy = proxy_to(serve(busy), set_headers={"X-Tenant": "7", "X-Debug": None}, **falling_back_to(
        spare, host="spare.test", pass_headers=["cookie", "X-Tenant"], set_headers={"Authorization": "Bearer spare"}))
    proxy.get("/", {**CREDENTIALS, "X-Tenant": "1", "X-Debug": "1"})
    expected = {"Host": "spare.test", "Cookie": "id=1", "X-Tenant": "7", "Authorization": "Bearer spare",
                "X-Api-Key": None, "X-Debug": None}
    assert {name: spare.request().headers.get(name) for name in expected} == expected


def test_the_most_useful_failure_is_reported(serve, free_port, proxy_to):
    proxy = proxy_to(serve(drop, reply(429, b"quota", {"Retry-After": 7})), **falling_back_to(free_port()))
    assert_reply(proxy.get(), 502, "upstream_closed", "unknown")
    response = proxy.get()
    assert (response.status, response.body, response.headers["Retry-After"]) == (429, b"quota", "7")


def test_a_substitute_stands_in_for_a_504(serve, proxy_to):
    proxy = proxy_to(serve(hang), budget="200ms", substitute=SUBSTITUTE, set_response_headers={"X-Edge": "1"})
    response = proxy.get()
    assert (response.status, response.body, response.reason) == (200, b"null", "deadline_exceeded")
    assert [response.headers[name] for name in ("Content-Type", "Cache-Control", "X-Edge")] == [
        "application/json", "no-store", "1"]
    assert_on_time(response.elapsed, 0.2)
    assert proxy.log_line(status=200)["reason"] == "deadline_exceeded"


def test_a_substitute_answers_only_get_and_head_and_only_for_a_5xx(free_port, proxy_to):
    client = proxy_to(free_port(), substitute=SUBSTITUTE).connect()
    assert [client.request(method).status for method in ("HEAD", "GET", "DELETE", "POST")] == [200, 200, 502, 502]
    assert_reply(client.get("/", {"Request-Timeout-Ms": "soon"}), 400, "bad_deadline")


def test_a_substitute_comes_after_the_fallback_and_hides_no_upstreams_answer(serve, free_port, proxy_to):
    proxy = proxy_to(free_port(), substitute=SUBSTITUTE, **falling_back_to(serve(drop, reply(), reply(500, b"own"))))
    assert [proxy.get().body for _ in range(3)] == [b"null", b"ok", b"own"]


def test_a_substitute_stands_in_for_an_upstream_that_gives_up_as_told(serve, proxy_to):
    service = serve(lambda request: reply(504, after=request.told / 1000)(request))
    response = proxy_to(service, budget="3300ms", upstream={"margin": "3s"}, substitute=SUBSTITUTE).get()
    assert (response.status, response.body, response.reason) == (200, b"null", "upstream_deadline")


def test_nothing_replaces_a_response_that_has_begun(serve, proxy_to):
    spare = serve()
    proxy = proxy_to(serve(stream(["begun"], then=hang)), idle="200ms", substitute=SUBSTITUTE, **falling_back_to(spare))
    response = proxy.get()
    assert (response.body, spare.requests) == (b"begun", []) and response.ending != "complete"
