"""Which timer ends a request, in which phase, and whom the reply blames."""
import contextlib
import itertools
import threading
import time

import pytest

from support import (CHUNKED, LAST_CHUNK, Ended, assert_on_time, assert_reply, assert_told, chunk, echo, hang, raw,
                     reply, stream)


def never_read(request):
    request.pause(60)


def upload_until_stopped(client):
    with contextlib.suppress(Ended, OSError):
        while True:
            client.send(bytes(1 << 16))


def test_the_deadline_covers_connecting(blackhole, proxy_to):
    response = proxy_to(blackhole, budget="300ms").post()
    assert_reply(response, 504, "deadline_exceeded", "not-sent", "connection_timeout", phase="connect")
    assert_on_time(response.elapsed, 0.3)


def test_connect_timeout(blackhole, proxy_to):
    response = proxy_to(blackhole, upstream={"connect_timeout": "200ms"}).post()
    assert_reply(response, 504, "connect_timeout", "not-sent", "connection_timeout", phase="connect")
    assert_on_time(response.elapsed, 0.2)


def test_time_in_the_queue_is_taken_off_what_is_told(serve, proxy_to):
    service = serve(reply(after=0.6), reply())
    proxy = proxy_to(service, upstream={"concurrency": 1})
    proxy.connect().start()
    first = service.request()
    second = proxy.connect().start()
    sent_at = time.monotonic()
    assert second.read_response().status == 200
    assert service.request(1).arrived_at >= first.arrived_at + 0.6
    assert service.request(1).told < 9990 - (first.arrived_at + 0.6 - sent_at) * 1000 + 400


def test_the_clock_does_not_wait_for_the_upload(serve, proxy_to):
    service = serve()
    client = proxy_to(service, budget="400ms").connect()
    response = client.request("POST", "/", {"Content-Length": 10}, b"12345")
    assert_reply(response, 408, "client_too_slow", "unknown", "http_request_error", phase="upload")
    assert_on_time(response.elapsed, 0.4)
    assert response.headers["Connection"] == "close"
    service.request().connection.wait_closed()
    assert (service.request().body, service.request().complete) == (b"12345", False)


def test_an_upstream_that_does_not_read_the_upload_is_to_blame(serve, proxy_to):
    client = proxy_to(serve(never_read), budget="1s").connect().start("POST", "/", {"Content-Length": 1 << 40})
    threading.Thread(target=upload_until_stopped, args=[client], daemon=True).start()
    response = client.read_response()
    assert_reply(response, 504, "deadline_exceeded", "unknown", "http_response_timeout", phase="upload")
    assert_on_time(response.elapsed, 1)


def test_an_upstream_that_does_not_send_100_is_to_blame(serve, proxy_to):
    client = proxy_to(serve(never_read), budget="400ms").connect()
    response = client.request("POST", "/", {"Content-Length": 10, "Expect": "100-continue"})
    assert_reply(response, 504, "deadline_exceeded", "unknown")


def test_a_client_that_sends_nothing_after_100_is_to_blame(serve, proxy_to):
    client = proxy_to(serve(lambda request: request.send("HTTP/1.1 100 Continue\r\n\r\n")), budget="500ms").connect()
    assert_reply(client.request("POST", "/", {"Content-Length": 10, "Expect": "100-continue"}), 408, "client_too_slow")


def test_a_head_that_trickles_is_stopped_at_the_deadline(serve, proxy_to):
    def trickle(request):
        for byte in "HTTP/1.1 200 OK\r\nX-Padding: " + "x" * 500:
            request.send(byte)
            request.pause(0.05)

    service = serve(trickle)
    response = proxy_to(service, budget="400ms").get()
    assert_reply(response, 504, "deadline_exceeded", phase="response")
    assert_on_time(response.elapsed, 0.4)
    service.request().connection.wait_closed()


def test_a_body_that_trickles_is_cut_at_the_deadline(serve, proxy_to):
    service = serve(stream(itertools.repeat("x"), every=0.05))
    proxy = proxy_to(service, budget="500ms")
    response = proxy.get()
    assert response.status == 200 and response.ending != "complete"
    assert set(response.body) == set(b"x")
    assert_on_time(response.elapsed, 0.5)
    service.request().connection.wait_closed()
    assert proxy.log_line(status=200, reason="deadline_exceeded")["phase"] == "body"


def test_first_byte_is_an_inner_limit_that_is_not_told(serve, proxy_to):
    service = serve(hang)
    response = proxy_to(service, first_byte="200ms").get()
    assert_reply(response, 504, "first_byte_timeout", "unknown", "http_response_timeout")
    assert_on_time(response.elapsed, 0.2)
    assert_told(service.request().told, 9990)
    service.request().connection.wait_closed()


def test_first_byte_covers_neither_body(serve, proxy_to):
    client = proxy_to(serve(stream(["slow"], every=0.6)), first_byte="500ms").connect()
    client.start("POST", "/", CHUNKED, chunk("slow"))
    time.sleep(0.6)
    client.send(LAST_CHUNK)
    response = client.read_response()
    assert (response.status, response.ending) == (200, "complete")


def test_an_informational_head_does_not_satisfy_first_byte(serve, proxy_to):
    response = proxy_to(serve(raw("HTTP/1.1 103 Early Hints\r\n\r\n", then=hang)), first_byte="300ms").get()
    assert_reply(response, 504, "first_byte_timeout")


def test_idle_cuts_a_response_that_stalls(serve, proxy_to):
    service = serve(stream(["begun"], then=hang))
    proxy = proxy_to(service, idle="300ms")
    response = proxy.get()
    assert (response.status, response.body) == (200, b"begun") and response.ending != "complete"
    assert_on_time(response.elapsed, 0.3)
    assert_told(service.request().told, 9990)
    assert proxy.log_line()["reason"] == "idle_timeout"


def test_idle_blames_a_client_whose_upload_stalls(serve, proxy_to):
    response = proxy_to(serve(), idle="300ms").post("/", {"Content-Length": 10}, b"12345")
    assert_reply(response, 408, "client_too_slow")
    assert_on_time(response.elapsed, 0.3)


def test_idle_blames_an_upstream_that_stops_reading(serve, proxy_to):
    client = proxy_to(serve(never_read), idle="600ms").connect().start("POST", "/", {"Content-Length": 1 << 40})
    threading.Thread(target=upload_until_stopped, args=[client], daemon=True).start()
    assert_reply(client.read_response(), 504, "idle_timeout", "unknown", "http_response_timeout")


@pytest.mark.parametrize("handler", [reply(body=b"x" * 16, after=0.8), stream("x" * 16, every=0.05)],
                         ids=["waiting for the head", "a steady stream"])
def test_what_is_not_idle(serve, proxy_to, handler):
    response = proxy_to(serve(handler), idle="600ms").get()
    assert (response.body, response.ending) == (b"x" * 16, "complete")


def test_a_steady_upload_is_not_idle(serve, proxy_to):
    client = proxy_to(serve(echo), idle="600ms").connect().start("POST", "/", {"Content-Length": 16})
    for _ in range(16):
        time.sleep(0.05)
        client.send("x")
    assert client.read_response().body == b"x" * 16


def test_progress_towards_a_slow_reader_is_not_idle(serve, proxy_to):
    body = bytes(8 << 20)
    proxy = proxy_to(serve(reply(body=body)), idle="1s")
    response = proxy.connect(receive_buffer=1 << 16).start().read_head()
    for _ in range(40):
        response.read(len(response.body) + (1 << 14))
        time.sleep(0.04)
    assert response.finish().ending == "complete"
    assert len(response.body) == len(body)
