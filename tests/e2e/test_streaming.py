"""Bodies and informational heads move as they arrive, in both directions."""
import random
import threading
import time

import pytest

from support import CHUNKED, LAST_CHUNK, chunk, drop, echo, hang, raw, reply

EXPECT = {"Expect": "100-continue", "Content-Length": 4}
HINT = "HTTP/1.1 103 Early Hints\r\nLink: </{}.css>; rel=preload\r\n\r\n"
LARGE = random.Random(1).randbytes(5 << 20)


def in_chunks(data, size=70001):
    return b"".join(chunk(data[start:start + size]) for start in range(0, len(data), size)) + LAST_CHUNK


@pytest.mark.parametrize("framing, frame", [({}, bytes), (CHUNKED, in_chunks)], ids=["length", "chunked"])
def test_large_bodies_pass_intact(serve, proxy_to, framing, frame):
    service = serve(reply(body=frame(LARGE), headers=framing))
    client = proxy_to(service).connect()
    for index in range(2):
        response = client.request("POST", "/", framing, frame(LARGE))
        assert response.ending == "complete"
        assert all([response.body == LARGE, service.request(index).body == LARGE])
    assert len(service.connections) == 1


def test_both_bodies_stream_at_once(serve, proxy_to):
    def answer_each_line(request):
        request.respond(200, b"", CHUNKED)
        for count in 4, 8:
            request.read(count)
            request.send(chunk(request.body[-4:].upper()))
        raw(LAST_CHUNK)(request)

    client = proxy_to(serve(answer_each_line)).connect().start("POST", "/", CHUNKED, chunk("one\n"))
    response = client.read_head()
    assert response.read(4) == b"ONE\n"
    client.send(chunk("two\n"))
    assert response.read(8) == b"ONE\nTWO\n"
    client.send(LAST_CHUNK)
    assert response.finish().ending == "complete"


def test_the_head_and_each_event_of_a_stream_arrive_without_waiting_for_more(serve, proxy_to):
    def send_only_the_head(request):
        request.respond(200, b"", {**CHUNKED, "Content-Type": "text/event-stream"})

    service = serve(send_only_the_head)
    response = proxy_to(service).connect().start().read_head()
    assert response.headers["Content-Type"] == "text/event-stream"
    for event in b"data: 1\n\n", b"data: 2\n\n":
        service.request().send(chunk(event))
        assert response.read(len(response.body) + len(event)).endswith(event)


@pytest.mark.parametrize("length", [len(LARGE), None], ids=["length", "until close"])
def test_a_late_reader_gets_every_byte_from_an_upstream_that_has_closed(serve, proxy_to, length):
    def answer_and_close(request):
        request.respond(200, LARGE, {"Content-Length": length})
        request.close()

    client = proxy_to(serve(answer_and_close)).connect().start()
    time.sleep(0.5)
    response = client.read_response()
    assert (response.ending, response.body == LARGE) == ("complete", True)


def test_a_response_that_arrived_in_time_is_delivered_after_the_deadline(serve, proxy_to):
    body = LARGE[:30000]
    client = proxy_to(serve(reply(body=body)), budget="500ms").connect(receive_buffer=2048).start()
    time.sleep(0.7)
    response = client.read_response()
    assert (response.ending, response.body == body) == ("complete", True)


def test_an_upload_is_held_back_while_the_upstream_does_not_read(serve, proxy_to):
    def read_late(request):
        request.wait_for(release)
        request.respond(body=str(len(request.read_body())))

    release, sent = threading.Event(), 0
    client = proxy_to(serve(read_late)).connect().start("POST", "/", {"Content-Length": 64 << 20})
    patience = client.socket.gettimeout()
    client.socket.settimeout(0.3)
    with pytest.raises(TimeoutError):
        while sent < 64 << 20:
            sent += client.socket.send(bytes(1 << 16))
    release.set()
    client.socket.settimeout(patience)
    client.send(bytes((64 << 20) - sent))
    assert int(client.read_response().body) == 64 << 20


def test_an_early_refusal_of_a_large_upload_reaches_the_client(serve, proxy_to):
    def refuse(request):
        request.respond(413, b"too large", {"Connection": "close"})
        request.close()

    proxy = proxy_to(serve(refuse))
    for _ in range(3):
        response = proxy.post(body=bytes(30 << 20))
        assert (response.status, response.body, response.reason) == (413, b"too large", None)


def test_100_continue_is_relayed(serve, proxy_to):
    def invite(request):
        request.send("HTTP/1.1 100 Continue\r\n\r\n")
        echo(request)

    service = serve(invite)
    client = proxy_to(service).connect().start("POST", "/", EXPECT)
    assert client.read_head().status == 100
    client.send("data")
    response = client.read_response()
    assert (response.body, response.informational) == (b"data", [])
    assert service.request().headers["Expect"] == "100-continue"


def test_a_client_need_not_wait_for_100(serve, proxy_to):
    assert proxy_to(serve(echo)).post("/", EXPECT, b"data").body == b"data"


def test_after_a_refusal_with_the_body_unsent_neither_connection_is_reused(serve, proxy_to):
    service = serve(lambda request: request.respond(401, b"who?"))
    client = proxy_to(service).connect()
    response = client.request("POST", "/", EXPECT)
    assert (response.status, response.body, response.informational) == (401, b"who?", [])
    assert response.headers["Connection"] == "close"
    client.wait_closed()
    service.request().connection.wait_closed()


def test_informational_heads_in_one_write_are_all_relayed(serve, proxy_to):
    answer = HINT.format("a") + HINT.format("b") + "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
    response = proxy_to(serve(raw(answer))).get()
    assert [(hint.status, hint.headers["Link"]) for hint in response.informational] == [
        (103, "</a.css>; rel=preload"), (103, "</b.css>; rel=preload")]
    assert (response.status, response.body) == (200, b"ok")
    assert "Link" not in response.headers


@pytest.mark.parametrize("then, reason", [(hang, "deadline_exceeded"), (drop, "upstream_closed")])
def test_an_error_can_follow_an_informational_head(serve, proxy_to, then, reason):
    response = proxy_to(serve(raw(HINT.format("a"), then)), budget="500ms").get()
    assert ([hint.status for hint in response.informational], response.reason) == ([103], reason)


def test_endless_informational_heads_end_with_the_deadline_at_the_latest(serve, proxy_to):
    def hint_for_ever(request):
        while True:
            request.send(HINT.format("a") * 1000)

    service = serve(hint_for_ever)
    proxy = proxy_to(service, budget="500ms")
    before = proxy.resident_bytes()
    proxy.connect(receive_buffer=4096).start()
    service.request().connection.wait_closed()
    assert proxy.resident_bytes() - before < 100 << 20
