"""Fixtures that start upstreams and proxies, and stop them again.

    def test_a_silent_upstream_gets_504(serve, proxy_to):
        service = serve(hang)
        proxy = proxy_to(service, budget="200ms")
        assert_reply(proxy.get("/"), 504, "deadline_exceeded")
        assert proxy.log_line()["phase"] == "response"
        service.request().connection.wait_closed()
"""
import contextlib
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import Blackhole, Curfew, Port, Upstream, config_for  # noqa: E402


@pytest.fixture
def cleanup():
    """An ExitStack that is unwound before any proxy is stopped, so that nothing holds up its drain."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(cleanup):
    """serve(*handlers, host=, port=, path=, tls=) starts an Upstream."""
    return lambda *handlers, **options: cleanup.enter_context(Upstream(*handlers, **options))


@pytest.fixture
def free_port():
    """free_port(host) reserves a Port, which refuses connections until something listens on it."""
    with contextlib.ExitStack() as stack:
        yield lambda host="127.0.0.1": stack.enter_context(Port(host))


@pytest.fixture
def blackhole(cleanup):
    """A server to which connecting never ends."""
    return cleanup.enter_context(Blackhole())


@pytest.fixture
def socket_path():
    """A place for a unix socket: tmp_path can be longer than the address of one may be."""
    with tempfile.TemporaryDirectory(prefix="curfew") as folder:
        yield Path(folder) / "socket"


@pytest.fixture
def curfew(tmp_path, free_port, cleanup):
    """curfew(config, arguments=, env=, ...) starts a Curfew and waits until it is ready. It must exit cleanly."""
    started = []

    def start(config=None, **options):
        folder = tmp_path / f"curfew{len(started)}"
        folder.mkdir()
        started.append(Curfew(folder, free_port, config, **options))
        started[-1].wait_ready()
        return started[-1]

    with contextlib.ExitStack() as stack:
        yield start
        for proxy in started:
            stack.callback(proxy.finish)
        for proxy in started:
            proxy.close_clients()
        cleanup.close()


@pytest.fixture
def proxy_to(curfew):
    """proxy_to(*servers, upstream={...}, top={...}, **route) starts a proxy with one route: see config_for."""
    return lambda *servers, **settings: curfew(config_for(*servers, **settings))
