"""HTTP/2 towards upstreams."""
import threading

import pytest
from h2.errors import ErrorCodes

from support import (CHUNKED, PATIENCE, Ended, assert_reply, assert_told, config_for, echo, hang, in_parallel, reply,
                     wait_until)
from support.frames import (ACK, DATA, GOAWAY, HEADERS, INITIAL_WINDOW, LARGEST, MAX_STREAMS, PING, RST_STREAM, data,
                            frame, goaway, ping, rst_stream, window_update)

pytest_plugins = "support.peers"

UNLIMITED = {"concurrency": "none"}


def test_a_head_is_translated_from_http1(serve_http2, proxy_to):
    service = serve_http2(echo)
    headers = {"Connection": "X-Hop", "X-Hop": "1", "TE": "gzip", "X-Mixed-Case": "Kept", **CHUNKED}
    assert proxy_to(service).request("POST", "/a?b", headers, b"2\r\nok\r\n0\r\nX-Sum: 1\r\n\r\n").body == b"ok"
    request = service.request()
    assert request.headers.lines[:4] == [(":method", "POST"), (":scheme", "http"), (":authority", "example.test"),
                                         (":path", "/a?b")]
    assert ("x-mixed-case", "Kept") in request.headers.lines and request.trailers["x-sum"] == "1"
    assert not any(name in request.headers for name in ("host", "connection", "x-hop", "te", "transfer-encoding"))


@pytest.mark.parametrize("settings, connections", [({}, 1), ({MAX_STREAMS: 4}, 3)])
def test_requests_share_connections_up_to_the_servers_limit(serve_http2, proxy_to, settings, connections):
    all_arrived = threading.Barrier(12)
    service = serve_http2(lambda request: (all_arrived.wait(), request.respond()), settings=settings)
    proxy = proxy_to(service, upstream=UNLIMITED)
    assert in_parallel(12, lambda _: proxy.get().status) == [200] * 12
    assert len(service.connections) == connections


def test_a_client_that_stops_reading_does_not_stall_the_connection(serve_http2, proxy_to):
    body = bytes(1 << 20)

    def endless(request):
        request.send_headers({":status": 200})
        while True:
            request.send(body)

    service = serve_http2(endless, reply(body=body))
    proxy = proxy_to(service, budget="1m")
    proxy.connect(receive_buffer=4096).start().read_head()
    stalled = service.request()
    stalled.wait(lambda: stalled.connection.state.local_flow_control_window(stalled.id) == 0, "the window to shut")
    for _ in range(20):
        assert len(proxy.get().body) == len(body)
    assert len(service.connections) == 1 and not stalled.is_cut


def test_streams_that_a_goaway_leaves_out_are_sent_again(frame_upstream, proxy_to):
    proxy = proxy_to(frame_upstream)
    first = proxy.connect().start("POST", body=b"first")
    leaving = frame_upstream.accept()
    leaving.next(DATA)
    second = proxy.connect().start("POST", body=b"second")
    assert leaving.next(DATA).stream == 3
    leaving.send(goaway(1))

    fresh = frame_upstream.accept()
    assert fresh.next(DATA).payload == b"second"
    fresh.send(fresh.response(1, 202))
    leaving.send(leaving.response(1, 201))
    assert (first.read_response().status, second.read_response().status) == (201, 202)
    leaving.until_closed()


@pytest.mark.parametrize("code, is_ejected", [(ErrorCodes.REFUSED_STREAM, False), (ErrorCodes.INTERNAL_ERROR, True)])
def test_unprocessed_streams_do_not_count_against_a_servers_health(serve_http2, proxy_to, code, is_ejected):
    resetting = serve_http2(lambda request: request.cancel(code))
    proxy = proxy_to(resetting, serve_http2())
    wait_until(lambda: proxy.get() and (len(resetting.requests) >= 12 or "ejected" in proxy.stderr()), "12 resets")
    assert ("ejected" in proxy.stderr()) == is_ejected


def test_a_refused_stream_is_sent_again_and_stays_not_sent(serve_http2, proxy_to):
    def refuse(request):
        request.read_body()
        request.cancel(ErrorCodes.REFUSED_STREAM)

    service = serve_http2(refuse, echo, refuse)
    proxy = proxy_to(service)
    assert proxy.post().body == b"data"
    assert_reply(proxy.post(), 502, "upstream_closed", delivery="not-sent")


@pytest.mark.parametrize("code", [ErrorCodes.NO_ERROR, ErrorCodes.INTERNAL_ERROR, ErrorCodes.CANCEL])
def test_any_other_reset_may_have_been_processed(serve_http2, proxy_to, code):
    service = serve_http2(lambda request: (request.read_body(), request.cancel(code)), reply())
    proxy = proxy_to(service)
    assert_reply(proxy.post(), 502, "upstream_closed", delivery="unknown", attempts=1)
    assert proxy.get().status == 200 and len(service.connections) == 1


@pytest.mark.parametrize("client_speaks_http2", [False, True])
def test_a_whole_response_survives_the_reset_that_stops_its_upload(frame_upstream, proxy_to, http2_to,
                                                                   client_speaks_http2):
    proxy = proxy_to(frame_upstream)
    request = ("POST", "/", {"Content-Length": 1000}, b"start")
    finish = http2_to(proxy).start(*request, end=False).finish if client_speaks_http2 else \
        proxy.connect().start(*request).read_response
    server = frame_upstream.accept()
    server.next(DATA)
    server.send(server.response(1, 413, end=False), *[data(1, bytes(10_000), end=number == 19) for number in range(20)],
                rst_stream(1, ErrorCodes.NO_ERROR))
    response = finish()
    assert (response.status, len(response.body), response.ending) == (413, 200_000, "complete")


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_a_bodiless_response_may_end_in_a_later_frame(frame_upstream, proxy_to, frames_to, method, status):
    proxy = proxy_to(frame_upstream)
    client = frames_to(proxy)
    client.send(client.request(1, method=method))
    server = frame_upstream.accept()
    server.next(HEADERS)
    server.send(server.response(1, status, end=False))
    client.next(HEADERS)
    server.send(data(1, b""))
    assert proxy.log_line()["reason"] == "ok"
    client.round_trip()
    assert any(received.ends_stream for received in client.seen) and not client.of_kind(RST_STREAM)


@pytest.mark.parametrize("make_frames", [
    lambda server: server.response(1, fields=[("connection", "close")]),
    lambda server: server.response(1, fields=[("x-split", "a\r\nx-injected: 1")]),
    lambda server: server.response(1, fields=[("content-length", "5")]),
    lambda server: server.response(1, 101, end=False),
    lambda server: server.headers(1, [("x-no-status", "1")]),
    lambda server: server.response(1, fields=[(f"x-{number}", "x") for number in range(300)]),
    lambda server: b"".join(server.response(1, 103, end=False) for _ in range(2000)),
], ids=["connection", "line break", "length", "101", "no status", "too many fields", "endless 1xx"])
def test_an_invalid_response_fails_only_its_own_stream(frame_upstream, proxy_to, make_frames):
    proxy = proxy_to(frame_upstream)
    client = proxy.connect().start()
    server = frame_upstream.accept()
    server.next(HEADERS)
    server.send(make_frames(server))
    response = client.read_response()
    assert_reply(response, 502, "upstream_invalid", delivery="unknown")
    assert len(response.informational) <= 64
    client.start()
    server.send(server.response(server.next(HEADERS).stream))
    assert client.read_response().status == 200


def test_a_body_shorter_than_declared_is_cut(frame_upstream, proxy_to):
    proxy = proxy_to(frame_upstream)
    client = proxy.connect().start()
    server = frame_upstream.accept()
    server.next(HEADERS)
    server.send(server.response(1, fields=[("content-length", "5")], end=False), data(1))
    assert client.read_response().ending != "complete"
    assert proxy.log_line()["reason"] == "upstream_invalid"


def test_a_server_that_speaks_only_http1_is_named_as_such(frame_upstream, proxy_to):
    client = proxy_to(frame_upstream).connect().start("POST", body=b"data")
    with frame_upstream.socket.accept()[0] as connected:
        connected.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
        response = client.read_response()
    assert_reply(response, 502, "upstream_invalid", delivery="not-sent")
    assert "HTTP/2" in response.json()["detail"]


def test_waiting_for_the_servers_settings_spends_from_the_budget(frame_upstream, proxy_to):
    proxy = proxy_to(frame_upstream)
    client = proxy.connect().start()
    assert_reply(proxy.get("/", {"Request-Timeout-Ms": 200}), 504, "deadline_exceeded", delivery="not-sent")
    server = frame_upstream.accept()
    assert_told(int(server.next(HEADERS).headers["request-timeout-ms"]), 9990 - 195)
    server.send(server.response(1))
    assert client.read_response().status == 200


def test_a_connection_is_retired_after_500_resets_and_finishes_what_it_has(serve_http2, proxy_to, http2_to):
    release = threading.Event()
    service = serve_http2(reply(when=release), lambda request: (request.send_headers({":status": 200}), hang(request)))
    proxy = proxy_to(service, upstream=UNLIMITED, budget="1m")
    client = http2_to(proxy)
    survivor = client.start()
    service.request(0)
    for _ in range(10):
        batch = [client.start() for _ in range(50)]
        for response in batch:
            response.wait(lambda: response.headers, "a head")
        assert len(service.connections) == 1
        for response in batch:
            response.cancel()
    assert {request.wait_reset() for request in service.requests[1:]} == {ErrorCodes.CANCEL}
    client.start()
    assert service.request(501).connection is not service.request(0).connection
    release.set()
    assert survivor.finish().body == b"ok"
    service.connections[0].wait_closed()


@pytest.mark.parametrize("answers", [True, False], ids=["slow", "silent"])
def test_a_timeout_with_nothing_heard_is_followed_by_a_ping(frame_upstream, proxy_to, answers):
    proxy = proxy_to(frame_upstream, upstream={"pool_idle": "1m"})
    client = proxy.connect().start("GET", "/", {"Request-Timeout-Ms": 500})
    server = frame_upstream.accept()
    probe = server.next(PING)
    if answers:
        server.send(frame(PING, 0, probe.payload, ACK))
    else:
        server.until_closed()
    assert client.read_response().status == 504
    client.start()
    server = server if answers else frame_upstream.accept()
    server.send(server.response(server.next(HEADERS).stream))
    assert client.read_response().status == 200


def test_a_cancellation_that_cannot_be_written_resets_the_connection(frame_upstream, proxy_to, http2_to):
    response = http2_to(proxy_to(frame_upstream, budget="700ms")).start("PUT", end=False)
    server = frame_upstream.accept({INITIAL_WINDOW: LARGEST})
    server.next(HEADERS)
    server.send(window_update(0, 1 << 30), ping())
    with pytest.raises(Ended):
        response.send(bytes(64 << 20))
    assert_reply(response.finish(), 504, "deadline_exceeded", phase="upload")
    assert server.wire.peer_hangs_up(within=PATIENCE)


def test_an_idle_connection_is_closed_with_goaway(frame_upstream, proxy_to):
    proxy_to(frame_upstream, upstream={"pool_idle": "100ms"}).connect().start()
    server = frame_upstream.accept()
    server.send(server.response(server.next(HEADERS).stream))
    assert [(last.kind, last.code) for last in server.until_closed()[-1:]] == [(GOAWAY, 0)]


def test_an_unanswered_ping_does_not_cancel_work_that_must_finish(frame_upstream, curfew):
    config = config_for(frame_upstream, finish_within="30s", match={"methods": "POST"})
    config["routes"].append({"upstream": "service", "budget": "300ms"})
    proxy = curfew(config)
    payer = proxy.connect().start("POST", body=b"order")
    server = frame_upstream.accept()
    payment = server.next(HEADERS).stream
    assert wait_until(lambda: proxy.get().status == 504, "another request to expire")
    server.next(PING)
    assert not payer.peer_hangs_up(within=3.5)
    server.send(server.response(payment))
    assert payer.read_response().status == 200
