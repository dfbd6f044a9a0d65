"""Sharing requests between servers, and keeping them from those that fail."""
import collections
import time

import pytest

from support import assert_reply, drop, hang, in_parallel, reply, stream, wait_until

HEALTH = {"health": {"path": "/healthz", "every": "200ms"}}


def named(name, after=0):
    return reply(body=name, after=after)


def answers(proxy, count, clients=1):
    """How often each body, or each reason, came back."""
    def ask(_):
        client = proxy.connect()
        return [client.get() for _ in range(count // clients)]
    return collections.Counter(response.reason or response.body.decode()
                               for responses in in_parallel(clients, ask) for response in responses)


def wait_for_a_share(proxy, name):
    wait_until(lambda: answers(proxy, 12)[name] >= 3, f"{name} to get its share")


class Probed:
    """A handler whose health is a switch."""

    def __init__(self, name):
        self.name, self.on_probe = name, reply()

    def __call__(self, request):
        (self.on_probe if request.target == "/healthz" else named(self.name))(request)


def test_equal_servers_share_equally(serve, proxy_to):
    counts = answers(proxy_to(*[serve(named(name)) for name in "abc"]), 300)
    assert set(counts) == set("abc") and min(counts.values()) >= 50


def test_weights(serve, proxy_to):
    counts = answers(proxy_to({"url": serve(named("heavy")).url, "weight": 3}, serve(named("light"))), 400)
    assert counts["heavy"] + counts["light"] == 400 and 50 <= counts["light"] <= 150


def test_a_slow_server_gets_little(serve, proxy_to):
    proxy = proxy_to(serve(named("a", 0.01)), serve(named("b", 0.01)), serve(named("slow", 0.2)))
    answers(proxy, 60, clients=6)
    assert answers(proxy, 240, clients=6)["slow"] < 24


@pytest.mark.parametrize("failure", [reply(500, b"error"), drop], ids=["500", "close"])
def test_a_server_that_fails_fast_attracts_no_traffic_and_comes_back(serve, proxy_to, failure):
    flaky = serve(failure)
    proxy = proxy_to(serve(named("a", 0.005)), serve(named("b", 0.005)), flaky)
    answers(proxy, 120, clients=4)
    assert 1 <= len(flaky.requests) <= 20
    flaky.handlers = [named("flaky")]
    wait_for_a_share(proxy, "flaky")


def test_a_server_that_hangs_is_ejected(serve, proxy_to):
    victim = serve(named("victim"))
    proxy = proxy_to(serve(named("a")), serve(named("b")), victim, budget="500ms")
    assert answers(proxy, 30)["victim"] > 0
    victim.handlers = [hang]

    def load_until_ejected():
        answers(proxy, 48, clients=12)
        return f"ejected {victim.address}" in proxy.stderr()

    wait_until(load_until_ejected, "the server to be ejected")
    assert answers(proxy, 60)["deadline_exceeded"] <= 1


def test_the_last_servers_are_never_ejected(serve, proxy_to):
    servers = [serve(reply(500, b"error")) for _ in range(2)]
    proxy = proxy_to(*servers)
    assert answers(proxy, 60) == {"error": 60}
    assert min(len(server.requests) for server in servers) >= 15


def leave_early(proxy):
    client = proxy.connect().start("GET", "/slow")
    time.sleep(0.01)
    client.close()


def ask_the_impossible(proxy):
    proxy.get("/slow", {"Request-Timeout-Ms": 40})


@pytest.mark.parametrize("impatient_caller", [leave_early, ask_the_impossible])
def test_impatient_callers_eject_no_healthy_server(serve, proxy_to, impatient_caller):
    def take_time_if_asked(request):
        named("careful", after=0.06 if request.target == "/slow" else 0)(request)

    # The other server stays blameless, so nothing but fairness keeps this one in service.
    careful = serve(take_time_if_asked)
    proxy = proxy_to(careful, serve(named("other")))

    def call_until_ten_were_cut_short():
        impatient_caller(proxy)
        return len(careful.requests) >= 10

    wait_until(call_until_ten_were_cut_short, "ten requests to reach the server")
    assert "ejected" not in proxy.stderr()
    wait_for_a_share(proxy, "careful")


def test_a_failing_probe_takes_a_server_out_and_a_passing_one_brings_it_back(serve, proxy_to):
    sick = Probed("sick")
    proxy = proxy_to(serve(sick), serve(Probed("well")), upstream=HEALTH)
    wait_for_a_share(proxy, "sick")
    for on_probe in reply(503), hang:
        sick.on_probe = on_probe
        wait_until(lambda: answers(proxy, 40) == {"well": 40}, "the server to be taken out")
        sick.on_probe = reply()
        wait_for_a_share(proxy, "sick")


def test_with_every_probe_failing_there_is_no_server(serve, proxy_to):
    only = Probed("only")
    only.on_probe = reply(500)
    proxy = proxy_to(serve(only), upstream=HEALTH)
    wait_until(lambda: proxy.get().status != 200, "the server to be taken out")
    assert_reply(proxy.post(), 503, "no_server", "not-sent", "destination_unavailable")
    only.on_probe = reply()
    wait_until(lambda: proxy.get().status == 200, "the server to come back")


def test_no_server_hands_over_to_the_fallback(serve, proxy_to):
    spare = {"spare": {"servers": serve(named("spare")).url}}
    proxy = proxy_to(serve(reply(500)), upstream=HEALTH, fallback="spare", top={"upstreams": spare})
    wait_until(lambda: proxy.post().body == b"spare", "the fallback to answer")


def test_probes_keep_their_pace_whatever_the_number_of_workers(serve, proxy_to):
    service, started_at = serve(), time.monotonic()
    proxy = proxy_to(service, top={"workers": 4},
                     upstream={**HEALTH, "host": "inner.test", "set_headers": {"X-Key": "k"}})
    probe = service.request(3)
    assert probe.arrived_at - started_at >= 3 * 0.2 * 0.75
    assert (probe.method, probe.target) == ("GET", "/healthz")
    assert (probe.headers["Host"], probe.headers["X-Key"]) == ("inner.test", "k")
    assert proxy.log() == []


def test_an_open_stream_does_not_keep_an_ejected_server_out(serve, proxy_to):
    ailing = serve(stream([b"event"], then=hang), reply(500))
    proxy = proxy_to(ailing, serve(), budget="60s")
    assert proxy.connect().start().read_head().status == 200
    wait_until(lambda: proxy.get() and "ejected" in proxy.stderr(), "the ejection")
    ailing.handlers = [reply(body=b"well again")]
    wait_until(lambda: proxy.get().body == b"well again", "a request to reach the server")
