"""The same promises as a real client sees them."""
import itertools
import json
import random
import subprocess

import pytest

from support import PATIENCE, echo, hang, stream

PARTIAL_FILE, HTTP_ERROR, TIMED_OUT, RECEIVE_ERROR = 18, 22, 28, 56


def curl(*arguments, **options):
    return subprocess.run(["curl", "--disable", "--silent", "--noproxy", "*", *arguments], capture_output=True,
                          timeout=PATIENCE, **options)


def test_requests_share_a_connection(serve, proxy_to):
    proxy = proxy_to(serve())
    result = curl("--write-out", " %{http_code} %{num_connects}\n", f"{proxy.url}/[1-3]")
    assert result.stdout == b"ok 200 1\nok 200 0\nok 200 0\n"


@pytest.mark.parametrize("options", [["--data-binary", "@-"], ["--upload-file", "-"], ["-0", "--data-binary", "@-"]],
                         ids=["length", "chunked", "HTTP/1.0"])
def test_a_large_upload_comes_back_intact(serve, proxy_to, options):
    def invite_and_echo(request):
        if "Expect" in request.headers:
            request.send("HTTP/1.1 100 Continue\r\n\r\n")
        echo(request)

    data = random.Random(2).randbytes(3 << 20)
    result = curl("--expect100-timeout", "60", *options, proxy_to(serve(invite_and_echo)).url + "/file", input=data)
    assert (result.returncode, result.stdout == data) == (0, True)


def test_the_504_beats_the_callers_own_timer(serve, proxy_to):
    proxy = proxy_to(serve(hang), reply_margin="2700ms")
    result = curl("--fail-with-body", "--max-time", "3", "--header", "Request-Timeout-Ms: 3000", proxy.url)
    assert (result.returncode, json.loads(result.stdout)["reason"]) == (HTTP_ERROR, "deadline_exceeded")


def test_giving_up_cancels_the_upstream(serve, proxy_to):
    service = serve(hang)
    proxy = proxy_to(service, budget="60s")
    assert curl("--max-time", "0.5", proxy.url).returncode == TIMED_OUT
    service.request().connection.wait_closed()
    assert proxy.log_line()["reason"] == "client_left"


@pytest.mark.parametrize("version", ["--http1.1", "--http1.0"])
def test_a_cut_download_is_an_error(serve, proxy_to, version):
    proxy = proxy_to(serve(stream(itertools.repeat("x"), every=0.05)), budget="500ms")
    assert curl(version, proxy.url).returncode in (PARTIAL_FILE, RECEIVE_ERROR)
