"""What a reader sees of servers under load."""

import json
import random
import re

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.serving import curves
from rigbench.model.metrics import LATENCIES, LATENCY_STATISTICS
from rigbench.report import contents, failures, problems, serving
from rigbench.report.findings.comparison_findings import comparison_findings
from rigbench.report.findings.serving_findings import findings
from rigbench.report.formats import latex, markdown, terminal
from rigbench.report.summary import summary_records
from rigbench.store.reader import read_run
from tests.support.load_trials import Server, load
from tests.support.runs import RunBuilder

# The default server's TTFT is 0.2 s for one user, 0.23 s for 8, 0.32 s for 32 and 0.45 s for 64.
SLO = {"ttft": 0.35}


def serve(run, users, server=None, *, workload="chat", params=None, n=3, host="a", **asked):
    for level in users:
        own = {"clients": level, **(params or {})}
        under = load(level, **{"slo": SLO, **asked})
        run.under_load(workload, under, server, n=n, params=own, host=host)


def analysed(run):
    return Analysis([read_run(run.folder)])


def claims(run):
    return " ".join(finding.claim for finding in findings(analysed(run)))


def views(run, title):
    return next(b.views for b in serving.section(analysed(run)).blocks if b.title == title)


def test_the_highest_load_and_the_least_energy_are_those_within_the_limits(run):
    serve(run, [64, 1, 8])
    said = claims(run)
    assert "the highest load that met the limits (TTFT 350 ms) is 8 users" in said
    assert re.search(r"At 64 users, [\d.]+% of the requests met the limits \(mean TTFT 0\.4", said)
    assert "the least energy per token that met the limits is clients=8:" in said
    records = {r["params"]["clients"]: r["serving"] for r in summary_records(analysed(run))}
    assert [n for n, r in records.items() if r["highest_met"] and r["least_energy"]] == [8]
    assert records[64]["outcome"] == "missed"


@pytest.mark.parametrize(
    ("users", "slo", "expected"),
    [
        ([1, 8], SLO, "is the highest load tried"),
        ([64, 128], SLO, "no load met the limits (TTFT 350 ms). At 64 users, the lowest tried"),
        ([1, 8], {}, "has no limits to meet"),
    ],
)
def test_the_ends_of_a_curve_are_told(run, users, slo, expected):
    serve(run, users, slo=slo)
    assert expected in claims(run)


def test_a_lower_load_that_missed_is_told(run):
    serve(run, [1], Server(failing=0.2))
    serve(run, [8])
    assert "is 8 users" in claims(run)
    assert "But a lower load did not: at 1 user," in claims(run)


@pytest.mark.parametrize(("small", "outcome"), [(90.0, "met"), (80.0, "missed")])
def test_the_share_is_pooled_over_requests_and_never_rounded_up(run, small, outcome):
    for at, (requests, share) in enumerate([(10, small), (190, 100 * 189 / 190)], 1):
        metrics = {"requests": requests, "slo_met_percent": share}
        run.trial("chat", 60, load=load(slo=SLO), metrics=metrics, repetition=at)
    assert curves(analysed(run).series)[0].points[0].outcome == outcome


def test_an_overloaded_server_and_failed_trials_do_not_meet_the_limits(run):
    for rate in (1, 40):
        run.under_load("open", load(rate=rate, slo={"ttft": 99}), n=3, params={"r": rate})
    serve(run, [1, 4, 8])
    died = {"status": "failed", "error": "the server died"}
    run.trial("chat", 1, params={"clients": 4}, repetition=4, load=load(4, slo=SLO), **died)
    run.trial("chat", 1, params={"clients": 16}, task="infer", load=load(16, slo=SLO), **died)
    said = claims(run)
    assert "At 40 requests/s, the server fell behind the rate" in said
    assert "At 16 users, 1 of 1 trial failed" in said
    assert "at 4 users, 1 of 4 trials failed" in said


def test_a_power_limit_competes_and_a_tie_is_told(run):
    for limit, watts in ((100, 70.0), (101, 70.1), (250, 200.0)):
        serve(run, [1, 8], Server(watts=watts), params={"gpu_power_limit": limit})
    said = claims(run)
    assert re.search(r"that met the limits is clients=8 gpu_power_limit=10[01]:", said)
    assert re.search(r"cannot tell it from clients=8 gpu_power_limit=10[01]\.", said)
    assert len(curves(analysed(run).series)) == 3


def test_no_setting_is_said_to_be_least_if_all_tie(run):
    for host in "abc":
        serve(run, [8], host=host)
    assert "no setting clearly has the least energy per token that met" in claims(run)


def test_unlike_work_does_not_compete(run):
    for length in (64, 512):
        serve(run, [1, 8], params={"out": length}, output_tokens=length)
    assert claims(run).count("least energy per token") == 2
    assert "Over all" not in claims(run)


def test_energies_of_unlike_parts_share_no_comparison_or_view(run):
    serve(run, [1, 8])
    for level in (1, 8):
        asked, params = load(level, slo=SLO), {"clients": level}
        run.under_load("chat", asked, n=3, params=params, host="b", watts={"gpu": 1.0})
    assert "Over all" not in claims(run)
    assert len(views(run, "Energy against load")) == 2


def test_curves_follow_the_load_whatever_the_parameters_are(tmp_path):
    generator = random.Random(0)
    for at in range(8):
        run = RunBuilder(tmp_path / str(at))
        levels = sorted(generator.sample(range(1, 9), 3))
        names = {level: f"l{level}" if at % 2 else level for level in levels}
        cases = [(level, threads) for level in levels for threads in (1, 2)]
        for level, threads in generator.sample(cases, len(cases)):
            params = {"threads": threads, "x": names[level]} | ({"slots": -level} if at % 4 else {})
            run.under_load("chat", load(level), n=1, params=params)
        found = curves(analysed(run).series)
        assert [[one.level for one in curve.points] for curve in found] == [levels, levels]


def test_a_chart_has_one_statistic_that_all_its_points_have(run):
    serve(run, [1, 64])  # One user makes about 22 requests in a window.
    names = list(views(run, "Latency against throughput"))
    assert names[:2] == [f"{s} TTFT, by number of users" for s in ("Median", "Mean")]
    (missing,) = problems.not_measured(analysed(run))
    assert re.match("The p95 and p99 of latencies.*: too few requests.*needs 59", missing)


def test_the_first_chart_shows_the_limit_that_was_missed(run):
    serve(run, [1, 8], slo={"ttft": 60, "tpot": 0.001})
    assert "TPOT" in next(iter(views(run, "Latency against throughput")))


def test_a_window_without_requests_takes_one_line_for_all_latencies(run):
    names = [f"{name}_{statistic}_s" for name in LATENCIES for statistic in LATENCY_STATISTICS]
    reasons = {name: f"there is no {name}" for name in names}
    run.trial("chat", 1, load=load(), metrics=dict.fromkeys(names), reasons=reasons)
    (missing,) = (text for text in problems.not_measured(analysed(run)) if "there is no" in text)
    assert missing.startswith("The mean, median, p95 and p99 of latencies")
    assert "no token arrived in the window" in claims(run)


def test_a_client_that_lagged_at_the_load_that_missed_is_told(run):
    serve(run, [8])
    lagged = {"flags": ["client_lag"], "flag_details": {"client_lag": "it lagged"}}
    run.under_load("chat", load(64, slo=SLO), n=3, params={"clients": 64}, **lagged)
    assert "This may mislead, as the client lagged at 64 users." in claims(run)


def test_a_sweep_at_one_load_begins_with_its_least_energy(run):
    for limit in range(100, 160, 10):
        serve(run, [8], Server(watts=limit), params={"gpu_power_limit": limit})
    assert "is gpu_power_limit=100:" in findings(analysed(run))[0].claim


@pytest.mark.parametrize("server", [Server(), Server(watts=None), Server(usage=False)])
def test_no_view_ranks_by_the_fixed_window(run, server):
    serve(run, [1, 8], server)
    serve(run, [1, 8], Server(slowness=1.3, watts=server.watts, usage=server.usage), host="b")
    analysis = analysed(run)
    report = contents.full_report(analysis)
    short = terminal.render(contents.short_report(analysis))
    for text in (markdown.render(report), latex.render(report), short):
        assert not re.search("whole process|wall time|total energy\n|delay|as long", text, re.I)
        assert "Mean TTFT" in text
        assert "Start-up time" in text
    charts = [b.views for s in report.sections for b in s.blocks if hasattr(b, "views")]
    assert not re.search("wall time|whole process", json.dumps(charts), re.I)
    assert re.search(r"b is a straggler: .* has 0\.7\d+× the throughput", short)
    assert ("energy per token was not measured" in claims(run)) == (server.watts is None)
    assert ("least energy per request" in claims(run)) == (not server.usage)


def test_a_mixed_run_keeps_each_kind_in_its_own_tables(run):
    serve(run, [8])
    run.series("bench", [5.0, 5.1], watts={"cpu": 9.0}, metrics={"startup_s": 3.0})
    text = markdown.render(contents.full_report(analysed(run)))
    times = text.partition("### Wall time of the whole process")[2].partition("###")[0]
    assert "bench" in times
    assert "chat" not in times
    assert "without the server's start-up" in times
    assert "start-up included" not in text
    assert "- bench takes 5.05" in text


def test_servers_are_compared_by_throughput_latency_and_energy(run):
    for engine, slowness in (("x", 1.0), ("y", 1.5)):
        serve(run, [8], Server(slowness=slowness), params={"engine": engine})
    (found,) = (one.finding for one in comparison_findings(analysed(run)))
    assert re.search("engine=x has .* the throughput of engine=y.*latency.*per token", found.claim)


def test_dead_servers_are_grouped_by_their_cause(run):
    ends = ["CUDA error: out of memory ({} MiB)"] * 3 + ["error: no such model {}"]
    for at, end in enumerate(ends):
        log = "\n".join([*["GET /health"] * at, f"12:0{at} {end.format(at)}", "exiting"])
        error = f"the server died: the command exited with code 1\n{log}"
        run.trial("chat", 1, params={"n": at % 2}, repetition=at, status="failed", error=error)
    first, second = failures.short_section(analysed(run)).blocks
    assert "3 of 4 trials" in first.caption
    assert "out of memory" in first.text
    assert "no such model" in second.text


def test_a_client_that_fails_shows_its_own_log(run):
    folder = run.trial("bench", 9, status="timeout", exit_code=None, error="late", stderr="stuck\n")
    (folder / "server").mkdir()
    (block,) = failures.short_section(analysed(run)).blocks
    assert block.text == "stuck"


def test_the_best_of_several_workloads_is_named_by_its_whole_setting(run):
    serve(run, [8], Server(watts=50), workload="lean")
    for engine, watts in (("x a", 100), ("y a", 200)):
        serve(run, [8], Server(watts=watts), params={"engine": engine})
    said = claims(run)
    assert re.search("Over all cases with .* met the limits is lean:", said)
    assert re.search("For chat, .* met the limits is engine=x a: .* less than engine=y a", said)
