"""curfew suggest. The files in logs/ were written by nginx 1.22 and HAProxy 2.6."""
import datetime
import gzip
import json
import math
import os
import pty
import random
import subprocess

import pytest
import yaml

from support import BUILD, PATIENCE, ROOT, config_for, hang, reply, run_curfew

LOGS = ROOT / "tests" / "e2e" / "logs"
START = datetime.datetime(2026, 2, 28, 23, 59, 30)


def line(elapsed, at=0, **members):
    time = (START + datetime.timedelta(seconds=at)).isoformat(timespec="milliseconds") + "Z"
    return json.dumps({"time": time, "method": "GET", "path": "/", "route": "main", "status": 200, "reason": "ok",
                       "budget_ms": 2000, "budget_source": "route", "elapsed_ms": elapsed, **members}) + "\n"


def expired(elapsed):
    return line(elapsed, status=504, reason="deadline_exceeded", phase="response")


def nginx_line(path, seconds=0.1):
    return f'::1 - - [02/Jan/2027:14:00:03 +0000] "GET {path} HTTP/1.1" 200 2 "-" "-" {seconds:.3f}\n'


def suggest(log, *options):
    result = run_curfew("suggest", "--json", *options, "-", input=log)
    assert result.returncode == 0, result.stderr
    return {route["name"]: route for route in json.loads(result.stdout)["routes"]}


def pasted(output):
    return yaml.safe_load(output[output.index("\nroutes:\n"):])["routes"]


@pytest.fixture
def config_path(tmp_path):
    def save(config):
        path = tmp_path / "curfew.yaml"
        path.write_text(yaml.safe_dump({"listen": "127.0.0.1:8080", **config}))
        return path
    return save


def test_percentiles_are_within_a_sixty_fourth():
    draw = random.Random(1)
    samples = [round(draw.lognormvariate(4, 1.2), 3) for _ in range(20000)]
    route = suggest("".join(map(line, samples)))["main"]
    for name, per_thousand in ("p50_ms", 500), ("p99_ms", 990), ("p999_ms", 999):
        exact = sorted(samples)[math.ceil(len(samples) * per_thousand / 1000) - 1]
        assert exact <= route[name] <= exact * 65 / 64
    assert 2.5 <= route["suggested_budget_ms"] / route["p99_ms"] <= 2.75
    assert (route["count"], route["notes"]) == (20000, [])


def test_requests_in_flight_are_rate_times_time():
    route = suggest("".join(line(200, at=index / 10) for index in range(1001)))["main"]
    names = "per_second", "in_flight", "in_flight_if_hung", "in_flight_if_hung_as_suggested"
    assert [route[name] for name in names] == pytest.approx([10, 2, 20, 5], rel=0.002)


def test_time_zones_do_not_stretch_the_span():
    log = nginx_line("/") + nginx_line("/").replace("14:00:03 +0000", "15:00:13 +0100")
    assert suggest(log)["/"]["per_second"] == 0.2


def test_times_that_a_log_shipper_has_rewritten():
    log = line(1, time="2026-03-01 09:30:00") + line(1, time="2026-03-01T09:30:10.000")
    assert suggest(log)["main"]["per_second"] == 0.2
    assert "no time in the form of RFC 3339: 1;" in run_curfew("suggest", "-", input=line(1, time="Sunday")).stderr


@pytest.mark.parametrize("cut, p99, is_hidden", [
    (expired(2000) * 5, 100, False),
    (expired(2000) * 50, 2000, True),
    (line(1990, status=504, reason="upstream_deadline") * 50, 1990, True),
    (line(900, status=499, reason="client_left") * 50, 900, True),
    (expired(20) * 50, 100, False),
    (line(3, status=503, reason="overloaded") * 5000, 100, False),
    (line(90000, status=101) * 50, 100, False),
], ids=["few expired", "many expired", "obedient", "abandoned", "hasty callers", "shed", "tunnels"])
def test_a_request_that_was_cut_is_only_a_lower_bound(cut, p99, is_hidden):
    route = suggest(line(100) * 1000 + cut)["main"]
    assert (route["p50_ms"], route["p99_ms"], route["p99_hidden"]) == (100, p99, is_hidden)
    assert any("lower bound" in note for note in route["notes"]) == is_hidden


@pytest.mark.parametrize("log, budget, note", [
    (line(100) * 99, 250, "too few samples"),
    (line(30000) * 100, 75000, "background job"),
    (line(1, status=502, reason="connect_refused"), None, "nothing was measured"),
    (line(0.2) * 100, 50, None),
])
def test_notes(log, budget, note):
    route = suggest(log)["main"]
    assert route["suggested_budget_ms"] == budget
    assert [note in each for each in route["notes"]] == [True] * bool(note)


@pytest.mark.parametrize("settings, budget", [
    ({"budget": "1s"}, 2500), ({"budget": "1s", "caller_timeout": "2s"}, 1800),
    ({"budget": "1s", "finish_within": "2s"}, 2000), ({"budget": "1s", "max_budget": "1.5s"}, 1500),
    ({"budget": "9s", "min_budget": "3s"}, 4100), ({"budget": "none", "first_byte": "1s", "idle": "1s"}, None),
])
def test_a_suggestion_keeps_within_its_route(config_path, settings, budget):
    path = config_path(config_for("http://127.0.0.1:9000", **settings))
    assert suggest(nginx_line("/a", 1) * 100, "--config", path)["main"]["suggested_budget_ms"] == budget
    if budget:
        path = config_path(config_for("http://127.0.0.1:9000", **{**settings, "budget": f"{budget}ms"}))
        assert run_curfew("check", "--strict", path).returncode == 0


def test_a_configuration_groups_another_proxys_log():
    log = nginx_line("/users/7/export?a=b") + nginx_line("/users/ann/export") + nginx_line("/users") + nginx_line("*")
    routes = suggest(log, "--config", ROOT / "conf" / "rest-api.yaml")
    assert {name: route["count"] for name, route in routes.items()} == {"export": 2, "reads": 1, "(no route)": 1}


def test_a_log_of_the_running_proxy(serve, proxy_to):
    proxy = proxy_to(serve(reply(), hang), budget="300ms", name='a "b" é', match={"prefix": "/a"})
    assert [proxy.get(path).status for path in ("/a", "/a", "/b")] == [200, 504, 404]
    proxy.log(3)
    routes = suggest(proxy.log_path.read_text())
    route = routes.pop('a "b" é')
    assert (route["count"], route["expired"], route["budget_ms"], route["p99_hidden"]) == (2, 1, 300, True)
    assert route["p99_ms"] >= 300 and list(routes) == ["(no route)"]


@pytest.mark.parametrize("name, expiries, longest", [
    ("nginx-timed", 1, 300), ("nginx-named", 1, 300), ("nginx-json", 1, 300), ("haproxy", 2, 303)])
@pytest.mark.parametrize("prefix", ["", "Jan  2 14:00:03 web1 proxy[31]: ", "[pod/web-1/proxy] "])
def test_logs_of_other_proxies(name, expiries, longest, prefix):
    routes = suggest("".join(prefix + each for each in (LOGS / f"{name}.txt").open()))
    assert (routes["/users/*"]["count"], routes["/users/*"]["p99_ms"], routes["(no route)"]["count"]) == (1, 21, 1)
    assert [routes["/hang"][key] for key in ("count", "expired", "p99_ms")] == [2, expiries, longest]


def test_a_client_cannot_choose_its_duration():
    log = nginx_line("/").replace('"-" "-"', '"9.000" "a rt=8.000 7.000"')
    assert suggest(log)["/"]["p99_ms"] == 100


def test_paths_form_a_bounded_number_of_groups():
    words = ["".join(random.Random(index).choices("abcdefgh", k=9)) for index in range(6000)]
    log = "".join(nginx_line(f"/wiki/{word}") + nginx_line(f"/{word}/x") for word in words)
    log += "".join(nginx_line(f"/v2/orders/{index}") for index in range(200))
    counts = {name: route["count"] for name, route in suggest(log).items()}
    assert counts == {"/": 6000, "/wiki": 6000, "/v2/orders/*": 200}


def test_the_yaml_can_be_pasted(config_path):
    paths = ["/a/{b}/c", "/a/../b", "/a/%20", "/", "/f/3fa85f64-5717-4562-b3fc-2c963f66afa6", "/a/$%7Bx", "/oauth2"]
    routes = pasted(run_curfew("suggest", "-", input="".join(map(nginx_line, paths))).stdout)
    assert sorted(route["match"]["prefix"] for route in routes) == ["/", "/a/*", "/a/*/b", "/a/*/c", "/f/*", "/oauth2"]
    path = config_path({**config_for("http://127.0.0.1:9000"), "defaults": {"upstream": "service"}, "routes": routes})
    assert run_curfew("check", "--strict", path).returncode == 0
    assert pasted(run_curfew("suggest", "-", input=line(100, route='a: "${b}" #c')).stdout) == [
        {"name": 'a: "$${b}" #c', "budget": "250ms"}]


def test_unreadable_lines_are_counted_and_the_first_is_named(tmp_path):
    good, mixed = tmp_path / "good.log", tmp_path / "mixed.log"
    good.write_text("\ufeff" + line(1).replace("\n", "\r\n") + "\n" + line(1).strip())
    mixed.write_text(line(1) + line(1)[:40] + "\n" + "x" * (9 << 20) + "\n" + line(1))
    result = run_curfew("suggest", "--json", good, mixed)
    assert f"2 unreadable lines; the first is {mixed}:2: its JSON" in result.stderr
    assert [json.loads(result.stdout)[key] for key in ("requests", "unreadable")] == [4, 2]


@pytest.mark.parametrize("contents, cause", [
    (b"", "no requests"), ((LOGS / "nginx-combined.txt").read_bytes(), "add $request_time"),
    (gzip.compress(line(1).encode(), mtime=0), "zcat"), (line(1).encode("utf-16"), "UTF-16"), (None, "No such file"),
    (f"[{line(1)}]".encode(), "JSON array"), (line(1).replace("\n", "\r").encode() * 2, "carriage return"),
], ids=["empty", "untimed", "compressed", "UTF-16", "absent", "array", "old line endings"])
def test_a_useless_log_names_the_cause(tmp_path, contents, cause):
    if contents is not None:
        (tmp_path / "log").write_bytes(contents)
    result = run_curfew("suggest", tmp_path / "log")
    assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr


def test_progress_shows_only_on_a_terminal():
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        subprocess.run([BUILD / "curfew", "suggest", LOGS / "haproxy.txt"], stdout=subprocess.DEVNULL, stderr=stderr,
                       check=True, timeout=PATIENCE)
        assert b"5 requests so far" in os.read(terminal.fileno(), 1000)
    assert run_curfew("suggest", LOGS / "haproxy.txt").stderr == ""


@pytest.mark.parametrize("ending", [
    "1612345678.123 0.100", "upstream_response_time 0.050 request_time 0.100", "[0.100]", "0.100s", "rt=0.100, a=1",
])
def test_the_request_time_is_found_however_it_is_dressed(ending):
    assert suggest(nginx_line("/").replace("0.100", ending))["/"]["p99_ms"] == 100
