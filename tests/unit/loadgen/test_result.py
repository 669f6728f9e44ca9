"""Figures and flags of requests whose every moment is given."""

import json

import pytest

from rigbench.loadgen.result import result
from rigbench.loadgen.tally import Tally

LOAD = {"rate": None, "output_tokens": 3, "duration_s": 10, "slo": {"tpot": 0.5}}


@pytest.fixture
def tally(tmp_path):
    """Its window is from 100 to 110."""
    tally = Tally({"load": dict(LOAD), "secrets": [], "table": str(tmp_path / "requests.csv")})
    tally.window.begin, tally.window.end = 100, 110
    tally.lags.add(0.001)
    yield tally
    tally.table.close()


def serve(tally, due, *moments, error=None):
    """A token arrives at each of the moments."""
    request = tally.begin(due)
    request.receive(b"HTTP/1.0 200 OK\r\n\r\n", due)
    for moment in moments:
        request.receive(b'data: {"choices": [{"delta": {"content": "x"}}]}\n', moment)
    end = {"choices": [{"finish_reason": "length"}], "usage": {"completion_tokens": len(moments)}}
    request.receive(b"data: %s\n" % json.dumps({**end, "error": error}).encode(), 200)
    request.receive(b"", 200)
    tally.add(request)


def test_rates_are_of_what_arrived_and_times_of_what_was_due(tally):
    serve(tally, 90, 99.75, 100, 100.25)
    serve(tally, 101, 102, 102.25, 102.5)
    serve(tally, 106, 109, 110, 111)
    serve(tally, 110, 111, 112, 113)
    figures = result(tally, None)
    expected = {
        "tokens": 2 + 3 + 1,
        "requests_per_second": (2 / 3 + 1 + 1 / 3) / 10,
        "goodput_per_second": (2 / 3 + 1) / 10,
        "requests": 2,
        "slo_met_percent": 50,
        "ttft_mean_s": (1 + 3) / 2,
        "latency_mean_s": (1.5 + 5) / 2,
        "tpot_mean_s": (0.25 + 1) / 2,
        "itl_mean_s": (0.25 + 1) / 2,
    }
    assert {name: figures["metrics"][name] for name in expected} == pytest.approx(expected)
    assert not figures["flags"]


def test_the_gaps_of_a_failed_request_do_not_count(tally):
    serve(tally, 101, 102, 102.25, 102.5)
    serve(tally, 101, 102, 109, error="full")
    assert result(tally, None)["metrics"]["itl_mean_s"] == 0.25


def test_an_earlier_request_that_stalls_through_the_window_is_reported(tally):
    serve(tally, 99, error="stalled")
    assert result(tally, None)["error"].endswith("stalled")
    serve(tally, 101, 102, 102.25, 102.5)
    figures = result(tally, None)
    assert not figures["error"] and figures["metrics"]["failed_requests"] == 0
    assert figures["flags"]["failed_requests"].startswith("requests that were open when")


def test_goodput_is_null_only_if_most_replies_come_at_once(tally):
    serve(tally, 101, 102, 102, 102)
    metrics = result(tally, None)["metrics"]
    assert metrics["tpot_mean_s"] is metrics["itl_mean_s"] is metrics["goodput_per_second"] is None
    for _ in range(2):
        serve(tally, 101, 102, 102.25, 102.5)
    assert result(tally, None)["metrics"]["slo_met_percent"] == 100


def test_a_reply_of_one_token_meets_any_limit_on_tpot(tally):
    serve(tally, 101, 102)
    metrics = result(tally, None)["metrics"]
    assert (metrics["tpot_mean_s"], metrics["slo_met_percent"]) == (None, 100)


@pytest.mark.parametrize(
    ("edges", "is_flagged"), [((1, 4), False), ((17, 26), False), ((1, 12), True), ((17, 45), True)]
)
def test_overload_is_growth_beyond_chance_however_short_some_replies_are(tally, edges, is_flagged):
    tally.load["rate"], tally.open_at_edges = 2, edges
    serve(tally, 101, 101.1)
    assert ("server_overloaded" in result(tally, None)["flags"]) == is_flagged
