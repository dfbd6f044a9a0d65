"""No work for nobody: what happens upstream when the client leaves or time runs out."""
import itertools
import socket
import threading
from pathlib import Path

import pytest

from support import CHUNKED, LATENESS, PATIENCE, Client, assert_on_time, chunk, hang, reply, stream, wait_until

WAIT_ON_HALF_CLOSE = {"listen": [{"half_close": "wait"}]}
LEAVING = pytest.mark.parametrize("leave", [Client.close, Client.reset], ids=["close", "reset"])


def assert_cancelled_promptly(request):
    assert request.connection.wait_closed() - request.arrived_at < 2 * LATENESS


@pytest.mark.parametrize("leave", [Client.close, Client.reset, Client.half_close], ids=["close", "reset", "FIN"])
def test_a_client_that_leaves_cancels_the_upstream(serve, proxy_to, leave):
    service = serve(hang)
    proxy = proxy_to(service)
    client = proxy.connect().start()
    request = service.request()
    leave(client)
    assert_cancelled_promptly(request)
    assert proxy.log_line(status=499, reason="client_left")["delivery"] == "unknown"


def test_a_cancellation_is_an_orderly_close_that_leaves_no_port_in_time_wait(cleanup, proxy_to):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    listener.settimeout(PATIENCE)
    proxy = proxy_to(f"http://127.0.0.1:{listener.getsockname()[1]}", budget="60s")
    client = proxy.connect().start()
    with listener.accept()[0] as upstream:
        upstream.settimeout(PATIENCE)
        ports = [f"0100007F:{port:04X}" for _, port in (upstream.getpeername(), upstream.getsockname())]
        client.close()
        wait_until(lambda: " ".join(ports) not in Path("/proc/net/tcp").read_text(), "the port to be free")
        assert upstream.makefile("rb").read().startswith(b"GET / ")


@LEAVING
def test_leaving_during_the_upload(serve, proxy_to, leave):
    service = serve()
    proxy = proxy_to(service)
    client = proxy.connect().start("POST", "/", CHUNKED, chunk("half"))
    request = service.request()
    leave(client)
    assert_cancelled_promptly(request)
    assert not request.complete
    assert proxy.log_line()["reason"] == "client_left"


@LEAVING
def test_leaving_during_the_response(serve, proxy_to, leave):
    service = serve(stream(["begun"], then=hang))
    proxy = proxy_to(service)
    client = proxy.connect().start()
    client.read_head().read(5)
    leave(client)
    assert_cancelled_promptly(service.request())
    assert proxy.log_line()["reason"] == "client_left"


def test_a_reset_is_noticed_under_back_pressure(serve, proxy_to):
    proxy = proxy_to(serve(lambda request: request.pause(60)), budget="60s")
    client = proxy.connect().start("POST", "/", {"Content-Length": 1 << 40})
    client.socket.settimeout(0.3)
    with pytest.raises(TimeoutError):
        for _ in range(256):
            client.send(bytes(1 << 20))
    client.reset()
    assert proxy.log_line()["reason"] == "client_left"


def test_a_queued_request_whose_client_left_is_never_sent(serve, proxy_to):
    release = threading.Event()
    service = serve(reply(when=release))
    proxy = proxy_to(service, upstream={"concurrency": 1})
    first = proxy.connect().start("GET", "/first")
    service.request()
    abandoned = proxy.connect().start("GET", "/abandoned")
    # One worker takes connections in order, so an answer here means that it has read the request above.
    assert proxy.get("/", {"Request-Timeout-Ms": 0}).status == 504
    abandoned.close()
    assert proxy.log_line(path="/abandoned", reason="client_left")["delivery"] == "not-sent"
    release.set()
    assert first.read_response().status == proxy.get("/last").status == 200
    assert [request.target for request in service.requests] == ["/first", "/last"]


def test_the_deadline_cancels_the_upstream(serve, proxy_to):
    service = serve(hang)
    client = proxy_to(service, budget="400ms").connect()
    assert client.get().status == 504
    assert_on_time(service.request().connection.wait_closed() - client.started_at, 0.4)


def test_a_client_that_never_reads_costs_no_memory_and_no_extra_time(serve, proxy_to):
    service = serve(reply(), stream(itertools.repeat(bytes(1 << 16))))
    proxy = proxy_to(service, budget="1s")
    proxy.get()
    before = proxy.resident_bytes()
    client = proxy.connect(receive_buffer=4096).start("GET", "/endless")
    connection, sizes = service.request(1).connection, []
    wait_until(lambda: sizes.append(proxy.resident_bytes()) or connection.closed_at, "the upstream to be cancelled")
    assert_on_time(connection.closed_at - client.started_at, 1)
    assert max(sizes) - before < 40 << 20
    line = proxy.log_line(path="/endless")
    assert line["reason"] == "deadline_exceeded" and line["bytes_out"] < 40 << 20
    assert client.read_response().ending != "complete"


def test_leaving_cancels_through_a_chain(serve, proxy_to):
    service = serve(hang)
    client = proxy_to(proxy_to(proxy_to(service))).connect().start()
    request = service.request()
    client.close()
    assert_cancelled_promptly(request)


def test_with_half_close_wait_a_fin_after_a_whole_request_is_not_leaving(serve, proxy_to):
    client = proxy_to(serve(reply(after=0.1)), top=WAIT_ON_HALF_CLOSE).connect().start("POST", body=b"whole")
    client.half_close()
    assert client.read_response().body == b"ok"
    assert client.wait_closed() == "closed"


def test_with_half_close_wait_a_fin_within_a_request_cancels(serve, proxy_to):
    service = serve()
    client = proxy_to(service, top=WAIT_ON_HALF_CLOSE).connect().start("POST", "/", {"Content-Length": 9}, b"half")
    request = service.request()
    client.half_close()
    assert_cancelled_promptly(request)


def test_with_half_close_wait_a_reset_cancels(serve, proxy_to):
    service = serve(hang)
    client = proxy_to(service, top=WAIT_ON_HALF_CLOSE).connect().start()
    request = service.request()
    client.reset()
    assert_cancelled_promptly(request)
