"""curfew-lab upstream."""
import statistics
import time

import pytest

from support import Client, Ended, in_parallel, wait_until
from support.lab import LabUpstream, run_lab


@pytest.fixture
def service(cleanup):
    return lambda *options: cleanup.enter_context(LabUpstream(*options))


def leave(upstream, target):
    """Starts a request, and closes its connection once the upstream has it."""
    before = upstream.stats()["requests"]
    with Client(upstream.address) as client:
        client.start("GET", target)
        wait_until(lambda: upstream.stats()["requests"] > before, "the request")


@pytest.mark.parametrize("headers, told", [
    ({}, None), ({"Request-Timeout-Ms": "250"}, 250), ({"grpc-timeout": "2S", "Request-Timeout-Ms": "3000"}, 2000)])
def test_the_answer_shows_the_time_that_was_told(service, headers, told):
    assert service().get("/", headers).json()["told_ms"] == told


def test_the_query_overrides_the_options(service):
    upstream = service("--size", "10", "--status", "201")
    assert (upstream.get().status, len(upstream.get().body)) == (201, 10)
    response = upstream.get("/any?other=1&size=1MiB&status=404&delay=50ms&tail=0%25%3A1h")
    assert (response.status, len(response.body), response.ending) == (404, 1 << 20, "complete")
    assert response.elapsed >= 0.05


def test_a_wrong_query_names_its_parameter(service):
    response = service().get("/?delay=5")
    assert response.status == 400 and response.body.startswith(b"delay takes a duration")


def test_an_upload_is_read_whole(service):
    assert service().request("POST", "/", body=b"x" * 300_000).json()["received_bytes"] == 300_000


def test_requests_queue_for_slots(service):
    upstream, start = service("--slots", 2, "--delay", "100ms"), time.monotonic()
    answers = in_parallel(6, lambda _: upstream.get().json())
    assert time.monotonic() - start >= 0.3
    assert [answer["worked_ms"] for answer in answers] == [100] * 6


def test_shared_cores_do_no_more_work_than_time_allows(service):
    upstream, start = service("--cores", 1, "--delay", "100ms"), time.monotonic()
    in_parallel(4, lambda _: upstream.get())
    assert time.monotonic() - start >= 0.4
    assert upstream.stop()["worked_ms"] == 400


def test_a_full_queue_refuses(service):
    upstream = service("--slots", 1, "--queue", 1, "--delay", "1h")
    leave(upstream, "/")
    leave(upstream, "/")
    assert upstream.get().status == 503
    assert upstream.get("/?delay=0ms").status == 200


@pytest.mark.parametrize("shape, spread", [("uniform", 0.58), ("exponential", 1), ("lognormal", 0.53)])
def test_a_distribution_has_its_mean_and_spread(service, shape, spread):
    upstream = service("--delay", f"{shape}:10ms", "--seed", 1)
    work = [answer for batch in in_parallel(20, lambda _: [upstream.get().json()["worked_ms"] for _ in range(20)])
            for answer in batch]
    assert statistics.mean(work) == pytest.approx(10, rel=0.15)
    assert statistics.stdev(work) == pytest.approx(10 * spread, rel=0.2)


def test_work_for_a_client_that_left_is_wasted(service):
    upstream = service()
    upstream.get("/?delay=20ms")
    leave(upstream, "/?delay=2s")
    wait_until(lambda: upstream.stats()["open"] == 0, "the work to end")
    assert upstream.stop() == {"requests": 2, "answered": 1, "errors": 0, "cancelled": 1, "expired": 0, "open": 0,
                               "worked_ms": 2020, "wasted_ms": 2000}


def test_obeying_cancellation_frees_the_slot(service):
    upstream = service("--slots", 1, "--obey-cancellation")
    leave(upstream, "/?delay=1h")
    assert upstream.get("/?delay=1ms").status == 200
    assert upstream.stats()["cancelled"] == 1


def test_deadlines_are_obeyed_only_on_request(service):
    told = {"Request-Timeout-Ms": "30"}
    assert service().get("/?delay=100ms", told).status == 200
    obedient = service("--obey-deadlines")
    response = obedient.get("/?delay=1h", told)
    assert response.status == 504 and response.elapsed >= 0.03
    assert obedient.stats()["expired"] == 1


def test_phases_start_from_the_first_request_and_inherit(service):
    upstream = service("--size", 3, "--after", "200ms", "--errors", "100%", "--error-status", 500)
    time.sleep(0.3)
    assert upstream.get().status == 200
    time.sleep(0.3)
    response = upstream.get()
    assert (response.status, response.body) == (500, b"xxx")


def test_a_ramp_lies_between_its_phases(service):
    upstream = service("--delay", "10ms", "--after", "1ms", "--delay", "110ms", "--ramp", "30s")
    upstream.get()
    time.sleep(0.3)
    assert 11 <= upstream.get().json()["worked_ms"] < 70


def test_a_trickle_comes_in_pieces(service):
    response = service("--size", 1000, "--pieces", 3, "--pause", "50ms").get()
    assert (len(response.body), response.headers["Transfer-Encoding"]) == (1000, "chunked")
    assert response.elapsed >= 0.1


def test_hangs_and_drops_get_no_answer(service):
    upstream = service()
    with pytest.raises(Ended):
        upstream.get("/?drops=100%")
    leave(upstream, "/?hangs=100%")
    wait_until(lambda: upstream.stats()["cancelled"] == 1, "the cancellation")
    assert upstream.stats()["answered"] == 0


def test_an_upgrade_is_accepted_and_echoed(service):
    offer = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}
    with Client(service().address) as client:
        response = client.start("GET", "/", offer).read_head()
        assert response.headers["Sec-WebSocket-Accept"] == "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="  # RFC 6455's example
        client.send(b"hello\r\n")
        assert client.read_line() == "hello"


@pytest.mark.parametrize("options, cause", [
    ("--delay 20", "--delay takes a duration"), ("--delay normal:5ms", "--delay takes"), ("--slots 0", "--slots takes"),
    ("--errors 101%", "percentage"), ("--size", "--size takes"), ("--slot 1", "unknown option --slot"),
    ("--after 2s --after 1s", "longer each time"), ("--cert a.pem", "--key"), ("extra", "unexpected argument extra")])
def test_wrong_usage_names_its_cause(options, cause):
    result = run_lab("upstream", *options.split())
    assert result.returncode == 2 and cause in result.stderr


def test_a_taken_port_is_reported(service):
    result = run_lab("upstream", "--listen", service().address)
    assert result.returncode == 1 and "Address already in use" in result.stderr
