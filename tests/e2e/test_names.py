"""Upstream names that appear, move and vanish. nss_wrapper makes getaddrinfo read a hosts file of the test's own."""
import itertools
import os
import threading
import time

import pytest

from support import assert_reply, config_for, reply, wait_until

NAME = "service.invalid"
LOOKUP_INTERVAL = 5


class Hosts:
    def __init__(self, path):
        self.path, self.stamps = path, itertools.count(1)
        # nss_wrapper's destructor unlocks mutexes that it does not hold.
        suppressions = path.with_name("suppressions")
        suppressions.write_text("mutex:libnss_wrapper.so\n")
        self.env = {
            "TSAN_OPTIONS": os.environ.get("TSAN_OPTIONS", "") + f":suppressions={suppressions}",
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_HOSTS": str(path),
            # AddressSanitizer otherwise refuses both to be loaded second and to run beside RTLD_DEEPBIND.
            "NSS_WRAPPER_DISABLE_DEEPBIND": "1",
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def point_at(self, *addresses):
        draft = self.path.with_suffix(".new")
        draft.write_text("127.0.0.1 localhost\n" + "".join(f"{address} {NAME}\n" for address in addresses))
        # The file is read again only when its time differs by whole seconds.
        os.utime(draft, (0, next(self.stamps)))
        draft.replace(self.path)


@pytest.fixture
def hosts(tmp_path):
    return Hosts(tmp_path / "hosts")


@pytest.fixture
def port(free_port):
    return free_port().port


@pytest.fixture
def proxy_by_name(curfew, hosts, port):
    def start(*addresses):
        hosts.point_at(*addresses)
        return curfew(config_for(f"http://{NAME}:{port}", budget="60s", upstream={"pool_idle": "60s"}), env=hosts.env)
    return start


def test_each_address_is_a_server(serve, proxy_by_name, port):
    for host in "127.0.0.2", "127.0.0.3":
        serve(reply(body=host), host=host, port=port)
    proxy = proxy_by_name("127.0.0.1", "127.0.0.2", "127.0.0.3")
    assert {proxy.post().body.decode() for _ in range(40)} == {"127.0.0.2", "127.0.0.3"}


def test_a_name_that_resolves_only_later(serve, proxy_by_name, hosts, port):
    serve(port=port)
    proxy = proxy_by_name()
    assert_reply(proxy.get(), 502, "dns_failed", "not-sent")
    hosts.point_at("127.0.0.1")
    wait_until(lambda: proxy.get().status == 200, "the name to resolve")


def test_traffic_follows_a_name_that_moves_and_old_connections_drain(serve, proxy_by_name, hosts, port):
    release = threading.Event()
    old = serve(reply(body=b"finished", when=release), reply(body=b"old"), port=port)
    serve(reply(body=b"new"), host="127.0.0.2", port=port)
    proxy = proxy_by_name("127.0.0.1")
    under_way = proxy.connect().start()
    old.request()
    client = proxy.connect()

    def has_moved():
        response = client.request("POST", body=b"data")
        assert response.status == 200
        return response.body == b"new"

    hosts.point_at("127.0.0.2")
    wait_until(has_moved, "traffic to follow the name")
    assert all(has_moved() for _ in range(20))
    release.set()
    assert under_way.read_response().body == b"finished"
    for connection in old.connections:
        connection.wait_closed()


def test_the_last_good_answer_is_kept_while_lookups_fail(serve, proxy_by_name, hosts, port):
    serve(reply(headers={"Connection": "close"}), port=port)
    proxy = proxy_by_name("127.0.0.1")
    assert proxy.get().status == 200
    hosts.point_at()
    until = time.monotonic() + LOOKUP_INTERVAL + 1
    while time.monotonic() < until:
        assert proxy.get().status == 200
        time.sleep(0.1)
