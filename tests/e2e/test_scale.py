"""Memory and CPU time grow no faster than the job."""
import collections
import itertools
import json
import random
import resource
import time
import zlib

import pytest

from support import LATENESS, assert_reply, config_for, request_bytes, wait_until
from support.resources import CAPPED, LabUpstream, cpu_seconds, descriptors, needs_real_figures, peak_bytes

pytestmark = needs_real_figures

GIBIBYTE = 1 << 30
# Its length is odd, so that a block of curfew's that is lost or repeated changes the checksum.
PATTERN = random.Random(1).randbytes((1 << 20) - 1)
REQUESTS = 1000
Cost = collections.namedtuple("Cost", "starting serving")


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 19000:
        pytest.skip("needs a hard limit of 19,000 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def send_gibibyte(wire):
    checksum = 0
    for start in range(0, GIBIBYTE, len(PATTERN)):
        piece = PATTERN[:GIBIBYTE - start]
        wire.send(piece)
        checksum = zlib.crc32(piece, checksum)
    return checksum


def read_gibibyte_slowly(wire):
    """Each pause is long enough for a proxy without back-pressure to take in many megabytes."""
    checksum = 0
    for _ in range(4):
        time.sleep(0.15)
        for piece in wire.pieces(GIBIBYTE // 4):
            checksum = zlib.crc32(piece, checksum)
    return checksum


def test_a_gibibyte_each_way_through_slow_readers_in_flat_memory(serve, curfew):
    """Two hops with HTTP/2 between them, so that all four codecs carry it."""
    at_service = []

    def exchange_gibibytes(request):
        at_service.append(read_gibibyte_slowly(request.connection))
        request.respond(200, b"", {"Content-Length": GIBIBYTE})
        at_service.append(send_gibibyte(request.connection))
        request.close()

    inner = curfew(config_for(serve(exchange_gibibytes), budget="2m"), wrapper=CAPPED)
    outer = curfew(config_for(f"h2c://{inner.address}", budget="2m"), wrapper=CAPPED)
    before = {proxy: peak_bytes(proxy) for proxy in (inner, outer)}
    client = outer.connect().start("PUT", "/", {"Content-Length": GIBIBYTE})
    at_client = [send_gibibyte(client)]
    assert client.read_head().status == 200
    at_client.append(read_gibibyte_slowly(client))
    wait_until(lambda: at_service == at_client, "the checksums to agree")
    for proxy in inner, outer:
        print(f"grew by {peak_bytes(proxy) - before[proxy] >> 10} KiB")
        assert peak_bytes(proxy) - before[proxy] < 12 << 20
        assert proxy.log_line(reason="ok", bytes_in=GIBIBYTE, bytes_out=GIBIBYTE)


def test_nine_thousand_waiting_requests(many_descriptors, curfew, cleanup):
    service, count = cleanup.enter_context(LabUpstream()), 9000
    proxy = curfew(config_for(service, budget="2m", upstream={"concurrency": "none"}), wrapper=CAPPED)
    memory_before, descriptors_before = peak_bytes(proxy), descriptors(proxy)
    clients = [proxy.connect().start("POST", "/?hangs=100%") for _ in range(count)]
    wait_until(lambda: service.report()["open"] == count, "all to reach the upstream")
    each = (peak_bytes(proxy) - memory_before) // count
    print(f"{each} bytes for each request")
    assert each < 8 << 10
    response = proxy.get()
    assert response.status == 200 and response.elapsed < LATENESS

    for client in clients[::2]:
        client.reset()
    wait_until(lambda: service.report()["cancelled"] == count // 2, "those that left to be cancelled")
    service.kill()
    for client in clients[1::2]:
        assert_reply(client.read_response(), 502, "upstream_closed", "unknown")
        client.reset()
    wait_until(lambda: descriptors(proxy) == descriptors_before, "every connection to be closed")
    assert len(proxy.log(count + 1)) == count + 1


def cost(curfew, socket_path, headers=1, routes=1, servers=1, connections=1):
    """CPU seconds to start, and then to serve a fixed number of requests."""
    aliases = [socket_path.with_name(f"server{index}") for index in range(servers)]
    for alias in aliases:
        if not alias.is_symlink():
            alias.symlink_to(socket_path)
    # JSON is YAML, and far quicker to write.
    proxy = curfew(json.dumps({
        "workers": 1, "listen": "${LISTEN}", "limits": {"head_timeout": "1m"},
        "upstreams": {"service": {"servers": [f"unix:{alias}" for alias in aliases], "concurrency": "none"}},
        "routes": [{"match": {"prefix": f"/{index}"}, "upstream": "service", "budget": "10s"}
                   for index in range(routes)],
    }))
    starting = cpu_seconds(proxy)
    request = request_bytes("GET", f"/{routes - 1}/item", [(f"X-Field-{index}", "value") for index in range(headers)])
    clients = [proxy.connect() for _ in range(connections)]
    for client in itertools.islice(itertools.cycle(clients), REQUESTS):
        client.send(request)
        assert client.read_response().status == 200
    serving = cpu_seconds(proxy) - starting
    proxy.stop()
    return Cost(starting, serving)


# A request reads each of its headers, but should hardly notice how many of the other things there are.
@pytest.mark.parametrize("what, usual, factor", [
    ("headers", 24, 10), ("routes", 500, 4), ("servers", 50, 4), ("connections", 100, 4),
])
def test_the_cost_of_ten_times_as_many(many_descriptors, curfew, cleanup, socket_path, what, usual, factor):
    cleanup.enter_context(LabUpstream(f"unix:{socket_path}"))
    few, many = (cost(curfew, socket_path, **{what: count}) for count in (usual, 10 * usual))
    print(f"{usual} {what}: {few}; {10 * usual}: {many}")
    assert many.starting < 15 * few.starting
    assert many.serving < factor * few.serving
