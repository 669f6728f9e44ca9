"""The charts over time, and the profiles' call graphs."""

import itertools
import random
import re
from html import unescape

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.report import profiles, timelines
from rigbench.report.charts import vega
from rigbench.report.charts.traces import pieces, thinned
from rigbench.store.reader import read_run
from rigbench.store.timeseries import read_columns
from tests.support.runs import PROFILE, phase, write_samples

CPU = {"cpu": 50.0}


def chart(run):
    return timelines.timelines_section(Analysis([read_run(run.folder)])).blocks[0]


def only_figure(run):
    [figure] = chart(run).views.values()
    return figure


def write(folder, **columns):
    rows = [list(columns), *zip(*columns.values())]
    (folder / "samples.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def devices(*columns):
    return [{"kind": name.rstrip("0123456789"), "id": name, "column": name} for name in columns]


def texts(svg):
    return unescape(" ".join(re.findall(r">([^<]+)<", svg)))


def phase_rows(figure):
    [spans] = figure["datasets"]["phases"]
    return list(zip(spans["phase"], spans["t"], spans["end"]))


def test_a_saved_figure_stands_alone_and_tells_sixteen_gpus_apart(run):
    gpus = [f"gpu{at}" for at in range(16)]
    parts = ["cpu", "dram", "node", *gpus]
    phases = [phase("train", 0, 9), phase('save <"it\'s">', 9, 0.001)]
    common = {"host": "gpu-7", "params": {"batch": 8}, "watts": CPU, "phases": phases}
    columns = {f"{part}_power_w": [at + 1] * 2 for at, part in enumerate(parts)}
    columns |= {f"{gpu}_temperature_c": [40, 50] for gpu in reversed(gpus)}
    write(run.trial("net", 10, devices=devices(*parts), **common), time_s=[0, 10], **columns)

    svg = vega.picture(only_figure(run), "svg").decode()

    for text in ("net on gpu-7", "whole process", "Node power (W)", "Temperature (°C)", "Time (s)"):
        assert text in texts(svg)
    assert 'train save <"it\'s">' in texts(svg)
    assert f"CPU DRAM node {' '.join(f'GPU {at}' for at in range(16))}" in texts(svg)
    looks = [
        re.findall(r'stroke="([^"]+)".*?stroke-dasharray="([^"]+)"', marks)
        for marks in re.findall(r'class="mark-line role-mark.*?</g>', svg)
    ]
    power, temperature = looks[: len(parts)], looks[len(parts) :]
    assert len({look for [look] in power}) == len(parts)
    assert temperature == power[3:]


def test_a_gap_breaks_a_line_but_the_rows_that_a_slow_column_skips_do_not(run):
    rows = range(1, 101)
    write(
        run.trial("w", 10, watts=CPU),
        time_s=[row / 10 for row in rows],
        cpu_power_w=["" if 40 < row < 50 else 60 for row in rows],
        host_cpu_percent=[5 if row % 10 == 0 or row in (1, 2, 4) else "" for row in rows],
    )

    spans = sorted((r["p"], r["t"][0], r["t"][-1]) for r in only_figure(run)["data"]["values"])

    assert spans == [(0, 0.1, 4), (0, 5, 10), (1, 0.1, 10)]


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_peaks_ends_and_order_and_never_crosses_a_gap(seed):
    generator = random.Random(seed)
    starts = generator.sample(range(50, 1_900, 50), generator.randrange(12))
    lost = {start + at for start in starts for at in range(generator.randrange(4, 40))}
    line = [(time, generator.random()) for time in range(2_000) if time not in lost]
    most = generator.choice([20, 100, 1_000])

    parts = pieces(line, most)

    kept = [point for part in parts for point in part]
    assert kept == sorted(kept) and set(kept) <= set(line) and len(kept) <= 1.5 * most
    peaks = (pick(line, key=lambda point: point[1]) for pick in (min, max))
    assert {line[0], line[-1], *peaks} <= set(kept)
    assert not any(lost.intersection(range(part[0][0], part[-1][0])) for part in parts)


@pytest.mark.parametrize("at", [250, 333, 500])
def test_a_thinned_step_stays_upright(at):
    line = [(time, float(time >= at)) for time in range(1_000)]
    assert {line[at - 1], line[at]} <= set(thinned(line, 10))


def test_cells_that_hold_no_finite_number_are_no_readings(tmp_path):
    write(tmp_path, time_s=[0, 1, "", 3], a=[1, "inf", 3, "nan"], b=["x", 2, 3, ""], c=[""] * 4)
    assert read_columns(tmp_path / "samples.csv", {"a", "b", "c"}) == {"a": [(0, 1)], "b": [(1, 2)]}


def test_a_phase_that_recurs_too_often_is_drawn_from_its_first_run_to_its_last(run):
    steps = [phase("step", at, 0.5) for at in range(300)]
    epochs = [phase("epoch", 3 * at, 3) for at in range(100)]
    write_samples(run.trial("w", 300, phases=[*steps, *epochs]), 300, rows=5)

    rows = phase_rows(only_figure(run))

    assert [row for row in rows if row[0] != "epoch"] == [
        ("step (300 runs, first to last)", 0, 299.5)
    ]
    assert len(rows) == 101


def test_phases_beyond_the_limit_are_counted_and_the_longest_stay(run):
    write_samples(run.trial("w", 50, phases=[phase(f"p{n}", n, n) for n in range(1, 21)]), 50, 5)

    figure = only_figure(run)

    assert [name for name, *_ in phase_rows(figure)] == [f"p{n}" for n in range(5, 21)]
    assert "Not drawn: 4 shorter phases; see trial.json." in figure["title"]["subtitle"]


@pytest.mark.parametrize(
    "limit", ["_DRAWN_TIMES_ALL_CASES", "_MOST_POINTS_IN_ALL", "_MOST_BYTES_READ"]
)
def test_cases_beyond_the_room_are_counted_and_named_ones_stay(run, monkeypatch, limit):
    for name, value in {"_DETAILED_CASES": 2, "_FEWEST_CASES": 0, limit: 1}.items():
        monkeypatch.setattr(timelines, name, value)
    run.trial("unsampled", 1)
    for name in "abcde":
        write_samples(run.trial(name, 1), 1, rows=5)
    analysis = Analysis([read_run(run.folder)])

    [shown] = timelines.timelines_section(analysis.with_first(analysis.series[-1:])).blocks

    assert list(shown.views) == ["e, repetition 1", "a, repetition 1"]
    assert "for lack of samples in that trial: 1 case." in shown.note
    assert "no room for 3 of the 6 cases" in shown.note and "samples.csv" in shown.note


def test_twenty_hosts_with_thirty_cases_are_all_drawn(run):
    with run.saved_once():
        for host, case in itertools.product(range(20), range(30)):
            folder = run.trial(f"w{case}", 1, host=f"h{host}", watts=CPU)
            write(folder, time_s=[0, 1], cpu_power_w=[50, 60])

    shown = chart(run)

    assert len(shown.views) == 600 and "no room" not in shown.note


def test_a_slow_node_is_drawn_however_many_nodes_the_job_has(run):
    watts = {f"n{at}": CPU for at in range(18)}
    slow = {name: {"metrics": {"command_s": 9 if name == "n17" else 5}} for name in watts}
    for folder in run.jobs("ddp", [10] * 3, watts, of_node=slow, devices=devices("cpu")):
        for rank in range(18):
            write(folder / f"nodes/{rank}", time_s=[0, 1], cpu_power_w=[50, 60])

    figure = only_figure(run)

    assert {row["name"] for row in figure["data"]["values"]} == watts.keys() - {"n15", "n16"}
    assert "Power: CPU. Not drawn: 2 of 18 nodes; see nodes/RANK/" in figure["title"]["subtitle"]


def test_a_nodes_sum_has_its_parts_gaps_and_says_what_it_covers(run):
    watts = {"a": {**CPU, "gpu": 1.0}, "b": CPU}
    folder = run.job("ddp", 30, watts, devices=devices("cpu", "gpu0"))
    gpu = [100 if time < 10 or 19 < time < 24 else "" for time in range(40)]
    for rank in (0, 1):
        write(folder / f"nodes/{rank}", time_s=range(40), cpu_power_w=[50] * 40, gpu0_power_w=gpu)

    rows = only_figure(run)["data"]["values"]

    assert sorted((row["name"], row["t"][0], row["t"][-1], *set(row["v"])) for row in rows) == [
        ("a (CPU + GPU)", 0, 9, 150),
        ("a (CPU + GPU)", 20, 23, 150),
        ("b (CPU)", 0, 39, 50),
    ]


def test_each_profile_has_its_graph_and_its_table_and_the_rest_are_counted(run, monkeypatch):
    monkeypatch.setattr(profiles, "_MOST_PROFILES", 2)
    for case in "xyz":
        functions = [{**one, "name": f"{case}_{one['name']}"} for one in PROFILE["functions"]]
        run.trial(case, 1, profiled=True, profile={**PROFILE, "functions": functions})

    note, graphs = profiles.profiles_section(Analysis([read_run(run.folder)])).blocks

    assert list(graphs.views) == list(graphs.tables) == ["x", "y"]
    assert graphs.tables["y"].rows[0] == ("y_matmul", "train.py:5", "900", "5.00", "5.00")
    assert "no room for 1 of the 3 profiles" in note
    said = texts(vega.picture(graphs.views["y"], "svg").decode())
    assert re.findall(r"y_(\S+)", said) == ["<module>", "step", "backward", "forward", "matmul"]
    for text in ("y on a", "Time (s)", "In itself", "In what it calls"):
        assert text in said
