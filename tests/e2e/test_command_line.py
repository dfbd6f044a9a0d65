"""Commands, exit statuses, and files as people really save them."""
import re
import signal
import threading

import pytest

from support import assert_told, hang, reply, run_curfew, wait_until

FILE = """\
# A comment, with a café in it.
workers: 1
listen: ${LISTEN:-127.0.0.1:8080}
upstreams:
  api:
    servers: ${UPSTREAM:-http://127.0.0.1:9000}
routes:
  - &usual
    upstream: api
    budget: 1m30s
  - <<: *usual
    match: {prefix: /quick}
    budget: 5000 ms
"""


@pytest.fixture
def save(tmp_path):
    def write(text, name="curfew.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name
    return write


def assert_fails_in_one_line(result, *words):
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1
    assert [word for word in words if word.lower() not in result.stderr.lower()] == []


def test_version():
    result = run_curfew("--version")
    assert result.returncode == 0 and re.match(r"curfew \d+\.\d+\.\d+", result.stdout)


@pytest.mark.parametrize("command, words", [
    ([], ["run", "check"]), (["run"], ["--listen", "--upstream", "--budget"]), (["check"], ["--strict", "--json"])])
def test_help(command, words):
    result = run_curfew(*command, "--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert [word for word in words if word not in result.stdout] == []


@pytest.mark.parametrize("arguments", [
    "", "rnu", "--nonsense", "run", "run --nonsense", "run a.yaml b.yaml", "run --listen", "run a.yaml --budget 1s",
    "run --listen 127.0.0.1:8080 --upstream http://127.0.0.1:9000", "check", "check --nonsense a.yaml"])
def test_wrong_usage_exits_with_2(arguments):
    result = run_curfew(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr


def test_run_from_flags(serve, curfew):
    service = serve()
    proxy = curfew(arguments=["run", "--listen", "${LISTEN}", "--upstream", service.url, "--budget", "5s"])
    assert proxy.address in proxy.stderr()
    assert proxy.get("/any").body == b"ok"
    assert_told(service.request().told, 4990)
    assert proxy.log_line()["path"] == "/any"


def test_a_flag_with_a_bare_number_asks_for_a_unit(free_port):
    result = run_curfew("run", "--listen", free_port().address, "--upstream", free_port().url, "--budget", "500")
    assert result.returncode in (1, 2) and "unit" in result.stderr


@pytest.mark.parametrize("encode", [
    str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.rstrip().encode()],
    ids=["clean", "BOM and CRLF", "no last newline"])
def test_run_from_a_file(serve, curfew, encode):
    service = serve()
    proxy = curfew(encode(FILE), env={"UPSTREAM": service.url})
    assert proxy.get().status == proxy.get("/quick").status == 200
    assert_told(service.request(0).told, 89990)
    assert_told(service.request(1).told, 4990)


def test_check_judges_every_file(save):
    good, bad = save(FILE), save(FILE.replace("1m30s", "90"), "bad.yaml")
    assert run_curfew("check", good).returncode == 0
    result = run_curfew("check", bad, good)
    assert result.returncode == 1
    assert re.search(rf"{bad}:10:13: .*unit", result.stdout + result.stderr)


@pytest.mark.parametrize("command", ["check", "run"])
def test_all_errors_come_in_one_run_with_places_and_spellings(save, command):
    path = save(FILE.replace("workers", "wrokers").replace("upstream: api", "upstream: apo") + "    budget: 1s\n")
    result = run_curfew(command, path)
    assert result.returncode == 1
    for error in r"2:1: .*wrokers.*workers", r"9:15: .*apo.*api", r"14:5: .*budget":
        assert re.search(f"^{path}:{error}", result.stdout + result.stderr, re.MULTILINE)


@pytest.mark.parametrize("text, word", [
    ("", "empty"),
    ("listen: [\n", ":2:1:"),
    (FILE.replace("    budget: 1m30s\n", ""), "budget"),
    (FILE.replace("1m30s", "none"), "first_byte"),
    (FILE.replace("1m30s", "${CURFEW_TEST_UNSET}"), "CURFEW_TEST_UNSET"),
], ids=["empty", "not YAML", "no budget", "no limit at all", "unset variable"])
def test_a_bad_file_names_the_cause(save, text, word):
    result = run_curfew("check", save(text, "a.yaml").name, cwd=save(text).parent)
    assert result.returncode == 1 and word in result.stdout + result.stderr


def test_an_unreadable_file(tmp_path):
    assert_fails_in_one_line(run_curfew("run", tmp_path / "absent.yaml"), "absent.yaml", "No such file")
    assert_fails_in_one_line(run_curfew("run", tmp_path), str(tmp_path), "directory")
    assert run_curfew("check", tmp_path / "absent.yaml").returncode == 1


def test_a_log_that_cannot_be_opened(save, free_port):
    result = run_curfew("run", save(FILE + "access_log: absent/access.log\n"), env={"LISTEN": free_port().address})
    assert_fails_in_one_line(result, "absent/access.log")


def test_a_port_in_use(save, serve):
    address = serve().address
    assert_fails_in_one_line(run_curfew("run", save(FILE), env={"LISTEN": address}), address, "in use")


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_an_address_in_use_by_another_curfew(serve, proxy_to, socket_path, kind):
    first = proxy_to(serve(), top={"workers": 2, "listen": [{} if kind == "tcp" else f"unix:{socket_path}"]})
    assert_fails_in_one_line(run_curfew("run", first.config_path), first.address, "in use")
    assert first.get().status == 200


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_an_address_is_free_again_after_a_crash(serve, proxy_to, curfew, socket_path, kind):
    first = proxy_to(serve(), top={"listen": [{} if kind == "tcp" else f"unix:{socket_path}"]})
    first.connect().get()
    first.signal(signal.SIGKILL)
    first.wait_exit()
    assert curfew(first.config).get().status == 200


def refuses_connections(proxy):
    try:
        proxy.connect().close()
    except ConnectionError:
        return True


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_requests_finish(serve, proxy_to, number):
    release = threading.Event()
    service = serve(reply(when=release))
    proxy = proxy_to(service)
    client = proxy.connect().start()
    service.request()
    proxy.signal(number)
    wait_until(lambda: refuses_connections(proxy), "the listener to close")
    release.set()
    assert client.read_response().body == b"ok"
    client.close()
    assert proxy.wait_exit() == 0
    assert proxy.log_line()["status"] == 200


def test_a_second_signal_exits_at_once(serve, proxy_to):
    service = serve(hang)
    proxy = proxy_to(service, budget="60s")
    client = proxy.connect().start()
    service.request()
    proxy.signal(signal.SIGTERM)
    wait_until(lambda: refuses_connections(proxy), "the listener to close")
    proxy.signal(signal.SIGTERM)
    assert proxy.wait_exit() in (0, 1)
    client.wait_closed()
