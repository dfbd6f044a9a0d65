"""Peers that never stop or never finish, under a cap on memory and CPU time, beside a client that behaves."""
import contextlib
import re
import subprocess
import threading
import time

import pytest

from support import (BUILD, CHUNKED, LATENESS, PATIENCE, Ended, assert_on_time, assert_reply, config_for, in_parallel,
                     request_bytes, wait_until)
from support.admin import reload
from support.resources import CAPPED, RELEASE, SANITIZED, LabUpstream, assert_resting, descriptors, peak_bytes

BUDGET = TIMEOUT = 0.5
CHUNKED_HEAD = request_bytes("POST", "/", CHUNKED)
MOST_GROWTH = 16 << 20


@contextlib.contextmanager
def bystander(proxy):
    """A normal client, which must be served in time from before the block until after it."""
    client, done, responses = proxy.connect(), threading.Event(), []

    def keep_asking():
        while not done.wait(0.02):
            responses.append(client.get("/normal"))

    thread = threading.Thread(target=keep_asking)
    thread.start()
    try:
        wait_until(lambda: responses, "the first normal response")
        before = peak_bytes(proxy)
        yield
    finally:
        done.set()
        thread.join()
    responses.append(proxy.get("/normal"))
    assert {response.status for response in responses} == {200}
    assert max(response.elapsed for response in responses) < LATENESS
    assert SANITIZED or peak_bytes(proxy) - before < MOST_GROWTH


@pytest.fixture
def capped(curfew, cleanup):
    """capped(server, **limits) starts a proxy with short timers. /normal has its own upstream, as has the default."""
    def start(server=None, **limits):
        normal = cleanup.enter_context(LabUpstream())
        top = {"limits": {"head_timeout": f"{TIMEOUT}s", **limits}, "upstreams": {"normal": {"servers": normal.url}}}
        config = config_for(server or normal, budget=f"{BUDGET}s", top=top)
        config["routes"].append({"match": {"path": "/normal"}, "upstream": "normal", "budget": "10s"})
        return curfew(config, wrapper=CAPPED)
    return start


def send_until_answered(client, beginning, filler):
    give_up = time.monotonic() + PATIENCE
    with contextlib.suppress(Ended):
        client.send(beginning)
        while not client.peer_hangs_up(within=0):
            assert time.monotonic() < give_up, "curfew is still listening"
            client.send(filler)


def test_slow_and_silent_clients_are_all_dismissed_on_time(capped):
    proxy = capped()
    at_rest = descriptors(proxy)

    def trickle(_):
        client = proxy.connect()
        client.send("GET / HTTP/1.1\r\nX-Slow: ")
        while not client.peer_hangs_up(within=0.1):
            client.send("x")
        return client.read_response()

    with bystander(proxy):
        silent = [proxy.connect() for _ in range(300)]
        stalled = [proxy.connect().start("POST", "/", {"Content-Length": 100}) for _ in range(50)]
        for response in in_parallel(20, trickle) + [client.read_response() for client in stalled]:
            assert_reply(response, 408, "client_too_slow")
            assert_on_time(response.json()["elapsed_ms"] / 1000, TIMEOUT)
        assert {client.wait_closed() for client in silent} == {"closed"}
    proxy.close_clients()
    wait_until(lambda: descriptors(proxy) < at_rest + 5, "the connections to be closed")


@pytest.mark.parametrize("beginning, filler, status, reason", [
    pytest.param("GET /", "x", 431, "head_too_large", id="target"),
    pytest.param("GET / HTTP/1.1\r\n", "a:b\r\n", 431, "head_too_large", id="fields"),
    pytest.param("GET ", " ", 431, "head_too_large", id="space before the target"),
    pytest.param("GET / HTTP/1.1\r\nX-Padded:", " ", 431, "head_too_large", id="space before a value"),
    pytest.param(CHUNKED_HEAD + b"0\r\n", "a:b\r\n", 431, "head_too_large", id="trailers"),
    pytest.param(CHUNKED_HEAD + b"1;", "x", 431, "head_too_large", id="one chunk extension"),
    pytest.param(CHUNKED_HEAD + b"1", ";a=b", 431, "head_too_large", id="chunk extensions"),
    pytest.param(CHUNKED_HEAD, "0", 431, "head_too_large", id="zeros in a chunk size"),
])
def test_a_request_that_never_ends_is_refused(capped, beginning, filler, status, reason):
    proxy = capped()
    with bystander(proxy):
        client = proxy.connect()
        send_until_answered(client, beginning, filler * 10000)
        response = client.read_response()
    assert_reply(response, status, reason)
    assert response.elapsed < BUDGET + LATENESS


@pytest.mark.parametrize("first", [b"", request_bytes()], ids=["at once", "after a request"])
def test_empty_lines_do_not_keep_a_connection_open(capped, first):
    proxy = capped(client_idle="1s")
    with bystander(proxy):
        client = proxy.connect()
        send_until_answered(client, first, "\r\n" * 10000)
        assert time.monotonic() - client.started_at < 1 + LATENESS


def test_a_deep_pipeline_waits_for_a_client_that_never_reads(capped):
    proxy = capped(client_idle="1s")
    with bystander(proxy):
        client = proxy.connect(receive_buffer=4096)
        send_until_answered(client, b"", request_bytes(target="/?size=32KiB") * 1000)
    assert 0 < sum(line["bytes_out"] for line in proxy.log() if line["path"] == "/") < 40 << 20


def test_a_deep_pipeline_of_refusals_does_not_starve_other_clients(capped):
    proxy, count = capped(), 5000
    with bystander(proxy):
        client = proxy.connect()
        pipeline = request_bytes(headers={"Request-Timeout-Ms": 0}) * count + request_bytes(version="1.0")
        _, answers = in_parallel(2, lambda reads: client.read_to_end() if reads else client.send(pipeline))
    assert answers.count(b"HTTP/1.1 504 ") == count


@pytest.mark.parametrize("beginning, filler", [
    pytest.param("", "HTTP/1.1 102 Processing\r\n\r\n", id="informational heads"),
    pytest.param("HTTP/1.1 200 OK\r\n", "a:b\r\n", id="fields"),
    pytest.param("HTTP/1.1 200 ", "x", id="phrase"),
])
def test_a_response_head_that_never_ends_gets_502(serve, capped, beginning, filler):
    proxy = capped(serve(lambda request: send_until_answered(request.connection, beginning, filler * 1000)))
    with bystander(proxy):
        assert_reply(proxy.get(), 502, "upstream_invalid", "unknown")


@pytest.mark.parametrize("beginning, filler, reason", [
    pytest.param("0\r\n", "a:b\r\n", "upstream_invalid", id="trailers"),
    pytest.param("1", ";a=b", "upstream_invalid", id="chunk extensions"),
])
def test_a_response_whose_framing_never_ends_is_cut(serve, capped, beginning, filler, reason):
    def never_end(request):
        request.respond(200, b"", CHUNKED)
        send_until_answered(request.connection, beginning, filler * 10000)

    proxy = capped(serve(never_end))
    with bystander(proxy):
        response = proxy.get()
    assert response.status == 502 or response.ending != "complete"
    assert proxy.log_line(path="/")["reason"] == reason


@pytest.mark.parametrize("level", ["[*{0}, *{0}, *{0}]", "{{a: *{0}, b: *{0}, <<: *{0}}}"], ids=["lists", "merges"])
def test_a_reload_that_expands_enormously_is_refused(capped, level):
    proxy = capped()
    levels = [f"x-{depth + 1}: &{depth + 1} {level.format(depth)}\n" for depth in range(28)]
    with bystander(proxy):
        assert not reload(proxy, "x-0: &0 {a: b}\n" + "".join(levels) + proxy.config_path.read_text())
    assert "once its aliases and variables are expanded" in proxy.stderr()
    assert_resting(proxy)


@pytest.mark.skipif(not RELEASE, reason="only the release build is fortified")
@pytest.mark.parametrize("sign", [
    pytest.param(r"\(FLAGS_1\).* PIE", id="position independent"),
    pytest.param(r"GNU_RELRO", id="read-only relocations"),
    pytest.param(r"\(FLAGS_1\).* NOW", id="bound at start"),
    pytest.param(r"GNU_STACK.* RW +0x", id="stack not executable"),
    pytest.param(r"__stack_chk_fail", id="stack protector"),
    pytest.param(r"__\w*printf_chk", id="fortified calls"),
])
def test_the_release_binary_is_hardened(sign):
    command = ["readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", BUILD / "curfew"]
    assert re.search(sign, subprocess.check_output(command, text=True))
