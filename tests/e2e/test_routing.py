"""Which route takes a request, and which bytes the upstream sees."""
import pytest

from support import assert_reply, config_for

MATCHES = {
    "everything": {},
    "api": {"prefix": "/api"},
    "api-v2": {"prefix": "/api/v2"},
    "api-exact": {"path": "/api/v2"},
    "api-writes": {"prefix": "/api", "methods": ["POST", "PUT"]},
    "api-canary": {"prefix": "/api", "headers": {"X-Canary": "yes"}},
    "any-export": {"path": "/users/*/export"},
    "own-export": {"path": "/users/me/export"},
    "wildcard": {"host": "*.example.com"},
    "wildcard-api": {"host": "*.example.com", "prefix": "/api"},
    "shop": {"host": "shop.example.com"},
}
EXPECTED = [
    ("GET", "/", {}, "everything"),
    ("GET", "/apiary", {}, "everything"),
    ("GET", "/API", {}, "everything"),
    ("GET", "/api%2Fv2", {}, "everything"),
    ("GET", "/?next=/api", {}, "everything"),
    ("GET", "/api", {}, "api"),
    ("GET", "/api/", {}, "api"),
    ("GET", "/api?x=1", {}, "api"),
    ("GET", "/%61pi/v1", {}, "api"),
    ("GET", "/api/v2/items", {}, "api-v2"),
    ("GET", "//api///v2/items", {}, "api-v2"),
    ("GET", "/api/v2", {}, "api-exact"),
    ("POST", "/api/v1", {}, "api-writes"),
    ("POST", "/api/v2/items", {}, "api-v2"),
    ("GET", "/api", {"x-canary": "yes"}, "api-canary"),
    ("GET", "/api", {"X-Canary": "no"}, "api"),
    ("PUT", "/api", {"X-Canary": "yes"}, "api-writes"),
    ("GET", "/users/7/export", {}, "any-export"),
    ("GET", "/users/me/export", {}, "own-export"),
    ("GET", "/users/7/8/export", {}, "everything"),
    ("GET", "/", {"Host": "blog.example.com"}, "wildcard"),
    ("GET", "/api/v2", {"Host": "blog.example.com"}, "wildcard-api"),
    ("GET", "/api/v2", {"Host": "shop.example.com"}, "shop"),
    ("GET", "/", {"Host": "SHOP.Example.com:8080"}, "shop"),
    ("GET", "/", {"Host": "example.com"}, "everything"),
    ("GET", "/", {"Host": "notexample.com"}, "everything"),
    ("GET", "http://shop.example.com/", {"Host": "blog.example.com"}, "shop"),
]


@pytest.mark.parametrize("order", [list, reversed])
def test_the_most_specific_route_wins_whatever_the_order(serve, curfew, order):
    routes = [{"name": name, "set_response_headers": {"X-Route": name}, **({"match": match} if match else {})}
              for name, match in order(MATCHES.items())]
    proxy = curfew(config_for(serve(), top={"routes": routes, "defaults": {"upstream": "service", "budget": "9s"}}))
    assert [(method, target, headers, proxy.request(method, target, headers).headers["X-Route"])
            for method, target, headers, _ in EXPECTED] == EXPECTED


def test_each_route_has_its_own_upstream_and_may_override_the_defaults(serve, curfew):
    search, pages = serve(), serve()
    proxy = curfew({
        "upstreams": {"search": {"servers": search.url}, "pages": {"servers": pages.url}},
        "defaults": {"budget": "9s"},
        "routes": [{"upstream": "pages"}, {"match": {"prefix": "/search"}, "upstream": "search", "budget": "4s"}],
    })
    assert proxy.get("/search").status == proxy.get("/about").status == 200
    assert (search.request().target, pages.request().target) == ("/search", "/about")
    assert [line["budget_ms"] for line in proxy.log(2)] == [4000, 9000]
    assert "/search" in proxy.log()[0]["route"]


def test_the_target_reaches_the_upstream_byte_for_byte(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    targets = ["/q/%2F/a//b?x=%26", "/%7e%7E/a+b;c=d", "/a?", "/a?b?c=/../d", "/..a/b../...", "/.well-known/x", "//"]
    assert [proxy.get(target).status for target in targets] == [200] * len(targets)
    assert [request.target for request in service.requests] == targets


def test_dot_segments_are_refused(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    for target in ["/a/../b", "/a/./b", "/..", "/a/.", "/a/..?x", "/a/%2e%2E/b", "/a/.%2e/b", "/a/..%2Fb", "/a%2f../b",
                   "/a/..\\b", "/a%5C..%5Cb", "http://example.test/a/../b"]:
        assert_reply(proxy.get(target), 400, "bad_request", "not-sent")
    assert service.connections == []


@pytest.mark.parametrize("prefix, stripped", [
    ("/api", {"/api/a%2Fb//c?x=1": "/a%2Fb//c?x=1", "/api": "/", "/api/": "/", "/api?x=1": "/?x=1", "//%61pi/a": "/a"}),
    ("/tenants/*", {"/tenants/7/items": "/items"}),
    ("/", {"/a/b": "/a/b"}),
])
def test_strip_prefix(serve, proxy_to, prefix, stripped):
    service = serve()
    proxy = proxy_to(service, match={"prefix": prefix}, strip_prefix=True)
    for target in stripped:
        assert proxy.get(target).status == 200
    assert [request.target for request in service.requests] == list(stripped.values())


def test_an_absolute_target_becomes_a_path_and_replaces_host(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    for target in ["http://shop.test:81/a?b", "HTTP://shop.test", "http://shop.test?b"]:
        assert proxy.get(target, {"Host": "other.test"}).status == 200
    assert [(request.headers["Host"], request.target) for request in service.requests] == [
        ("shop.test:81", "/a?b"), ("shop.test", "/"), ("shop.test", "/?b")]
    assert_reply(proxy.get("http://user@shop.test/"), 400, "bad_request")


def test_a_malformed_host_is_refused(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    for host in "a/b", "a b", "user@a", "a:port", "a, b", "[::1":
        assert_reply(proxy.get("/", {"Host": host}), 400, "bad_request", "not-sent")
    assert service.connections == []


def test_an_asterisk_is_a_target_only_for_options(serve, proxy_to):
    proxy = proxy_to(serve())
    assert proxy.request("OPTIONS", "*").status in (200, 204)
    assert_reply(proxy.get("*"), 400, "bad_request")


def test_connect_opens_no_tunnel(serve, proxy_to):
    service = serve()
    assert proxy_to(service).request("CONNECT", service.address, {"Host": service.address}).status in (400, 405, 501)
    assert service.connections == []


def test_methods_pass_as_they_are(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    methods = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "PURGE", "QUERY"]
    assert [proxy.request(method).status for method in methods] == [200] * len(methods)
    assert [request.method for request in service.requests] == methods
