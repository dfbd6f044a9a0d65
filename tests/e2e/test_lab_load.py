"""curfew-lab load."""
import json
import signal
import subprocess

import pytest

from support import PATIENCE, hang, raw, reply
from support.certificates import Identity
from support.lab import LAB, LabUpstream, lab_json, run_lab

TWENTY = ["--steady", "--rate", 100, "--duration", "200ms"]


@pytest.fixture
def service(cleanup):
    return lambda *options: cleanup.enter_context(LabUpstream(*options))


@pytest.mark.parametrize("protocol", [[], ["--http2"]])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_every_request_is_sent_and_counted(service, scheme, protocol):
    identity = Identity("127.0.0.1")
    upstream = service(*(["--cert", identity.cert, "--key", identity.key] if scheme == "https" else []))
    report = lab_json("load", f"{scheme}://{upstream.address}", *TWENTY, "--body-size", "100KiB", "--ca", identity.cert,
                      *protocol)
    assert (report["outcomes"], report["goodput"], report["good_percent"]) == ({"ok": 20}, 100, 100)
    assert upstream.stop()["answered"] == 20


def test_slow_answers_do_not_slow_the_arrivals(service):
    """One slot needs a second for all twenty, so the last, due at 190 ms, waits for 810 ms or more."""
    report = lab_json("load", service("--slots", 1, "--delay", "50ms").url, *TWENTY, "--deadline", "30s")
    assert report["outcomes"] == {"ok": 20} and report["max_ms"] >= 810
    assert 0 <= report["lag_p50_ms"] <= report["lag_max_ms"]


def test_random_arrivals_have_the_rate_and_repeat_with_a_seed(service):
    url = service().url
    counts = [lab_json("load", url, "--http2", "--rate", 4000, "--duration", "250ms", "--seed", seed)["requests"]
              for seed in (1, 1, 2)]
    assert counts[0] == counts[1] != counts[2]
    assert counts == pytest.approx([1000] * 3, rel=0.12)


def test_phases_change_the_rate(service):
    report = lab_json("load", service().url, "--steady", "--rate", 0, "--burst", 7, "--after", "125ms", "--rate", 80,
                      "--duration", "250ms")
    assert report["requests"] == 7 + 10


def test_the_request_carries_its_headers_and_a_deadline_from_the_mix(serve):
    upstream = serve(reply())
    lab_json("load", f"{upstream.url}/a?b", *TWENTY, "--deadline", "50%:20s,50%:60s", "--seed", 1, "--method", "PUT",
             "--header", "X-Colour: blue", "--header", "Host: shop.test", "--header", "TE: trailers")
    requests = [upstream.request(index) for index in range(20)]
    assert {(each.method, each.target, each.headers["X-Colour"], each.headers["Host"]) for each in requests} == {
        ("PUT", "/a?b", "blue", "shop.test")}
    assert requests[0].headers["TE"] == "trailers"
    assert {-(-each.told // 20_000) for each in requests} == {1, 3}


def test_a_hidden_deadline_is_not_sent(serve):
    upstream = serve(reply())
    lab_json("load", upstream.url, *TWENTY, "--hide-deadline")
    assert "Request-Timeout-Ms" not in upstream.request().headers


@pytest.mark.parametrize("handler, options, outcome", [
    (reply(503, headers={"Curfew-Reason": "overloaded"}), [], "503 overloaded"),
    (reply(200, headers={"Curfew-Reason": "deadline_exceeded"}), [], "200 deadline_exceeded"),
    (reply(500), [], "500"),
    (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx", then=lambda request: request.close()), [], "response cut"),
    (hang, ["--deadline", "1s"], "no answer in time"),
    (hang, ["--leave", "100%:1s", "--deadline", "1h"], "left")])
def test_outcomes_are_named(serve, handler, options, outcome):
    report = lab_json("load", serve(handler).url, *TWENTY, *options)
    assert (report["outcomes"], report["goodput"]) == ({outcome: 20}, 0)
    assert "p99_ms" not in report


def test_a_server_that_is_not_there_is_a_failure(free_port):
    result = run_lab("load", f"http://{free_port().address}/", *TWENTY)
    assert result.returncode == 1 and "cannot connect: Connection refused: 20" in result.stdout


def test_an_interrupt_reports_on_the_run_so_far(service):
    command = [LAB, "load", service().url, "--rate", "20", "--duration", "60s", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as load:
        assert "started" in load.stderr.readline()
        load.send_signal(signal.SIGINT)
        report = json.loads(load.communicate(timeout=PATIENCE)[0])
    assert load.returncode == 0 and 0 < report["requests"] < 600
    assert len(report["timeline"]) < 30


@pytest.mark.parametrize("arguments, status, cause", [
    ("", 2, "give a URL"), ("localhost:80", 1, "is not a URL"), ("http://127.0.0.1:99999", 1, "is not a port"),
    ("URL URL", 2, "one URL"), ("URL --rate fast", 2, "--rate takes"), ("URL --header colour", 2, "Name: value"),
    ("URL --rate 100000000", 2, "10 million"), ("URL --after 20s", 2, "--duration must be longer")])
def test_bad_input_names_its_cause(free_port, arguments, status, cause):
    result = run_lab("load", *arguments.replace("URL", f"http://{free_port().address}").split())
    assert result.returncode == status and cause in result.stderr
