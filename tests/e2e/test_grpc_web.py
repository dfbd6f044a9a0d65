"""gRPC-Web byte by byte, above all its text form. test_connect.py runs the binary form between real peers."""
import base64

import pytest

from support import CHUNKED, LAST_CHUNK, assert_told, chunk, hang

BINARY, TEXT = "application/grpc-web+proto", "application/grpc-web-text"
MESSAGE = b"\0\0\0\0\2ok"
TRAILERS = b"\x80\0\0\0\x10grpc-status: 0\r\n"

each_form = pytest.mark.parametrize("form", [BINARY, TEXT], ids=["binary", "text"])


def encode(form, *pieces):
    return b"".join(base64.b64encode(piece) if form == TEXT else piece for piece in pieces)


def decode(form, body):
    return body if form == BINARY else b"".join(base64.b64decode(body[at:at + 4]) for at in range(0, len(body), 4))


def answer(form, body, then):
    """Sends each byte as a chunk of its own."""
    def handler(request):
        request.read_body()
        request.respond(200, b"", {"Content-Type": form, **CHUNKED})
        for byte in body:
            request.send(chunk(bytes([byte])))
        then(request)
    return handler


def call(proxy, form, timeout="500m"):
    return proxy.post("/test.Service/Call", {"Content-Type": form, "grpc-timeout": timeout}, encode(form, MESSAGE))


@each_form
def test_a_call_passes_through_with_its_timeout_rewritten(serve, proxy_to, form):
    body = encode(form, MESSAGE, TRAILERS)
    service = serve(answer(form, body, then=lambda request: request.send(LAST_CHUNK)))
    assert call(proxy_to(service), form, "5S").body == body
    told = service.request().headers["grpc-timeout"]
    assert_told(int(told[:-1]) / {"m": 1, "u": 1000}[told[-1]], 4985)
    assert service.request().body == encode(form, MESSAGE)


@each_form
def test_an_error_before_the_head_is_in_the_head(serve, proxy_to, form):
    response = call(proxy_to(serve(hang)), form, "200m")
    assert (response.status, response.headers["Content-Type"], response.body) == (200, form, b"")
    assert (response.headers["grpc-status"], response.reason) == ("4", "deadline_exceeded")


@each_form
def test_an_error_between_messages_is_a_trailer_message(serve, proxy_to, form):
    response = call(proxy_to(serve(answer(form, encode(form, MESSAGE, MESSAGE[:2], MESSAGE[2:]), then=hang))), form)
    messages, _, rest = decode(form, response.body).partition(b"\x80")
    assert (response.ending, messages, int.from_bytes(rest[:4], "big")) == ("complete", 2 * MESSAGE, len(rest) - 4)
    assert {b"grpc-status: 4", b"curfew-reason: deadline_exceeded"} <= set(bytes(rest[4:]).split(b"\r\n"))


@pytest.mark.parametrize("form, body", [
    (BINARY, MESSAGE[:-1]), (BINARY, MESSAGE + TRAILERS), (TEXT, encode(TEXT, MESSAGE[:-1])),
    (TEXT, encode(TEXT, MESSAGE, MESSAGE)[:14]),
], ids=["inside a message", "after the trailers", "inside a text message", "inside a base64 group"])
def test_anywhere_else_the_response_is_cut(serve, proxy_to, form, body):
    response = call(proxy_to(serve(answer(form, body, then=lambda request: request.close()))), form, "10S")
    assert response.body == body and response.ending != "complete"
