"""The charts of trials, energy, scaling, sweeps and serving, as Vega draws them."""

import json
from itertools import product
from xml.etree import ElementTree

import pytest
import vl_convert
from pytest import approx

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.report.charts import (
    case_charts,
    case_rows,
    line_chart,
    parts_chart,
    plots,
    point_labels,
    vega,
)
from rigbench.report.charts.line_chart import Line, Point
from rigbench.store.reader import read_run
from rigbench.store.values import Key
from tests.support.chart_runs import HOSTILE, WATTS, hostile, scaled, served, swept
from tests.support.figures import FAULTY, Drawing, charts_of, first_view, rows


def summaries(run, key):
    return [one.summaries[key] for one in Analysis([read_run(run.folder)]).series]


def places(drawing, kind, on, *ends):
    """For each mark, its values at these ends: "" and "2"."""
    marks = (one for one in drawing.marks(kind) if all(on + end in one for end in ends))
    return [drawing.value(on, one[on + end]) for one in marks for end in ends]


def near(values):
    """To about a pixel."""
    return approx(values, abs=max(values) / 250)


def labelled(lines):
    x, y = (line_chart.fitted_axis(on, on, lines) for on in "xy")
    return point_labels.figure("t", "", point_labels.Plot(lines, x, y))


def test_every_trial_has_the_trials_the_means_and_their_intervals(run):
    run.series("slow", [10, 14, 12])
    run.series("fast", [5, 6, 4])
    drawing = Drawing(first_view(charts_of(run)["Every trial"]))
    assert places(drawing, "symbol", "x", "") == near([10, 14, 12, 5, 6, 4])
    heights = [dot["y"] for dot in drawing.marks("symbol")]
    assert heights == sorted(set(heights))
    ends = [end for one in summaries(run, WALL) for end in one.ci95]
    assert places(drawing, "rule", "x", "", "2") == near(ends)
    assert places(drawing, "rule", "x", "")[2:] == near([12, 5])
    assert drawing.texts() == ["slow", "fast", "12.0 ± 5.0 s", "5.00 ± 2.48 s"]
    assert drawing.texts("axis-title") == ["Wall time of the whole process (s)"]
    assert drawing.texts("title-subtitle")[0].startswith("Experiment study, on host a.")


def test_the_parts_are_stacked_to_the_total_and_each_row_says_what_it_covers(run):
    run.series("both", [10, 10], watts=WATTS)
    run.series("gpu", [10, 10], watts={"gpu": 100})
    drawing = Drawing(first_view(charts_of(run)["Energy by part"]))
    bars = [bar for bar in drawing.marks("rect") if "stroke" in bar]
    ends = [drawing.value("x", bar[end]) for bar in bars for end in ("x", "x2")]
    assert [sorted(ends[at : at + 2]) for at in (0, 2, 4)] == [
        near(bar) for bar in ([0, 600], [600, 2600], [0, 1000])
    ]
    # With no DRAM, the GPU still has the colour that it has beside DRAM.
    assert [bar["fill"] for bar in bars] == [vega.LIGHT[f"series-{n}"] for n in (0, 2, 2)]
    assert drawing.texts() == ["both (CPU + GPU)", "gpu (GPU)", "2,600 J", "1,000 J"]
    assert drawing.texts("legend-label") == ["CPU", "GPU"]


def test_a_sweep_names_each_setting_with_its_unit_and_joins_only_the_front(run):
    drawing = Drawing(first_view(charts_of(swept(run))["Time against energy"]))
    assert drawing.texts() == [f"{watts} W power limit" for watts in (250, 200, 150, 100)]
    for on, key in (("x", WALL), ("y", ENERGY)):
        means = [one.mean for one in reversed(summaries(run, key))]
        assert places(drawing, "symbol", on, "") == near(means)
        assert places(drawing, "line", on, "") == near(means[:3])
        ends = [end for one in reversed(summaries(run, key)) for end in one.ci95]
        assert places(drawing, "rule", on, "", "2") == near(ends)
    assert drawing.texts("legend-label") == ["Pareto front", "Beaten on both"]
    assert drawing.texts("title-text") == ["Energy against wall time for each setting of sweep"]
    assert "The energy is that of the CPU + GPU." in drawing.texts("title-subtitle")[0]


def test_hosts_with_the_same_speed_up_share_its_labels(run):
    for host in "abc":
        scaled(run, host=host)
    chart = charts_of(run)["Speed-up"]
    drawing = Drawing(first_view(chart))
    times = [one.mean for one in summaries(run, WALL)][::3]
    speedups = [times[0] / time for time in times]
    assert places(drawing, "symbol", "y", "") == near(speedups * 3)
    assert places(drawing, "line", "y", "")[:3] == near([1, 2, 4])
    assert drawing.texts() == [f"{speedups[1] / 2:.0%}", f"{speedups[2] / 4:.0%}"]
    assert drawing.texts("legend-label") == [*(f"resnet on {host}" for host in "abc"), "Ideal"]
    assert "no room" not in chart.note


def test_jobs_of_one_size_are_not_joined_and_each_is_named(run):
    for members, seconds in {"a": 20, "b": 20, "c": 20, "d": 20, "ab": 10, "cd": 16}.items():
        watts = dict.fromkeys(members, WATTS)
        run.jobs("ddp", [seconds] * 2, watts, params={"nodes": len(members)})
    drawing = Drawing(first_view(charts_of(run)["Speed-up"]))
    assert drawing.texts() == ["100% on a+b", "62% on c+d"]
    assert places(drawing, "line", "y", "") == near([1, 2])
    assert "on hosts a, b, c and d." in drawing.texts("title-subtitle")[0]


def test_latency_has_its_limit_and_a_hollow_mark_where_it_was_missed(run):
    charts = charts_of(served(run))
    drawing = Drawing(charts["Latency against throughput"].views["Mean TTFT, by number of users"])
    for on, name in (("x", "tokens_per_second"), ("y", "ttft_mean_s")):
        assert places(drawing, "symbol", on, "") == near(
            [s.mean for s in summaries(run, Key(name))]
        )
    assert places(drawing, "line", "y", "")[:2] == near([0.35, 0.35])
    assert [one["fill"] == "#ffffff" for one in drawing.marks("symbol")] == [False, False, True]
    assert drawing.texts() == ["1 user", "8 users", "64 users"]
    assert drawing.texts("legend-label")[1:] == [
        "Missed the limits, fell behind or failed",
        "Limit on TTFT: 350 ms",
    ]
    (points,) = first_view(charts["Energy against load"])["layer"][0]["data"]["values"]
    joules = [one.mean for one in summaries(run, Key("energy_per_token_j"))]
    assert (points["x"], points["y"]) == ([1, 8, 64], approx(joules, rel=1e-5))


@pytest.fixture(scope="module")
def charts(tmp_path_factory):
    return charts_of(hostile(tmp_path_factory.mktemp("hostile")))


def test_every_view_has_a_title_and_is_drawn_with_no_warning(charts, capfd):
    def warnings(figure):
        vl_convert.vegalite_to_vega({**figure, "config": vega.config()}, "6.4", show_warnings=True)
        return "".join(capfd.readouterr())

    assert "is dropped" in warnings(FAULTY)
    for chart in charts.values():
        for name, figure in chart.views.items():
            assert not warnings(figure), (chart.title, name)
            svg = ElementTree.fromstring(vega.picture(figure, "svg"))
            assert figure["title"]["text"] in " ".join(svg.itertext()), (chart.title, name)


def test_names_stay_text(charts):
    for title, names in {
        "Every trial": HOSTILE,
        "Energy by part": HOSTILE[:2],
        "Speed-up": HOSTILE,
        "Time against energy": HOSTILE[:2],
        "Latency against throughput": HOSTILE[:1],
        "Energy against load": HOSTILE[:1],
    }.items():
        views = charts[title].views
        figure = views.get("Wall time of the whole process") or first_view(charts[title])
        svg = ElementTree.fromstring(vega.picture(figure, "svg", 1150))
        assert not [one for one in svg.iter() if one.tag.endswith("script")]
        text = " ".join(svg.itertext())
        assert [name for name in names if name not in text] == [], title


def test_a_title_that_vega_would_take_for_a_variable_is_drawn():
    lines = [Line("a", [Point(1, 1)])]
    x, y = line_chart.fitted_axis("x", "if", lines), line_chart.fitted_axis("y", "valueOf", lines)
    layer = line_chart.layer(lines, x, y, "constructor")
    drawing = Drawing(plots.figure("__proto__", "toString", [layer]))
    roles = ("title-text", "title-subtitle", "axis-title", "legend-title")
    drawn = [text.strip() for role in roles for text in drawing.texts(role)]
    assert drawn == ["__proto__", "toString", "if", "valueOf", "constructor"]


def test_series_side_by_side_may_have_such_names(run):
    for seconds, (way, size) in enumerate(product(("constructor", "if"), ("__proto__", "x")), 1):
        run.series("w", [seconds] * 2, params={"way": way, "size": size})
    view = charts_of(run)["By parameter"].views["Wall time of the whole process by size"]
    drawing = Drawing(view)
    assert drawing.texts("legend-label") == ["constructor", "if"]
    assert "__proto__" in map(str.strip, drawing.texts("axis-label"))
    from_left = sorted(drawing.marks("symbol"), key=lambda dot: dot["x"])
    assert [drawing.value("y", dot["y"]) for dot in from_left] == near([1, 3, 2, 4])


def test_a_title_in_wide_characters_wraps_before_it_would_be_cut():
    dot = plots.layer("point", {"x": [1]}, x=plots.axis("x", "x"))
    (title,) = Drawing(plots.figure("模型" * 20, "", [dot]), 360).texts("title-text")
    assert title.replace(" ", "") == "模型" * 20
    assert 14 * max(map(len, title.split())) < 350  # Each is as wide as the font is high.


@pytest.mark.parametrize("damage", [lambda _: b"", lambda kept: kept[:9], lambda k: b"\xff" + k])
def test_a_damaged_copy_of_the_script_is_replaced(damage, tmp_path, monkeypatch):
    bundles = iter(["first();\nsecond();"] * 2)  # A third would mean that no copy was used.
    monkeypatch.setattr(vl_convert, "javascript_bundle", lambda **_: next(bundles))
    monkeypatch.setattr(vega, "script_file", lambda: tmp_path / "script.js")
    script = vega.script.__wrapped__
    whole = script()
    vega.script_file().write_bytes(damage(vega.script_file().read_bytes()))
    assert whole.startswith("first();\nsecond();\n") and script() == script() == whole


def test_a_user_with_no_home_still_gets_the_script(monkeypatch):
    monkeypatch.setattr(vl_convert, "javascript_bundle", lambda **_: "draw();")
    monkeypatch.setenv("RIGBENCH_HOME", "~no-such-user/cache")
    assert vega.script.__wrapped__().startswith("draw();\n")


def test_many_series_differ_in_colour_or_shape_and_wrap_in_a_narrow_picture():
    lines = [Line(f"series {n}", [Point(1, n), Point(2, n)]) for n in range(20)]
    x, y = (line_chart.fitted_axis(on, on, lines) for on in "xy")
    title = "A title of many words, " * 5 + "and its end"
    drawing = Drawing(plots.figure(title, title, [line_chart.layer(lines, x, y)]), 360)
    assert len({(one["stroke"], one["shape"]) for one in drawing.marks("symbol")}) == 20
    assert len(drawing.texts("legend-label")) == 20
    assert drawing.texts("title-text") == drawing.texts("title-subtitle") == [title]
    assert drawing.width == 360
    assert max(one["x"] for one in drawing.marks("symbol")) > 250


def test_an_interval_that_reaches_zero_runs_to_the_edge_of_a_logarithmic_axis():
    lines = [Line("", [Point(1, 1, (0, 3)), Point(2, 1000, (900, 1100))])]
    drawing = Drawing(labelled(lines).figure)
    assert "y, logarithmic" in drawing.texts("axis-title")
    assert drawing.marks("rule")[0]["y"] == plots.HEIGHT
    low, high = (one["y"] for one in drawing.marks("symbol"))
    assert plots.HEIGHT > low > high > 0


def test_a_label_is_on_the_side_away_from_a_near_point():
    points = [Point(5, 5.2, label="upper"), Point(5, 5, label="lower"), Point(10, 10)]
    layer = labelled([Line("", points[::-1], joined=False)]).figure["layer"][-1]
    down = {one["label"][0]: (one["narrow"][1], one["wide"][1]) for one in rows(layer)}
    assert max(down["upper"]) <= 0 <= min(down["lower"])


@pytest.mark.parametrize("points", [12, 300])
def test_labels_with_no_room_are_counted(points):
    drawn = labelled([Line("", [Point(1, 1, label=f"label {n}") for n in range(points)])])
    missing = points - len(Drawing(drawn.figure).texts())
    assert missing > 0
    assert f"no room to label {missing} points" in point_labels.note([drawn])


def test_rows_and_metrics_beyond_the_limits_are_told(run, monkeypatch):
    monkeypatch.setattr(case_rows, "IN_A_VIEW", 1)
    monkeypatch.setattr(case_rows, "MOST", plots.MOST_VIEWS)
    monkeypatch.setattr(case_charts, "_MOST_DOTS", 10)
    with run.saved_once():
        for number in range(30):
            run.series(f"w{number}", [1], watts=WATTS)
    analysis = Analysis([read_run(run.folder)])
    trials, parts = case_charts.every_trial(analysis), parts_chart.energy_by_part(analysis)
    assert len(trials.views) == len(parts.views) == 24
    assert "stop at 24 of 30 rows; the others are in trials.csv" in trials.note
    assert "1 more metric (Energy of the whole process)" in trials.note
    assert "stop at 24 of 30 rows; the others are in summary.json" in parts.note
    assert "1 of 30 rows" in json.dumps(first_view(parts)["title"])


def test_views_beyond_the_limit_are_told(run, monkeypatch):
    monkeypatch.setattr(plots, "MOST_VIEWS", 1)
    served(swept(swept(run), "other"))
    for number in range(7):
        scaled(run, f"w{number}", (1, 2))
    charts = charts_of(run)
    for title, more in (
        ("Time against energy", 1),
        ("Speed-up", 1),
        ("Latency against throughput", 5),
    ):
        assert len(charts[title].views) == 1
        assert f"no room for {more} more view" in charts[title].note


def test_every_trial_opens_with_the_time_or_a_reported_speed_and_not_with_a_loss(base, new):
    for run, name in ((base, "loss"), (new, "seconds_per_batch")):
        run.series("w", [1, 2], reported={name: 0.5})
        run.record["cases"][0]["metrics"] = {name: {"unit": None, "better": "lower"}}
        run.save()
    firsts = [next(iter(charts_of(run)["Every trial"].views)) for run in (base, new)]
    assert firsts == ["Wall time of the whole process", "Time per batch"]
