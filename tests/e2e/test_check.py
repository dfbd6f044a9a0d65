"""curfew check: the ladder, the findings and their fixes, and chains."""
import copy
import json
import random
import re
import signal
import time

import pytest
import yaml

from support import ROOT, assert_on_time, assert_told, config_for, hang, run_curfew

SERVER = "http://127.0.0.1:9000"
EXAMPLES = sorted((ROOT / "conf").glob("*.yaml"))


def file_of(upstream=None, top=None, **route):
    return config_for(SERVER, upstream=upstream, top={"listen": "127.0.0.1:8080", **(top or {})}, **route)


def hop(name, to, *routes):
    return {"name": name, "listen": "127.0.0.1:8080", "upstreams": {to: {"servers": SERVER}},
            "defaults": {"upstream": to, "budget": "1s"}, "routes": list(routes)}


@pytest.fixture
def save(tmp_path):
    def save(*configs):
        paths = [tmp_path / f"{index}.yaml" for index in range(len(configs))]
        for path, config in zip(paths, configs):
            path.write_text(config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False))
        return paths
    return save


@pytest.fixture
def check(save):
    def check(*configs):
        result = run_curfew("check", "--json", *save(*configs))
        report = json.loads(result.stdout)
        assert result.returncode == any(finding["severity"] == "error" for finding in report["findings"])
        return report
    return check


def offers(finding):
    assert finding["fix"].startswith("use ")
    return [tuple(offer.split(": ")) for offer in finding["fix"].removeprefix("use ").split(" or ")]


def with_setting(config, key, value):
    """Sets a key where a reader would: in the one section that can have it."""
    config = copy.deepcopy(config)
    route = config["routes"][0]
    section = (route["retry"] if key in ("attempts", "try_timeout") else config if key == "drain"
               else list(config["upstreams"].values())[-1] if key in ("margin", "connect_timeout") else route)
    section[key] = value
    return config


STREAM = {"budget": "none", "first_byte": "5s", "idle": "5s"}
FAULTY = {
    "budget over caller": (file_of(budget="30s", caller_timeout="500ms"), "error", "budget", "30s.*500ms"),
    "budget equal to caller": (file_of(budget="2s", caller_timeout="2s"), "error", "budget", "2s.*2s"),
    "tiny caller": (file_of(budget="2s", caller_timeout="5ms"), "error", "budget", "2s.*5ms"),
    "margin": (file_of(budget="200ms", upstream={"margin": "200ms"}), "error", "budget", "margin of 200ms"),
    "default margin": (file_of(budget="11ms"), "error", "budget", "margin of 10ms.*1ms.*11ms"),
    "min_budget": (file_of(budget="1s", min_budget="995ms"), "error", "budget", "min_budget of 995ms"),
    "margin over try": (file_of(retry={"try_timeout": "8ms"}), "error", "try_timeout", "try_timeout of 8ms"),
    "finish_within": (file_of(budget="5s", finish_within="2s"), "error", "finish_within", "2s.*5s"),
    "observed": (file_of(budget="5s", caller_timeout="2s", mode="observe"), "warning", "budget", "5s.*2s"),
    "attempts": (file_of(budget="5s", retry={"attempts": 3, "try_timeout": "2s"}), "warning", "try_timeout",
                 "3 attempts of 2s need 6s.*5s.*attempt 3 gets at most 1s"),
    "attempts never made": (file_of(budget="4s", retry={"attempts": 5, "try_timeout": "2s"}), "warning",
                            "try_timeout", "attempt 3 is never made"),
    "backoff on top": (file_of(budget="4s", retry={"try_timeout": "2s"}), "warning", "try_timeout",
                       "attempt 2 may lose up to 25ms"),
    "backoff alone": (file_of(budget="1s", retry={"attempts": 4, "backoff": "300ms"}), "warning", "attempts", "2.1s"),
    "dead try_timeout": (file_of(budget="1s", retry={"try_timeout": "1s"}), "warning", "try_timeout", "never fire"),
    "dead first_byte": (file_of(budget="1s", first_byte="5s"), "warning", "first_byte", "never fire.*budget of 1s"),
    "dead idle": (file_of(idle="3s", retry={"try_timeout": "2s"}), "warning", "idle", "never fire.*try_timeout of 2s"),
    "dead idle of a stream": (file_of(**{**STREAM, "idle": "9s"}, retry={"try_timeout": "8s"}), "warning", "idle",
                              "never fire"),
    "dead connect": (file_of(budget="1s", upstream={"connect_timeout": "2s"}), "warning", "connect_timeout", "never"),
    "late hedge": (file_of(budget="1s", hedge="995ms"), "warning", "hedge", "never fire.*989ms"),
    "unsafe hedge": (file_of(hedge="auto", match={"methods": "POST"}), "warning", "hedge", "safe to repeat"),
    "protected hedge": (file_of(hedge="1s", finish_within="1m"), "warning", "hedge", "finish_within"),
    "dead fallback": (file_of(budget="1s", fallback="spare", top={"upstreams": {"spare": {
        "servers": SERVER, "margin": "1s"}}}), "warning", "margin", "spare.*never tried"),
    "reply_margin": (file_of(budget="1s", reply_margin="1s"), "warning", "reply_margin", "504"),
    "max_budget": (file_of(budget="1s", max_budget="9s", caller_timeout="3s"), "warning", "max_budget", "9s.*3s"),
    "stream under caller": (file_of(**STREAM, caller_timeout="1m"), "warning", "budget", "1m"),
    "drain": (file_of(finish_within="2m", top={"drain": "30s"}), "warning", "drain", "2m.*30s.*90s early"),
}


@pytest.mark.parametrize("config, severity, key, pattern", FAULTY.values(), ids=FAULTY)
def test_a_finding_points_at_its_value_and_each_fix_clears_it(check, config, severity, key, pattern):
    [finding] = check(config)["findings"]
    assert (finding["severity"], finding["route"]) == (severity, "main")
    assert re.search(pattern, finding["message"])
    line = yaml.safe_dump(config, sort_keys=False).splitlines()[finding["line"] - 1]
    assert key in line and (line[:finding["column"] - 1].endswith(f"{key}: ") or key == "attempts")
    for offer in offers(finding):
        assert check(with_setting(config, *offer))["findings"] == [], offer


def random_file(draw):
    def duration():
        return f"{round(10 ** draw.uniform(0.5, 4))}ms"

    def some(*keys):
        return {key: duration() for key in keys if draw.random() < 0.3}
    return file_of(budget=duration(), retry={"attempts": draw.randint(1, 5), **some("try_timeout", "backoff")},
                   upstream=some("margin", "connect_timeout"), top=some("drain"),
                   **some("caller_timeout", "min_budget", "reply_margin", "first_byte", "idle", "finish_within"),
                   **some("hedge"))


def test_every_fix_of_a_random_file_clears_its_finding(check):
    def kind(finding):
        return re.sub(r"[\d.]+[a-z]*", "", re.split(",| need ", finding["message"])[0])

    draw = random.Random(1)
    configs = [random_file(draw) for _ in range(150)]
    cases = [(finding, with_setting(configs[int(re.search(r"(\d+).yaml", finding["file"])[1])], *offer))
             for finding in check(*configs)["findings"] for offer in offers(finding)]
    left = {(each["file"].split("/")[-1], kind(each)) for each in check(*[fixed for _, fixed in cases])["findings"]}
    assert len(cases) > 400
    assert [case for index, case in enumerate(cases) if (f"{index}.yaml", kind(case[0])) in left] == []


def test_the_fixes_for_crowded_attempts(check):
    assert check(FAULTY["attempts"][0])["findings"][0]["fix"] == "use attempts: 2 or try_timeout: 1.6s"


SOUND = {
    "minimal": file_of(budget="100ms"),
    "shortest": file_of(budget="12ms"),
    "default retry": file_of(budget="100ms", retry={}),
    "exact fit": file_of(budget="4025ms", retry={"try_timeout": "2s"}),
    "finish_within equal": file_of(budget="2s", finish_within="2s"),
    "finish_within of a stream": file_of(**STREAM, finish_within="1m"),
    "fires for patient callers": file_of(budget="1s", max_budget="9s", first_byte="5s"),
    "automatic drain": file_of(budget="20m", top={"drain": "auto"}),
    "a default that fires elsewhere": {
        **hop("a", "b", {"match": {"prefix": "/a"}}, {"budget": "9s"}),
        "defaults": {"upstream": "b", "budget": "1s", "first_byte": "5s"}},
}


@pytest.mark.parametrize("config", SOUND.values(), ids=SOUND)
def test_what_works_has_no_finding(check, config):
    assert check(config)["findings"] == []


@pytest.mark.parametrize("matches, hidden", [
    ([{}, {"prefix": "/"}], True),
    ([{"prefix": "/a"}, {"prefix": "//%61/"}], True),
    ([{"methods": "GET"}, {"methods": "PUT"}, {"methods": ["PUT", "GET"]}], True),
    ([{"host": ["a.com", "*.b.com"]}, {"host": "*.B.com"}], True),
    ([{"headers": {"A": "1", "B": "2"}}, {"headers": {"b": "2", "a": "1"}}], True),
    ([{"path": "/a"}, {"prefix": "/a/*"}, {"prefix": "/a"}], True),
    ([{}, {"methods": "CONNECT"}], True),
    ([{"path": "/a"}, {"path": "/a/*"}, {"prefix": "/a"}], False),
    ([{"methods": "GET"}, {"methods": ["GET", "PUT"]}], False),
    ([{"host": "x.a.com"}, {"host": "*.x.a.com"}, {"host": "*.a.com"}], False),
    ([{"prefix": "/a/b"}, {"prefix": "/*/b"}], False),
    ([{"headers": {"A": "1", "B": "2"}}, {"headers": {"A": "1"}}], False),
])
def test_a_route_that_can_never_match(check, matches, hidden):
    routes = [{"name": f"r{index}", "match": match} for index, match in enumerate(matches)]
    findings = check(hop("a", "b", *routes))["findings"]
    assert [(each["severity"], each["route"]) for each in findings] == [("error", routes[-1]["name"])] * hidden


@pytest.mark.parametrize("route, expected", [
    ({"budget": "500ms"}, (500, 489, 500, 500, 2, 1)),
    ({"budget": "500ms", "match": {"methods": "POST"}}, (500, 489, 500, 500, 1, 1)),
    ({"budget": "800ms", "retry": {"attempts": 3, "try_timeout": "200ms"}}, (800, 189, 800, 675, 3, 1)),
    ({"budget": "1s", "retry": {"attempts": 3, "keyed_writes": True}}, (1000, 989, 1000, 1000, 3, 3)),
    ({"budget": "1s", "hedge": "50ms", "retry": {"attempts": 1, "try_timeout": "200ms"}}, (1000, 189, 1000, 250, 2, 1)),
    ({"budget": "1s", "finish_within": "2m"}, (1000, 119990, 1000, 1000, 2, 1)),
    (STREAM, (None, None, None, 5000, 2, 1)),
    ({"budget": "1s", "mode": "observe"}, (1000, None, None, None, 2, 1)),
])
def test_the_figures(check, route, expected):
    [figures] = check(file_of(**route))["routes"]
    names = "budget_ms", "told_ms", "worst_case_ms", "hang_ms", "max_deliveries", "max_post_deliveries"
    assert tuple(figures[name] for name in names) == expected


def test_the_running_proxy_does_what_the_ladder_says(serve, proxy_to):
    service = serve(hang)
    proxy = proxy_to(service, budget="5s", retry={"attempts": 3, "try_timeout": "200ms", "backoff": "0ms"})
    [figures] = json.loads(run_curfew("check", "--json", proxy.config_path).stdout)["routes"]
    assert_on_time(proxy.get("/").elapsed, figures["hang_ms"] / 1000)
    assert proxy.log_line()["attempts"] == figures["max_deliveries"]
    assert_told(service.request().told, figures["told_ms"] + 1)


def test_the_table(save):
    [path] = save(file_of(budget="800ms", caller_timeout="1.6s", retry={"try_timeout": "200ms", "backoff": "100ms"}))
    assert run_curfew("check", path).stdout.splitlines()[1:7] == [
        "  caller_timeout     1.6s  |================================|",
        "  budget            800ms  |================                |",
        "  attempt 1         200ms  |####                            |  service is told 189ms",
        "    backoff         100ms  |    ..                          |  at most",
        "  attempt 2         200ms  |      ####                      |  service is told 189ms",
        "  worst case: a wait of 800ms (500ms if no upstream ever answers), and 2 deliveries",
    ]


def test_a_warning_fails_only_under_strict(save):
    [path] = save(FAULTY["attempts"][0])
    plain, strict = run_curfew("check", path), run_curfew("check", "--strict", path)
    assert (plain.returncode, strict.returncode) == (0, 1)
    assert re.fullmatch(rf'{path}:\d+:\d+: warning: route "main": 3 attempts.*; use attempts: 2 .*\n', plain.stderr)


def test_run_refuses_with_the_words_of_check(save):
    [path] = save(FAULTY["budget over caller"][0])
    checked, ran = run_curfew("check", path), run_curfew("run", path)
    assert (checked.returncode, ran.returncode) == (1, 1)
    assert ran.stderr == checked.stderr and re.match(rf"{path}:\d+:\d+: route", ran.stderr)


def test_a_reload_refuses_what_cannot_work(serve, proxy_to):
    service = serve()
    proxy = proxy_to(service)
    proxy.write_config(config_for(service, budget="5ms"))
    proxy.signal(signal.SIGHUP)
    proxy.wait_stderr("use up the budget of 5ms")
    assert proxy.get("/").status == 200


def test_errors_of_reading_and_of_arithmetic_come_in_one_run(check):
    config = hop("a", "b", {"name": "x", "budget": "5ms"}, {"name": "y", "bugdet": "1s"})
    arithmetic, spelling = check(config)["findings"]
    assert (arithmetic["route"], spelling["route"], spelling["fix"]) == ("x", None, None)
    assert "bugdet" in spelling["message"] and spelling["line"] > arithmetic["line"]


def test_json_for_a_file_that_is_not_there(tmp_path):
    result = run_curfew("check", "--json", tmp_path / 'a "b".yaml')
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["file"], finding["line"]) == (1, str(tmp_path / 'a "b".yaml'), 0)


RETRY = {"retry": {"attempts": 3}}
CHAINS = {
    "equal rungs": ([hop("a", "b", {}), hop("b", "c", {})], 1, "does not shrink.*1s.*at most 984ms"),
    "longer than a try": ([hop("a", "b", {"budget": "5s", "retry": {"try_timeout": "500ms"}}), hop("b", "c", {})], 1,
                          "waits only 500ms"),
    "cut by a budget": ([hop("a", "b", {"finish_within": "2m"}), hop("b", "c", {})], 1, "cut after 1s.*2m"),
    "cut by first_byte": ([hop("a", "b", {"finish_within": "2m"}), hop("b", "c", {"budget": "3m", "first_byte": "9s"})],
                          1, "first_byte would cut after 9s"),
    "cut by finish_within": ([hop("a", "b", {"finish_within": "2m"}), hop("b", "c", {"finish_within": "9s"})], 1,
                             "cut after 9s"),
    "cut two hops down": ([hop("a", "b", {"finish_within": "30s"}), hop("b", "c", {"max_budget": "1m"}),
                           hop("c", "d", {"budget": "500ms"})], 2, r"cut after 500ms.*0\.yaml.*30s"),
    "two layers retry": ([hop("a", "b", {"budget": "2s", **RETRY}), hop("b", "c", RETRY)], 0, "more than one.* 9"),
    "with a hop between": ([hop("a", "b", {"budget": "3s", **RETRY}), hop("b", "c", {"budget": "2s"}),
                            hop("c", "d", RETRY)], 0, r"more than one layer.*2\.yaml"),
}


@pytest.mark.parametrize("configs, index, pattern", CHAINS.values(), ids=CHAINS)
def test_a_chain_has_findings_that_its_files_do_not(check, configs, index, pattern):
    assert [check(config)["findings"] for config in configs] == [[]] * len(configs)
    [finding] = check(*configs)["findings"]
    assert finding["file"].endswith(f"/{index}.yaml") and re.search(pattern, finding["message"])
    assert len(check(*reversed(configs))["findings"]) == 1
    for offer in offers(finding):
        fixed = [with_setting(config, *offer) if at == index else config for at, config in enumerate(configs)]
        assert check(*fixed)["findings"] == []


def test_only_routes_that_share_requests_are_linked(check):
    outer = hop("a", "b",
                {"name": "v1", "match": {"prefix": "/v1"}, "strip_prefix": True},
                {"name": "reads", "match": {"prefix": "/items/*", "methods": "GET"}},
                {"name": "shop", "match": {"host": "*.shop.com", "path": "/cart"}})
    inner = hop("b", "c",
                {"name": "items", "match": {"prefix": "/items"}},
                {"name": "writes", "match": {"prefix": "/items", "methods": "PUT"}},
                {"name": "eu", "match": {"host": "eu.shop.com", "prefix": "/cart"}},
                {"name": "rest"})
    assert {(link["outer_route"], link["inner_route"]) for link in check(outer, inner)["links"]} == {
        ("v1", "items"), ("v1", "writes"), ("v1", "eu"), ("v1", "rest"), ("reads", "items"), ("shop", "eu"),
        ("shop", "rest")}


def test_files_that_send_to_each_other(check):
    assert len(check(hop("a", "b", RETRY), hop("b", "a", RETRY))["links"]) == 2


def test_the_examples_are_clean():
    assert len(EXAMPLES) >= 9
    for paths in [[path] for path in EXAMPLES] + [EXAMPLES]:
        result = run_curfew("check", "--strict", *paths)
        assert (result.returncode, result.stderr) == (0, "")
    assert len(json.loads(run_curfew("check", "--json", *EXAMPLES).stdout)["links"]) == 4


def test_ten_thousand_routes(save):
    routes = "".join(f"- {{match: {{prefix: /s{index % 100}/r{index}}}, first_byte: 2s}}\n" for index in range(10000))
    [path] = save(f"listen: 127.0.0.1:8080\nupstreams: {{a: {{servers: '{SERVER}'}}}}\n"
                  f"defaults: {{upstream: a, budget: 1s, retry: {{try_timeout: 400ms}}}}\nroutes:\n{routes}")
    began = time.monotonic()
    result = run_curfew("check", "--json", path)
    assert time.monotonic() - began < 8
    assert [len(json.loads(result.stdout)[part]) for part in ("routes", "findings")] == [10000, 10000]
