"""WebSocket between python3-websockets at both ends, and what becomes of other upgrade offers."""
import asyncio
import contextlib
import random
import time

import pytest
import websockets

from support import PATIENCE, assert_on_time, assert_reply, hang, raw, reply
from support.certificates import HTTP1, HTTP2, client_context, server_context, tls_listener, trusting

pytest_plugins = "support.peers"

OFFER = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": 13,
         "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg=="}
ACCEPTANCE = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
OPTIONS = {"max_size": None, "compression": None, "ping_interval": None}


@pytest.fixture(params=[False, True], ids=["clear", "TLS"])
def converse(request, proxy_to):
    """converse(conversation, **route) runs conversation(client, server, proxy) on the two ends of a tunnel."""
    secure = request.param

    async def run(conversation, route):
        accepted = asyncio.Queue()

        async def accept(connection):
            accepted.put_nowait(connection)
            await connection.wait_closed()

        # The server would choose HTTP/2 if the proxy offered it.
        async with websockets.serve(accept, "127.0.0.1", 0, ssl=server_context(HTTP2, HTTP1) if secure else None,
                                    **OPTIONS) as server:
            url = f"http{'s' * secure}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            proxy = proxy_to(url, **route, **({"upstream": trusting(), "top": tls_listener()} if secure else {}))
            async with websockets.connect(f"ws{'s' * secure}://{proxy.address}/chat",
                                          ssl=client_context(HTTP1) if secure else None, **OPTIONS) as client:
                await conversation(client, await accepted.get(), proxy)

    return lambda conversation, **route: asyncio.run(asyncio.wait_for(run(conversation, route), PATIENCE))


def test_a_tunnel_outlives_the_budget_and_carries_large_messages(converse):
    async def conversation(client, server, proxy):
        assert "Request-Timeout-Ms" not in server.request_headers
        await asyncio.sleep(1)
        message = random.Random(1).randbytes(3_000_000)
        sent = await asyncio.gather(client.send(message), server.send(message[::-1]), server.recv(), client.recv())
        assert sent[2:] == [message, message[::-1]]
        await client.close(4000, "done")
        await server.wait_closed()
        assert (server.close_code, server.close_reason, client.close_code) == (4000, "done", 4000)
        line = await asyncio.to_thread(proxy.log_line)
        assert (line["status"], line["reason"]) == (101, "ok") and min(line["bytes_in"], line["bytes_out"]) > 3_000_000

    converse(conversation, budget="700ms")


def test_tunnel_idle_ends_only_a_silent_tunnel(converse):
    async def conversation(client, server, proxy):
        for _ in range(8):
            await asyncio.sleep(0.1)
            last_spoke_at = time.monotonic()
            await server.send("tick")
            assert await client.recv() == "tick"
        await asyncio.gather(client.wait_closed(), server.wait_closed())
        assert_on_time(time.monotonic() - last_spoke_at, 0.7)
        line = await asyncio.to_thread(proxy.log_line)
        assert (line["reason"], line["phase"]) == ("idle_timeout", "tunnel")

    converse(conversation, tunnel_idle="700ms")


@pytest.mark.parametrize("leaver", [0, 1], ids=["client", "server"])
def test_when_one_end_vanishes_the_other_is_closed(converse, leaver):
    async def conversation(*ends):
        await ends[leaver].send("last words")
        ends[leaver].transport.abort()
        assert await ends[1 - leaver].recv() == "last words"
        with contextlib.suppress(websockets.ConnectionClosedError):
            await ends[1 - leaver].recv()
        assert ends[1 - leaver].close_code == 1006

    converse(conversation)


def test_a_handshake_with_no_answer_gets_504(serve, proxy_to):
    service = serve(hang)
    response = proxy_to(service, budget="200ms").get("/", OFFER)
    assert_reply(response, 504, "deadline_exceeded")
    assert_on_time(response.elapsed, 0.2)
    service.request().connection.wait_closed()


def test_bytes_that_come_with_the_heads_and_a_half_close_are_passed_on(serve, proxy_to):
    def reverse_until_the_end(request):
        request.send(request.connection.read_to_end()[::-1])
        request.close()

    client = proxy_to(serve(raw(ACCEPTANCE + "hello ", then=reverse_until_the_end))).connect()
    client.start("GET", "/", {**OFFER, "Content-Length": None}, b"early")
    assert client.read_head().status == 101
    client.half_close()
    assert client.read_to_end() == b"hello ylrae"


def test_a_declined_offer_leaves_an_ordinary_connection(serve, proxy_to):
    client = proxy_to(serve(reply(403), reply())).connect()
    assert [client.get("/", OFFER).status, client.get().status] == [403, 200]


@pytest.mark.parametrize("upgrade", ["h2c", "TLS/1.2"])
def test_any_other_offer_is_ignored(serve, proxy_to, upgrade):
    service = serve(reply(), raw(ACCEPTANCE))
    client = proxy_to(service).connect()
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": upgrade, "HTTP2-Settings": ""}
    assert client.request("POST", "/", offer, b"data").status == 200
    assert service.request().body == b"data" and "Upgrade" not in service.request().headers
    assert_reply(client.get("/", offer), 502, "upstream_invalid")


def test_an_upstream_that_speaks_only_http2_gets_the_request_without_the_offer(serve_http2, proxy_to):
    service = serve_http2(reply(426))
    assert proxy_to(service).get("/", OFFER).status == 426
    assert "upgrade" not in service.request().headers
