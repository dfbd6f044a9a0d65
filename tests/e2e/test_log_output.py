"""Where the access log goes, and what happens when it cannot."""
import json
import os
import signal

import pytest

from support import assert_on_time, assert_reply, config_for, hang, wait_until
from support.admin import Admin, reload

LONG_PATH = "/" + "x" * 60000


@pytest.fixture
def unread_pipe():
    reader, writer = os.pipe()
    yield writer
    os.close(reader), os.close(writer)


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def test_a_pipe_that_nobody_reads_costs_only_lines(serve, curfew, free_port, unread_pipe):
    admin = Admin(free_port().address)
    proxy = curfew(config_for(serve(hang), match={"path": "/slow"}, budget="200ms", top={"admin": admin.address}),
                   stdout=unread_pipe)
    client = proxy.connect()
    assert {client.get(LONG_PATH).status for _ in range(200)} == {404}
    wait_until(lambda: admin.value("log_lines_dropped_total"), "dropped lines")
    response = proxy.get("/slow")
    assert_reply(response, 504, "deadline_exceeded")
    assert_on_time(response.elapsed, 0.2)
    proxy.stop()
    # One line fitted in the pipe.
    assert "200 lines of the access log were dropped" in proxy.stderr()


def test_a_reload_rescues_the_log_from_a_full_pipe(serve, curfew, unread_pipe, tmp_path):
    proxy, path = curfew(config_for(serve()), stdout=unread_pipe), tmp_path / "rescued.log"
    for _ in range(4):
        proxy.get(LONG_PATH)
    assert reload(proxy, {**proxy.config, "access_log": str(path)})
    proxy.get("/after")
    wait_until(lambda: "/after" in [line["path"] for line in read_lines(path)], "a line in the new file")


def test_a_full_disk_and_a_closed_pipe_cost_only_lines(serve, curfew, free_port):
    reader, writer = os.pipe()
    os.close(reader)
    for destination in ("/dev/full", "stdout"):
        admin = Admin(free_port().address)
        proxy = curfew(config_for(serve(), top={"admin": admin.address, "access_log": destination}), stdout=writer)
        assert [proxy.get().status for _ in range(3)] == [200] * 3
        admin.wait_value(3, "log_lines_dropped_total")
    os.close(writer)


def test_rotation_loses_no_line(serve, proxy_to, tmp_path):
    path = tmp_path / "access.log"
    proxy = proxy_to(serve(), top={"access_log": str(path)})
    client = proxy.connect()
    for turn in range(3):
        for index in range(20):
            client.get(f"/{turn}/{index}")
        path.rename(tmp_path / f"access.log.{turn}")
        proxy.signal(signal.SIGUSR1)
        proxy.wait_stderr("reopened the access log", turn + 1)
    client.get("/last")
    proxy.stop()
    assert read_lines(path)[-1]["path"] == "/last"
    assert len({line["path"] for each in tmp_path.glob("access.log*") for line in read_lines(each)}) == 61


def test_a_log_that_cannot_be_reopened_stays_open(serve, proxy_to, tmp_path):
    (tmp_path / "logs").mkdir()
    proxy = proxy_to(serve(), top={"access_log": str(tmp_path / "logs" / "access.log")})
    (tmp_path / "logs").rename(tmp_path / "moved")
    proxy.signal(signal.SIGUSR1)
    proxy.wait_stderr("cannot open the access log")
    proxy.get()
    wait_until(lambda: read_lines(tmp_path / "moved" / "access.log"), "a line in the old file")


def test_a_clients_text_stays_text(serve, proxy_to):
    collector, text = serve(), '/"},{"route":"forged\\u0022%0a<script>'
    proxy = proxy_to(serve(), top={"tracing": {"otlp": collector.url}})
    response = proxy.get(text, {"Request-Timeout-Ms": text + "\xff", "X-Request-Id": text})
    assert response.status == 400 and b"forged" not in response.body and "forged" not in repr(response.headers)
    proxy.stop()
    (line,) = proxy.log()
    assert (line["route"], line["path"]) == ("main", text)
    assert json.dumps(line["path"]) in json.dumps(json.loads(collector.request().body))
