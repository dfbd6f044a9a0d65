"""Keep-alive, pipelining, pools, workers and address families."""
import signal
import socket
import threading

import pytest

from support import (CHUNKED, LAST_CHUNK, assert_on_time, assert_reply, chunk, drop, echo, hang, in_parallel, raw,
                     reply, request_bytes, reset)


def name_the_target(request):
    reply(body=request.target)(request)


def test_clients_share_one_upstream_connection_in_turn(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    assert [proxy.get("/", {"Connection": "close"}).status for _ in range(5)] == [200] * 5
    assert len(service.connections) == 1


def test_a_burst_is_not_sent_into_connections_that_a_full_backlog_has_dropped(cleanup, proxy_to):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=3))
    proxy = proxy_to(f"http://127.0.0.1:{listener.getsockname()[1]}", budget="500ms",
                     upstream={"concurrency": "none"}, top={"workers": 1})
    clients = [proxy.connect() for _ in range(30)]
    proxy.signal(signal.SIGSTOP)
    for client in clients:
        client.start("POST", "/", {"Content-Length": 0})
    proxy.signal(signal.SIGCONT)
    deliveries = [client.read_response().headers["Curfew-Delivery"] for client in clients]
    assert deliveries.count("unknown") <= 4  # Linux holds one more than the backlog


def test_a_client_that_asks_for_a_close_gets_it(serve, proxy_to):
    service = serve()
    client = proxy_to(service).connect()
    client.send(request_bytes(headers={"Connection": "close"}) + request_bytes())
    assert client.read_response().headers["Connection"] == "close"
    client.wait_closed()
    assert len(service.requests) == 1


def test_an_upstreams_close_is_not_the_clients(serve, proxy_to):
    service = serve(reply(headers={"Connection": "close"}))
    client = proxy_to(service).connect()
    assert [client.request("POST", body=b"").status for _ in range(2)] == [200, 200]
    assert len(service.connections) == 2


def test_pipelined_requests_are_answered_in_order(serve, proxy_to):
    client = proxy_to(serve(reply(body=b"slow", after=0.1), name_the_target), match={"prefix": "/a"}).connect()
    client.send(request_bytes("GET", "/a") + request_bytes("POST", "/a/1", body=b"data") + request_bytes("GET", "/b")
                + request_bytes("PUT", "/a/2", CHUNKED, chunk("data") + LAST_CHUNK) + b"nonsense\r\n\r\n")
    responses = [client.read_response() for _ in range(5)]
    assert [response.reason or response.body for response in responses] == [
        b"slow", b"/a/1", "no_route", b"/a/2", "bad_request"]


@pytest.mark.parametrize("headers, body", [({"X-Padding": "x" * 997}, None), ({}, bytes(997))], ids=["heads", "bodies"])
def test_a_pipeline_longer_than_one_read_does_not_stall(serve, proxy_to, headers, body):
    client = proxy_to(serve(name_the_target), budget="60s", top={"limits": {"head_timeout": "60s"}}).connect()
    targets = [f"/{index}" for index in range(300)]
    client.send(b"".join(request_bytes("PUT", target, headers, body) for target in targets))
    assert [client.read_response().body.decode() for _ in targets] == targets


def test_leaving_is_noticed_behind_a_pipelined_request(serve, proxy_to):
    service = serve(hang)
    client = proxy_to(service, budget="60s").connect()
    client.send(request_bytes() * 2)
    request = service.request()
    client.close()
    request.connection.wait_closed()
    assert service.requests == [request]


def test_an_unused_upstream_connection_is_closed_after_pool_idle(serve, proxy_to):
    service = serve()
    proxy_to(service, upstream={"pool_idle": "200ms"}).get()
    assert_on_time(service.request().connection.wait_closed() - service.request().arrived_at, 0.2)


def test_a_pooled_connection_that_the_upstream_closed_is_not_used(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, upstream={"pool_idle": "60s"})
    proxy.get()
    service.request().connection.half_close()
    service.request().connection.wait_closed()
    assert proxy.post().status == 200


@pytest.mark.parametrize("close", [drop, reset])
@pytest.mark.parametrize("method, body", [("GET", None), ("PUT", b"data")])
def test_a_safe_request_that_meets_a_closing_connection_is_repeated(serve, proxy_to, close, method, body):
    service = serve(reply(), close, echo)
    proxy = proxy_to(service)
    proxy.get()
    response = proxy.request(method, body=body)
    assert (response.status, response.body) == (200, body or b"")
    assert "Curfew-Attempts" not in response.headers
    assert (len(service.requests), len(service.connections)) == (3, 2)


@pytest.mark.parametrize("body", [b"", b"data"])
def test_a_post_that_meets_a_closing_connection_arrives_once(serve, proxy_to, body):
    service = serve(reply(), drop, reply())
    proxy = proxy_to(service)
    proxy.get()
    assert_reply(proxy.post(body=body), 502, "upstream_closed", "unknown", attempts=1)
    assert len(service.requests) == 2


def test_the_repeat_is_made_once_and_on_a_new_connection(serve, proxy_to):
    def answer_together(request):
        service.request(2)
        request.respond()

    service = serve(*[answer_together] * 3, drop)
    proxy = proxy_to(service)
    assert in_parallel(3, lambda _: proxy.get().status) == [200] * 3
    assert_reply(proxy.get(), 502, "upstream_closed", "unknown")
    assert len(service.requests) == 5
    assert service.request(4).connection is service.connections[3]


def test_there_is_no_repeat_after_a_response_byte(serve, proxy_to):
    service = serve(reply(), raw("HTTP/1.1 2", then=drop), reply())
    proxy = proxy_to(service)
    assert [proxy.get().reason, proxy.get().reason] == [None, "upstream_closed"]


def test_an_unsent_request_goes_to_another_server(serve, free_port, proxy_to):
    service = serve(echo)
    proxy = proxy_to(free_port(), service, free_port())
    assert [proxy.post(body=b"%d" % index).body for index in range(6)] == [b"%d" % index for index in range(6)]
    assert len(service.requests) == 6


def test_an_unsent_request_goes_on_after_connect_timeout(serve, blackhole, proxy_to):
    proxy = proxy_to(blackhole, serve(echo), upstream={"connect_timeout": "400ms"})
    assert in_parallel(6, lambda _: proxy.post(body=bytes(200000)).body == bytes(200000)) == [True] * 6
    assert max(line["attempts"] for line in proxy.log(6)) == 2


def test_a_hundred_clients_need_about_a_hundred_connections(serve, proxy_to):
    service = serve(name_the_target)
    proxy = proxy_to(service, upstream={"pool_idle": "60s"}, top={"access_log": "none"})
    clients = [proxy.connect() for _ in range(100)]
    for turn in range(100):
        for index, client in enumerate(clients):
            client.start("GET", f"/{turn}/{index}")
        assert [client.read_response().body for client in clients] == [b"/%d/%d" % (turn, i) for i in range(100)]
    assert len(service.connections) <= 110


@pytest.mark.parametrize("workers", [4, "auto"])
def test_several_workers_keep_answers_and_log_lines_apart(serve, proxy_to, workers):
    proxy = proxy_to(serve(name_the_target), top={"workers": workers})

    def converse(index):
        client = proxy.connect()
        return all(client.get(f"/{index}/{turn}").body == b"/%d/%d" % (index, turn) for turn in range(20))

    assert all(in_parallel(16, converse))
    proxy.stop()
    assert len({line["path"] for line in proxy.log()}) == len({line["request_id"] for line in proxy.log()}) == 320


def test_a_concurrency_limit_holds_across_workers(serve, proxy_to):
    slots = threading.Semaphore(2)

    def work(request):
        assert slots.acquire(blocking=False), "a third request is in flight"
        request.pause(0.02)
        slots.release()
        request.respond()

    proxy = proxy_to(serve(work), upstream={"concurrency": 2}, top={"workers": 4})
    assert in_parallel(16, lambda _: proxy.get().status) == [200] * 16


def test_ipv6_on_both_sides(serve, free_port, proxy_to):
    service = serve(host="::1")
    proxy = proxy_to(service, top={"listen": [free_port("::1").address, {}]})
    assert [proxy.connect(listener).get().status for listener in (0, 1)] == [200, 200]
    assert [request.headers["X-Forwarded-For"] for request in service.requests] == ["::1", "127.0.0.1"]


def test_unix_sockets_on_both_sides(serve, socket_path, proxy_to):
    service = serve(echo, path=socket_path)
    proxy = proxy_to(service, top={"listen": f"unix:{socket_path}.front"})
    assert [proxy.post().body, proxy.post().body] == [b"data", b"data"]
    assert len(service.connections) == 1


def test_an_upstream_given_by_name(serve, proxy_to):
    assert proxy_to(f"http://localhost:{serve().port}").post().status == 200


def test_a_unix_server_with_a_full_queue_is_waited_for(proxy_to, socket_path, cleanup):
    listener, filler = (cleanup.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2))
    listener.bind(str(socket_path))
    listener.listen(0)
    filler.connect(str(socket_path))
    response = proxy_to(f"unix:{socket_path}", upstream={"connect_timeout": "300ms"}).get()
    assert (response.reason, response.elapsed >= 0.3) == ("connect_timeout", True)
