"""A load balancer in front says who the client is, with version 1 or 2 of the PROXY protocol."""
import socket
import struct
import time

import pytest

from support import request_bytes

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
VERSION_1 = b"PROXY TCP4 203.0.113.7 192.0.2.1 40000 80\r\n"


def version_2(command, family, payload):
    return SIGNATURE + struct.pack("!BBH", 0x20 | command, family, len(payload)) + payload


def addresses(family, source, destination):
    return socket.inet_pton(family, source) + socket.inet_pton(family, destination) + struct.pack("!HH", 40000, 80)


IPV4 = addresses(socket.AF_INET, "203.0.113.7", "192.0.2.1")
GOOD = {
    "v1 IPv4": (VERSION_1, "203.0.113.7"),
    "v1 IPv6": (b"PROXY TCP6 2001:db8::7 2001:db8::1 40000 80\r\n", "2001:db8::7"),
    "v1 unknown": (b"PROXY UNKNOWN\r\n", "127.0.0.1"),
    "v2 IPv4": (version_2(1, 0x11, IPV4), "203.0.113.7"),
    "v2 IPv6": (version_2(1, 0x21, addresses(socket.AF_INET6, "2001:db8::7", "2001:db8::1")), "2001:db8::7"),
    "v2 with extensions": (version_2(1, 0x11, IPV4 + b"\x04\x01\x00" + bytes(256)), "203.0.113.7"),
    "v2 local": (version_2(0, 0x11, IPV4), "127.0.0.1"),
}
BAD = {
    "none": b"",
    "v1 bad address": b"PROXY TCP4 203.0.113.700 192.0.2.1 40000 80\r\n",
    "v1 too few words": b"PROXY TCP4 203.0.113.7\r\n",
    "v1 too long": b"PROXY UNKNOWN " + b"x" * 200 + b"\r\n",
    "v2 too short": version_2(1, 0x11, IPV4[:6]),
    "v2 bad command": version_2(7, 0x11, IPV4),
}


@pytest.fixture
def service(serve):
    return serve()


@pytest.fixture
def proxy(service, proxy_to):
    return proxy_to(service, top={"listen": [{"proxy_protocol": True}], "trusted_proxies": ["127.0.0.1/32"]})


@pytest.mark.parametrize("name", GOOD)
def test_the_preamble_names_the_client_of_every_request(service, proxy, name):
    preamble, address = GOOD[name]
    client = proxy.connect()
    client.send(preamble + request_bytes())
    assert client.read_response().status == client.get().status == 200
    assert [request.headers["X-Forwarded-For"] for request in service.requests] == [address] * 2
    assert proxy.log_line()["client"] == address


@pytest.mark.parametrize("name", ["v1 IPv4", "v2 IPv4"])
def test_a_preamble_may_arrive_in_pieces(service, proxy, name):
    client = proxy.connect()
    for byte in GOOD[name][0]:
        client.send(bytes([byte]))
        time.sleep(0.002)
    assert client.get().status == 200
    assert service.request().headers["X-Forwarded-For"] == "203.0.113.7"


def test_the_client_behind_the_balancer_is_not_trusted(service, proxy):
    client = proxy.connect()
    client.send(VERSION_1)
    client.get("/", {"X-Forwarded-For": "10.0.0.1"})
    assert service.request().headers["X-Forwarded-For"] == "203.0.113.7"


@pytest.mark.parametrize("name", BAD)
def test_a_bad_preamble_ends_the_connection(service, proxy, name):
    client = proxy.connect()
    client.send(BAD[name] + request_bytes())
    client.read_to_end()
    assert service.requests == []


def test_a_stranger_may_not_send_one(service, proxy):
    client = proxy.connect(source="127.0.0.2")
    client.send(VERSION_1 + request_bytes())
    client.read_to_end()
    assert service.requests == []


def test_a_listener_without_the_setting_refuses_one(service, proxy_to):
    client = proxy_to(service, top={"trusted_proxies": ["127.0.0.1/32"]}).connect()
    client.send(VERSION_1 + request_bytes())
    assert client.read_response().status == 400
