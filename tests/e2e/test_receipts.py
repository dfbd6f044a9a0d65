"""Receipts. Every test that takes `store` runs against SQLite and against Redis."""
import collections
import itertools
import json
import random
import shutil
import signal
import sqlite3
import stat
import threading
import time

import pytest

from support import (CHUNKED, LAST_CHUNK, ROOT, Client, Ended, assert_on_time, assert_reply, chunk, config_for, drop,
                     hang, in_parallel, raw, reply, run_curfew, stream, wait_until)
from support.stores import Redis, Sqlite

ALICE = {"Authorization": "Bearer alice-secret"}
KEYED = {"Idempotency-Key": "k1", **ALICE}
SHORT = {"Request-Timeout-Ms": 500}


@pytest.fixture
def redis(tmp_path, free_port):
    with Redis(tmp_path, free_port()) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    return Sqlite(tmp_path) if request.param == "sqlite" else request.getfixturevalue("redis")


def with_receipts(service, store, top=None, **route):
    route = {"finish_within": "30s", "receipts": {}, **route}
    return config_for(service, top={"receipt_store": store.url, **(top or {})}, **route)


@pytest.fixture
def keeping(store, curfew):
    """keeping(service, **route) starts a proxy whose one route keeps receipts in the store."""
    return lambda service, **route: curfew(with_receipts(service, store, **route))


def receipts(proxy, action, *arguments):
    return run_curfew("receipts", action, proxy.config_path, *arguments)


def listed(proxy, *options):
    result = receipts(proxy, "list", "--json", *options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def kill(proxy):
    proxy.signal(signal.SIGKILL)
    assert proxy.wait_exit() == -signal.SIGKILL


def test_a_retry_after_a_504_gets_the_original_confirmation(serve, keeping):
    release = threading.Event()
    library = serve(reply(201, b"the last copy is yours", {"Location": "/loans/7"}, when=release),
                    reply(409, b"no copy is left"))
    proxy = keeping(library)
    lost = proxy.post("/loans", {**KEYED, **SHORT})
    assert_reply(lost, 504, "deadline_exceeded", "unknown")
    assert "x-should-retry" not in lost.headers
    release.set()

    again = proxy.post("/loans", KEYED)
    assert (again.status, again.body, again.headers["Location"]) == (201, b"the last copy is yours", "/loans/7")
    assert again.headers["Idempotent-Replayed"] == "true"
    assert len(library.requests) == 1
    assert proxy.log_line(reason="replayed")["status"] == 201


def test_the_first_answer_is_not_marked_and_a_quoted_key_is_the_same_key(serve, keeping):
    service = serve(raw(b"HTTP/1.1 500 Oops\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nTransfer-Encoding: chunked\r\n\r\n"
                        + chunk(b"\0\xff,:") + b"0\r\nChecksum: 1\r\n\r\n"))
    proxy = keeping(service)
    first = proxy.post("/", {"Idempotency-Key": 'a"b'})
    again = proxy.post("/", {"Idempotency-Key": r'"a\"b"'})
    assert "Idempotent-Replayed" not in first.headers
    for response in first, again:
        assert (response.status, response.body, response.headers.all("Set-Cookie")) == (500, b"\0\xff,:", ["a", "b"])
        assert response.trailers["Checksum"] == "1"
    assert len(service.requests) == 1


@pytest.mark.parametrize("method, target, headers, body", [
    ("PUT", "/pay?a=1", {}, b"data"),
    ("POST", "/pay?a=2", {}, b"data"),
    ("POST", "/pay?a=1", {"Host": "other.test"}, b"data"),
    ("POST", "/pay?a=1", {}, b"date"),
    ("POST", "/pay?a=1", {"Authorization": "Bearer mallory"}, b"data"),
    ("POST", "/pay?a=1", {"Cookie": "session=1"}, b"data"),
], ids=["method", "target", "host", "body", "owner", "one more owner header"])
def test_a_key_belongs_to_one_request_of_one_caller(serve, keeping, method, target, headers, body):
    service = serve(reply(body=b"private"))
    proxy = keeping(service)
    assert proxy.post("/pay?a=1", KEYED).status == 200
    assert_reply(proxy.request(method, target, {**KEYED, **headers}, body), 422, "key_conflict", "not-sent")
    assert len(service.requests) == 1


def test_namespaces_keep_keys_apart_and_requests_without_a_key_pass(serve, keeping):
    service = serve()
    proxy = keeping(service, receipts={"namespace": "X-Tenant"})
    for headers in {**KEYED, "X-Tenant": "a"}, {**KEYED, "X-Tenant": "b"}, ALICE, ALICE:
        assert "Idempotent-Replayed" not in proxy.post("/", headers).headers
    assert len(service.requests) == 4


@pytest.mark.parametrize("headers", [
    {}, {"Idempotency-Key": ""}, {"Idempotency-Key": '"open'}, {"Idempotency-Key": "k" * 256},
    [("Idempotency-Key", "a"), ("Idempotency-Key", "b")],
], ids=["none", "empty", "badly quoted", "too long", "two"])
def test_an_unusable_key_is_refused(serve, curfew, tmp_path, headers):
    service = serve()
    proxy = curfew(with_receipts(service, Sqlite(tmp_path), receipts={"require_key": True}))
    response = proxy.post("/", headers)
    assert_reply(response, 400, "bad_request", "not-sent")
    assert "Idempotency-Key" in response.json()["detail"]
    assert proxy.get().status == 200
    assert len(service.requests) == 1


def test_a_duplicate_waits_for_the_result_until_its_own_deadline(serve, keeping):
    release = threading.Event()
    service = serve(reply(201, when=release))
    proxy = keeping(service)
    first = proxy.connect().start("POST", "/", KEYED, b"data")
    service.request()
    patient = proxy.connect().start("POST", "/", KEYED, b"data")
    hasty = proxy.post("/", {**KEYED, **SHORT})
    assert_reply(hasty, 409, "in_progress", "unknown")
    assert_on_time(hasty.elapsed, 0.495)
    assert hasty.headers["Retry-After"] == "1"
    release.set()
    assert (first.read_response().status, patient.read_response().status, len(service.requests)) == (201, 201, 1)


@pytest.mark.parametrize("handler", [drop, reply(502), reply(504), stream([b"half"], then=drop), hang],
                         ids=["closed", "502", "504", "cut", "finish_within passed"])
def test_a_lost_result_blocks_its_key_until_an_operator_releases_it(serve, keeping, handler):
    service = serve(handler, reply(201))
    proxy = keeping(service, budget="1s", finish_within="1s", retry={}, receipts={"keep": "1ms"})
    proxy.request("PUT", "/", KEYED, b"data")
    wait_until(lambda: listed(proxy, "--state", "outcome_unknown"), "the outcome to be stored")
    refused = proxy.request("PUT", "/", KEYED, b"data")
    assert_reply(refused, 409, "outcome_unknown", "unknown")
    assert (refused.headers["x-should-retry"], len(service.requests)) == ("false", 1)

    assert receipts(proxy, "release", "k1").returncode == 0
    assert proxy.request("PUT", "/", KEYED, b"data").status == 201


@pytest.mark.parametrize("status", [401, 429])
def test_a_request_that_was_turned_away_is_forwarded_again(serve, keeping, status):
    proxy = keeping(serve(reply(status), reply(201)))
    assert proxy.post("/", KEYED).status == status
    assert proxy.post("/", {**KEYED, "Authorization": "Bearer refreshed"}).status == 201


def test_a_request_that_was_not_sent_is_forwarded_again(serve, keeping, free_port):
    port = free_port()
    proxy = keeping(port)
    assert_reply(proxy.post("/", KEYED), 502, "connect_refused", "not-sent")
    serve(reply(201), port=int(port.address.rpartition(":")[2]))
    assert proxy.post("/", KEYED).status == 201


def test_a_response_too_large_to_keep_is_relayed_and_never_run_again(serve, keeping):
    body = random.Random(1).randbytes(3 << 20)
    service = serve(reply(body=body), reply(body=body[:1 << 20]))
    proxy = keeping(service)
    assert proxy.post("/", KEYED).body == body
    assert_reply(proxy.post("/", KEYED), 409, "not_replayable")
    largest = [proxy.post("/", {"Idempotency-Key": "k2"}).body for _ in range(2)]
    assert largest == [body[:1 << 20]] * 2
    assert len(service.requests) == 2


def test_a_slow_job_gets_202_and_is_polled_by_its_owner_alone(serve, keeping, store):
    release = threading.Event()
    service = serve(reply(201, b"done", when=release))
    proxy = keeping(service, match={"prefix": "/jobs"}, receipts={"keep": "3s"}, set_response_headers={"X-Cors": "1"})
    accepted = proxy.post("/jobs", {**KEYED, "Prefer": "respond-async"})
    location = accepted.headers["Location"]
    assert (accepted.status, accepted.headers["Preference-Applied"]) == (202, "respond-async")
    assert location.startswith("/.curfew/receipts/")
    assert proxy.post("/jobs", {**KEYED, "Prefer": "respond-async"}).headers["Location"] == location
    assert proxy.get(location, ALICE).status == 202

    release.set()
    done = wait_until(lambda: (response := proxy.get(location, ALICE)).status != 202 and response, "the job to end")
    assert (done.status, done.body, done.headers["X-Cors"]) == (201, b"done", "1")
    assert_reply(proxy.get(location), 404, "no_receipt")
    for position in 20, 60, len(location) - 1:
        guess = location[:position] + ("1" if location[position] == "0" else "0") + location[position + 1:]
        assert_reply(proxy.get(guess, ALICE), 404, "no_receipt")
    assert len(service.requests) == 1

    wait_until(lambda: store.count() == 0, "the receipt to be removed")
    assert_reply(proxy.get(location, ALICE), 410, "receipt_expired")


def test_wait_gives_the_work_time_and_needs_no_key(serve, keeping):
    proxy = keeping(serve(reply(201, after=0.05), hang))
    assert proxy.post("/", {"Prefer": "respond-async, wait=9"}).status == 201
    slow = proxy.post("/", {"Prefer": "wait=1, respond-async"})
    assert slow.status == 202
    assert_on_time(slow.elapsed, 1)
    assert proxy.post("/", {"Prefer": "respond-async, wait=60", **SHORT}).status == 202


def test_credentials_and_request_bodies_are_never_stored(serve, keeping, store):
    keeping(serve(reply(body=b"stored-answer"))).post("/", {**KEYED, "Cookie": "cookie-secret"}, b"card-secret")
    assert b"stored-answer" in store.contents()
    assert b"-secret" not in store.contents()


def test_a_stalled_store_spends_the_budget_and_holds_up_nothing_else(serve, keeping, store):
    service = serve()
    proxy = keeping(service)
    with store.stalled():
        late = proxy.post("/", {**KEYED, **SHORT})
        assert_reply(late, 504, "deadline_exceeded", "not-sent")
        assert_on_time(late.elapsed, 0.495)
        assert proxy.post().status == 200
    assert wait_until(lambda: proxy.post("/", KEYED).status == 200, "the claim that came late to be undone")
    assert len(service.requests) == 2


def test_no_response_is_relayed_before_it_is_stored(serve, keeping, store):
    release = threading.Event()
    service = serve(reply(201, when=release))
    proxy = keeping(service, budget="1500ms")
    client = proxy.connect().start("POST", "/", KEYED, b"data")
    service.request()
    with store.stalled():
        release.set()
        assert_reply(client.read_response(), 504, "deadline_exceeded", "unknown")
    assert (proxy.post("/", KEYED).status, len(service.requests)) == (201, 1)


def test_a_drain_waits_for_running_receipts(serve, keeping):
    release = threading.Event()
    service = serve(reply(201, when=release))
    proxy = keeping(service)
    assert proxy.post("/", {**KEYED, "Prefer": "respond-async"}).status == 202
    proxy.signal(signal.SIGTERM)
    proxy.wait_stderr("draining")
    release.set()
    assert proxy.wait_exit() == 0
    assert (keeping(service).post("/", KEYED).status, len(service.requests)) == (201, 1)


def test_the_claim_of_a_dead_process_becomes_unknown_by_the_clock(serve, keeping):
    service = serve(hang)
    doomed, survivor = (keeping(service, budget="1s", finish_within="1s") for _ in range(2))
    doomed.connect().start("POST", "/", KEYED, b"data")
    service.request()
    kill(doomed)
    reasons = []
    wait_until(lambda: reasons.append(survivor.post("/", KEYED).reason) or reasons[-1] != "in_progress", "a verdict")
    assert (reasons[-1], len(service.requests)) == ("outcome_unknown", 1)


def test_200_duplicates_across_workers_and_replicas_run_once(serve, keeping):
    service = serve(reply(201, b"once", after=0.3))
    replicas = [keeping(service, top={"workers": 2}, budget="20s") for _ in range(2)]
    responses = in_parallel(200, lambda number: replicas[number % 2].post("/", KEYED))
    assert {(response.status, bytes(response.body)) for response in responses} == {(201, b"once")}
    assert len(service.requests) == 1


def test_200_kills_run_no_key_twice_and_lose_no_answer(serve, keeping):
    serial, keys = itertools.count(), itertools.count()
    service = serve(lambda request: request.read_body() and request.respond(201, str(next(serial))))
    seen, tried, chance = {}, [], random.Random(9)

    def send_until_it_dies(proxy):
        try:
            with Client(proxy.address) as client:
                while True:
                    tried.append(key := f"k{next(keys)}")
                    response = client.request("POST", "/", {"Idempotency-Key": key}, b"data")
                    if response.status == 201 and response.ending == "complete":
                        seen[key] = response.body
        except (Ended, OSError):
            pass

    for _ in range(200):
        proxy = keeping(service, finish_within="10s")
        senders = [threading.Thread(target=send_until_it_dies, args=[proxy]) for _ in range(2)]
        for sender in senders:
            sender.start()
        time.sleep(chance.uniform(0.002, 0.015))
        kill(proxy)
        for sender in senders:
            sender.join()

    proxy = keeping(service)
    client = proxy.connect()
    assert {key: client.request("POST", "/", {"Idempotency-Key": key}, b"data").body for key in seen} == seen
    unanswered = [key for key in tried if key not in seen]
    in_parallel(50, lambda start: [proxy.post("/", {"Idempotency-Key": key, "Request-Timeout-Ms": 200})
                                   for key in unanswered[start::50]])
    runs = collections.Counter(request.headers["Idempotency-Key"] for request in service.requests)
    assert seen and unanswered
    assert max(runs.values()) == 1


def test_the_commands_list_show_and_guard_receipts(serve, keeping):
    proxy = keeping(serve(reply(201)))
    proxy.post("/pay?card=1", {**KEYED, "X-Request-Id": "r1"}, chunk("data") + LAST_CHUNK)
    proxy.post("/pay", {"Idempotency-Key": "k2", **CHUNKED}, chunk("data") + LAST_CHUNK)
    receipt = next(receipt for receipt in listed(proxy) if receipt["key"] == "k1")
    expected = {"state": "finished", "route": "main", "method": "POST", "path": "/pay", "request_id": "r1"}
    assert {**expected, "status": 201}.items() <= receipt.items()
    assert json.loads(receipts(proxy, "show", receipt["id"], "--json").stdout) == receipt
    assert receipt["id"] in receipts(proxy, "show", "k1").stdout
    assert len(receipts(proxy, "list").stdout.splitlines()) == 3

    refused = receipts(proxy, "release", "k1")
    assert (refused.returncode, "--force" in refused.stderr) == (1, True)
    assert receipts(proxy, "release", "k1", "--force").returncode == 0
    assert [receipt["key"] for receipt in listed(proxy)] == ["k2"]
    assert receipts(proxy, "show", "k1").returncode == 1
    assert receipts(proxy, "forget").returncode == 2


def test_redis_may_come_and_go(serve, curfew, redis):
    service = serve(reply(201))
    redis.stop()
    proxy = curfew(with_receipts(service, redis))
    assert_reply(proxy.post("/", KEYED), 503, "store_unavailable", "not-sent")
    assert service.requests == []
    for _ in range(2):
        redis.start()
        wait_until(lambda: proxy.post("/", KEYED).status == 201, "the store to be used")
        redis.stop()
    assert len(service.requests) == 1


def test_a_full_redis_refuses_new_keys_and_replays_old_ones(serve, curfew, redis):
    proxy = curfew(with_receipts(serve(reply(201)), redis))
    proxy.post("/", KEYED)
    assert redis.command("CONFIG SET maxmemory 1") == b"+OK\r\n"
    assert_reply(proxy.post("/", {"Idempotency-Key": "k2"}), 503, "store_unavailable", "not-sent")
    assert proxy.post("/", KEYED).status == 201


def start_fails(tmp_path, free_port, store_url):
    config = {"listen": free_port().address, **config_for("http://127.0.0.1:1", top={"receipt_store": store_url})}
    (tmp_path / "bad.yaml").write_text(json.dumps(config))
    result = run_curfew("run", tmp_path / "bad.yaml")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    return result.stderr


def test_a_password_is_used_and_never_shown_and_unsafe_settings_are(serve, curfew, tmp_path, free_port):
    with Redis(tmp_path, free_port(), ["--maxmemory-policy", "allkeys-lru"], password="p@ss") as redis:
        redis.url = f"redis://:p%40ss@{redis.address}/3"
        proxy = curfew(with_receipts(serve(), redis))
        assert proxy.post("/", KEYED).status == 200
        assert "appendonly no" in proxy.stderr() and "allkeys-lru" in proxy.stderr()
        refusal = start_fails(tmp_path, free_port, f"redis://:hunter2@{redis.address}")
        assert "WRONGPASS" in refusal and "hunter2" not in refusal


def test_a_newer_or_foreign_store_is_refused(tmp_path, free_port, redis):
    redis.command("SET curfew:format 2")
    assert "newer curfew" in start_fails(tmp_path, free_port, redis.url)
    shutil.copy(ROOT / "tests/fixtures/receipts-1.db", tmp_path / "newer.db")
    sqlite3.connect(tmp_path / "newer.db").executescript("PRAGMA user_version = 2").connection.close()
    assert "newer curfew" in start_fails(tmp_path, free_port, "sqlite:newer.db")
    sqlite3.connect(tmp_path / "foreign.db").executescript("CREATE TABLE books (title)").connection.close()
    assert "other program" in start_fails(tmp_path, free_port, "sqlite:foreign.db")
    assert "not a database" in start_fails(tmp_path, free_port, "sqlite:bad.yaml")
    assert "No such file" in start_fails(tmp_path, free_port, "sqlite:missing/receipts.db")


def test_a_database_of_format_1_opens_whole_and_private(serve, curfew, tmp_path):
    store, service = Sqlite(tmp_path), serve()
    shutil.copy(ROOT / "tests/fixtures/receipts-1.db", store.path)
    proxy = curfew(with_receipts(service, store, receipts={"namespace": "X-Tenant"}))

    def again(key):
        return proxy.post("/pay?n=1", {**ALICE, "X-Tenant": "t", "Idempotency-Key": key})

    paid = again("finished")
    assert (paid.status, paid.body, paid.headers["X-Payment"]) == (201, b"paid", "7")
    assert [again(key).reason for key in ("lost", "large", "crashed")] == ["outcome_unknown", "not_replayable",
                                                                           "outcome_unknown"]
    assert service.requests == []
    location = "/.curfew/receipts/" + listed(proxy, "--state", "finished")[0]["id"]
    assert proxy.get(location, ALICE).body == b"paid"
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("receipts.db*")} == {0o600}


@pytest.mark.parametrize("top, route, words", [
    ({}, {}, "a receipt_store"),
    ({"receipt_store": "sqlite:a.db"}, {"finish_within": "none"}, "needs finish_within"),
    ({"receipt_store": "sqlite:a.db"}, {"hedge": "auto"}, "hedge"),
    ({"receipt_store": "sqlite:a.db"}, {"idempotent": True}, "idempotent"),
    ({"receipt_store": "sqlite:a.db"}, {"retry": {"keyed_writes": True}}, "keyed_writes"),
    ({"receipt_store": "mysql://:hunter2@db"}, {}, "sqlite:FILE or redis://"),
])
def test_settings_that_would_break_the_promise_are_errors(tmp_path, top, route, words):
    config = config_for("http://127.0.0.1:1", top=top, **{"finish_within": "1m", "receipts": {}, **route})
    (tmp_path / "a.yaml").write_text(json.dumps({"listen": "127.0.0.1:8080", **config}))
    result = run_curfew("check", tmp_path / "a.yaml")
    assert (result.returncode, words in result.stderr, "hunter2" in result.stderr) == (1, True, False)
    assert not (tmp_path / "a.db").exists()


@pytest.fixture
def keeping_in_sqlite(curfew, tmp_path):
    return lambda service, **route: curfew(with_receipts(service, Sqlite(tmp_path), **route))


def test_a_replay_never_says_that_the_request_was_not_sent(serve, keeping_in_sqlite):
    proxy = keeping_in_sqlite(serve(reply(503, headers={"Curfew-Delivery": "not-sent"})))
    assert [proxy.post("/", KEYED).headers["Curfew-Delivery"] for _ in range(2)] == ["unknown"] * 2


def test_a_result_that_an_inner_hop_lost_is_lost_whatever_its_status(serve, keeping_in_sqlite):
    proxy = keeping_in_sqlite(serve(reply(503, headers={"Curfew-Delivery": "unknown"})))
    assert proxy.post("/", KEYED).headers["x-should-retry"] == "false"
    assert_reply(proxy.post("/", KEYED), 409, "outcome_unknown")


def test_idle_runs_while_a_response_is_gathered(serve, keeping_in_sqlite):
    response = keeping_in_sqlite(serve(stream([b"half"], then=hang)), idle="300ms").post("/", KEYED)
    assert_reply(response, 504, "idle_timeout", "unknown")


def test_a_request_is_not_sent_once_its_claim_has_run_out(serve, keeping_in_sqlite):
    service = serve(stream([b"a"] * 5, every=0.3), reply())
    config = {"budget": "none", "first_byte": "5s", "idle": "5s", "finish_within": "500ms"}
    slow = {"name": "slow", "match": {"prefix": "/slow"}, "upstream": "service", "budget": "9s"}
    proxy = keeping_in_sqlite(service, upstream={"concurrency": 1}, **config)
    proxy.write_config({**proxy.config, "routes": [*proxy.config["routes"], slow]})
    proxy.signal(signal.SIGHUP)
    proxy.wait_stderr("reloaded")
    proxy.connect().start("GET", "/slow").read_head()
    assert_reply(proxy.post("/", KEYED), 504, "deadline_exceeded", "not-sent")
    assert (proxy.post("/", KEYED).status, len(service.requests)) == (200, 2)
