"""Sweeps: time against energy, and the best setting."""

from __future__ import annotations

from rigbench.analysis.answers import Answers
from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.analysis.series import Series
from rigbench.analysis.sweeps import ENERGY_DELAY, Sweep
from rigbench.report import plots
from rigbench.report.comparisons import shared_label
from rigbench.report.document import MOST_ROWS, Chart, Column, Figure, Items, Section, Table
from rigbench.report.numbers import Scale, amount, listed, percent
from rigbench.report.tables import PLUS_MINUS, identity_columns, metric_column
from rigbench.results.values import WORK, Key

_BEST_FOR = {ENERGY: "least energy", WALL: "fastest", ENERGY_DELAY: "least energy-delay"}
_MOST_LABELS = 16


def findings(answers: Answers) -> list[str]:
    return [_verdict(answers, sweep) for sweep in answers.sweeps if sweep.tunes_host]


def section(answers: Answers) -> Section:
    with_energy = [sweep for sweep in answers.sweeps if sweep.front][: plots.MOST_VIEWS]
    views = {_name(answers, sweep): _figure(sweep) for sweep in with_energy}
    note = (
        "The line joins the Pareto front: no other setting is both faster and cheaper than these. "
        "Bars are 95% intervals."
    )
    chart = Chart("Time against energy", views, note)
    return Section("Sweeps", [chart, _table(answers), Items(findings(answers))])


def _name(answers: Answers, sweep: Sweep) -> str:
    return answers.on_host(shared_label(sweep.members), sweep.members[0])


def _verdict(answers: Answers, sweep: Sweep) -> str:
    def mean(series: Series, key: Key) -> float:
        return sweep.summary(series, key).mean

    def shown(series: Series, key: Key) -> str:
        return amount(mean(series, key), series.quantity(key))

    fastest = sweep.best[WALL].series
    key = ENERGY if sweep.front else WALL
    best = sweep.best[key]
    text = f"Best setting for {_name(answers, sweep)}: {sweep.setting(best.series)}"
    if not sweep.front:
        text += f" is the fastest ({shown(fastest, WALL)}); energy could not be compared."
    elif best.series is fastest:
        text += f" uses the least energy ({shown(fastest, ENERGY)}) and is also the fastest."
    else:
        saved = 1 - mean(best.series, ENERGY) / (mean(fastest, ENERGY) or 1)
        slower = mean(best.series, WALL) / (mean(fastest, WALL) or 1) - 1
        text += (
            f" uses the least energy ({shown(best.series, ENERGY)}): {percent(saved)} less than "
            f"the fastest, {sweep.setting(fastest)}, for {percent(slower)} more time. The lowest "
            f"energy-delay product is at {sweep.setting(sweep.best[ENERGY_DELAY].series)}."
        )
    if sweep.phase:
        text += f" This is of the {sweep.phase} phase."
    if counted := _unequal_count(sweep):
        text += f" But the settings did different numbers of {counted}, so totals may mislead."
    if best.ties:
        ties = listed([sweep.setting(one) for one in best.ties], 3)
        what = best.series.quantity(key).label
        text += f" In {what}, these trials cannot tell it from {ties}."
    return text


def _unequal_count(sweep: Sweep) -> str | None:
    """As in a workload that runs for a fixed time, where the slowest setting looks cheapest."""
    for name in WORK:
        means = [one.summaries[key].mean for one in sweep.members if (key := one.reported(name))]
        if means and max(means) > 1.01 * min(means):
            return name
    return None


def _table(answers: Answers) -> Table:
    every = [(sweep, one) for sweep in answers.sweeps for one in sweep.members]
    shown = every[:MOST_ROWS]
    rows = [(one, sweep.phase) for sweep, one in shown]
    keys = (WALL, ENERGY, Key("mean_power_w"), ENERGY_DELAY)
    best = [
        ", ".join(_BEST_FOR[key] for key, best in sweep.best.items() if best.series is one)
        for sweep, one in shown
    ]
    columns = [
        *identity_columns(answers, [one for one, _ in rows]),
        Column("Phase", [phase for _, phase in rows]),
        *(metric_column(rows, key) for key in keys),
        Column("Pareto front", ["yes" if one in sweep.front else "" for sweep, one in shown]),
        Column("Best", best),
    ]
    return Table("Settings", columns, PLUS_MINUS, len(every) - len(shown))


def _figure(sweep: Sweep) -> Figure:
    time, energy = (
        Scale.fitting(unit, (sweep.summary(one, key).mean for one in sweep.members))
        for key, unit in ((WALL, "s"), (ENERGY, "J"))
    )

    def points(name: str, members: list[Series], colour: str, mode: str) -> Figure:
        x = [(sweep.summary(one, WALL).mean, sweep.summary(one, WALL).ci95) for one in members]
        y = [(sweep.summary(one, ENERGY).mean, sweep.summary(one, ENERGY).ci95) for one in members]
        prefix = f"{sweep.params[0]}=" if len(sweep.params) == 1 else ""
        labels = [plots.text(sweep.setting(one).removeprefix(prefix)) for one in members]
        return {
            "name": name,
            "x": plots.rounded((mean for mean, _ in x), time),
            "y": plots.rounded((mean for mean, _ in y), energy),
            "error_x": plots.error_bars(x, time),
            "error_y": plots.error_bars(y, energy),
            "text": [f" {label}" for label in labels],
            "textposition": "top right",
            "cliponaxis": False,
            "mode": mode + ("+text" if len(sweep.members) <= _MOST_LABELS else ""),
            "marker": {"size": 9, "color": colour},
            "hovertemplate": f"%{{text}}: %{{x}} {time.unit}, %{{y}} {energy.unit}<extra></extra>",
        }

    span = f" of the {sweep.phase} phase" if sweep.phase else ""
    others = [one for one in sweep.members if one not in sweep.front]
    data = [
        points("Pareto front", sweep.front, plots.colour(0), "lines+markers"),
        points("Beaten on both", others, plots.MUTED, "markers"),
    ]
    return plots.figure(
        data,
        xaxis=plots.axis(time.heading(f"Wall time{span}")),
        yaxis=plots.axis(energy.heading(f"Energy{span}")),
        legend={"title": {"text": plots.text(f"By {listed(sweep.params)}:")}},
    )
