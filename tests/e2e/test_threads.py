"""Everything that crosses threads, all at once. A ThreadSanitizer build fails it on a data race."""
import collections
import itertools
import signal
import threading
import time

from support import Client, in_parallel, reply
from support.admin import Admin, reload
from support.certificates import HTTP1, client_context, localhost
from support.http2 import Http2Client
from support.stores import Sqlite

pytest_plugins = "support.peers"

RELOADS = 12
SLOTS = 3


class Gauged:
    """A handler that notes how many requests it ever had at once."""

    def __init__(self):
        self.lock, self.now, self.most = threading.Lock(), 0, 0

    def __call__(self, request):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
        time.sleep(0.005)
        with self.lock:
            self.now -= 1
        request.respond()


class Site:
    def __init__(self, serve, serve_http2, free_port, folder):
        self.gauge = Gauged()
        self.narrow, self.ledger, self.collector = serve(self.gauge), serve(reply(201)), serve()
        self.named, self.http2, self.slow, self.dead = serve(), serve_http2(), serve(reply(after=0.05)), free_port()
        self.admin, self.store = Admin(free_port().address), Sqlite(folder)

    def config(self, generation):
        """An upstream and a route come and go with each generation, and the rest carry over."""
        passing, probed = f"passing-{generation}", {"health": {"path": "/healthz", "every": "100ms"}}
        by_name = f"http://localhost:{self.named.port}"
        return {
            "workers": 4, "listen": [{}, {"tls": localhost().files}], "admin": self.admin.address,
            "access_log": "access.log", "receipt_store": self.store.url,
            "tracing": {"otlp": self.collector.url, "sample": 0.2},
            "upstreams": {
                "narrow": {"servers": self.narrow.url, "concurrency": SLOTS},
                "ledger": {"servers": self.ledger.url, "concurrency": "none"},
                "mixed": {"servers": [by_name, self.http2.url, self.slow.url, self.dead.url], **probed},
                passing: {"servers": by_name, **probed},
            },
            "defaults": {"budget": f"{30 + generation}s"},
            "routes": [
                {"match": {"path": "/queued"}, "upstream": "narrow"},
                {"match": {"path": "/hedged"}, "upstream": "mixed", "hedge": "10ms", "retry": {"attempts": 4},
                 "fallback": passing},
                {"match": {"path": "/kept"}, "upstream": "ledger", "finish_within": "60s", "receipts": {}},
                {"name": passing, "upstream": passing},
            ],
        }


def test_reloads_under_load_on_four_workers(serve, serve_http2, free_port, curfew, tmp_path):
    site = Site(serve, serve_http2, free_port, tmp_path)
    proxy = curfew(site.config(0))
    done, answered = threading.Event(), []

    def rounds():
        return itertools.takewhile(lambda _: not done.is_set(), itertools.count())

    def ask(path):
        client = proxy.connect()
        for _ in rounds():
            answered.append((path, client.get(path).status))

    def ask_by_http2():
        with Http2Client(proxy.address) as client:
            for _ in rounds():
                answered.append(("/hedged", client.get("/hedged").status))

    def ask_by_tls():
        context = client_context(HTTP1)
        for _ in rounds():
            with Client(proxy.addresses[1], tls=context) as client:
                answered.append(("/passing", client.get("/passing").status))

    def write():
        for key in rounds():
            answered.append(("/kept", proxy.post("/kept", {"Idempotency-Key": key}).status))

    def leave():
        for _ in rounds():
            with Client(proxy.address) as client:
                client.start("GET", "/left")
                time.sleep(0.002)

    def scrape():
        for _ in rounds():
            assert site.admin.value("workers") == 4 and site.admin.status()

    def operate():
        for generation in range(1, RELOADS + 1):
            time.sleep(0.2)
            assert reload(proxy, site.config(generation))
            proxy.signal(signal.SIGUSR1)

    def play(index):
        try:
            roles[index]()
        finally:
            done.set()

    roles = [operate, scrape, leave, write, write, ask_by_tls, ask_by_http2, lambda: ask("/hedged"),
             *[lambda: ask("/queued")] * 2 * SLOTS]
    in_parallel(len(roles), play)
    for gauge in "requests_in_flight", "upstream_in_flight", "upstream_queued", "server_in_flight":
        site.admin.wait_value(0, gauge)
    proxy.stop()

    assert set(answered) == {("/queued", 200), ("/hedged", 200), ("/passing", 200), ("/kept", 201)}
    logged = [(line["path"], line["status"]) for line in proxy.log() if line["path"] != "/left"]
    assert collections.Counter(logged) == collections.Counter(answered)
    assert site.gauge.most == SLOTS
    keys = [request.headers["Idempotency-Key"] for request in site.ledger.requests]
    assert len(keys) == len(set(keys)) == site.store.count()
    assert site.collector.requests and any(request.target == "/healthz" for request in site.named.requests)
