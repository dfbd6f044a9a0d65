"""The status page, in a real browser."""
import html
import os
import re
import shutil
import subprocess

import pytest

from support import hang, reply
from support.operating import start_watched

HOSTILE_NAME = "<img src=x onerror=\"document.title='owned'\">"


def render(url, profile):
    """The page's document once its script has run."""
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
             "--disable-component-update", "--disable-sync", f"--user-data-dir={profile}", "--enable-logging=stderr",
             "--virtual-time-budget=1000", "--dump-dom", *["--no-sandbox"] * (os.geteuid() == 0)]
    result = subprocess.run([browser, *flags, url], capture_output=True, text=True, timeout=100, check=True)
    assert "CONSOLE" not in result.stderr, "the page logged an error or broke its own policy"
    return result.stdout


def cells(document, first):
    row = next(row for row in re.findall(r"<tr.*?</tr>", document, re.DOTALL) if first in html.unescape(row))
    return [html.unescape(" ".join(re.sub(r"<.*?>", " ", cell).split())) for cell in re.findall(r"<td.*?</td>", row)]


def test_the_page_shows_routes_and_servers(serve, curfew, free_port, tmp_path):
    dead = free_port()
    others = {"others": {"servers": [dead.url], "health": {"path": "/", "every": "50ms"}}}
    proxy, admin = start_watched(curfew, free_port, serve(reply(), hang), name=HOSTILE_NAME, budget="1s",
                                 upstream={"concurrency": 7}, top={"upstreams": others})
    assert [proxy.get().status, proxy.get().status] == [200, 504]
    admin.wait_value(2, "requests_total")
    admin.wait_value(0, "server_healthy", upstream="others")

    document = render(f"http://{admin.address}/", tmp_path / "profile")
    assert "<title>curfew status</title>" in document and ">serving<" in document and "<img" not in document
    name, _, _, _, p99, budget, in_flight, expiries = cells(document, HOSTILE_NAME)
    assert (name, p99, budget, in_flight) == (f"{HOSTILE_NAME} to service", "1 s", "1 s", "0 of 7")
    assert expiries == "response 1"
    assert len(re.findall(r'<i class="late" style="height: [1-9]', document)) == 1
    assert cells(document, dead.address)[-1] == "down"


def test_the_page_needs_nothing_from_outside(serve, curfew, free_port):
    _, admin = start_watched(curfew, free_port, serve())
    assert admin.get("/").headers["Content-Security-Policy"].startswith("default-src 'none'")
    for path in ("/", "/page.css", "/page.js"):
        response = admin.get(path)
        assert response.status == 200 and not re.search(rb"https?:|[\"'(]//", response.body)
