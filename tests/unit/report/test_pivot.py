"""`rigbench table`, and the figures of `rigbench plot` before they are drawn."""

import csv
import io
import json
import random
import shlex
import statistics
from itertools import product
from pathlib import Path

import pytest
from click.testing import CliRunner

from rigbench.analysis import dimensions
from rigbench.analysis.analysis import Analysis
from rigbench.analysis.pivot import pivot
from rigbench.cli.main import main
from rigbench.report.charts import vega
from rigbench.report.pivot import parameter_chart
from rigbench.store.reader import read_run
from tests.support.load_trials import Server, load
from tests.support.runs import NO_RAPL, RunBuilder, phase, training

WATTS = {"cpu": 10.0, "gpu": 90.0}
T_WITH_2_DEGREES = 4.302652729749


@pytest.fixture
def run(tmp_path):
    return RunBuilder(tmp_path / "run")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Each pair of a model and a framework is a workload. A mean is its batch, or twice that."""
    run = RunBuilder(tmp_path_factory.mktemp("study"))
    for model, framework, batch in product(("vit", "bert"), ("torch", "jax"), (32, 8, 16)):
        mean = batch * (2 if framework == "jax" else 1)
        run.series(
            f"{model}-{framework}",
            [mean - 1, mean, mean + 1],
            params={"model": model, "framework": framework, "batch": batch},
            each=lambda wall: training(wall, WATTS),
        )
    return run


def invoke(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def table(run, rows, columns, metric, *more):
    return invoke(
        "table", run.folder, "--rows", rows, "--columns", columns, "--metric", metric, *more
    )


def records(*arguments):
    return list(csv.DictReader(io.StringIO(table(*arguments, "--format", "csv").stdout)))


@pytest.fixture
def plot(monkeypatch, tmp_path):
    """The figure that the command would draw."""
    monkeypatch.setattr(vega, "picture", lambda figure, *_: json.dumps(figure).encode())

    def drawn(run, x, y, *more):
        file = tmp_path / "figure.svg"
        result = invoke("plot", run.folder, "--x", x, "--y", y, *more, "-o", file)
        assert result.exit_code == 0, result.stderr
        return json.loads(file.read_text())

    return drawn


def lines(figure):
    rows = figure["layer"][0]["data"]["values"]
    return {row["name"]: dict(zip(row["x"], row["y"])) for row in rows}


def x_axis(figure):
    return figure["layer"][0]["encoding"]["x"]


def test_csv_has_each_mean_with_its_interval_and_what_it_covers(study):
    first, *others = records(study, "batch", "framework", "train/energy_j", "--where", "model=vit")
    assert [row["batch"] for row in (first, *others)] == ["8", "16", "32"]
    half = 70 * T_WITH_2_DEGREES / 3**0.5
    numbers = [float(first[name]) for name in ("torch", "jax", "jax ci95_low", "jax ci95_high")]
    assert numbers == pytest.approx([560, 1120, 1120 - half, 1120 + half], rel=1e-11)
    about = [first[name] for name in ("jax n", "unit", "span", "covers")]
    assert about == ["3", "J", "the train phase", "CPU + GPU"]


def test_markdown_names_what_else_varies_and_what_the_numbers_are(study):
    text = table(study, "model", "framework", "work/energy_j").stdout
    assert text.startswith("### Energy of the train phase, in J, by model and framework\n")
    assert "| model | batch | torch | jax |\n" in text
    assert "| bert | 16 | 1,120 ± 170 | 2,240 ± 170 |\n" in text
    assert "On host a. Covers CPU + GPU. Means of n = 3 trials; ± is half the 95% interval." in text


@pytest.mark.parametrize(
    ("metric", "mean", "span"),
    [
        ("wall_s", 8, "the whole process"),
        ("load/wall_s", 1.6, "the load phase"),
        ("work/wall_s", 5.6, "the train phase"),
        ("samples_per_second", statistics.mean(6400 / (0.7 * s) for s in (7, 8, 9)), "as reported"),
        ("loss", 1.5, "as reported"),
        ("reported.loss.mean", 1.75, "as reported"),
        ("train/energy_per_sample_j", 560 / 6400, "the train phase"),
    ],
)
def test_metrics_are_named_as_for_the_gate(study, metric, mean, span):
    first = records(study, "batch", "framework", metric)[0]
    assert (float(first["torch"]), first["span"]) == (pytest.approx(mean), span)


def test_a_bare_name_points_to_the_work_phase(study):
    assert "name work/wall_s" in table(study, "batch", "model", "wall_s").stderr
    assert "work/" not in table(study, "batch", "model", "train/wall_s").stderr


def test_work_is_each_cases_own_phase_unless_one_has_that_name(run):
    for task in ("train", "infer"):
        run.series(task, [9, 9], task=task, phases=[phase(task, 0, len(task) + (task == "infer"))])
    run.series("plain", [3, 3])
    result = table(run, "workload", "host", "work/wall_s")
    assert "Wall time of the work phase (train or infer)" in result.stdout
    assert "| infer | 6 |\n| plain | – |" in result.stdout
    assert "plain on a: no value, since it has no work phase" in result.stderr
    nothing = table(run, "workload", "host", "work/wall_s", "--where", "workload=plain")
    assert "no case has a timed work phase; name wall_s alone" in nothing.stderr
    run.series("own", [9, 9], phases=[phase("work", 0, 2), phase("fit", 2, 7, samples=1)])
    assert [row["a"] for row in records(run, "workload", "host", "work/wall_s")][-2:] == ["", "2.0"]


def test_a_missing_value_is_never_a_number_and_has_its_reason(run, plot):
    for batch in (1, 2, 3):
        run.series("w", [batch, batch], host="b", params={"batch": batch})
    run.series("w", [1, 1], params={"batch": 1}, watts=WATTS)
    run.trial("w", 1, params={"batch": 2}, status="failed", error="out of memory")
    run.series("w", [3, 3], params={"batch": 3}, watts=WATTS)
    result = table(run, "batch", "host", "energy_j")
    assert "| batch | b | a |" in result.stdout
    assert "| 2 | – | – |" in result.stdout
    assert "w batch=2 on a: no value, since no trial ended well: out of memory" in result.stderr
    assert f"on b: no value, since {NO_RAPL}" in result.stderr
    row = records(run, "batch", "host", "energy_j")[1]
    assert {row[name] for name in ("a", "a ci95_low", "a n", "b")} == {""}
    drawn = lines(plot(run, "batch", "energy_j"))
    assert drawn == {"a": {1: 100, 2: None, 3: 300}, "b (no value)": dict.fromkeys((1, 2, 3))}
    nothing = table(run, "batch", "host", "energy_j", "--where", "host=b")
    assert (nothing.exit_code, nothing.stdout) == (2, "")
    assert NO_RAPL in nothing.stderr


def test_a_mean_of_the_trials_that_were_left_is_marked(run):
    run.series("w", [4, 4, 4], params={"batch": 1})
    run.series("w", [4, 4, 4], params={"batch": 2})
    run.series("w", [5, 5], params={"batch": 3})
    run.trial("w", 1, params={"batch": 3}, status="failed", repetition=3)
    text = table(run, "batch", "host", "wall_s").stdout
    assert r"| 3 | 5\* (n = 2) |" in text
    assert r"Where marked \*, some trials failed." in text
    caveats = [row["a caveats"] for row in records(run, "batch", "host", "wall_s")]
    assert caveats == ["", "", "some trials failed"]


def test_the_reports_warnings_about_the_chosen_cases_are_passed_on(run):
    for clock, flag in ((900, "cpu_busy"), (1200, "gpu_clock_not_held"), (1500, "held_up")):
        flagged = {"flags": [flag], "flag_details": {flag: f"detail {clock}"}}
        run.series("w", [4, 4], params={"gpu_clock": clock}, **flagged)
    result = table(run, "gpu_clock", "host", "wall_s")
    assert "| 900 | 4 |\n| 1200 | 4\\* |" in result.stdout
    assert r"flagged gpu_clock_not_held, or trials are flagged held_up." in result.stdout
    said = table(run, "gpu_clock", "host", "wall_s", "--where", "gpu_clock=900").stderr
    assert said == "Warning: Detail 900. (In 2 trials of w gpu_clock=900; flag cpu_busy.)\n"


def test_the_caption_says_between_which_cases_the_work_and_the_device_differ(run, plot):
    for framework, task, samples in product(("torch", "jax"), ("train", "infer"), (8, 16)):
        said = {"samples": samples, "device": "cpu" if framework == "jax" else "cuda"}
        params = {"framework": framework, "batch": samples}
        run.trial(task, 1, task=task, params=params, reported=said)
    figure = plot(run, "batch", "wall_s", "--by", "framework")
    assert figure["title"]["subtitle"] == (
        "On host a. The number of samples differs by batch. The device differs by framework: "
        "cuda and cpu. Means of n = 1 trial, with no intervals."
    )
    assert list(lines(figure)) == ["torch, train", "jax, train", "torch, infer", "jax, infer"]


def test_an_empty_value_has_a_name(run, plot):
    for flags, batch in product(("", "--amp"), (1, 2)):
        run.trial("w", 1, params={"flags": flags, "batch": batch})
    assert list(lines(plot(run, "batch", "wall_s"))) == ["(empty)", "--amp"]
    assert "with flags=(empty)" in table(run, "batch", "host", "wall_s", "--where=flags=").stdout


def test_unlike_coverage_shares_no_line_and_no_column_unmarked(run, plot):
    for host, batch in product("ab", (1, 2)):
        watts = {"gpu": 90.0} if host == "b" else WATTS
        run.series("w", [1, 1], host=host, params={"batch": batch}, watts=watts)
    assert "| batch | a (CPU + GPU) | b (GPU) |" in table(run, "batch", "host", "energy_j").stdout
    assert "| b | GPU | 90 | 90 |" in table(run, "host", "batch", "energy_j").stdout
    run.series("w", [1, 1], params={"batch": 3}, watts={"cpu": 10.0})
    assert lines(plot(run, "batch", "energy_j", "--where", "host=a")) == {
        "CPU + GPU": {1: 100, 2: 100, 3: None},
        "CPU": {1: None, 2: None, 3: 10},
    }


def test_a_reported_rate_and_a_derived_one_share_no_line(run, plot):
    run.series("w", [2, 2], params={"n": 1}, reported={"samples": 10})
    run.series("w", [2, 2], params={"n": 2}, reported={"samples": 10, "samples_per_second": 7})
    assert lines(plot(run, "n", "samples_per_second")) == {
        "the whole process": {1: 5, 2: None},
        "as reported": {1: None, 2: 7},
    }


def test_unlike_units_share_no_axis(run):
    for workload in ("ms", "s"):
        run.trial(workload, 1, reported={"step": 5})
        run.record["cases"][-1]["metrics"] = {"step": {"unit": workload, "better": None}}
    run.save()
    result = table(run, "workload", "host", "step")
    assert result.exit_code == 2
    assert "its unit is ms and s in different cases" in result.stderr


def test_a_server_that_fell_behind_is_hollow(run, plot):
    for rate in (1, 40):
        run.under_load("chat", load(rate=rate), n=1, params={"rate": rate})
    [layer] = plot(run, "rate", "latency_mean_s")["layer"]
    assert layer["data"]["values"][0]["hollow"] == [0, 1]
    assert "hollow: the server fell behind" in json.dumps(layer)


def test_a_line_never_joins_two_models(run, plot):
    for model, batch in (("big", 1), ("big", 2), ("small", 8), ("small", 16)):
        run.series("w", [batch] * 2, params={"model": model, "batch": batch})
    assert lines(plot(run, "batch", "wall_s")) == {"big": {1: 1, 2: 2}, "small": {8: 8, 16: 16}}


def test_hosts_that_ran_different_workloads_say_so(run):
    for host, workload in (("a", "cuda"), ("b", "rocm")):
        run.trial(workload, 1, host=host, params={"batch": 1})
    assert "| 1 | rocm | – | 1 |" in table(run, "batch", "host", "wall_s").stdout


def test_a_parameter_that_changes_with_x_stays_on_the_line_and_is_named(run, plot):
    for batch in (1, 2):
        run.series("w", [batch] * 2, params={"batch": batch, "lr": batch / 10})
    figure = plot(run, "batch", "wall_s", "--title", "Mine")
    assert lines(figure) == {"": {1: 1, 2: 2}}
    assert figure["title"]["text"] == "Mine"
    assert figure["title"]["subtitle"].startswith("Wall time of the whole process by batch.")
    assert "With batch, lr changes too (0.1, 0.2)." in figure["title"]["subtitle"]


def test_every_series_has_a_place_of_its_own(run):
    choices = {"p": (1, 2, "2", True), "q": ("x", "y", None), "r": (0.5, 1)}
    chance = random.Random(1)
    with run.saved_once():
        for number in range(40):
            params = {k: chance.choice(v) for k, v in choices.items() if chance.random() < 0.8}
            task, host = chance.choice(["train", "infer"]), chance.choice("ab")
            run.trial(chance.choice("uv"), 1, params=params, host=host, task=task, attempt=number)
    every = Analysis([read_run(run.folder)]).series
    names = [*choices, "host", "workload", "task", "case"]
    for _ in range(300):
        across, by = (dimensions.find("", name, every) for name in chance.sample(names, 2))
        chosen = chance.sample(every, chance.randint(1, 12))
        found = pivot(chosen, every, across, chance.choice([by, None]))
        places = {(at, across.text(one)) for at, row in found.rows().items() for one in row}
        assert len(places) + len(found.left_out) == len(chosen)


@pytest.mark.parametrize(
    ("values", "ticks", "title"),
    [
        ((8, 1, 2, 4), [1, 2, 4, 8], "p, logarithmic"),
        ((1, 2, 3, 4), [1, 2, 3, 4], "p"),
        ((0, 1, 2, 4, 8), [0, 1, 2, 4, 8], "p"),
        (("250W", "150W", "200 W"), [150, 200, 250], "p (W)"),
        (("50%", "100%"), [50, 100], "p (%)"),
        ((1e-3, "1e-4", 0.01), [1e-4, 1e-3, 0.01], "p, logarithmic"),
        (("250W", "50%", 1e-3, True), ["250W", "50%", "0.001", "true"], "p"),
        ((1e-300, 1, 1e308), ["1e-300", "1", "1e+308"], "p"),
        (("3.9", "3.10"), ["3.9", "3.10"], "p"),
        ((False, True), ["false", "true"], "p"),
    ],
)
def test_the_axis_suits_the_values(run, plot, values, ticks, title):
    for value in values:
        run.trial("w", 1, params={"p": value})
    axis = x_axis(plot(run, "p", "wall_s"))
    assert (axis["axis"].get("values") or axis["scale"]["domain"], axis["title"]) == (ticks, title)


def test_where_takes_a_number_in_any_form_and_several_values(run):
    for limit, lr in product(("150W", "250W"), (1e-3, 0.01, -1)):
        run.trial("w", 1, params={"limit": limit, "lr": lr})
    where = ["--where", "limit=250", "--where", "lr=1e-3", "--where", "lr=-1"]
    rows = records(run, "lr", "limit", "wall_s", *where)
    assert [(row["lr"], row["250W"], "150W" in row) for row in rows] == [
        ("-1", "1.0", False),
        ("0.001", "1.0", False),
    ]


def test_csv_keeps_a_formula_text(run):
    run.trial("=1+1", 1, params={"p": "@x"})
    [row] = records(run, "workload", "p", "wall_s")
    assert (row["workload"], row["'@x"]) == ("'=1+1", "1.0")


def test_many_series_go_into_panels_and_too_many_are_refused(run, plot, tmp_path):
    with run.saved_once():
        for seed, model, batch in product(range(25), "uv", (1, 2)):
            if (seed, model) != (1, "u"):
                run.trial("w", 1, params={"batch": batch, "model": model, "seed": seed})
    where = [word for seed in range(5) for word in ("--where", f"seed={seed}")]
    figure = plot(run, "batch", "wall_s", "--by", "model", *where)
    panels = figure["vconcat"]
    assert figure["resolve"]["scale"]["shape"] == "independent"  # One legend says "no value".
    alike = plot(run, "batch", "wall_s", *where[4:], "--where=seed=0", "--where=seed=5")
    assert alike["resolve"]["scale"]["shape"] == "shared"
    assert [one["title"]["text"] for one in panels] == [f"seed={seed}" for seed in range(5)]
    assert list(lines(panels[1])) == ["u (no value)", "v"]
    result = invoke("plot", run.folder, "--x", "batch", "--y", "wall_s", "-o", tmp_path / "f.svg")
    assert result.exit_code == 2
    assert "49 series, by model and seed; choose fewer, as with --where seed=0" in result.stderr


def test_a_server_is_drawn_against_its_load_whatever_the_parameter_is_called(run, plot):
    for users in (1, 4, 16):
        run.under_load("chat", load(users), Server(noise=0), n=2, params={"users": users})
    figure = plot(run, "concurrency", "ttft_mean_s")
    assert figure["title"]["text"] == "Mean TTFT of the load window by concurrency"
    assert lines(figure)[""] == pytest.approx({1: 0.2, 4: 0.212, 16: 0.26})
    assert "Energy of the 60 s load window" in table(run, "users", "host", "energy_j").stdout


def test_jobs_of_each_size_lie_on_the_line_of_their_first_node(run, plot):
    for host in "ab":
        run.series("ddp", [8, 8], host=host, params={"n": 1}, watts=WATTS, nodes=1)
    run.jobs("ddp", [5, 5], dict.fromkeys("ab", WATTS), params={"n": 2})
    figure = plot(run, "nodes", "energy_j")
    assert lines(figure) == {"a": {1: 800, 2: 1000}, "b": {1: 800}}
    assert "Covers CPU + GPU, summed over nodes." in figure["title"]["subtitle"]


def test_several_runs_are_several_hosts(study, run):
    run.series("vit-torch", [3, 3], params={"model": "vit", "framework": "torch", "batch": 8})
    [row, *_] = records(study, "batch", "host", "wall_s", run.folder)
    assert (row["a (run 1)"], row["a (run 2)"]) == ("8.0", "3.0")


def test_a_run_of_the_first_release_is_read():
    folder = Path(__file__).parents[1] / "store/format1-energy"
    with folder.with_name("format1-energy-trials.csv").open() as file:
        trials = [row for row in csv.DictReader(file) if row["counted"] == "True"]
    words = ["--rows", "steps", "--columns", "host", "--metric", "train/energy_j"]
    rows = list(csv.DictReader(io.StringIO(invoke("table", folder, *words, "--format=csv").stdout)))
    assert len(rows) > 1
    for row in rows:
        own = [one for one in trials if one["params.steps"] == row["steps"]]
        mean = statistics.mean(float(one["train/energy_j"]) for one in own)
        assert float(row[own[0]["host"]]) == pytest.approx(mean)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "--x bach",
            "no parameter 'bach'; it has model, framework, batch, host, workload, task and",
        ),
        (
            "--y wal_s",
            "no case has the metric 'wal_s'; did you mean wall_s? They have wall_s, cpu_s",
        ),
        ("--y fit/wall_s", "Write PHASE/NAME for a phase: load and train."),
        ("--by batch", "--x and --by are both batch"),
        ("--where batch=9", "batch is never '9'; its values are 32, 8 and 16"),
        ("--where batch", "write NAME=VALUE"),
        ("--where model=vit --where workload=bert-jax", "no case has these values"),
        ("-o f.jpg", "end the name in .svg, .pdf or .png"),
        ("-o nowhere/f.svg", "the folder nowhere does not exist"),
    ],
)
def test_a_mistake_is_named_with_the_choices(study, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    good = ["--x", "batch", "--y", "wall_s", "-o", "f.svg"]
    result = invoke("plot", study.folder, *good, *words.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_each_view_of_the_page_is_the_figure_that_its_command_draws(run, plot):
    with run.saved_once():
        for host, model, batch in product("abcdef", ("it's", "v", "w"), (1, 2)):
            params = {"model": model, "batch": batch}
            run.trial("fit", batch, host=host, params=params, phases=[phase("train", 0, 1)])
        for batch in (1, 2):
            run.under_load("chat", load(batch), n=1, params={"batch": batch})
    analysis = Analysis([read_run(run.folder)])
    chart = parameter_chart.chart(analysis.with_first(analysis.series[-5:]))
    assert {"Wall time of the train phase by model", "Mean TTFT of the load window by batch"} <= {
        *chart.views
    }
    assert "The views by batch would have too many series" in chart.note
    for name, figure in chart.views.items():
        _, _, _, _, x, _, y, *where, _, _ = shlex.split(chart.commands[name])
        assert plot(run, x, y, *where) == json.loads(json.dumps(figure))


def test_the_page_says_which_parameter_has_too_many_values(run):
    with run.saved_once():
        for seed, model in product(range(65), "uv"):
            run.trial("w", 1, params={"seed": seed, "model": model})
    chart = parameter_chart.chart(Analysis([read_run(run.folder)]))
    assert list(chart.commands.values()) == [
        "rigbench plot RUN --x model --y wall_s --where seed=0 -o figure.pdf"
    ]
    assert "There is no room for the values of seed." in chart.note
