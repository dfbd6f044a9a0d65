"""SIGTERM, and what a service manager sees of starting and stopping."""
import signal
import socket
import threading
import time

import pytest

from support import PATIENCE, Client, assert_on_time, assert_reply, config_for, hang, reply, wait_until
from support.admin import Admin, begin_drain, refuses, reload
from support.frames import ACK, GOAWAY, HEADERS, LARGEST, PING, connect_frames, frame
from support.operating import echoes, echoing_tunnel, open_tunnel


@pytest.mark.parametrize("number, on_unix_socket", [(signal.SIGTERM, False), (signal.SIGINT, True)])
def test_readiness_fails_while_requests_finish(serve, proxy_to, free_port, socket_path, number, on_unix_socket):
    release = threading.Event()
    service, admin = serve(reply(when=release)), Admin(f"unix:{socket_path}" if on_unix_socket else free_port().address)
    proxy = proxy_to(service, top={"admin": admin.address, "workers": 2})
    waiting, idle = proxy.connect().start(), proxy.connect()
    service.request()
    assert admin.get("/readyz").status == 200
    proxy.signal(number)
    wait_until(lambda: refuses(proxy.address), "the listener to close")
    assert [admin.get(path).status for path in ("/readyz", "/healthz")] == [503, 200]
    assert (admin.value("draining"), admin.status()["state"]) == (1, "draining")
    assert idle.wait_closed() == "closed"

    with Client(admin.address):
        release.set()
        response = waiting.read_response()
        assert (response.status, response.headers["Connection"]) == (200, "close")
        assert proxy.wait_exit() == 0
    assert proxy.log_line()["status"] == 200 and not socket_path.exists()


def test_a_request_with_the_longest_budget_still_gets_its_504(serve, proxy_to):
    service = serve(hang)
    proxy = proxy_to(service, budget="700ms", top={"drain": "700ms"})
    waiting = proxy.connect().start()
    service.request()
    begin_drain(proxy)
    assert_reply(waiting.read_response(), 504, "deadline_exceeded")
    assert proxy.wait_exit() == 0


def test_what_outlasts_the_drain_is_cut(serve, proxy_to):
    service = serve(hang)
    proxy = proxy_to(service, top={"drain": "300ms"})
    waiting = proxy.connect().start()
    service.request()
    signalled = time.monotonic()
    begin_drain(proxy)
    assert waiting.wait_closed() == "reset"
    assert_on_time(time.monotonic() - signalled, 0.3)
    assert proxy.wait_exit() == 0
    assert "the drain ran out of time" in proxy.stderr() and len(proxy.log()) == 1


def test_a_tunnel_lives_until_the_drain_runs_out(serve, curfew):
    proxy = curfew(config_for(serve(echoing_tunnel), top={"drain": "2s"}))
    tunnel = open_tunnel(proxy)
    begin_drain(proxy)
    assert echoes(tunnel)
    tunnel.wait_closed()
    assert proxy.wait_exit() == 0 and proxy.log_line()["status"] == 101


def test_work_under_finish_within_is_waited_for(serve, proxy_to):
    release = threading.Event()
    service = serve(reply(201, when=release))
    proxy = proxy_to(service, budget="500ms", finish_within="1m")
    assert_reply(proxy.post(), 504, "deadline_exceeded", "unknown")
    begin_drain(proxy)
    assert not service.request().connection.peer_hangs_up(within=0.3)
    release.set()
    assert proxy.wait_exit() == 0
    assert proxy.log_line()["upstream_status"] == 201


def test_a_second_signal_stops_at_once(serve, proxy_to):
    service = serve(hang)
    proxy = proxy_to(service, budget="2m", finish_within="2m", top={"tracing": {"otlp": serve(hang).url}})
    waiting = proxy.connect().start("POST", "/", (), b"data")
    service.request()
    begin_drain(proxy)
    proxy.signal(signal.SIGHUP)
    proxy.signal(signal.SIGINT)
    assert proxy.wait_exit() == 0
    assert waiting.wait_closed() == "reset"
    assert "reloaded" not in proxy.stderr()


def test_a_stream_that_crosses_the_first_goaway_is_served(serve, proxy_to):
    proxy = proxy_to(serve())
    with connect_frames(proxy.address) as client:
        proxy.signal(signal.SIGTERM)
        assert client.next(GOAWAY).last_stream == LARGEST
        client.send(client.request(1), frame(PING, 0, client.next(PING).payload, ACK))
        client.until_closed()
    assert [(each.last_stream, each.code) for each in client.of_kind(GOAWAY)] == [(LARGEST, 0), (1, 0)]
    assert [each.headers[":status"] for each in client.of_kind(HEADERS)] == ["200"]
    assert proxy.wait_exit() == 0


def test_a_restart_behind_an_inherited_socket_refuses_nobody(serve, curfew, free_port):
    port = free_port()
    port.socket.listen()
    config = config_for(serve(), top={"listen": port.address})
    activate = ["bash", "-c", f'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&{port.socket.fileno()}', "activate"]
    for _ in range(2):
        with Client(port.address) as early:
            early.start()
            proxy = curfew(config, wrapper=activate, pass_fds=[port.socket.fileno()])
            assert early.read_response().status == 200
        assert reload(proxy) and proxy.get().status == 200
        proxy.stop()


@pytest.mark.parametrize("is_abstract", [False, True])
def test_the_service_manager_is_told_each_state(serve, curfew, socket_path, is_abstract):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.settimeout(PATIENCE)
        manager.bind("\0" * is_abstract + str(socket_path))
        proxy = curfew(config_for(serve()), env={"NOTIFY_SOCKET": "@" * is_abstract + str(socket_path)})
        assert manager.recv(99) == b"READY=1"
        for config in (None, "broken"):
            before = time.monotonic()
            reload(proxy, config)
            state, moment = manager.recv(99).split(b"\nMONOTONIC_USEC=")
            assert state == b"RELOADING=1" and before <= int(moment) / 1e6 <= time.monotonic()
            assert manager.recv(99) == b"READY=1"
        proxy.stop()
        assert manager.recv(99) == b"STOPPING=1"


def test_an_automatic_drain_waits_for_work_from_before_a_reload(serve, curfew):
    service = serve()
    proxy = curfew(config_for(service, finish_within="2m"))
    proxy.write_config(config_for(service, budget="1s"))
    proxy.signal(signal.SIGHUP)
    proxy.wait_stderr("reloaded")
    proxy.signal(signal.SIGTERM)
    proxy.wait_stderr(r"draining for at most (1\d\d|2m)")
