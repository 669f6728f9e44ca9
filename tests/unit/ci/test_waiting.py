"""Retries, polling and the watch on a service, with their real times on a simulated clock."""

from types import SimpleNamespace

import pytest

from rigbench import http_client
from rigbench.ci import convergence
from rigbench.ci.github import GitHubRunner
from rigbench.errors import RigbenchError
from rigbench.provision.ci import service
from tests.support.ci_lab import read_settings, role_defaults
from tests.support.ci_standins.github import GitHub
from tests.support.ci_standins.server import Reply

DATE = {"Date": "Thu, 01 Jan 2026 00:00:00 GMT"}
EPOCH_S = 1767225600


class Clock:
    def __init__(self):
        self.pauses = []

    def sleep(self, seconds):
        self.pauses.append(seconds)

    def monotonic(self):
        return sum(self.pauses)

    time = monotonic


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (http_client, service, convergence):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def server():
    with GitHub() as server:
        server.files["/thing"] = b"[1]"
        yield server


def spent(prefix, reset_in_s):
    return {**DATE, f"{prefix}-remaining": "0", f"{prefix}-reset": EPOCH_S + reset_in_s}


@pytest.mark.parametrize(
    ("method", "faults", "pauses"),
    [
        ("POST", [Reply(403, "Forbidden", {"retry-after": "7"})], [7]),
        ("GET", [Reply(429, "", {**DATE, "Retry-After": "Thu, 01 Jan 2026 00:00:09 GMT"})], [9]),
        ("GET", [Reply(403, "Forbidden", spent("x-ratelimit", 40))], [41]),
        ("PUT", [Reply(429, "", spent("ratelimit", -5))], [1]),
        ("GET", [Reply(403, "You have exceeded a secondary rate limit")] * 2, [60, 120]),
        ("GET", [Reply(429, "", {"Retry-After": "soon"})], [60]),
        ("GET", [Reply(502, "Bad Gateway")] * 3, [1, 2, 4]),
    ],
)
def test_a_request_is_repeated_when_the_server_allows(clock, server, method, faults, pauses):
    server.faults = list(faults)
    assert (http_client.call(method, f"{server.url}/thing"), clock.pauses) == ([1], pauses)


@pytest.mark.parametrize(
    ("method", "fault", "pauses", "message"),
    [
        ("GET", Reply(503, "Down"), [1, 2, 4, 8], "gave 503"),
        ("POST", Reply(502, "Bad Gateway"), [], "gave 502"),
        (
            "GET",
            Reply(403, "No", spent("x-ratelimit", 9) | {"x-ratelimit-remaining": 5}),
            [],
            "403",
        ),
        ("GET", Reply(403, "No", spent("x-ratelimit", 1799)), [], "rate limit.* in 1800 s"),
        ("GET", Reply(429, "", {"Retry-After": "1"}), [1, 1, 1, 1], "rate limit"),
        ("GET", Reply(429, ""), [60, 120], "rate limit"),
    ],
)
def test_retries_are_bounded(clock, server, method, fault, pauses, message):
    server.faults = [fault] * 9
    with pytest.raises(RigbenchError, match=message) as failure:
        http_client.call(method, f"{server.url}/thing")
    assert clock.pauses == pauses
    assert isinstance(failure.value, http_client.Refused) == ("rate limit" not in message)


def test_an_offline_runner_is_polled_sparingly(clock, server):
    server.add("gpu1", custom=["rigbench"])
    settings = read_settings("github", role_defaults("github") | server.variables())
    state = SimpleNamespace(gpus=[], registration={}, unit="runner.service")
    with pytest.raises(RigbenchError, match="does not show gpu1 online"):
        GitHubRunner(settings, check_mode=False).sync(state)
    assert clock.pauses[:5] == [2, 4, 8, 15, 15]


def watch(clock, lives_s, found_at_s=0, down_s=30, has_crashed=False):
    """A service that systemd first started at 0, and starts again `down_s` after each death."""

    def status():
        restarts, age = divmod(clock.monotonic(), lives_s + down_s)
        return service.Status(age < lives_s, restarts=restarts, started=clock.monotonic() - age)

    clock.sleep(found_at_s)
    watched = service.Service("runner.service")
    watched.status = status
    watched.watch(lambda: None, has_crashed)


@pytest.mark.parametrize(
    "life",
    [
        *({"lives_s": seconds} for seconds in (0, 3, 6, 10, 14)),
        {"lives_s": 5, "down_s": 0},  # Never seen down.
        {"lives_s": 10, "found_at_s": 45},  # A later run finds a crash loop while it is up.
        {"lives_s": 100, "found_at_s": 160},
        {"lives_s": 20, "has_crashed": True},  # Or while it is down, and starts it afresh.
    ],
    ids=str,
)
def test_a_service_that_dies_or_loops_fails(clock, life):
    with pytest.raises(RigbenchError, match="did not stay up"):
        watch(clock, **life)


@pytest.mark.parametrize(("found_at_s", "waits_s"), [(0, 15), (10, 5), (500, 0), (5000, 0)])
def test_a_lasting_service_is_watched_only_while_it_is_young(clock, found_at_s, waits_s):
    watch(clock, 4000, found_at_s)
    assert clock.monotonic() == found_at_s + waits_s
