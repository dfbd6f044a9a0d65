"""HTTP/2 towards clients, as well-behaved ones use it."""
import itertools
import signal
import subprocess
import threading
import time

import pytest
from h2.errors import ErrorCodes

from support import (CHUNKED, PATIENCE, assert_on_time, assert_reply, chunk, echo, hang, raw, reply, stream,
                     wait_until)
from support.certificates import authority, tls_listener
from support.frames import ACK, GOAWAY, INITIAL_WINDOW, LARGEST, PING, RST_STREAM, data, frame

pytest_plugins = "support.peers"


@pytest.mark.parametrize("secure", [False, True], ids=["prior knowledge", "ALPN"])
def test_curl_gets_answers_and_errors(serve, proxy_to, secure):
    proxy = proxy_to(serve(echo, hang), top=tls_listener() if secure else {})
    how = ["--cacert", authority().cert, f"https://{proxy.address}"] if secure else \
        ["--http2-prior-knowledge", proxy.url]

    def curl(*arguments):
        return subprocess.run(["curl", "--disable", "--silent", "--noproxy", "*", "--write-out",
                               " %{http_version} %{http_code}", *arguments, *how],
                              capture_output=True, timeout=PATIENCE, check=True).stdout

    assert curl("--data", "hello") == b"hello 2 200"
    assert curl("--header", "Request-Timeout-Ms: 100").endswith(b" 2 504")
    assert curl("--head", "--header", "Request-Timeout-Ms: 0").endswith(b"\r\n\r\n 2 504")


@pytest.mark.parametrize("secure", [False, True], ids=["prior knowledge", "ALPN"])
def test_h2load_loses_no_request(serve_http2, proxy_to, tmp_path, secure):
    service = serve_http2(echo)
    proxy = proxy_to(service, upstream={"concurrency": "none"}, top=tls_listener() if secure else {})
    (tmp_path / "body").write_bytes(bytes(1000))
    result = subprocess.run(["h2load", "-n", "400", "-c", "4", "-m", "16", "-d", tmp_path / "body",
                             f"http{'s' * secure}://{proxy.address}/"],
                            capture_output=True, text=True, timeout=2 * PATIENCE)
    assert "400 succeeded, 0 failed" in result.stdout and "(400000) data" in result.stdout
    assert len(service.requests) == 400


def test_streams_of_one_connection_have_their_own_fates(serve, proxy_to, http2_to):
    release = threading.Event()
    service = serve(reply(when=release), hang, reply())
    client = http2_to(proxy_to(service))
    slow = client.start()
    service.request(0)
    cancelled = client.start()
    service.request(1)
    cancelled.cancel()
    service.request(1).connection.wait_closed()
    assert client.get().status == 200
    assert client.get("/", {"Request-Timeout-Ms": 0}).status == 504
    release.set()
    assert slow.finish().body == b"ok"


def test_a_head_is_translated_to_http1_and_back(serve, proxy_to, http2_to):
    fields = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Connection", "X-Hop"), ("X-Hop", "1"), ("Keep-Alive", 5)]
    service = serve(reply(headers=fields))
    response = http2_to(proxy_to(service)).get("/a?b=%2F", [("cookie", "a=1"), ("x-other", "x"), ("cookie", "b=2")])
    request = service.request()
    assert (request.target, request.headers["Host"], request.headers["Via"]) == ("/a?b=%2F", "example.test", "2 curfew")
    assert request.headers.all("Cookie") == ["a=1; b=2"]
    assert "Transfer-Encoding" not in request.headers
    assert response.headers.all("set-cookie") == ["a=1", "b=2"]
    assert not any(name in response.headers for name in ("connection", "x-hop", "keep-alive"))


def test_informational_heads_and_trailers_are_carried(serve, proxy_to, http2_to):
    service = serve(raw(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n"
                        b"Transfer-Encoding: chunked\r\n\r\n" + chunk("ok") + b"0\r\nX-Sum: down\r\n\r\n"))
    response = http2_to(proxy_to(service)).start("POST", body=b"data", end=False)
    response.send_headers({"x-sum": "up"}, end=True)
    assert (response.finish().body, response.trailers["x-sum"]) == (b"ok", "down")
    assert [head["link"] for head in response.informational] == ["</a>"]
    assert (service.request().body, service.request().trailers["X-Sum"]) == (b"data", "up")


def test_a_host_that_contradicts_the_authority_is_refused(serve, proxy_to, frames_to):
    service = serve()
    client = frames_to(proxy_to(service))
    client.send(client.request(1, [("host", "other.test")]))
    assert client.until(lambda received: received.headers).headers[":status"] == "400"
    assert not service.requests


@pytest.mark.parametrize("fields", [{"x-large": "x" * 5000}, {f"x-{number}": "x" for number in range(21)}],
                         ids=["size", "count"])
def test_a_head_past_the_limits_gets_431_and_the_connection_lives(serve, proxy_to, http2_to, fields):
    client = http2_to(proxy_to(serve(), top={"limits": {"head": "4KiB", "fields": 20}}))
    assert_reply(client.get("/", fields), 431, "head_too_large", delivery="not-sent")
    assert client.get("/", {f"x-{number}": "x" * 100 for number in range(20)}).status == 200


def test_a_raised_head_limit_holds(serve, proxy_to, http2_to):
    service = serve()
    client = http2_to(proxy_to(service, top={"limits": {"head": "1MiB"}}))
    client.state.encoder.encode = lambda fields, encode=client.state.encoder.encode: encode(fields, huffman=False)
    assert client.get("/", {f"x-{number}": "x" * 50_000 for number in range(6)}).status == 200
    assert len(service.request().headers["x-5"]) == 50_000


def test_a_stalled_upload_gets_408_and_is_then_told_to_stop(serve, proxy_to, http2_to):
    client = http2_to(proxy_to(serve(), budget="200ms"))
    response = client.start("POST", "/", {"content-length": 10}, b"12345", end=False).finish()
    assert_reply(response, 408, "client_too_slow")
    assert response.wait_reset() == ErrorCodes.NO_ERROR


def test_an_upload_that_ends_just_after_its_answer_is_not_reset(serve, proxy_to, frames_to):
    client = frames_to(proxy_to(serve(lambda request: request.respond(401))))
    started_at = time.monotonic()
    client.send(client.request(1, method="POST", end=False))
    client.until(lambda received: received.ends_stream)
    client.send(data(1))
    client.round_trip()
    assert not client.of_kind(RST_STREAM) or time.monotonic() - started_at > 0.1


def test_an_upstream_that_does_not_read_holds_the_upload_back(serve, proxy_to, http2_to):
    proxy = proxy_to(serve(lambda request: request.pause(PATIENCE)), budget="700ms")
    client = http2_to(proxy)
    assert_reply(client.request("PUT", body=bytes(64 << 20)), 504, "deadline_exceeded", phase="upload")
    assert proxy.log_line()["bytes_in"] < 16 << 20


def test_a_shut_window_holds_the_upstream_back_until_the_deadline(serve, proxy_to, http2_to):
    service = serve(stream(itertools.repeat(bytes(60_000))), reply())
    proxy = proxy_to(service)
    client = http2_to(proxy)
    stalled = client.start("GET", "/", {"Request-Timeout-Ms": 700}, stalled=True)
    stalled.read(65535)
    assert client.get().body == b"ok"
    assert stalled.wait_reset() == ErrorCodes.CANCEL
    service.request().connection.wait_closed()
    assert proxy.log_line(reason="deadline_exceeded")["bytes_out"] < 1 << 20


def test_a_whole_response_waits_for_a_window_until_client_idle(serve, proxy_to, frames_to):
    client = frames_to(proxy_to(serve(), top={"limits": {"client_idle": "400ms"}}), {INITIAL_WINDOW: 0})
    started_at = time.monotonic()
    client.send(client.request(1))
    assert client.next(RST_STREAM).code == ErrorCodes.CANCEL
    assert_on_time(time.monotonic() - started_at, 0.4)


def test_an_event_stream_is_not_held_back(serve, proxy_to, http2_to):
    response = http2_to(proxy_to(serve(lambda request: (request.respond(200, chunk("one"), CHUNKED), hang(request)))))
    assert response.start().read(3) == b"one"


def test_an_idle_connection_is_told_before_it_is_closed(serve, proxy_to, frames_to):
    client = frames_to(proxy_to(serve(), top={"limits": {"client_idle": "200ms"}}))
    client.send(frame(PING, 0, client.next(PING).payload, ACK))
    client.until_closed()
    assert [(goaway.last_stream, goaway.code) for goaway in client.of_kind(GOAWAY)] == [(LARGEST, 0), (0, 0)]


def test_a_drain_serves_a_stream_that_was_already_on_its_way(serve, proxy_to, frames_to):
    proxy = proxy_to(serve())
    client = frames_to(proxy)
    proxy.signal(signal.SIGTERM)
    assert client.next(GOAWAY).last_stream == LARGEST
    client.send(client.request(1), frame(PING, 0, client.next(PING).payload, ACK))
    assert client.until(lambda received: received.ends_stream).payload == b"ok"
    client.until_closed()
    assert client.of_kind(GOAWAY)[-1].last_stream == 1
    client.wire.close()
    assert proxy.wait_exit() == 0


def test_closing_the_connection_cancels_every_stream(serve, proxy_to, http2_to):
    service = serve(hang)
    proxy = proxy_to(service, budget="1m", upstream={"concurrency": "none"})
    client = http2_to(proxy)
    for _ in range(5):
        client.start()
    service.request(4)
    client.close()
    wait_until(lambda: all(connection.closed_at for connection in service.connections), "the cancellations")
    assert [line["reason"] for line in proxy.log(5)] == ["client_left"] * 5
