"""Running out of descriptors and of ports."""
import contextlib
import resource
import subprocess
import threading
import time

import pytest

from support import LATENESS, Ended, assert_reply, config_for, reply, wait_until
from support.admin import Admin, reload
from support.resources import CAPPED, LabUpstream, assert_resting

FEW_PORTS = ["unshare", "--map-root-user", "--net", "sh", "-ec",
             'ip link set lo up; echo 40000 40003 >/proc/sys/net/ipv4/ip_local_port_range; exec "$@"', "sh"]


@pytest.fixture
def short_of_descriptors(curfew, free_port):
    def start(*servers, workers=1, **limits):
        admin = Admin(free_port().address)
        top = {"workers": workers, "admin": admin.address, "limits": limits}
        config = config_for(*servers, top=top, upstream={"concurrency": "none"}, budget="60s")
        return curfew(config, wrapper=[*CAPPED, "--nofile=64"]), admin
    return start


def assert_recovers(proxy, admin, servers):
    def is_served():
        with contextlib.suppress(Ended):
            return proxy.get().status == 200

    assert admin.value("server_healthy") == servers
    proxy.close_clients()
    wait_until(is_served, "a request to be served again")
    assert [proxy.get().status for _ in range(20)] == [200] * 20
    assert {line["reason"] for line in proxy.log()} <= {"ok", "overloaded", "client_left"}


def assert_turned_away(response):
    assert_reply(response, 503, "overloaded", "not-sent")
    assert "Retry-After" in response.headers


def test_the_soft_limit_on_descriptors_is_raised(serve, curfew):
    release = threading.Event()
    service = serve(reply(when=release))
    proxy = curfew(config_for(service, upstream={"concurrency": "none"}), wrapper=["prlimit", "--nofile=64:512"])
    assert resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE) == (512, 512)
    clients = [proxy.connect().start() for _ in range(100)]
    service.request(99)
    release.set()
    assert {client.read_response().status for client in clients} == {200}


@pytest.mark.parametrize("workers, connections", [(1, "auto"), (2, "auto"), (4, "auto"), (2, 1000)])
def test_a_hundred_clients_on_64_descriptors(serve, short_of_descriptors, workers, connections):
    release = threading.Event()
    services = [serve(reply(when=release)) for _ in range(2)]
    proxy, admin = short_of_descriptors(*services, workers=workers, connections=connections)
    clients = [proxy.connect().start() for _ in range(100)]
    wait_until(lambda: len(proxy.log()) + sum(len(each.requests) for each in services) == 100, "each to be dealt with")
    assert time.monotonic() - clients[-1].started_at < LATENESS
    assert_resting(proxy)
    assert reload(proxy)
    release.set()
    refusals = [response for client in clients if (response := client.read_response()).status != 200]
    assert 50 < len(refusals) <= 92
    for response in refusals:
        assert_turned_away(response)
    assert "see limits.connections" in proxy.stderr()
    assert ("limits.connections is lowered" in proxy.stderr()) == (connections != "auto")
    assert_recovers(proxy, admin, 2)


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_silent_clients_do_not_hold_up_the_refusal_of_others(serve, short_of_descriptors, workers):
    proxy, admin = short_of_descriptors(serve(), workers=workers)
    for _ in range(100):
        proxy.connect()
    assert_resting(proxy)
    response = proxy.get()
    assert_turned_away(response)
    assert response.elapsed < 1 + LATENESS
    assert_recovers(proxy, admin, 1)


def test_descriptors_that_vanish_while_running(serve, short_of_descriptors):
    proxy, admin = short_of_descriptors(serve(), serve())
    early = proxy.connect()
    admin.wait_value(1, "connections")
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (3, 64))
    waiting = proxy.connect().start()
    for _ in range(20):
        assert_turned_away(early.get())
    assert_resting(proxy)
    proxy.wait_stderr("cannot accept connections for now: Too many open files")
    resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    assert waiting.read_response().status == 200
    assert_recovers(proxy, admin, 2)


def test_no_outbound_port_left(curfew, cleanup, socket_path):
    if subprocess.run([*FEW_PORTS, "true"], capture_output=True).returncode:
        pytest.skip("a network namespace cannot be set up here")
    admin = Admin(f"unix:{socket_path}.admin")
    top = {"listen": [f"unix:{socket_path}"], "admin": admin.address}
    proxy = curfew(config_for("http://127.0.0.1:9000", top=top, upstream={"concurrency": "none"}), wrapper=FEW_PORTS)
    beside_it = ["nsenter", f"--target={proxy.process.pid}", "--user", "--net", "--preserve-credentials"]
    cleanup.enter_context(LabUpstream("127.0.0.1:9000", beside_it))

    holders = [proxy.connect().start("GET", "/?delay=2s") for _ in range(4)]
    admin.wait_value(4, "server_in_flight")
    for _ in range(30):
        assert_turned_away(proxy.get())
    assert_resting(proxy)
    assert [client.read_response().status for client in holders] == [200] * 4
    assert_recovers(proxy, admin, 1)
