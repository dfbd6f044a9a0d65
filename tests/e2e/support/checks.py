"""Assertions that many tests share."""
from .waiting import LATENESS


def assert_reply(response, status, reason, delivery=None, error=None, **problem):
    """The response is curfew's own. `error` is that of Proxy-Status; the rest are members of the JSON body."""
    assert (response.status, response.reason) == (status, reason)
    assert response.ending == "complete"
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.headers["Cache-Control"] == "no-store"
    if delivery:
        assert response.headers["Curfew-Delivery"] == delivery
    if error:
        assert f"error={error}" in response.headers["Proxy-Status"].split("; ")
    expected = {"status": status, "reason": reason, "request_id": response.headers["X-Request-Id"], **problem}
    assert {name: response.json().get(name) for name in expected} == expected


def assert_on_time(seconds, due):
    assert due <= seconds < due + LATENESS


def assert_told(told_ms, allowed_ms, spent=LATENESS):
    """Some time is always spent, and the rest rounds down. `spent` is the most that can have been, in seconds."""
    assert max(1, allowed_ms - spent * 1000 - 1) <= told_ms < allowed_ms
