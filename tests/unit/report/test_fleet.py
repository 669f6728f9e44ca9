"""What a report says and draws of several hosts."""

import re

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.report import contents, fleet
from rigbench.report.charts.heat_map import Mark
from rigbench.report.findings.stragglers import straggler_findings
from rigbench.report.formats import markdown
from rigbench.store.reader import read_run
from tests.support.fleets import troubled_fleet
from tests.support.links import dead_links
from tests.support.load_trials import Server, load
from tests.support.runs import RunBuilder, noisy


def analysed(*runs):
    return Analysis([read_run(run.folder) for run in runs])


def said(*runs):
    return " ".join(map(str, straggler_findings(analysed(*runs))))


def cells(figure):
    """By host and case: the percentage, or else the mark."""
    names = {param["name"]: param.get("value") for param in figure["params"]}
    (columns,) = figure["layer"][-1]["data"]["values"]
    places = ((host, case) for host in names["hosts"] for case in names["cases"])
    return {
        place: list(Mark)[mark] if mark >= 0 else percent
        for place, percent, mark in zip(places, columns["percent"], columns["mark"])
    }


@pytest.mark.slow
def test_the_slow_host_and_every_failure_are_found_among_20_hosts_and_30_cases(tmp_path):
    report = contents.full_report(analysed(troubled_fleet(tmp_path)))
    text = markdown.render(report)
    top = text.partition("\n## Hosts compared")[0]

    assert "115 trials failed, with 7 distinct causes" in top
    assert "No trial succeeded on node13." in top
    assert re.findall(r"(\w+) is a straggler", top) == ["node07"]
    assert re.search(r"takes 1\.0[45]\d× as long .* of its 30 cases. It differs in governor", top)
    assert "no significant difference by host" not in text.lower()
    tables = {table.title: table.rows for table in report.tables}
    assert [row[:2] for row in tables["Each host against the same hardware"][:2]] == [
        ("node07", "straggler"),
        ("node13", "no results"),
    ]
    assert [row[2:4] for row in tables["Causes of failure"][:2]] == [
        ("90", "node13"),
        ("9", "node02, node11 and node19"),
    ]
    assert not dead_links(report)


def test_a_case_is_marked_as_failed_only_if_no_trial_succeeded(run):
    run.host("old", cpu="Pentium")
    for host in ("a", "b", "old"):
        run.series("w", [10] * 2, host=host)
    run.trial("w", 1, host="old", repetition=3, status="failed")
    chart, _ = fleet.section(analysed(run)).blocks
    assert cells(chart.views["Time"])["old", "w"] == Mark.PEERLESS


def test_two_hosts_that_are_slow_in_different_cases_each_keep_their_lead(run):
    for host, walls in (("a", (12, 10)), ("b", (10, 15))):
        for workload, wall in zip("vw", walls):
            run.series(workload, [0.999 * wall, wall, 1.001 * wall], host=host)
    assert re.findall(r"other case the ratio is (\S+)\.", said(run)) == ["0.833", "0.667"]


def test_more_trials_are_not_advised_where_they_cannot_help(run):
    for host, wall in enumerate([10.31] + [10] * 39):
        run.series("w", [0.9999 * wall, 1.0001 * wall], host=f"h{host}")
    assert "an overall difference of up to 3.1% could be hidden" in said(run)


def test_a_stragglers_cases_keep_the_order_of_the_spec(run):
    for workload, slower in zip("uvw", (1.2, 1.22, 1.21)):
        run.series(workload, noisy(10, 3, 0.01), host="a")
        run.series(workload, [slower * wall for wall in noisy(10, 3, 0.01)], host="b")
    (only,) = straggler_findings(analysed(run))
    assert [one.label for one in only.names] == ["u", "v", "w"]


def test_each_cell_is_a_gap_or_says_why_it_has_none(run):
    run.host("old", cpu="Pentium")
    gpu, both = {"gpu": 100}, {"cpu": 50, "gpu": 100}
    for host, wall, watts in (("a", 10, gpu), ("b", 10, both), ("c", 15, gpu), ("old", 30, None)):
        run.series("w", [wall] * 3, host=host, watts=watts)
    run.series("x", [5] * 3, host="a")
    run.series("x", [5] * 2, host="b")
    run.trial("x", 1, host="b", repetition=3, status="timeout")
    run.trial("x", 1, host="c", status="failed")
    run.trial("y", 1, host="a", status="skipped")

    chart, table = fleet.section(analysed(run)).blocks

    time, energy = cells(chart.views["Time"]), cells(chart.views["Energy"])
    hosts = ("a", "b", "c", "old")
    assert next(iter(time))[0] == table.rows[0][0] == "c"
    assert [time[host, "w"] for host in hosts] == [0, 0, 50, Mark.PEERLESS]
    assert [time[host, "x"] for host in hosts] == [0, Mark.SOME_FAILED, Mark.FAILED, Mark.ABSENT]
    assert time["a", "y"] == Mark.SKIPPED
    assert [energy[host, "w"] for host in hosts] == [0, Mark.PEERLESS, 50, Mark.UNMEASURED]
    assert cells(chart.views["Time, across unlike hardware"])["old", "w"] == 200


def test_a_map_that_leaves_out_cases_keeps_the_slow_one_and_says_so(run, monkeypatch):
    monkeypatch.setattr(fleet, "_MOST_CASES", 2)
    for host in "ab":
        for n in range(4):
            run.series("w", [20 if (host, n) == ("b", 3) else 10] * 2, host=host, params={"n": n})
    chart = fleet.section(analysed(run)).blocks[0]
    assert cells(chart.views["Time"])["b", "w n=3"] == 100
    assert "Of 4 cases, these are the 2" in chart.note
    assert "w n=3 takes 2.00× as long as on a" in said(run)
    assert "In its other 3 cases the ratio is 1.000" in said(run)


def test_one_host_has_no_map(run):
    run.series("w", [1, 1])
    assert (fleet.section(analysed(run)).blocks, said(run)) == ([], "")


def test_equal_hosts_are_cleared_only_as_far_as_the_trials_allow(run):
    for seed, host in enumerate("abc"):
        run.series("w", noisy(10, 5, seed=seed), host=host)
    assert re.search(r"no host is significantly slower .* up to \d\.\d% could be hidden", said(run))


def test_one_trial_of_one_case_neither_names_nor_clears_a_host(run):
    run.trial("w", 10, host="a")
    run.trial("w", 20, host="b")
    assert re.match(r"Too few trials .* b is the slowest, at 2.00×", said(run))


def test_a_host_is_compared_with_itself_in_a_joint_report(tmp_path):
    runs = [RunBuilder(tmp_path / name) for name in "12"]
    for run, wall, kernel in zip(runs, (10, 12), ("6.1", "6.8")):
        run.host("a", kernel=kernel).series("w", noisy(wall, 3))
    assert re.match(r"a \(run 2\) is a straggler: .* kernel \(6.8, against 6.1\)", said(*runs))


def test_servers_are_judged_at_each_load_together(run):
    for host, slowness in (("a", 1), ("b", 1), ("c", 1.25)):
        for users in (1, 8):
            server, place = Server(slowness=slowness), {"host": host, "params": {"users": users}}
            run.under_load("chat", load(users), server, n=3, **place)
    assert re.match(r"c is a straggler: in the load window, it has 0\.[78]\d+× the thr", said(run))


def test_a_server_that_drops_requests_is_not_called_fast(run):
    for host in "abcd":
        server = Server(slowness=0.5, failing=0.5) if host == "d" else Server()
        run.under_load("chat", load(rate=1), server, n=3, host=host)
    assert "no host is significantly slower" in said(run)
    assert cells(fleet.section(analysed(run)).blocks[0].views["Time"])["d", "chat"] == Mark.FAILED


def test_a_benchmark_that_times_itself_is_judged_by_its_rate(run):
    for host, rate in (("a", 100), ("b", 50)):
        run.series("copy", [9] * 3, host=host, work_phase="none", reported={"bandwidth": rate})
    run.record["cases"][0]["metrics"] = {"bandwidth": {"unit": "GB/s", "better": "higher"}}
    run.save()
    assert said(run).startswith("b is a straggler: copy has 0.500× the bandwidth that it has on a")
