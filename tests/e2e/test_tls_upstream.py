"""TLS towards upstreams."""
import socket
import ssl

import pytest

from support import Port, assert_on_time, assert_reply, config_for, raw, reply
from support.certificates import HTTP1, HTTP2, authority, server_context, trusting

pytest_plugins = "support.peers"

each_version = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])


def close_abruptly(request):
    request.close()


def close_with_notice(request):
    request.connection.socket.unwrap()
    request.close()


@pytest.mark.parametrize("make_identity, tls, cause", [
    (lambda: authority("Strangers").issue("127.0.0.1"), {}, "unable to get local issuer certificate"),
    (lambda: authority().issue("127.0.0.1", expired=True), {}, "certificate has expired"),
    (lambda: authority().issue("127.0.0.2", "localhost"), {}, "IP address mismatch"),
    (lambda: authority().issue("127.0.0.1", "a.test"), {"server_name": "b.test"}, "hostname mismatch"),
], ids=["issuer", "expiry", "address", "name"])
def test_a_certificate_that_fails_verification_gets_no_request(serve, proxy_to, make_identity, tls, cause):
    service = serve(tls=server_context(identity=make_identity()))
    proxy = proxy_to(service, upstream={"tls": {"ca": authority().cert, **tls}})
    response = proxy.post()
    assert_reply(response, 502, "tls_failed", delivery="not-sent", phase="connect")
    assert cause in response.json()["detail"]
    proxy.wait_stderr(cause)
    assert not service.requests


def test_without_ca_the_systems_roots_decide(serve, curfew):
    config = config_for(serve(tls=server_context()))
    assert_reply(curfew(config).get(), 502, "tls_failed")
    assert curfew(config, env={"SSL_CERT_FILE": authority().cert}).get().status == 200


def test_ca_replaces_the_systems_roots(serve, curfew):
    config = config_for(serve(tls=server_context()), upstream={"tls": {"ca": authority("Strangers").cert}})
    assert_reply(curfew(config, env={"SSL_CERT_FILE": authority().cert}).get(), 502, "tls_failed")


def test_ca_may_be_an_intermediate(serve, proxy_to):
    intermediate = authority().issue("Intermediate", is_authority=True)
    service = serve(tls=server_context(identity=intermediate.issue("127.0.0.1")))
    assert proxy_to(service, upstream={"tls": {"ca": intermediate.cert}}).get().status == 200


@pytest.mark.parametrize("host, tls, name", [
    ("127.0.0.1", {}, None), ("localhost", {}, "localhost"), ("127.0.0.1", {"server_name": "a.api.test"}, "a.api.test"),
])
def test_the_name_asked_for_is_never_the_callers_host(serve, proxy_to, host, tls, name):
    context, asked = server_context(identity=authority().issue("localhost", "127.0.0.1", "*.api.test")), []
    context.sni_callback = lambda _, server_name, __: asked.append(server_name)
    proxy = proxy_to(f"https://{host}:{serve(tls=context).port}", upstream={"tls": {"ca": authority().cert, **tls}})
    assert proxy.get().status == 200
    assert asked == [name]


@each_version
@pytest.mark.parametrize("protocol", [HTTP1, HTTP2])
def test_a_client_certificate_is_presented(serve, serve_http2, proxy_to, version, protocol):
    context = server_context(protocol, version=version, client_ca=authority("Clients"))
    service = (serve_http2 if protocol == HTTP2 else serve)(tls=context)
    files = authority("Clients").issue("proxy").files
    assert proxy_to(service, upstream={"tls": {"ca": authority().cert, **files}}).get().status == 200
    assert service.request().connection.socket.getpeercert()["subject"] == ((("commonName", "proxy"),),)
    assert_reply(proxy_to(service, upstream=trusting()).get(), 502, "tls_failed")
    assert len(service.requests) == 1


@each_version
def test_later_connections_resume_the_session_even_after_an_abrupt_end(serve, proxy_to, version):
    def tell_resumption(request):
        request.respond(200, str(request.connection.socket.session_reused), {"Connection": "close"})
        request.close()

    proxy = proxy_to(serve(tell_resumption, tls=server_context(version=version)), upstream=trusting())
    assert [proxy.get().body for _ in range(4)] == [b"False", b"True", b"True", b"True"]


@pytest.mark.parametrize("upstream, budget, reason", [
    ({}, "300ms", "deadline_exceeded"), ({"connect_timeout": "300ms"}, "10s", "connect_timeout"),
])
def test_a_silent_handshake_spends_from_the_budget(cleanup, proxy_to, upstream, budget, reason):
    silent = cleanup.enter_context(Port())
    silent.socket.listen()
    response = proxy_to(f"https://{silent.address}", upstream={**trusting(), **upstream}, budget=budget).post()
    assert_reply(response, 504, reason, delivery="not-sent", phase="connect")
    assert_on_time(response.elapsed, 0.3)


def test_a_server_that_speaks_no_tls_is_a_tls_failure(cleanup, proxy_to):
    plain = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    client = proxy_to(f"https://127.0.0.1:{plain.getsockname()[1]}", upstream=trusting()).connect().start()
    cleanup.enter_context(plain.accept()[0]).sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    assert_reply(client.read_response(), 502, "tls_failed", delivery="not-sent")


@pytest.mark.parametrize("response, close, is_whole", [
    ("Content-Length: 4\r\n\r\nbody", close_abruptly, True),
    ("Transfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n", close_abruptly, True),
    ("\r\nbody", close_with_notice, True),
    ("\r\nbody", close_abruptly, False),
], ids=["length", "chunked", "close_notify", "bare close"])
def test_only_a_body_that_ends_at_the_close_needs_close_notify(serve, proxy_to, response, close, is_whole):
    service = serve(raw(f"HTTP/1.1 200 OK\r\n{response}", then=close), reply(), tls=server_context())
    proxy = proxy_to(service, upstream=trusting())
    response = proxy.get()
    assert (response.body, response.ending == "complete") == (b"body", is_whole)
    service.request().connection.wait_closed()
    assert proxy.post().status == 200
    assert [line["reason"] for line in proxy.log(2)] == ["ok" if is_whole else "upstream_closed", "ok"]
