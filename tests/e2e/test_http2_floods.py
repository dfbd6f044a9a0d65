"""Clients that make a server work for nothing. Each is stopped early, costs little memory, and harms nobody else."""
import contextlib
import itertools
import threading
import time

import pytest
from h2.errors import ErrorCodes

from support import Ended, assert_on_time, config_for, hang, reply, stream
from support.frames import (CONTINUATION, END_HEADERS, END_STREAM, GOAWAY, HEADERS, INITIAL_WINDOW, RST_STREAM, data,
                            frame, ping, rst_stream, settings, window_update)

pytest_plugins = "support.peers"

# The sanitizer would otherwise keep all freed memory, up to 256 MB.
NO_QUARANTINE = {"ASAN_OPTIONS": "quarantine_size_mb=1"}


@pytest.fixture
def flooded(serve, curfew):
    """flooded(*handlers, **limits) starts a proxy. Afterwards it must serve, and have grown by less than 32 MB."""
    checks = []

    def start(*handlers, **limits):
        service = serve(*handlers)
        proxy = curfew(config_for(service, upstream={"concurrency": "none"}, top={"limits": limits}, budget="1m"),
                       env=NO_QUARANTINE)
        checks.append((proxy, service, proxy.resident_bytes()))
        return proxy, service

    yield start
    for proxy, service, before in checks:
        service.handlers = [reply()]
        assert proxy.get().status == 200
        assert proxy.resident_bytes() - before < 32 << 20


def send_all_that_is_taken(client, frames):
    with contextlib.suppress(Ended):
        client.send(frames)


@pytest.mark.parametrize("make_reset", [
    lambda stream_id: rst_stream(stream_id, ErrorCodes.CANCEL),
    lambda stream_id: window_update(stream_id, 2 ** 31 - 1),
    lambda stream_id: data(stream_id, b"short"),
], ids=["its own", "by an overflow", "by a short body"])
def test_a_client_that_resets_too_often_gets_goaway_and_keeps_its_open_stream(flooded, frames_to, make_reset):
    release = threading.Event()
    proxy, service = flooded(reply(when=release), hang)
    client = frames_to(proxy)
    client.send(client.request(1))
    service.request()
    stream_ids = iter(range(3, 6000, 2))
    while not client.of_kind(GOAWAY) and (batch := list(itertools.islice(stream_ids, 100))):
        client.send(*(client.request(each, [("content-length", "9")], False, "POST") + make_reset(each)
                      for each in batch))
        client.round_trip()
    assert 1800 < client.of_kind(GOAWAY)[0].last_stream < 3000
    release.set()
    assert client.until(lambda received: received.stream == 1 and received.ends_stream).payload == b"ok"
    client.until_closed()
    assert len(service.requests) < 50


@pytest.mark.parametrize("flood", [
    ping() * 200_000,
    settings({INITIAL_WINDOW: 1}) * 200_000,
    frame(HEADERS, 1, b"\x82") + frame(CONTINUATION, 1) * 200_000,
    frame(HEADERS, 1, b"\x82") + frame(CONTINUATION, 1, b"\x00\x01a\x01b" * 3000) * 300,
], ids=["PING", "SETTINGS", "empty CONTINUATION", "full CONTINUATION"])
def test_a_flood_of_frames_ends_the_connection(flooded, frames_to, flood):
    proxy, _ = flooded(head_timeout="1m")
    client = frames_to(proxy, receive_buffer=4096)
    send_all_that_is_taken(client, flood)
    assert len(client.until_closed()) < 200_000


def test_a_header_block_that_expands_enormously_is_dropped_unread(flooded, frames_to):
    proxy, service = flooded()
    client = frames_to(proxy)
    start = client.request(1, [("x-large", "x" * 3500)])[9:]
    newest_entry = b"\xbe"
    client.send(frame(HEADERS, 1, start, END_STREAM), frame(CONTINUATION, 1, newest_entry * 16384) * 7,
                frame(CONTINUATION, 1, b"", END_HEADERS))
    assert client.next(RST_STREAM, HEADERS).code == ErrorCodes.ENHANCE_YOUR_CALM
    client.send(client.request(3))
    assert client.next(HEADERS).headers[":status"] == "200"
    assert len(service.requests) == 1


def test_a_header_block_that_never_ends_is_stopped_at_head_timeout(flooded, frames_to):
    client = frames_to(flooded(head_timeout="500ms")[0])
    started_at = time.monotonic()
    client.send(frame(HEADERS, 1, b"\x82"))
    assert client.until_closed()[-1].code == ErrorCodes.ENHANCE_YOUR_CALM
    assert_on_time(time.monotonic() - started_at, 0.5)


def test_shut_windows_hold_little_and_not_for_long(flooded, frames_to):
    proxy, _ = flooded(stream(itertools.repeat(bytes(60_000))), client_idle="500ms")
    client = frames_to(proxy, {INITIAL_WINDOW: 0})
    client.send(*(client.request(stream_id) for stream_id in range(1, 41, 2)))
    assert {client.next(RST_STREAM).stream for _ in range(20)} == set(range(1, 41, 2))
    assert max(line["bytes_out"] for line in proxy.log(20)) < 256 << 10


def test_data_beyond_the_window_is_an_error(flooded, frames_to):
    proxy, _ = flooded(lambda request: request.pause(60))
    client = frames_to(proxy)
    send_all_that_is_taken(client, client.request(1, end=False, method="PUT") + data(1, bytes(16384), False) * 1500)
    assert client.next(RST_STREAM, GOAWAY).code == ErrorCodes.FLOW_CONTROL_ERROR
