"""Whatever the policy and however upstreams fail, the promises hold for every request."""
import collections
import random

import pytest

from support import LATENESS, drop, echo, hang, in_parallel, raw, reply, reset, stream

BUDGET = 0.3
FAULTS = [
    drop, reset, hang, reply(503), reply(429, headers={"retry-after-ms": 40}), reply(503, after=0.05),
    raw("nonsense\r\n"), raw("HTTP/1.1 103 Early Hints\r\n\r\n", then=drop), stream(["cut"], then=drop),
    stream(["cut"], then=hang), lambda request: request.close(),
]


def random_policy(dice):
    retry = {"attempts": dice.randint(2, 4), "try_timeout": dice.choice(["none", "80ms"]),
             "backoff": dice.choice(["0ms", "25ms"]), "keyed_writes": dice.random() < 0.5}
    choices = {"retry": retry, "hedge": "30ms", "fallback": "spare", "first_byte": "100ms", "idle": "100ms"}
    return {key: value for key, value in choices.items() if dice.random() < 0.6}


@pytest.mark.parametrize("seed", range(6))
def test_random_policies_and_failures(serve, free_port, proxy_to, seed):
    def misbehave(request):
        (echo if dice.random() < 0.6 else dice.choice(FAULTS))(request)

    def converse(caller):
        targets = [f"/{caller}/{turn}" for turn in range(12)]
        return [(method, target, proxy.request(method, target, body=target))
                for method, target in zip(["POST", "PUT"] * 6, targets)]

    dice = random.Random(seed)
    policy = random_policy(dice)
    first, second, spare = servers = [serve(misbehave) for _ in range(3)]
    proxy = proxy_to(first, free_port(), second, budget=f"{BUDGET}s", **policy,
                     top={"workers": 2, "upstreams": {"spare": {"servers": spare.url}}})
    outcomes = [outcome for conversation in in_parallel(16, converse) for outcome in conversation]
    proxy.stop()

    requests = [request for server in servers for request in server.requests]
    deliveries = collections.Counter(request.target for request in requests)
    assert all(0 < request.told < BUDGET * 1000 - 10 for request in requests)
    assert all(request.body == request.target.encode() for request in requests if request.complete)
    for method, target, response in outcomes:
        assert response.elapsed < BUDGET + LATENESS
        assert method != "POST" or deliveries[target] <= 1
        assert response.headers.get("Curfew-Delivery") != "not-sent" or deliveries[target] == 0
        assert (response.status, response.ending) != (200, "complete") or response.body == target.encode()
    assert sorted(line["path"] for line in proxy.log()) == sorted(target for _, target, _ in outcomes)
