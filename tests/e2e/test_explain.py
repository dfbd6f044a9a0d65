"""curfew explain."""
import re

import pytest

from support import ROOT, assert_told, run_curfew

REFERENCE = ROOT / "conf" / "reference.yaml"


def explain(method, url, *headers, path=REFERENCE):
    """The first line on each topic."""
    result = run_curfew("explain", path, method, url, *[word for header in headers for word in ("-H", header)])
    assert (result.returncode, result.stderr) == (0, "")
    return dict(reversed(re.findall(r"^(\w+) +(.*)", result.stdout, re.MULTILINE)))


@pytest.mark.parametrize("request_words, route", [
    (["GET", "/search?q=a"], "search"),
    (["get", "https://eu.shop.example.com:8443/items/4#top"], "catalogue"),
    (["GET", "shop.example.com/items"], "catalogue"),
    (["GET", "http://127.0.0.1/items", "Host: shop.example.com"], "catalogue"),
    (["PUT", "http://shop.example.com/items"], "everything-else"),
    (["GET", "http://shop.example.com"], "everything-else"),
    (["POST", "/a.B/C", "content-type:application/grpc"], "grpc"),
])
def test_the_route(request_words, route):
    assert explain(*request_words)["route"].startswith(f'"{route}" ({REFERENCE}:')


@pytest.mark.parametrize("request_words, topic, pattern", [
    (["GET", "/search"], "deadline", "^500ms, set by the route's budget"),
    (["GET", "/search"], "told", "Request-Timeout-Ms: 489 "),
    (["GET", "/search", "Request-Timeout-Ms: 300"], "told", "Request-Timeout-Ms: 284 "),
    (["GET", "/search", "Request-Timeout-Ms: 900", "grpc-timeout: 300m"], "deadline", "^295ms.*grpc-timeout"),
    (["GET", "/search", "Request-Timeout-Ms: 60000"], "deadline", "^2s, set by the route's max_budget"),
    (["GET", "/search", "Expect-Within: 1"], "ignored", "Expect-Within"),
    (["GET", "/search", "Request-Timeout-Ms: 30"], "answer", "^504 deadline_exceeded, not sent"),
    (["GET", "/search", "Request-Timeout-Ms: soon"], "answer", "^400 bad_deadline"),
    (["GET", "/a/../b"], "answer", "^400 bad_request"),
    (["POST", "/charges", "Content-Length: 100000"], "answer", "^413"),
    (["POST", "/charges"], "told", "119990 .*finish_within"),
    (["POST", "/charges"], "retry", "^no"),
    (["GET", "/users/7/recommendations"], "retry", "^yes, up to 3"),
    (["POST", "/users/7/recommendations"], "retry", "^no"),
    (["GET", "/users/7/recommendations"], "because", r"path /users/\*/recommendations"),
    (["GET", "/chat", "Upgrade: websocket"], "told", "^nothing.*WebSocket"),
    (["GET", "/v1?a=b"], "upstream", r"^api gets /\?a=b$"),
    (["GET", "/v1"], "told", "^nothing.*observes"),
])
def test_what_it_says(request_words, topic, pattern):
    assert re.search(pattern, explain(*request_words)[topic])


def test_it_agrees_with_the_running_proxy(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service, match={"prefix": "/a"}, strip_prefix=True, retry={"keyed_writes": True})
    said = explain("POST", "/a/b", "Request-Timeout-Ms: 3000", "Idempotency-Key: k", path=proxy.config_path)
    proxy.post("/a/b", {"Request-Timeout-Ms": "3000"})
    assert_told(service.request().told, int(re.search(r"\d+", said["told"])[0]) + 1)
    assert said["upstream"] == f"service gets {service.request().target}" and said["retry"].startswith("yes")
    assert explain("GET", "/b", path=proxy.config_path)["answer"].startswith(f"{proxy.get('/b').status} no_route")


def test_a_request_with_a_receipt_is_never_repeated(tmp_path):
    path = tmp_path / "curfew.yaml"
    path.write_text((ROOT / "conf" / "payments.yaml").read_text().replace("methods: POST", "methods: PUT"))
    assert explain("PUT", "/charges", "Idempotency-Key: k", path=path)["retry"].startswith("no")


@pytest.mark.parametrize("words", [[], ["GET"], ["/a", "GET"], ["GET", "/a b"], ["GET", "/", "-H", "Name"],
                                   ["GET", "/", "-H"], ["GET", "/", "-H", "A: b\nc"]])
def test_wrong_usage(words):
    result = run_curfew("explain", REFERENCE, *words)
    assert (result.returncode, result.stdout) == (2, "") and "explain --help" in result.stderr


def test_a_file_that_does_not_load(tmp_path):
    assert run_curfew("explain", tmp_path / "absent.yaml", "GET", "/").returncode == 1
