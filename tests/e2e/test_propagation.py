"""The programs in docs/propagation.md, exactly as printed, between the proxy and a further service."""
import os
import re
import socket
import subprocess
import sys

import pytest

from support import PATIENCE, ROOT, assert_on_time, assert_told, hang, reply, wait_until

SUFFIXES = {"python": "py", "js": "mjs", "go": "go"}


def prepare(language, folder):
    """Returns the command that runs that language's program."""
    [program] = re.findall(f"^```{language}\n(.*?)^```", (ROOT / "docs/propagation.md").read_text(), re.M | re.S)
    source = folder / f"service.{SUFFIXES[language]}"
    source.write_text(program)
    if language != "go":
        return [sys.executable if language == "python" else "node", source]
    subprocess.run(["go", "build", "-o", "service", source], cwd=folder, check=True, timeout=6 * PATIENCE)
    return [folder / "service"]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((port.host, port.port)) == 0


@pytest.mark.parametrize("language", SUFFIXES)
def test_it_passes_the_deadline_on_and_stops_by_itself(serve, proxy_to, free_port, cleanup, tmp_path, language):
    further, port = serve(reply(201, b"from afar"), hang), free_port()
    environment = {"PATH": os.environ["PATH"], "PORT": str(port.port), "NEXT": further.url}
    cleanup.callback(cleanup.enter_context(subprocess.Popen(prepare(language, tmp_path), env=environment)).kill)
    wait_until(lambda: is_listening(port), "the program to listen")
    # With so wide a margin the proxy's own timer is not what ends the work.
    proxy = proxy_to(port, upstream={"margin": "5s"})

    response = proxy.get()
    assert (response.status, response.body) == (201, b"from afar")
    assert_told(further.request(0).told, proxy.log_line()["told_ms"])

    response = proxy.get("/", {"Request-Timeout-Ms": 5505})
    assert response.status == 504
    assert_on_time(response.elapsed, proxy.log_line(reason="upstream_deadline")["told_ms"] / 1000 - 0.002)
    further.request(1).connection.wait_closed()
