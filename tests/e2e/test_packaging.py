"""What is under packaging/ agrees with the program. packaging/check tests the package itself."""
import json
import re
import subprocess

import pytest
import yaml

from support import BUILD, ROOT, reply, run_curfew
from support.operating import start_watched

PACKAGING = ROOT / "packaging"
LAST_SPANS_AND_LINES = 4  # seconds


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dashboard_queries():
    dashboard = json.loads((PACKAGING / "grafana/dashboard.json").read_text())
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def test_every_alert_passes_its_test():
    output("promtool", "test", "rules", PACKAGING / "prometheus/alerts_test.yaml")
    alerts = re.findall(r"- alert: (\w+)", (PACKAGING / "prometheus/alerts.yaml").read_text())
    assert alerts == re.findall(r"- alertname: (\w+)", (PACKAGING / "prometheus/alerts_test.yaml").read_text())


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"query{index}", "expr": query.replace("$__rate_interval", "5m")}
             for index, query in enumerate(dashboard_queries())]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(rules)} rules found" in output("promtool", "check", "rules", tmp_path / "rules.yaml")


def test_rules_dashboard_and_manual_name_what_exists(serve, curfew, free_port):
    proxy, admin = start_watched(curfew, free_port, serve(reply()), mode="observe", upstream={"concurrency": 9})
    proxy.get("/", {"Request-Timeout-Ms": "0"}), proxy.get("/.."), proxy.get()
    admin.wait_value(3, "requests_total")
    labels_of = {name: {"job", "instance", *labels} for name, labels, _ in admin.samples()}
    alerts = yaml.safe_load((PACKAGING / "prometheus/alerts.yaml").read_text())["groups"][0]["rules"]
    for query in dashboard_queries() + [alert["expr"] for alert in alerts]:
        used = set(re.findall(r"(\w+)[=!]~?\"", query) + re.findall(r"\w+", " ".join(re.findall(r"by \(.*?\)", query))))
        existing = {"by", "job"}.union(*(labels_of[name] for name in re.findall(r"curfew_\w+", query)))
        assert used <= existing, query
        for name, bound in re.findall(r'curfew_(\w+)\{le="(.*?)"', query):
            assert admin.value(name, le=bound) is not None

    families = re.findall(r"# TYPE curfew_(\w+) (\w+)", admin.exposition())
    manual = (ROOT / "docs/monitoring.md").read_text()
    documented = re.findall(r"^\| `(\w+)` \| (counter|gauge|histogram) \|", manual, re.M)
    assert sorted(documented) == sorted(families)


@pytest.mark.parametrize("name", ["curfew.yaml", "container/curfew.yaml"])
def test_the_configurations_are_valid(name):
    result = run_curfew("check", PACKAGING / name, env={"CURFEW_UPSTREAM": "http://app:9000", "CURFEW_BUDGET": "10s"})
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", ["replicas.yaml", "sidecar.yaml"])
def test_a_manifest_gives_the_drain_its_time(name, tmp_path):
    objects = {each["kind"]: each for each in yaml.safe_load_all((PACKAGING / "kubernetes" / name).read_text())}
    text, pod = objects["ConfigMap"]["data"]["curfew.yaml"], objects["Deployment"]["spec"]["template"]["spec"]
    (tmp_path / "curfew.yaml").write_text(text)
    assert run_curfew("check", tmp_path / "curfew.yaml").returncode == 0
    assert pod["volumes"][0]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]

    config, containers = yaml.safe_load(text), {each["name"]: each for each in pod["containers"]}
    ports = {each["name"]: f":{each['containerPort']}" for each in containers["curfew"]["ports"]}
    assert ports == {"http": config["listen"], "admin": config["admin"]}
    pauses = {name: int(each["lifecycle"]["preStop"]["exec"]["command"][1]) for name, each in containers.items()}
    drained = pauses.pop("curfew") + int(config["drain"].removesuffix("s"))
    assert drained + LAST_SPANS_AND_LINES < pod["terminationGracePeriodSeconds"]
    assert all(drained <= pause < pod["terminationGracePeriodSeconds"] for pause in pauses.values())


def options_in(text):
    return set(re.findall(r"--[a-z][a-z-]*", text)) - {"--help", "--version"}


@pytest.mark.parametrize("program", ["curfew", "curfew-lab"])
def test_the_man_page_follows_the_help(program):
    page = (PACKAGING / "man" / f"{program}.1").read_text().replace("\\-", "-")
    sections = dict(re.findall(r"^\.SS (\w+)\n(.*?)(?=^\.S[SH])", page, re.M | re.S))
    assert set(sections) == set(re.findall(r"^  ([a-z]+)  ", output(BUILD / program, "--help"), re.M))
    for command, section in sections.items():
        real = options_in(output(BUILD / program, command, "--help"))
        assert options_in(section) == real if program == "curfew" else options_in(section) <= real


@pytest.mark.parametrize("line, offers", [
    ("curfew r", "receipts run"), ("curfew check --s", "--strict"), ("curfew receipts ", "list release show"),
    ("curfew run ", ""), ("curfew nonsense --x", ""), ("curfew-lab load --ra", "--rate"),
])
def test_completion(line, offers):
    program, *words = line.split(" ")
    script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _curfew "$1" "${!#}"; echo "${COMPREPLY[*]}"')
    assert output("bash", "-c", script, PACKAGING / "completion.bash", BUILD / program, *words) == offers + "\n"
