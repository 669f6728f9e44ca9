"""The gate on servers under load."""

import itertools
import json
import random
import re

import pytest

from tests.support.gate import compare, everywhere, invoke, verdicts
from tests.support.load_trials import Server, load, window
from tests.support.runs import RunBuilder, noisy

LIMIT = ("--fail-above", "5")
LOADS = pytest.mark.parametrize("asked", [load(8), load(rate=2)], ids=["closed", "rate"])


@pytest.fixture
def served(tmp_path):
    numbers = itertools.count()

    def build(asked=None, n=5, **server):
        run = RunBuilder(tmp_path / f"run{next(numbers)}", repetitions=n)
        run.under_load("w", asked, Server(**server), n=n)
        return run

    return build


def text(*arguments):
    return " ".join(invoke(*arguments).output.split())


def test_the_totals_of_a_fixed_window_are_not_judged(served):
    code, checks = compare(served(), served(), *LIMIT)
    speeds = ["tokens_per_second", "latency_mean_s", "tpot_mean_s", "ttft_mean_s"]
    assert (code, [metric for _, metric in checks]) == (0, [*speeds, "energy_per_token_j"])
    assert {check["span"] for check in checks.values()} == {"load window"}


@LOADS
@pytest.mark.parametrize(
    ("change", "metric"),
    [
        ({"slowness": 1.25}, "latency_mean_s"),
        ({"ttft": 0.3}, "ttft_mean_s"),
        ({"watts": 140}, "energy_per_token_j"),
    ],
)
def test_a_worse_server_fails(served, asked, change, metric):
    code, found = verdicts(served(asked), served(asked, **change), *LIMIT)
    assert (code, found[metric]) == (1, "regressed")
    assert "broken" not in found.values()


def test_a_faster_server_may_draw_more_power(served):
    code, found = verdicts(served(), served(slowness=0.6, watts=130), *LIMIT)
    assert (code, set(found.values())) == (0, {"improved"})


def test_under_a_rate_throughput_counts_only_once_a_server_falls_behind(served):
    asked = load(rate=8)
    assert "tokens_per_second" not in verdicts(served(asked), served(asked), *LIMIT)[1]
    found = verdicts(served(asked), served(asked, slowness=3), *LIMIT)[1]
    assert found["tokens_per_second"] == "regressed"


@pytest.mark.parametrize("how", [LIMIT, ("--metric", "ttft_mean_s=5")])
def test_a_server_that_sheds_load_does_not_pass_for_a_quicker_one(served, tmp_path, how):
    code, texts = everywhere(tmp_path, served(), served(failing=0.02, slowness=0.8), *how)
    assert code == 1
    assert all("new requests failed, against 0 of" in one for one in texts)


@pytest.mark.parametrize(("failing", "expected"), [(0.0, 0), (0.05, 0), (0.15, 1)])
def test_failures_are_held_to_those_of_the_base(served, failing, expected):
    assert compare(served(failing=0.05), served(failing=failing), *LIMIT)[0] == expected


@pytest.mark.parametrize(
    ("requests", "before", "after", "verdict"),
    [
        (1000, 0, 1, None),
        (1000, 0, 3, None),
        (1000, 0, 8, "broken"),
        (10, 0, 1, "inconclusive"),
        (10, 0, 2, "broken"),
        (10, 1, 4, "inconclusive"),
    ],
)
def test_a_chance_failure_is_no_alarm(tmp_path, requests, before, after, verdict):
    runs = [RunBuilder(tmp_path / side, repetitions=3) for side in ("base", "new")]
    for run, failed in zip(runs, (before, after)):
        for at in (1, 2, 3):
            trial = window(load(), Server(), random.Random(at))
            trial["metrics"] |= {"requests": requests, "failed_requests": failed * (at == 1)}
            run.trial("w", 60, repetition=at, **trial)
    code, found = verdicts(*runs, *LIMIT)
    assert (code, found.get(None)) == (verdict == "broken", verdict)
    assert compare(*runs, *LIMIT, "--fail-inconclusive")[0] == bool(verdict)


@pytest.mark.parametrize(("seconds", "slower", "code"), [(3, 1.3, 1), (3, 1, 0), (60, 1.3, 0)])
def test_a_few_requests_cannot_clear_a_slower_server(tmp_path, seconds, slower, code):
    runs = [RunBuilder(tmp_path / side, repetitions=3) for side in ("base", "new")]
    for run, slowness in zip(runs, (1, slower)):
        for at, luck in enumerate((0.7, 1, 1.3), 1):
            server = Server(slowness=slowness * luck, noise=0, watts=None)
            trial = window(load(1, duration_s=seconds), server, random.Random(at))
            run.trial("w", seconds, repetition=at, **trial)
    assert compare(*runs, *LIMIT)[0] == code
    assert ("make `duration` longer" in text(*runs, *LIMIT)) == (seconds == 3)


@LOADS
def test_a_named_throughput_is_said_to_be_the_offered_rate(served, asked):
    said = text(served(asked), served(asked), "--metric", "tokens_per_second=5")
    assert ("cannot show a slower server" in said) == bool(asked["rate"])


def test_a_long_command_is_shown_where_it_changed(served):
    base, new = served(), served()
    for run, slots in ((base, 4), (new, 64)):
        record = json.loads((run.folder / "run.json").read_text())
        record["spec"]["server"] = f"serve {'--long-option ' * 9}--slots {slots}"
        (run.folder / "run.json").write_text(json.dumps(record))
    assert re.search("--slots 4 .*--slots 64", text(base, new))


def test_goodput_can_collapse_while_latency_stays_within_its_limit(served):
    asked = load(slo={"ttft": 0.25})
    base, new = served(asked), served(asked, ttft=0.25)
    code, found = verdicts(base, new, "--fail-above", "50")
    assert (code, found["ttft_mean_s"], found["slo_met_percent"]) == (1, "worse", "regressed")
    none = served(asked, ttft=2)
    named = ("--metric", "goodput_per_second=10")
    assert verdicts(base, none, *named) == (1, {"goodput_per_second": "regressed"})
    assert verdicts(none, base, *named) == (0, {"goodput_per_second": "improved"})


def test_goodput_under_other_limits_is_not_compared(served):
    base, new = served(load(slo={"ttft": 0.25})), served(load(slo={"ttft": 9}))
    code, found = verdicts(base, new, *LIMIT)
    assert (code, found["slo_met_percent"]) == (0, "skipped")
    named = ("--metric", "goodput_per_second=10")
    assert verdicts(base, new, *named) == (1, {"goodput_per_second": "broken"})


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        (load(4), "concurrency from 8 to 4"),
        (load(rate=2), "rate from none to 2"),
        (load(input_tokens=16), "input_tokens from 512 to 16"),
        (load(output_tokens=16), "output_tokens from 128 to 16"),
    ],
)
def test_two_runs_under_different_loads_get_no_verdict(served, asked, said):
    code, checks = compare(served(), served(asked), *LIMIT)
    assert (code, list(checks)) == (1, [("w", None)])
    assert said in checks["w", None]["message"]


def test_two_loads_of_one_run_are_compared_with_a_warning(run):
    for rate in (1, 4):
        run.under_load("w", load(rate=rate), params={"rate": rate})
    found = verdicts(run, "--between", "rate=1,4", *LIMIT)[1]
    assert (found["tokens_per_second"], found["latency_mean_s"]) == ("improved", "regressed")
    assert "the load differs (rate from 1 to 4)" in text(run, "--between", "rate=1,4")


def test_two_models_are_compared_without_a_warning(run):
    for model, slowness in (("big", 1), ("small", 0.5)):
        server = Server(slowness=slowness)
        run.under_load("w", load(model=model), server, params={"model": model})
    assert text(run, "--between", "model=big,small", *LIMIT).startswith("Passed: ")


def test_a_percentile_that_is_not_judged_may_go_null(served):
    assert text(served(), served(load(duration_s=15.0)), *LIMIT).startswith("Passed: ")


def test_a_longer_window_changes_no_rate_but_every_total(served):
    base, new = served(), served(load(duration_s=120.0))
    assert text(base, new, *LIMIT).startswith("Passed: ")
    assert verdicts(new, base, "--metric", "energy_j=5") == (1, {"energy_j": "broken"})


def test_a_queue_that_grows_with_the_window_is_no_change_in_latency(served):
    base, new = (served(load(rate=30, duration_s=seconds)) for seconds in (60.0, 30.0))
    code, found = verdicts(base, new, *LIMIT)
    assert (code, found["latency_mean_s"], found["ttft_mean_s"]) == (0, "skipped", "skipped")
    assert found["tokens_per_second"] != "skipped"


def test_without_tokens_on_a_side_requests_are_judged(served):
    base, new = served(), served(usage=False, slowness=1.25)
    found = verdicts(base, new, *LIMIT)[1]
    assert found["requests_per_second"] == found["energy_per_request_j"] == "regressed"
    assert text(base, new).count("no tokens were counted for the new side") == 1
    assert "lacks" not in text(base, new)


def test_shorter_replies_do_not_hide_slower_tokens(served):
    asked = load(rate=2)
    base, new = served(asked, watts=None), served(asked, watts=None, replies=0.5, tpot=0.03)
    code, found = verdicts(base, new, *LIMIT)
    assert (code, found["latency_mean_s"], found["tpot_mean_s"]) == (1, "skipped", "regressed")


def test_a_load_on_one_side_only_is_broken(served, run):
    run.series("w", noisy(60), task="infer")
    for sides in ((run, served()), (served(), run)):
        assert verdicts(*sides, *LIMIT) == (1, {None: "broken"})


def test_a_cache_or_a_lagging_client_is_named(served, run):
    run.under_load("w", flags=["client_lag"], flag_details={"client_lag": "it lagged"})
    said = text(run, served(cached=0.9), *LIMIT)
    assert "the client lagged for the base" in said
    assert "the prefix cache served prompts for the new side" in said


def test_a_percentile_is_judged_or_says_what_it_lacks(served):
    base, new = served(), served(ttft=0.3)
    assert verdicts(base, new, "--metric", "ttft_p95_s=10") == (1, {"ttft_p95_s": "regressed"})
    code, checks = compare(base, new, "--metric", "ttft_p99_s=10")
    assert (code, checks["w", "ttft_p99_s"]["verdict"]) == (1, "broken")
    assert "--metric ttft_mean_s" in checks["w", "ttft_p99_s"]["fix"]


def test_goodput_needs_limits_and_start_up_has_its_own_span(served):
    named = ("--metric", "goodput_per_second=5", "--metric", "startup_s=5")
    checks = compare(served(), served(slowness=2), *named)[1]
    assert "an `slo:`" in checks["w", "goodput_per_second"]["fix"]
    found = checks["w", "startup_s"]
    assert (found["verdict"], found["span"]) == ("regressed", "server's start-up")


def test_wall_time_stands_for_speed_in_a_mixed_run(served):
    base, new = served(), served(slowness=1.25)
    for side in (base, new):
        side.series("train", noisy(10, 5))
    code, checks = compare(base, new, "--metric", "wall_s=5")
    found = {name: check["verdict"] for name, check in checks.items()}
    assert (code, found["train", "wall_s"], found["w", "wall_s"]) == (1, "unchanged", "skipped")
    assert found["w", "tokens_per_second"] == "regressed"


def test_energy_per_token_is_cut_down_to_the_parts_of_the_base(served, run):
    run.under_load("w", watts={"cpu": 150.0, "gpu": 300.0})
    code, checks = compare(served(), run, *LIMIT)
    found = checks["w", "energy_per_token_j"]
    assert (code, found["shared_energy_parts"]) == (1, ["cpu"])
    assert found["change_percent"] == pytest.approx(50, abs=5)


def test_lost_energy_is_broken(served):
    code, found = verdicts(served(), served(watts=None), *LIMIT)
    assert (code, found["energy_per_token_j"]) == (1, "broken")
