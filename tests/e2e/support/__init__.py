"""What the end-to-end tests are written with. The fixtures are in conftest.py."""
from .checks import assert_on_time, assert_reply, assert_told
from .client import Client, Response, in_parallel, request_bytes
from .ports import Blackhole, Port
from .process import BUILD, ROOT, Curfew, config_for, run_curfew
from .upstream import Request, Upstream, drop, echo, hang, raw, reply, reset, stream
from .waiting import LATENESS, PATIENCE, wait_until
from .wire import CHUNKED, LAST_CHUNK, Ended, Fields, chunk

__all__ = [
    "BUILD", "CHUNKED", "LAST_CHUNK", "LATENESS", "PATIENCE", "ROOT", "Blackhole", "Client", "Curfew", "Ended",
    "Fields", "Port", "Request", "Response", "Upstream", "assert_on_time", "assert_reply", "assert_told", "chunk",
    "config_for", "drop", "echo", "hang", "in_parallel", "raw", "reply", "request_bytes", "reset", "run_curfew",
    "stream", "wait_until",
]
