"""Work that must not half apply: once sent, only `finish_within` cancels it."""
import threading

import pytest

from support import CHUNKED, LAST_CHUNK, Client, assert_on_time, assert_reply, assert_told, chunk, hang, reply


def test_the_caller_gets_its_504_and_the_work_goes_on(serve, proxy_to):
    release = threading.Event()
    service = serve(reply(201, when=release))
    proxy = proxy_to(service, budget="400ms", finish_within="30s")
    response = proxy.post()
    assert_reply(response, 504, "deadline_exceeded", "unknown")
    assert_on_time(response.elapsed, 0.4)
    assert_told(service.request().told, 29991)
    assert proxy.log() == []
    release.set()
    assert proxy.log_line(status=504, reason="deadline_exceeded")["upstream_status"] == 201


@pytest.mark.parametrize("leave", [Client.close, Client.reset], ids=["close", "reset"])
def test_the_work_outlives_a_client_that_leaves(serve, proxy_to, leave):
    service = serve(reply(201, after=0.4))
    proxy = proxy_to(service, finish_within="30s")
    client = proxy.connect().start("POST", body=b"order")
    service.request()
    leave(client)
    assert proxy.log_line()["upstream_status"] == 201


def test_the_connection_serves_other_requests_while_the_work_goes_on(serve, proxy_to):
    client = proxy_to(serve(hang, reply()), finish_within="30s").connect()
    assert client.request("POST", "/", {"Request-Timeout-Ms": 400}, b"order").status == 504
    assert client.get().body == b"ok"


def test_it_cancels_the_work_when_it_passes(serve, proxy_to):
    service = serve(hang)
    proxy = proxy_to(service, budget="400ms", finish_within="800ms")
    client = proxy.connect()
    assert client.request("POST", body=b"order").status == 504
    assert_on_time(service.request().connection.wait_closed() - client.started_at, 0.8)
    assert proxy.log_line()["status"] == 504


def test_an_answer_in_time_is_relayed(serve, proxy_to):
    service = serve(reply(201, b"made"))
    response = proxy_to(service, finish_within="30s").post("/", CHUNKED, chunk("or") + chunk("der") + LAST_CHUNK)
    assert (response.status, response.body, service.request().body) == (201, b"made", b"order")


def test_nothing_is_sent_until_the_body_is_whole(serve, proxy_to):
    service = serve()
    response = proxy_to(service, budget="300ms", finish_within="30s").post("/", {"Content-Length": 9}, b"half")
    assert_reply(response, 408, "client_too_slow", "not-sent")
    assert service.requests == []


def test_a_client_that_expects_100_is_asked_for_the_body(serve, proxy_to):
    service = serve()
    client = proxy_to(service, finish_within="30s").connect()
    assert client.start("POST", "/", {"Expect": "100-continue", "Content-Length": 5}).read_head().status == 100
    client.send("order")
    assert (client.read_response().status, service.request().body) == (200, b"order")


def test_the_body_is_limited_to_one_mebibyte(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, finish_within="30s")
    too_large = chunk(bytes(1 << 20)) + chunk("x") + LAST_CHUNK
    assert_reply(proxy.post("/", CHUNKED, too_large), 413, "body_too_large", "not-sent")
    assert proxy.post(body=bytes(1 << 20)).status == 200
    assert [len(request.body) for request in service.requests] == [1 << 20]


def test_an_expired_request_is_not_sent(serve, proxy_to):
    service = serve()
    response = proxy_to(service, finish_within="30s").post("/", {"Request-Timeout-Ms": 0})
    assert_reply(response, 504, "deadline_exceeded", "not-sent")
    assert service.connections == []
