"""Fixtures for TLS and HTTP/2. A test module takes them with `pytest_plugins = "support.peers"`."""
import pytest

from .frames import FrameUpstream, connect_frames
from .http2 import Http2Client, Http2Upstream


@pytest.fixture
def serve_http2(cleanup):
    """serve_http2(*handlers, settings=, tls=) starts an Http2Upstream."""
    return lambda *handlers, **options: cleanup.enter_context(Http2Upstream(*handlers, **options))


@pytest.fixture
def http2_to(cleanup):
    """http2_to(proxy, tls=, ...) connects an Http2Client."""
    return lambda proxy, **options: cleanup.enter_context(Http2Client(proxy.address, **options))


@pytest.fixture
def frames_to(cleanup):
    """frames_to(proxy, settings, tls=, ...) connects a client that sends single frames."""
    return lambda proxy, *values, **options: cleanup.enter_context(connect_frames(proxy.address, *values, **options))


@pytest.fixture
def frame_upstream(cleanup):
    return cleanup.enter_context(FrameUpstream())
