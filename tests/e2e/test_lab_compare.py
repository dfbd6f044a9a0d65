"""curfew-lab compare, on small scenarios. The figures that are judged here follow from counts, not from speed."""
import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import BUILD, PATIENCE, ROOT, wait_until
from support.lab import LAB, lab_json, run_lab

TEN_REQUESTS = "{{url}} --steady --rate 50 --duration 200ms --deadline 20s"
OWN_CONFIGURATION = """
listen: ${LAB_LISTEN:-127.0.0.1:8080}
upstreams: {api: {servers: ["${LAB_UPSTREAM}"]}}
routes: [{match: {prefix: /search}, upstream: api, budget: 10s}]
"""


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@pytest.fixture
def scenario(tmp_path):
    def write(**members):
        path = tmp_path / "mine.json"
        path.write_text(json.dumps({"name": "mine", "title": "Mine", "measure": "goodput", "proxies": ["curfew"],
                                    "upstreams": ["--delay 5ms"], "client": TEN_REQUESTS, **members}))
        return path
    return write


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(link / "cwd").startswith(str(folder)):
                found.append(link.name)
    return found


def rows_of(*arguments, **options):
    return lab_json("compare", *arguments, **options)["scenarios"][0]["rows"]


def test_cases_and_windows_become_rows_with_medians_and_claims(scenario):
    path = scenario(upstreams=["--delay 5ms --status {{status}}"],
                    cases=[{"name": "fine", "status": 200}, {"name": "broken", "status": 500}],
                    windows=[{"name": "early", "to": 0.05}, {"name": "all", "capacity": 100}],
                    claims=[{"figure": "good_percent", "at_least": 99}])
    result = lab_json("compare", path, "--rounds", 2)["scenarios"][0]
    assert [(row["case"], row["window"], len(row["runs"]), row["median"]["requests"]) for row in result["rows"]] == [
        ("fine", "early", 2, 3), ("fine", "all", 2, 10), ("broken", "early", 2, 3), ("broken", "all", 2, 10)]
    assert result["rows"][1]["median"]["capacity_percent"] == 50
    assert [claim["holds"] for claim in result["claims"]] == [True, True, False, False]


@pytest.mark.parametrize("status, wasted", [(200, 0), (500, 100)])
def test_work_is_wasted_unless_a_client_gains_from_it(scenario, status, wasted):
    [row] = rows_of(scenario(upstreams=[f"--delay 5ms --status {status}"], windows=[{"to": 60}]), "--quick")
    assert row["median"]["wasted_percent"] == wasted


def test_deliveries_are_counted_through_hops(scenario):
    path = scenario(upstreams=["--errors 100%"], values={"hops": 3, "attempts": 3},
                    client="{{url}} --rate 0 --burst 1 --duration 1s --deadline 20s")
    assert rows_of(path, "--quick")[0]["median"]["most_deliveries"] == 3


def test_the_report_stands_alone_and_keeps_text_as_text(scenario, tmp_path):
    path = scenario(title="<script>&", sweep=True, cases=[{"name": "<b>"}, {"name": "two"}])
    result = run_lab("compare", path, "--quick", "--output", "out", cwd=tmp_path)
    assert result.returncode == 0 and "two, curfew" in result.stdout
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script>" not in page and "<b>" not in page and "&#60;script&#62;&#38;" in page
    assert "src=" not in page and "href=" not in page
    plots = sorted((tmp_path / "out").glob("*.svg"))
    assert [plot.name for plot in plots] == ["mine-goodput.svg", "mine-latency.svg", "mine-waste.svg"]
    assert all(plot.read_text() in page for plot in plots)
    assert len(ElementTree.parse(plots[0]).findall("{*}circle")) == 2
    assert json.loads((tmp_path / "out" / "results.json").read_text())["scenarios"][0]["title"] == "<script>&"


def test_a_users_own_configuration_is_run(scenario, tmp_path):
    (tmp_path / "own.yaml").write_text(OWN_CONFIGURATION)
    arguments = [scenario(), "--quick", "--config", "own.yaml"]
    assert rows_of(*arguments, "--set", "path=/search", cwd=tmp_path)[0]["median"]["good_percent"] == 100
    result = run_lab("compare", *arguments, cwd=tmp_path)
    assert result.returncode == 1 and "FAILED: no request reached the upstream" in result.stdout
    assert "404 no_route" in result.stdout


def test_a_configuration_that_ignores_the_labs_addresses_is_refused(scenario, tmp_path, free_port):
    (tmp_path / "own.yaml").write_text(OWN_CONFIGURATION.replace("${LAB_UPSTREAM}", f"http://{free_port().address}"))
    result = run_lab("compare", scenario(), "--config", tmp_path / "own.yaml")
    assert result.returncode == 1 and "${LAB_UPSTREAM}" in result.stderr


def test_a_proxy_that_will_not_start_is_quoted(scenario):
    result = run_lab("compare", scenario(values={"budget_ms": "soon"}), "--quick")
    assert result.returncode == 1 and "FAILED: the proxy ended" in result.stdout and "budget" in result.stdout


def test_an_installed_lab_reports_a_missing_peer(scenario, tmp_path):
    data = tmp_path / "share" / "curfew" / "lab"
    for folder in "proxies", "scenarios":
        shutil.copytree(ROOT / "bench" / folder, data / folder)
    index = data / "proxies" / "proxies.json"
    index.write_text(index.read_text().replace('"program": "nginx"', '"program": "no-such-nginx"'))
    (tmp_path / "bin").mkdir()
    rows = rows_of(scenario(proxies=["curfew", "nginx"]), "--quick", "--curfew", BUILD / "curfew",
                   program=shutil.copy(LAB, tmp_path / "bin"))
    assert "median" in rows[0] and "median" not in rows[1]
    assert rows[1]["skipped"] == "no-such-nginx is not installed"


@needs("nginx", "haproxy")
def test_every_peers_configuration_carries_requests(scenario):
    peers = ["nginx", "nginx-usual", "haproxy", "haproxy-usual"]
    limits = {"haproxy_maxconn": 8, "haproxy_queue_ms": 10_000, "nginx_max_conns": 32}
    path = scenario(proxies=peers, values=limits)
    assert [row["median"]["good_percent"] for row in rows_of(path, "--quick")] == [100] * 4


@needs("nginx", "haproxy")
def test_a_cost_is_divided_by_the_best_peers():
    ours, *peers = rows_of("departure", "--quick")
    best = min(peer["median"]["closed_p50_us"] for peer in peers)
    assert ours["ratio"] == pytest.approx(ours["median"]["closed_p50_us"] / best, rel=1e-3)


@pytest.mark.parametrize("client", [
    pytest.param("wrk -t1 -c4 -d2s --timeout 20s {{url}}", marks=needs("wrk")),
    pytest.param("h2load -c2 -D2 {{url}}", marks=needs("h2load"))])
def test_error_responses_spoil_a_cpu_figure(scenario, client):
    path = scenario(measure="cpu", client=client, upstreams=["--delay 1ms --errors {{errors}}"],
                    cases=[{"errors": "0%"}, {"errors": "20%"}])
    result = run_lab("compare", path, "--quick", "--json")
    sound, spoilt = json.loads(result.stdout)["scenarios"][0]["rows"]
    assert result.returncode == 1 and sound["median"]["cpu_us"] > 0
    assert "with the wrong status" in spoilt["failed"] and "median" not in spoilt


@needs("wrk")
def test_proxies_that_take_turns_are_each_judged_by_their_own_work(scenario):
    path = scenario(measure="cpu", client="wrk -t1 -c4 -d{{seconds}}s --timeout 20s {{url}}",
                    proxies=["curfew", "curfew-unlimited"], values={"log": True, "turn_ms": 50},
                    upstreams=["--delay 1ms\n#if unlimited\n--errors 20%\n#end"])
    sound, spoilt = json.loads(run_lab("compare", path, "--quick", "--json").stdout)["scenarios"][0]["rows"]
    assert sound["median"]["cpu_us"] > 0 and "with the wrong status" in spoilt["failed"]


@needs("wrk")
def test_without_turns_a_slow_upstream_bounds_the_rate(scenario):
    path = scenario(measure="cpu", client="wrk -t1 -c20 -d{{seconds}}s --timeout 20s {{url}}",
                    proxies=["curfew", "curfew-unlimited"], upstreams=["--delay 100ms"])
    assert [0 < row["median"]["rate"] < 240 for row in rows_of(path, "--quick")] == [True, True]


def test_two_builds_can_run_a_configuration_that_names_a_port(tmp_path, free_port):
    own = tmp_path / "own.yaml"
    own.write_text(f"{OWN_CONFIGURATION.replace('/search', '/')}admin: {free_port().address}")
    rows = rows_of("departure", "--quick", "--proxy", "curfew", "--config", own, "--baseline", BUILD / "curfew")
    assert [len(row["runs"]) for row in rows] == [1, 1]


def test_tunnels_outlast_being_stopped_between_turns():
    rows = rows_of("websocket", "--quick", "--proxy", "curfew", "--proxy", "curfew-unlimited")
    assert [row["median"]["rate"] > 0 for row in rows] == [True, True]


def test_an_interrupt_stops_and_removes_everything(scenario, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [LAB, "compare", scenario(client="{{url}} --rate 5 --duration 60s")]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}) as compare:
        wait_until(lambda: list(scratch.glob("*/0-upstream0.out")), "the upstream to start")
        running = processes_in(scratch)
        compare.send_signal(signal.SIGINT)
        assert compare.wait(PATIENCE) == 1 and len(running) >= 2
    assert (list(scratch.iterdir()), processes_in(scratch)) == ([], [])


@pytest.mark.parametrize("members, cause", [
    ({"measure": "speed"}, "no measure named speed"), ({"upstream": []}, "upstream"), ({"upstreams": []}, "upstreams"),
    ({"proxies": ["squid"]}, "no proxy named squid"), ({"name": "../x"}, "a name is made of"),
    ({"windows": [{"from": 2, "to": 1}]}, "start before it ends"), ({"claims": [{"figure": "goodput"}]}, "at_least"),
    ({"client": "{{url}} --rate {{rate}}"}, "named rate"), ({"client": "#if tls\n{{url}}"}, "no #end for #if tls")])
def test_a_wrong_scenario_names_its_cause(scenario, members, cause):
    result = run_lab("compare", scenario(**members), "--quick")
    assert result.returncode == 1 and cause in result.stdout + result.stderr


@pytest.mark.parametrize("arguments", ["nonesuch", "nonesuch.json", "--proxy nonesuch", "http1 --case nonesuch",
                                       "--curfew nonesuch"])
def test_an_unknown_name_is_refused(arguments):
    result = run_lab("compare", *arguments.split())
    assert result.returncode == 1 and "nonesuch" in result.stderr


def test_the_manual_names_every_bundled_scenario_and_proxy():
    names = [line.split()[0] for line in run_lab("compare", "--list").stdout.splitlines() if line.startswith(" ")]
    manual = (ROOT / "docs" / "lab.md").read_text()
    assert names and [name for name in names if f"`{name}`" not in manual] == []
