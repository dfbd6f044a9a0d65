"""Where a message ends. What two parsers could read differently is never forwarded."""
import threading
import time

import pytest

from support import CHUNKED, LAST_CHUNK, assert_reply, chunk, drop, echo, hang, raw, reply, request_bytes, reset, stream

POST = "POST / HTTP/1.1\r\nHost: a\r\n"
NEXT_REQUEST = "GET /next HTTP/1.1\r\nHost: a\r\n\r\n"
BAD_HEADS = {
    "length then chunked": POST + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "chunked then length": POST + "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "two lengths": POST + "Content-Length: 0\r\nContent-Length: 5\r\n\r\nhello",
    "a list of lengths": POST + "Content-Length: 0, 5\r\n\r\nhello",
    "a signed length": POST + "Content-Length: +5\r\n\r\nhello",
    "a negative length": POST + "Content-Length: -1\r\n\r\n",
    "a hexadecimal length": POST + "Content-Length: 0x5\r\n\r\nhello",
    "an empty length": POST + "Content-Length:\r\n\r\n",
    "a length past 64 bits": POST + "Content-Length: 18446744073709551621\r\n\r\nhello",
    "chunked not last": POST + "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n",
    "chunked twice": POST + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "an unknown coding": POST + "Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
    "a coding before chunked": POST + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
    "an empty coding": POST + "Transfer-Encoding:\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    "chunked in HTTP/1.0": "POST / HTTP/1.0\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "space before the colon": POST + "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
    "a folded line": POST + "X-A: 1\r\n Transfer-Encoding: chunked\r\n\r\n",
    "space before the first field": "GET / HTTP/1.1\r\n Host: a\r\n\r\n",
    "a bare LF": POST + "X-A: 1\nContent-Length: 5\r\n\r\nhello",
    "a bare CR": POST + "X-A: 1\rContent-Length: 5\r\n\r\nhello",
    "a head ended by CR X": POST + "\rX",
    "a NUL": POST + "X-A: 1\x002\r\n\r\n",
    "an empty name": POST + ": 1\r\n\r\n",
    "no host": "GET / HTTP/1.1\r\n\r\n",
    "two hosts": POST + "Host: b\r\n\r\n",
    "a space in the target": "GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
    "a relative target": "GET a/b HTTP/1.1\r\nHost: a\r\n\r\n",
    "no version": "GET /\r\n\r\n",
    "not HTTP": "\x16\x03\x01\x02\x00\x01\x00",
}
BAD_CHUNKS = {
    "no CRLF after the data": "5\r\nhello0\r\n\r\n",
    "a bare LF": "5\nhello\r\n0\r\n\r\n",
    "a bare LF in an extension": "5;a\nb\r\nhello\r\n0\r\n\r\n",
    "not a number": "five\r\nhello\r\n0\r\n\r\n",
    "a prefix": "0x5\r\nhello\r\n0\r\n\r\n",
    "past 64 bits": "10000000000000005\r\nhello\r\n0\r\n\r\n",
}


@pytest.mark.parametrize("name", BAD_HEADS)
def test_a_bad_head_gets_400_and_a_close(serve, proxy_to, name):
    service = serve()
    client = proxy_to(service).connect()
    client.send(BAD_HEADS[name] + NEXT_REQUEST)
    response = client.read_response()
    assert_reply(response, 400, "bad_request", "not-sent", "http_request_error")
    assert response.headers["Connection"] == "close"
    client.wait_closed()
    assert service.requests == []


@pytest.mark.parametrize("name", BAD_CHUNKS)
def test_a_bad_chunk_never_makes_a_whole_request(serve, proxy_to, name):
    service = serve()
    client = proxy_to(service).connect().start("POST", "/", CHUNKED)
    request = service.request()
    client.send(BAD_CHUNKS[name] + NEXT_REQUEST)
    assert_reply(client.read_response(), 400, "bad_request", "unknown")
    client.wait_closed()
    request.connection.wait_closed()
    assert not request.complete and service.requests == [request]


def test_chunks_in_every_valid_spelling(serve, proxy_to):
    body = b'00A;name="value"\r\n0123456789\r\nb;flag\r\nhello world\r\n000\r\n\r\n'
    assert proxy_to(serve(echo)).post("/", {"transfer-encoding": "Chunked"}, body).body == b"0123456789hello world"


def test_a_request_that_arrives_a_byte_at_a_time(serve, proxy_to):
    service = serve(echo)
    client = proxy_to(service).connect()
    for byte in b"\r\n" + request_bytes("POST", "/a?b", {**CHUNKED, "X-A": "one two"}, chunk("hi") + LAST_CHUNK):
        client.send(bytes([byte]))
        time.sleep(0.001)
    assert client.read_response().body == b"hi"
    assert (service.request().target, service.request().headers["X-A"]) == ("/a?b", "one two")


def test_a_body_on_get_stays_a_body_and_none_is_invented(serve, proxy_to):
    service = serve()
    client = proxy_to(service).connect()
    client.request("GET", body=NEXT_REQUEST)
    client.request("POST", body=b"")
    client.get()
    assert [request.headers.get("Content-Length") for request in service.requests] == [
        str(len(NEXT_REQUEST)), "0", None]
    assert not any("Transfer-Encoding" in request.headers for request in service.requests)


@pytest.mark.parametrize("method, status, length", [
    ("HEAD", 200, "99"), ("HEAD", 200, None), ("GET", 304, "99"), ("GET", 304, None), ("GET", 204, None)])
def test_a_response_without_a_body_ends_at_the_blank_line(serve, proxy_to, method, status, length):
    service = serve(reply(status, b"", {"Content-Length": length}), reply())
    client = proxy_to(service).connect()
    response = client.request(method)
    assert (response.status, response.headers.get("Content-Length")) == (status, length)
    assert "Transfer-Encoding" not in response.headers
    assert client.get().body == b"ok"
    assert len(service.connections) == 1


def test_a_response_that_ends_with_its_connection_is_framed_for_the_client(serve, proxy_to):
    client = proxy_to(serve(raw("HTTP/1.0 200 OK\r\n\r\nuntil the close", then=drop))).connect()
    for _ in range(2):
        response = client.get()
        assert (response.body, response.ending) == (b"until the close", "complete")


def test_bytes_after_a_response_never_answer_the_next_request(serve, proxy_to):
    surplus = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nfirstHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra"
    service = serve(raw(surplus), reply(body=b"second"))
    proxy = proxy_to(service)
    assert [proxy.get().body, proxy.post().body] == [b"first", b"second"]
    assert len(service.connections) == 2


@pytest.mark.parametrize("version", ["1.1", "1.0"])
@pytest.mark.parametrize("framing, begun, fault, reason", [
    (CHUNKED, chunk("hello"), drop, "upstream_closed"),
    (CHUNKED, chunk("hello"), raw("not a size\r\n", then=hang), "upstream_invalid"),
    ({"Content-Length": 10}, "hello", drop, "upstream_closed"),
    ({"Content-Length": None}, "hello", reset, "upstream_closed"),
], ids=["chunked", "bad chunk", "length", "until close"])
def test_a_cut_response_never_looks_complete(serve, proxy_to, version, framing, begun, fault, reason):
    def begin_then_fail(request):
        request.respond(200, begun, framing)
        request.wait_for(seen)
        fault(request)

    seen = threading.Event()
    proxy = proxy_to(serve(begin_then_fail))
    response = proxy.connect().start(version=version).read_head()
    response.read(5)
    seen.set()
    assert response.finish().ending != "complete"
    assert response.body == b"hello"
    assert proxy.log_line(status=200)["reason"] == reason


def test_a_response_cut_in_its_first_packet_never_looks_complete(serve, proxy_to):
    answer = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n"
    response = proxy_to(serve(raw(answer, then=drop))).get()
    assert response.reason == "upstream_closed" or (response.body == b"hello" and response.ending != "complete")


def test_http_1_0_gets_no_chunks_and_no_informational_heads(serve, proxy_to):
    service = serve(raw("HTTP/1.1 103 Early Hints\r\n\r\n", then=stream(["one ", "two"], every=0.02)))
    client = proxy_to(service).connect()
    response = client.request(headers={"Host": None, "Connection": "keep-alive"}, version="1.0")
    assert (response.body, response.ending, response.informational) == (b"one two", "complete", [])
    assert "Transfer-Encoding" not in response.headers
    assert client.wait_closed() == "closed"
    assert service.request().version == "1.1" and "Host" in service.request().headers


def test_http_1_0_keeps_its_connection_only_if_it_asks(serve, proxy_to):
    client = proxy_to(serve()).connect()
    response = client.request(headers={"Connection": "Keep-Alive"}, version="1.0")
    assert response.headers["Connection"].lower() == "keep-alive"
    assert client.request(version="1.0").body == b"ok"
    assert client.wait_closed() == "closed"


def test_the_body_of_a_refused_connect_is_never_read_as_a_request(serve, proxy_to):
    service = serve()
    client = proxy_to(service).connect()
    response = client.request("CONNECT", "a:1", body=b"POST /inner HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n")
    assert (response.status, response.headers["Connection"]) == (400, "close")
    assert (client.read_to_end(), service.requests) == (b"", [])


@pytest.mark.parametrize("split", [9, 12, 99])
def test_a_target_in_raw_utf_8_goes_on_as_it_came(serve, proxy_to, split):
    service = serve()
    client = proxy_to(service, match={"prefix": "/café"}).connect()
    request = "GET /café?q=é HTTP/1.1\r\nHost: a\r\n\r\n".encode()
    client.send(request[:split])
    client.peer_hangs_up(within=0.05)
    client.send(request[split:])
    assert client.read_response("GET").status == 200
    assert service.request().target.encode("latin-1") == "/café?q=é".encode()
