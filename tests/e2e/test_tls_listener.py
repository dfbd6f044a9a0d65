"""TLS towards clients."""
import contextlib
import signal
import ssl
import subprocess
import time
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support import PATIENCE, Client, Ended, assert_on_time, config_for, run_curfew
from support.certificates import HTTP1, HTTP2, authority, client_context, localhost, tls_listener

pytest_plugins = "support.peers"

each_version = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])


@pytest.fixture
def proxy_with_sites(serve, proxy_to):
    return lambda *sites, **top: proxy_to(serve(), top={"listen": [{"tls": list(sites)}], **top})


@pytest.fixture
def open_and_guarded(proxy_with_sites):
    def start(guarded_first=False):
        sites = [authority().issue("open.test").files,
                 {**authority().issue("guarded.test").files, "client_ca": authority("Clients").cert}]
        return proxy_with_sites(*sites[::-1] if guarded_first else sites)
    return start


def member():
    return authority("Clients").issue("member")


def visit(proxy, context, name="localhost", session=None):
    """Returns the status, the session and whether it was resumed. The client closes with no close_notify."""
    with Client(proxy.address) as client:
        client.socket = context.wrap_socket(client.socket, server_hostname=name, session=session)
        status = client.get("/", {"Host": name}).status
        return status, client.socket.session, client.socket.session_reused


def is_turned_away(*arguments):
    with contextlib.suppress(ssl.SSLError, ConnectionError, Ended):
        visit(*arguments)
        return False
    return True


@each_version
def test_a_request_is_served_and_the_upstream_learns_that_it_was_secure(serve, proxy_to, version):
    service = serve()
    client = proxy_to(service, top=tls_listener()).connect(tls=client_context(version=version))
    assert client.get().body == b"ok"
    assert client.socket.version() == version.name.replace("_", ".")
    assert service.request().headers["X-Forwarded-Proto"] == "https"


@each_version
def test_an_rsa_certificate_is_served_with_its_chain(proxy_with_sites, version):
    intermediate = authority().issue("Intermediate", is_authority=True)
    proxy = proxy_with_sites(intermediate.issue("localhost", key=rsa.generate_private_key(65537, 2048)).files)
    assert visit(proxy, client_context(version=version))[0] == 200


@pytest.mark.parametrize("options, complaint", [
    (["-tls1_1", "-cipher", "ALL:@SECLEVEL=0"], "unsupported protocol"),
    (["-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA"], "no shared cipher"),
])
def test_old_protocols_and_ciphers_are_refused(proxy_with_sites, options, complaint):
    proxy = proxy_with_sites(localhost().files)
    result = subprocess.run(["openssl", "s_client", "-connect", proxy.address, *options], input=b"",
                            capture_output=True, timeout=PATIENCE)
    assert result.returncode != 0
    proxy.wait_stderr(f"TLS failed: {complaint}")


def test_renegotiation_is_refused(proxy_with_sites):
    proxy = proxy_with_sites(localhost().files)
    with subprocess.Popen(["openssl", "s_client", "-connect", proxy.address, "-tls1_2"], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, bufsize=0) as client:
        client.stdin.write(b"R\n")
        assert client.wait(PATIENCE) != 0
        assert b"RENEGOTIATING" in client.stderr.read()
    assert visit(proxy, client_context())[0] == 200


def test_alpn_prefers_http2_and_falls_back_to_http1(proxy_with_sites):
    proxy = proxy_with_sites(localhost().files)
    for offered, chosen in [([HTTP1, HTTP2], HTTP2), ([HTTP1], HTTP1), (["spdy/3"], None), ([], None)]:
        client = proxy.connect(tls=client_context(*offered))
        assert client.socket.selected_alpn_protocol() == chosen
        assert chosen == HTTP2 or client.get().status == 200


def test_the_name_chooses_the_certificate(proxy_with_sites):
    first, wildcard, exact = (authority().issue(name) for name in ("first.test", "*.shop.test", "pay.shop.test"))
    proxy = proxy_with_sites(first.files, wildcard.files, exact.files)
    context = client_context()
    context.check_hostname = False
    for name, site in [("first.test", first), ("www.shop.test", wildcard), ("pay.shop.test", exact),
                       ("PAY.Shop.Test", exact), ("a.b.shop.test", wildcard), ("other.test", first), (None, first)]:
        assert proxy.connect(tls=context, server_name=name).socket.getpeercert(True) == site.der, name


@each_version
def test_a_session_resumes_on_any_worker(proxy_with_sites, version):
    proxy = proxy_with_sites(authority().issue("other.test").files, localhost().files, workers=4)
    context = client_context(version=version)
    _, session, resumed = visit(proxy, context)
    assert not resumed
    for _ in range(16):
        held_open_so_that_the_next_goes_elsewhere = proxy.connect(tls=context)
        status, session, resumed = visit(proxy, context, session=session)
        assert (status, resumed, held_open_so_that_the_next_goes_elsewhere.get().status) == (200, True, 200)


@each_version
def test_client_ca_admits_only_its_own_certificates(proxy_with_sites, version):
    proxy = proxy_with_sites({**localhost().files, "client_ca": authority("Clients").cert})
    for identity in (None, authority().issue("stranger"), authority("Clients").issue("former", expired=True)):
        assert is_turned_away(proxy, client_context(identity=identity, version=version))
    context = client_context(identity=member(), version=version)
    _, session, _ = visit(proxy, context)
    assert visit(proxy, context, session=session)[::2] == (200, True)
    proxy.wait_stderr("TLS failed: peer did not return a certificate")
    proxy.stop()
    assert len(proxy.log()) == 2


@each_version
@pytest.mark.parametrize("guarded_first", [False, True])
def test_a_session_from_an_open_site_does_not_open_a_guarded_one(open_and_guarded, version, guarded_first):
    proxy, context = open_and_guarded(guarded_first), client_context(version=version)
    context.check_hostname = False
    _, session, _ = visit(proxy, context, "open.test")
    assert visit(proxy, context, "open.test", session)[::2] == (200, True)
    assert is_turned_away(proxy, context, "guarded.test", session)
    assert visit(proxy, client_context(identity=member(), version=version), "guarded.test")[0] == 200


@pytest.mark.parametrize("protocol", [HTTP1, HTTP2])
def test_a_connection_to_an_open_site_cannot_ask_for_a_guarded_host(open_and_guarded, http2_to, protocol):
    proxy = open_and_guarded()

    def status(name, host):
        options = {"tls": client_context(protocol, identity=member()), "server_name": name}
        if protocol == HTTP2:
            return http2_to(proxy, **options).request(host=host).status
        return proxy.connect(**options).get("/", {"Host": host}).status

    for host in ("guarded.test", "Guarded.Test.:8443"):
        assert status("open.test", host) == 421
        assert status("guarded.test", host) == 200
    assert status("guarded.test", "open.test") == status("open.test", "elsewhere.test") == 200


def test_a_handshake_that_stalls_ends_at_head_timeout(proxy_with_sites):
    client = proxy_with_sites(localhost().files, limits={"head_timeout": "300ms"}).connect()
    client.send(b"\x16\x03\x01\x02\x00\x01")
    client.wait_closed()
    assert_on_time(time.monotonic() - client.started_at, 0.3)


def test_plain_http_on_a_tls_port_is_named_as_such(proxy_with_sites):
    proxy = proxy_with_sites(localhost().files)
    assert b"HTTP" not in proxy.connect().start().read_to_end()
    proxy.wait_stderr("TLS failed: http request")


def test_a_damaged_record_ends_only_its_own_connection(proxy_with_sites):
    proxy = proxy_with_sites(localhost().files)
    bystander, client = (proxy.connect(tls=client_context()) for _ in range(2))
    assert client.get().status == 200
    super(ssl.SSLSocket, client.socket).sendall(b"\x17\x03\x03\x00\x20" + bytes(32))
    client.wait_closed()
    assert bystander.get().status == 200


def test_every_unusable_file_is_named(tmp_path):
    site, other = localhost(), authority().issue("other.test")
    (tmp_path / "text.pem").write_text("not a certificate\n")
    (tmp_path / "locked.key").write_bytes(site.key_bytes(serialization.BestAvailableEncryption(b"secret")))
    faults = [
        ({"cert": "missing.pem"}, "missing.pem: No such file or directory"),
        ({"key": "missing.key"}, "missing.key: No such file or directory"),
        ({"cert": "text.pem"}, "text.pem: it holds none in unencrypted PEM form"),
        ({"key": "locked.key"}, "locked.key: it holds none in unencrypted PEM form"),
        ({"key": other.key}, f"the private key {other.key} does not match the certificate {site.cert}"),
        ({"client_ca": "clients.pem"}, "clients.pem: No such file or directory"),
    ]
    listener = {"address": "127.0.0.1:8443", "tls": [{**site.files, **change} for change, _ in faults]}
    config = config_for("https://127.0.0.1:9443", upstream={"tls": {"ca": "roots.pem"}}, top={"listen": [listener]})
    (tmp_path / "curfew.yaml").write_text(yaml.safe_dump(config))
    result = run_curfew("check", tmp_path / "curfew.yaml")
    assert result.returncode == 1
    for message in [message for _, message in faults] + ["roots.pem: No such file or directory"]:
        assert message in result.stdout + result.stderr


def test_one_file_from_windows_may_hold_both_key_and_certificate(proxy_with_sites, tmp_path):
    both = tmp_path / "both.pem"
    text = Path(localhost().key).read_text() + Path(localhost().cert).read_text()
    both.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert visit(proxy_with_sites({"cert": str(both), "key": str(both)}), client_context())[0] == 200


@pytest.mark.parametrize("host", ["a.guarded.test", "a.b.guarded.test", "a_b.guarded.test"])
def test_a_guarded_wildcard_covers_every_host_that_its_route_does(proxy_with_sites, host):
    guarded = {**authority().issue("*.guarded.test").files, "client_ca": authority("Clients").cert}
    client = proxy_with_sites(localhost().files, guarded).connect(tls=client_context())
    assert client.get("/", {"Host": host}).status == 421


def test_a_reload_that_adds_client_ca_ends_open_connections(proxy_with_sites):
    proxy = proxy_with_sites(localhost().files)
    client = proxy.connect(tls=client_context())
    assert client.get().status == 200
    proxy.config["listen"][0]["tls"] = {**localhost().files, "client_ca": authority("Clients").cert}
    proxy.write_config(proxy.config)
    proxy.signal(signal.SIGHUP)
    client.wait_closed()
    assert is_turned_away(proxy, client_context())
