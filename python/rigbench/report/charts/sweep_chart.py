"""The chart of a sweep: time against energy, with the Pareto front."""

from __future__ import annotations

from rigbench.analysis.cases import params_text, value_text
from rigbench.analysis.dimensions import IMPLIED_UNITS
from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.analysis.series import Series
from rigbench.analysis.sweeps import Sweep
from rigbench.model.records import Scalar
from rigbench.report.charts import line_chart, plots, point_labels
from rigbench.report.charts.chart_text import BARS, mean_text, source, views_left_out
from rigbench.report.charts.line_chart import Line, Point, scaled
from rigbench.report.charts.point_labels import Labelled, Plot
from rigbench.report.comparisons import LOAD_WINDOW
from rigbench.report.document import Chart
from rigbench.report.numbers import Scale, capital, span_text
from rigbench.report.serving_text import HOLLOW_ENTRY

_ALL_LABELLED = 24  # Of more settings, only those on the front are.
_TUNING = {"gpu_power_limit": "power limit", "gpu_clock": "GPU clock", "governor": "governor"}


def chart(named: list[tuple[str, Sweep]]) -> Chart:
    with_energy = [(name, sweep) for name, sweep in named if sweep.front]
    shown = dict(with_energy[: plots.MOST_VIEWS])
    drawn = {name: _figure(name, sweep) for name, sweep in shown.items()}
    note = "The line joins the Pareto front: no other setting is both faster and cheaper."
    note += point_labels.note(drawn.values()) + views_left_out(len(with_energy), len(drawn))
    return Chart("Time against energy", {name: one.figure for name, one in drawn.items()}, note)


def _figure(name: str, sweep: Sweep) -> Labelled:
    first, allowed, front = sweep.members[0], set(sweep.allowed), set(sweep.front)
    what = {total: first.metric(sweep.key(first, total)) for total in (WALL, ENERGY)}
    time, energy = (
        Scale.fitting(what[total].unit, (sweep.summary(one, total).mean for one in sweep.members))
        for total in what
    )
    across, up = (capital(one.label) for one in what.values())
    is_small = len(sweep.spans) <= _ALL_LABELLED

    def point(series: Series) -> Point:
        x, y = (sweep.summary(series, total) for total in what)
        setting = _setting(sweep, series)
        return Point(
            x.mean / time.size,
            y.mean / energy.size,
            scaled(y.ci95, energy),
            scaled(x.ci95, time),
            f"{setting}\n{across}: {mean_text(x, time)}\n{up}: {mean_text(y, energy)}",
            setting if is_small or series in front else "",
            series not in allowed,
        )

    lines = [Line("Pareto front", [point(one) for one in sweep.front])]
    if others := [point(one) for one in sweep.members if one not in front]:
        lines.append(Line("Beaten on both", others, joined=False, muted=True))
    span = f"the {LOAD_WINDOW}" if sweep.under_load else span_text(*sweep.spans.values())
    x = line_chart.fitted_axis("x", time.heading(f"{across} of {span}"), lines, zero=False)
    y = line_chart.fitted_axis("y", energy.heading(f"{up} of {span}"), lines, zero=False)
    covers = first.covers(sweep.key(first, ENERGY))
    drawn = point_labels.figure(
        f"{up} against {what[WALL].label} for each setting of {name}",
        f"{source(sweep.members)} The energy is that of the {covers}. {BARS}",
        Plot(lines, x, y, also=_hollow_entry(sweep)),
    )
    bare = 0 if is_small else len(others)
    return drawn._replace(unlabelled={kind: n + bare for kind, n in drawn.unlabelled.items()})


def _hollow_entry(sweep: Sweep) -> dict[str, plots.Symbol]:
    reasons = [HOLLOW_ENTRY] if any(one.series in sweep.spans for one in sweep.unfit) else []
    if sweep.too_slow:
        reasons.append(f"Over {100 * (sweep.max_slowdown or 0):g}% slower than the fastest")
    return dict.fromkeys(reasons, line_chart.HOLLOW)


def _setting(sweep: Sweep, series: Series) -> str:
    own = (_value(name, series.params[name]) for name in sweep.params if name in series.params)
    return "\n".join(own) or sweep.setting(series)


def _value(name: str, value: Scalar) -> str:
    if name not in _TUNING:
        return params_text({name: value})
    text = value_text(value)
    unit = IMPLIED_UNITS.get(name) if text[-1:].isdigit() else None
    return " ".join(filter(None, [text, unit, _TUNING[name]]))
