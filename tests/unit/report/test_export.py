"""`rigbench export`."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from rigbench.cli.main import main
from tests.support.load_trials import Server
from tests.support.runs import NO_RAPL, phase
from tests.support.trials import rigbench

RELEASED = Path(__file__).parents[1] / "store/format1-energy"
ODD = 'a "b" \\ é\n} 1'
WATTS = {"cpu": 50.0, "gpu": 150.0}
HALF = 2.484137711750331  # Of the 95% interval of three values that are 1 apart.


def export(folder, to, *more, code=0):
    result = CliRunner().invoke(main, ["export", str(folder), "--to", to, *map(str, more)])
    assert result.exit_code == code, result.output
    return result


def samples(text):
    return [one for family in text_string_to_metric_families(text) for one in family.samples]


def value(found, name, **labels):
    labels = {"phase": None, **labels}
    (one,) = (
        one
        for one in found
        if one.name == name and all(one.labels.get(n) == v for n, v in labels.items())
    )
    return one.value


@pytest.fixture
def mixed(run):
    """One case with energy and a work phase, one with neither, and one that failed."""

    def work(wall):
        return {"phases": [phase("train", 1, wall - 2, WATTS, samples=800)]}

    run.series("net", [9, 10, 11], watts=WATTS, params={"batch": 8}, each=work)
    run.trial("bare", 4, reported={"latency": 0.5, "widgets": 3})
    run.record["cases"][1]["metrics"] = {
        "latency": {"unit": "ms", "better": "lower"},
        "widgets": {"unit": None, "better": None},
    }
    run.trial("broken", 1, status="failed", exit_code=1)
    return run.folder


def test_bencher_gets_means_with_their_intervals_and_nothing_that_is_missing(mixed):
    result = export(mixed, "bencher")
    report = json.loads(result.stdout)
    assert list(report) == ["net batch=8 on a", "bare on a"]
    net = report["net batch=8 on a"]
    ends = {"lower_value": 8 - HALF, "upper_value": 8 + HALF}
    assert net["train/wall_s"] == pytest.approx({"value": 8, **ends})
    assert net["wall_s"]["value"] == 10
    assert net["train/energy_j (CPU + GPU)"]["value"] == 1600
    assert net["train/energy_per_sample_j (CPU + GPU)"]["value"] == 2
    assert report["bare on a"] == {
        "wall_s": {"value": 4},
        "cpu_s": {"value": 8},
        "reported.latency": {"value": 0.5},  # Bencher's own `latency` is in nanoseconds.
        "reported.widgets": {"value": 3},
    }
    assert NO_RAPL in result.stderr.replace("This", "this")
    assert "1 trial failed" in result.stderr


def test_long_names_fit_benchers_limits_and_stay_apart(run):
    for end in "ab":
        run.trial("é" * 600 + end, 2, phases=[phase(" " + "ü" * 40, 0, 1, WATTS)], watts=WATTS)
    report = json.loads(export(run.folder, "bencher").stdout)
    assert len(report) == 2
    for name, measures in report.items():
        assert len(name.encode()) <= 1024
        assert all(len(one.encode()) <= 64 and one == one.strip() for one in measures)
        assert [one["value"] for one in measures.values()] == [1, 200, 2, 400, 4]


def test_each_file_for_the_github_action_has_one_direction(mixed, tmp_path):
    result = export(mixed, "github-benchmark", "-o", tmp_path / "out")
    smaller, bigger = (
        {entry.pop("name"): entry for entry in json.loads((tmp_path / "out" / name).read_text())}
        for name in ("smaller-is-better.json", "bigger-is-better.json")
    )
    assert list(bigger) == ["net batch=8 on a: train/samples_per_second"]
    assert smaller["net batch=8 on a: wall_s"] == {
        "unit": "s",
        "value": 10,
        "extra": "mean of 3 trials",
        "range": "7.5 to 12.5",
    }
    assert [name for name in smaller if name.startswith("bare")] == [
        "bare on a: wall_s",
        "bare on a: cpu_s",
        "bare on a: reported.latency",
    ]
    assert "Left out widgets: say which way is `better`" in result.stderr

    alone = export(mixed, "github-benchmark")
    assert [entry["name"] for entry in json.loads(alone.stdout)] == list(smaller)
    assert "lacks 1 figure for which bigger is better" in alone.stderr
    export(mixed, "github-benchmark", "-o", tmp_path / "one.json")
    assert (tmp_path / "one.json").read_text() == alone.stdout


@pytest.mark.parametrize("stamp", ["2026-01-02T03:04:05", "2026-01-02T05:04:05+02:00"])
def test_the_start_does_not_depend_on_the_controllers_zone(run, stamp):
    run.record["started"] = stamp
    run.trial("net", 1)
    done = rigbench("export", ".", "--to", "openmetrics", cwd=run.folder, env={"TZ": "JST-9"})
    assert value(samples(done.stdout), "rigbench_run_start_timestamp_seconds") == 1767323045


def test_openmetrics_spells_units_out_and_counts_failures(mixed):
    found = samples(export(mixed, "openmetrics").stdout)
    net = {"workload": "net", "param_batch": "8", "host": "a"}
    assert value(found, "rigbench_wall_seconds", **net) == 10
    assert value(found, "rigbench_wall_high_seconds", **net) == pytest.approx(10 + HALF)
    assert value(found, "rigbench_energy_joules", phase="train", covers="CPU + GPU") == 1600
    assert value(found, "rigbench_trials", workload="broken", status="failed") == 1
    assert value(found, "rigbench_run_start_timestamp_seconds") == 1767323045.678
    assert {one.name for one in found if one.labels.get("workload") == "bare"} == {
        "rigbench_trials",
        "rigbench_wall_seconds",
        "rigbench_cpu_seconds",
        "rigbench_reported",
    }
    assert {one.timestamp for one in found} == {None}


def test_failed_requests_are_told_since_they_improve_the_latencies(run):
    run.under_load("sound", n=1)
    run.under_load("chat", server=Server(failing=0.5), n=1)
    (line,) = (one for one in export(run.folder, "bencher").stderr.split("\n") if "failed" in one)
    assert line == "In chat on a, over 1% of requests failed."


def test_a_load_window_exports_rates_and_latencies_but_no_totals(run):
    run.under_load("chat", n=3)
    (measures,) = json.loads(export(run.folder, "bencher").stdout).values()
    names = {name.partition(" ")[0] for name in measures}
    assert {"tokens_per_second", "ttft_mean_s", "energy_per_token_j"} <= names
    assert names.isdisjoint({"wall_s", "energy_j", "cpu_s"})


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
def test_prometheus_accepts_the_names_and_backfills_the_values(mixed, run, tmp_path):
    run.trial(ODD, 7, params={"not a label": ODD}, watts={"node": 500.0})
    run.under_load("chat", n=3)
    text = export(mixed, "openmetrics").stdout
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)

    export(mixed, "openmetrics", "--timestamps", "-o", tmp_path / "past.txt")
    create = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "past.txt", "data"]
    subprocess.run(create, cwd=tmp_path, check=True)
    (tmp_path / "data/wal").mkdir()
    stored = subprocess.check_output(["promtool", "tsdb", "dump", "data"], cwd=tmp_path, text=True)
    assert len(stored.splitlines()) == len(samples(text))
    assert 'workload="a \\"b\\" \\\\ é } 1"} 7 1767323045678\n' in stored


def test_a_released_run_exports_its_stored_means():
    walls = {}
    for file in RELEASED.glob("hosts/*/trials/*/trial.json"):
        trial = json.loads(file.read_text())
        if trial["status"] == "ok" and not trial.get("profiled"):
            name = f"{trial['case']} on {trial['host']}"
            walls.setdefault(name, []).append(trial["metrics"]["wall_s"])
    report = json.loads(export(RELEASED, "bencher").stdout)
    assert {name: one["wall_s"]["value"] for name, one in report.items()} == pytest.approx(
        {name: sum(values) / len(values) for name, values in walls.items()}
    )


def test_a_run_with_no_figure_fails_and_bad_options_are_refused(run, tmp_path):
    run.trial("broken", 1, status="failed", exit_code=1)
    assert "the export has no figure" in export(run.folder, "bencher", code=1).stderr
    assert "needs --to openmetrics" in export(run.folder, "bencher", "--timestamps", code=2).stderr
    assert "cannot write" in export(run.folder, "bencher", "-o", tmp_path, code=2).stderr
    run.record["started"] = ""
    run.save()
    assert "no valid `started`" in export(run.folder, "openmetrics", "--timestamps", code=2).stderr
