"""Connect and gRPC-Web between the real client and server in connect/, which `npm ci` there makes ready."""
import contextlib
import json
import select
import subprocess
from pathlib import Path

import pytest

from support import PATIENCE, assert_told

FOLDER = Path(__file__).parent / "connect"
METHODS = ["unary", "lookup", "stream"]

each_protocol = pytest.mark.parametrize("protocol", ["connect", "grpc-web"])


class Node(contextlib.AbstractContextManager):
    def __init__(self, *arguments):
        assert (FOLDER / "node_modules").is_dir(), f"run `npm ci --ignore-scripts` in {FOLDER}"
        self.process = subprocess.Popen(["node", *arguments], cwd=FOLDER, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, bufsize=0)

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def read(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "node said nothing"
        return json.loads(self.process.stdout.readline())

    def call(self, proxy, protocol, method, value="hello", version="1.1", **options):
        order = {"url": proxy.url, "protocol": protocol, "version": version, "method": method, "value": value}
        self.process.stdin.write(json.dumps({**order, **options}).encode() + b"\n")
        return self.read()


@pytest.fixture(scope="module")
def client():
    with Node("client.js") as node:
        yield node


@pytest.fixture(params=["1.1", "2"])
def version(request):
    return request.param


@pytest.fixture
def server(cleanup, version):
    node = cleanup.enter_context(Node("server.js", version))
    node.url = f"{'h2c' if version == '2' else 'http'}://127.0.0.1:{node.read()['port']}"
    return node


@each_protocol
def test_the_server_is_told_the_time_and_an_expiry_has_the_protocols_own_form(client, server, proxy_to, protocol,
                                                                              version):
    proxy = proxy_to(server, budget="600ms", max_budget="1m")
    for method in METHODS:
        assert client.call(proxy, protocol, method, version=version, timeoutMs=9000) == \
            {"received": ["hello"], "code": "Ok"}
        assert_told(server.read()["remaining"], 8985)

    for method in ("unary", "stream"):
        result = client.call(proxy, protocol, method, "hang", version)
        assert (result["code"], result["received"]) == ("DeadlineExceeded", ["hang"] * (method == "stream"))
        assert (result["curfew-reason"], result["curfew-delivery"]) == ("deadline_exceeded", "unknown")
        assert "budget of 600 ms" in result["message"]
        assert_told(server.read()["remaining"], 590)
        assert server.read() == {"aborted": True}


@pytest.mark.parametrize("protocol, methods", [
    ("grpc-web", METHODS), ("connect", ["unary", "lookup"]),
    ("connect", ["stream"]),
], ids=["grpc-web", "connect", "connect stream"])
@pytest.mark.parametrize("route, code, reason", [
    ({}, "Unavailable", "connect_refused"),
    ({"match": {"prefix": "/other.Service"}}, "Unimplemented", "no_route"),
    ({"min_budget": "4500ms"}, "DeadlineExceeded", "deadline_exceeded"),
], ids=["refused", "no route", "no time"])
def test_the_proxys_errors_are_read_as_the_right_code(client, free_port, proxy_to, protocol, methods, route, code,
                                                      reason):
    proxy = proxy_to(free_port(), **route)
    for method in methods:
        result = client.call(proxy, protocol, method, timeoutMs=4000)
        assert (result["code"], result["curfew-reason"], result["curfew-delivery"]) == (code, reason, "not-sent")
