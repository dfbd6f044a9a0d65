"""SIGHUP."""
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from support import PATIENCE, assert_reply, assert_told, config_for, hang, reply, wait_until
from support.admin import Admin, refuses, reload
from support.certificates import HTTP1, authority, client_context
from support.operating import echoes, echoing_tunnel, open_tunnel


def test_open_connections_live_and_take_the_new_route(serve, proxy_to):
    release = threading.Event()
    old, new = serve(echoing_tunnel, reply(body=b"old"), reply(body=b"old", when=release)), serve(reply(body=b"new"))
    proxy = proxy_to(old)
    tunnel, kept, waiting = open_tunnel(proxy), proxy.connect(), proxy.connect()
    assert kept.get().body == b"old"
    waiting.start()
    old.request(2)
    assert reload(proxy, config_for(new, budget="3s"))
    assert kept.get().body == b"new"
    assert_told(new.request().told, 2990)
    release.set()
    assert waiting.read_response().body == b"old"
    assert echoes(tunnel)


def test_a_request_keeps_the_budget_that_it_began_with(serve, proxy_to):
    release = threading.Event()
    service = serve(reply(when=release))
    proxy = proxy_to(service)
    waiting = proxy.connect().start()
    service.request()
    assert reload(proxy, config_for(service, budget="100ms"))
    assert_reply(proxy.get(), 504, "deadline_exceeded")
    release.set()
    assert waiting.read_response().status == 200


def test_pools_survive(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, upstream={"pool_idle": "1m"})
    proxy.get()
    assert reload(proxy, config_for(serve(), service, upstream={"pool_idle": "1m"}))
    wait_until(lambda: proxy.get() and len(service.requests) > 1, "another request at the first server")
    assert len(service.connections) == 1


def test_health_survives(serve, curfew, free_port):
    dead, admin = free_port(), Admin(free_port().address)
    proxy = curfew(config_for(serve(), dead, top={"admin": admin.address}))
    wait_until(lambda: proxy.get() and "ejected" in proxy.stderr(), "the ejection")
    assert reload(proxy)
    assert admin.value("server_healthy", server=dead.address) == 0


def test_permits_and_the_queue_survive(serve, curfew, free_port):
    release = threading.Event()
    service, admin = serve(reply(when=release)), Admin(free_port().address)
    proxy = curfew(config_for(service, upstream={"concurrency": 1}, top={"admin": admin.address}))
    clients = [proxy.connect().start() for _ in range(2)]
    admin.wait_value(1, "upstream_queued")
    assert reload(proxy)
    clients.append(proxy.connect().start())
    admin.wait_value(2, "upstream_queued")
    proxy.config["upstreams"]["service"]["concurrency"] = 3
    assert len(service.requests) <= 1 and reload(proxy, proxy.config)
    service.request(2)
    release.set()
    assert [client.read_response().status for client in clients] == [200] * 3


def test_a_learned_limit_survives(serve, curfew, free_port):
    service, admin = serve(hang), Admin(free_port().address)
    proxy = curfew(config_for(service, budget="300ms", top={"admin": admin.address}))

    def offer(count):
        return [client.read_response().reason for client in [proxy.connect().start() for _ in range(count)]]

    wait_until(lambda: offer(30) and admin.value("upstream_limiting"), "a limit to be learned")
    limit = admin.value("upstream_concurrency_limit")
    assert reload(proxy, config_for(service, budget="1s", top={"admin": admin.address}))
    assert admin.value("upstream_concurrency_limit") == limit
    assert 0 < limit < 30 and admin.value("upstream_limiting") == 1


def test_certificates_are_read_again(serve, curfew, tmp_path):
    first, second = authority().issue("localhost"), authority().issue("localhost")
    files = {"cert": str(tmp_path / "site.pem"), "key": str(tmp_path / "site.key")}

    def install(identity, *parts):
        for part in parts:
            shutil.copy(identity.files[part], files[part])

    def served():
        return proxy.connect(tls=client_context(HTTP1)).socket.getpeercert(binary_form=True)

    install(first, "cert", "key")
    proxy = curfew(config_for(serve(), top={"listen": [{"tls": files}]}))
    kept = proxy.connect(tls=client_context(HTTP1))
    install(second, "cert")
    assert not reload(proxy) and served() == first.der
    install(second, "key")
    assert reload(proxy) and served() == second.der
    assert kept.get().status == 200


def test_listeners_come_and_go(serve, proxy_to):
    proxy = proxy_to(serve())
    assert reload(proxy, {**proxy.config, "listen": [{}, {}]})
    (first, second), kept = proxy.addresses, proxy.connect(0)
    assert kept.get().status == proxy.connect(1).get().status == 200
    assert reload(proxy, {**proxy.config, "listen": [second]})
    assert refuses(first)
    assert kept.get().status == proxy.get().status == 200


@pytest.mark.parametrize("fault, cause", [
    ("syntax", r"curfew\.yaml:\d+:\d+: "), ("key", 'unknown key "drian"'), ("missing", "No such file"),
    ("port", "address in use"), ("log", "cannot open the access log"),
])
def test_a_bad_file_changes_nothing_and_says_why(serve, proxy_to, free_port, fault, cause):
    old, new, unused = serve(reply(body=b"old")), serve(), free_port().address
    proxy = proxy_to(old)
    good = config_for(new, top={"listen": [proxy.address, unused]})
    proxy.config_path.unlink()
    faulty = {"syntax": "listen: [", "key": {**good, "drian": "1s"}, "missing": None,
              "port": {**good, "admin": new.address}, "log": {**good, "access_log": "no/folder"}}
    assert not reload(proxy, faulty[fault])
    assert re.search(cause, proxy.stderr())
    assert proxy.get().body == b"old" and proxy.log_line() and refuses(unused)
    assert reload(proxy, good) and proxy.get().body == b"ok"


def test_what_a_reload_cannot_do_is_said(serve, curfew):
    service = serve()
    proxy = curfew(config_for(service))
    assert reload(proxy, {**proxy.config, "workers": 2})
    assert "a change to workers takes a restart" in proxy.stderr()
    proxy = curfew(arguments=["run", "--listen", "${LISTEN}", "--upstream", service.url, "--budget", "5s"])
    proxy.signal(signal.SIGHUP)
    proxy.wait_stderr("nothing to reload")
    assert proxy.get().status == 200


def start_load(cleanup, url, *options):
    load = subprocess.Popen(["h2load", "--duration=2", "--clients=4", *options, url], stdout=subprocess.PIPE, text=True)
    cleanup.callback(load.kill)
    return load


def test_a_hundred_reloads_under_load_lose_nothing_and_leak_nothing(serve, curfew, free_port, cleanup):
    services, admin = [serve(), serve()], Admin(free_port().address)
    configs = [config_for(*services[:count], upstream={"concurrency": "none"},
                          top={"workers": 2, "admin": admin.address, "access_log": "none"}) for count in (1, 2)]
    for config in configs:
        config["routes"] += [{"match": {"path": f"/{index}"}, "upstream": "service", "budget": "1s"}
                             for index in range(100)]
    # A sanitizer would otherwise keep freed memory back.
    proxy = curfew(configs[0], env={"ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"})
    texts = [proxy.write_config(config) or proxy.config_path.read_text() for config in configs]
    sizes, descriptors = [], Path(f"/proc/{proxy.process.pid}/fd")

    while len(sizes) < 120:
        loads = [start_load(cleanup, proxy.url, "--h1"), start_load(cleanup, proxy.url, "--max-concurrent-streams=4")]
        wait_until(lambda: admin.value("connections") == 8 or loads[0].poll() is not None, "the load to start")
        while all(load.poll() is None for load in loads):
            assert reload(proxy, texts[len(sizes) % 2])
            sizes.append(proxy.resident_bytes())
        for load in loads:
            report = load.communicate(timeout=PATIENCE)[0]
            assert re.search(r" [1-9]\d* succeeded, 0 failed, 0 errored, 0 timeout", report), report

    # The load generator leaves its last requests unanswered when its time is up.
    reasons = {labels["reason"] for name, labels, _ in admin.samples() if name == "curfew_requests_total"}
    assert reasons - {"client_left"} == {"ok"}
    print(f"{len(sizes)} reloads, {admin.value('requests_total')} requests; {sizes[19]} bytes, then {sizes[-1]}")
    assert sizes[-1] - sizes[19] < 4 << 20
    assert len(list(descriptors.iterdir())) < 150
