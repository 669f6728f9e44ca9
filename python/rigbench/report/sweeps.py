"""Sweeps: time against energy, and the best setting."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.analysis.series import Series
from rigbench.analysis.spans import unequal_count
from rigbench.analysis.sweeps import ENERGY_DELAY, Sweep, has_doubtful_clock, limited_clock_mhz
from rigbench.report import plots, versions
from rigbench.report.comparisons import shared_label
from rigbench.report.document import MOST_ROWS, Bullets, Chart, Column, Figure, Section, Table
from rigbench.report.numbers import Scale, amount, capital, percent, span_text
from rigbench.report.rows import PLUS_MINUS, CaseRows
from rigbench.store.values import Key
from rigbench.text import listed

_BEST_FOR = {ENERGY: "least energy", WALL: "fastest", ENERGY_DELAY: "least energy-delay"}
_MOST_LABELS = 16


def findings(analysis: Analysis) -> list[str]:
    return [_verdict(analysis, sweep) for sweep in analysis.sweeps if sweep.tunes_host]


def section(analysis: Analysis) -> Section:
    with_energy = [sweep for sweep in analysis.sweeps if sweep.front][: plots.MOST_VIEWS]
    views = {_name(analysis, sweep): _figure(sweep) for sweep in with_energy}
    note = (
        "The line joins the Pareto front: no other setting is both faster and cheaper than these. "
        "Bars are 95% intervals."
    )
    chart = Chart("Time against energy", views, note)
    return Section("Sweeps", [chart, _table(analysis), Bullets(findings(analysis))])


def _name(analysis: Analysis, sweep: Sweep) -> str:
    return analysis.on_host(shared_label(sweep.members), sweep.members[0])


def _verdict(analysis: Analysis, sweep: Sweep) -> str:
    def shown(series: Series, total: Key) -> str:
        what = series.metric(sweep.key(series, total))
        text = amount(sweep.summary(series, total).mean, what)
        return text if what.unit else f"{text} {what.label}"

    def more(series: Series, total: Key) -> float:
        return sweep.cost(series, total) / (sweep.cost(fastest, total) or 1) - 1

    fastest = sweep.best[WALL].series
    best = sweep.best[ENERGY if sweep.front else WALL].series
    each = f" per {sweep.item.removesuffix('s')}" if sweep.item else ""
    span = span_text(*sweep.spans.values())
    text = f"Best setting for {_name(analysis, sweep)}: {sweep.setting(best)}"
    if not sweep.front:
        text += f" is the fastest in {span} ({shown(best, WALL)}); energy could not be compared."
    else:
        text += f" uses the least energy{each} in {span} ({shown(best, ENERGY)})"
        if best is fastest:
            text += " and is also the fastest."
        else:
            text += (
                f": {percent(-more(best, ENERGY))} less than the fastest, "
                f"{sweep.setting(fastest)}, for {percent(more(best, WALL))} more time{each}."
            )
            if balanced := sweep.best.get(ENERGY_DELAY):
                text += f" The lowest energy-delay product is at {sweep.setting(balanced.series)}."
    if counted := unequal_count(sweep.spans):
        text += f" The settings did different numbers of {counted}, so totals "
        text += "are not compared." if sweep.item else "may mislead."
    for total, word in ((ENERGY, "energy"), (WALL, "speed")):
        if (won := sweep.best.get(total)) and won.ties:
            ties = listed([sweep.setting(one) for one in won.ties], 3)
            text += f" In {word}, these trials cannot tell {sweep.setting(won.series)} from {ties}."
    if sweep.spans[best]:
        whole = [key for key in (WALL, ENERGY) if key in best.summaries]
        costs = [amount(best.summaries[key].mean, best.metric(key)) for key in whole]
        text += f" With {sweep.setting(best)} the whole process takes {listed(costs)}."
    return text + _clock_caveats(sweep) + versions.caveat(sweep.members)


def _clock_caveats(sweep: Sweep) -> str:
    text = ""
    if doubtful := [one for one in sweep.members if has_doubtful_clock(one)]:
        which = listed([sweep.setting(one) for one in doubtful], 3)
        text += f" This may be wrong: the GPU was not seen to hold its locked clock with {which}."
    limited = [
        f"{mhz:.0f} MHz with {sweep.setting(one)}"
        for one in sweep.members
        if one not in doubtful and (mhz := limited_clock_mhz(one))
    ]
    if limited:
        text += f" A limit kept the GPU below its locked clock, at a mean of {listed(limited, 3)}."
    return text


def _table(analysis: Analysis) -> Table:
    every = [(sweep, one) for sweep in analysis.sweeps for one in sweep.members]
    shown = every[:MOST_ROWS]
    rows = CaseRows((one, sweep.spans[one]) for sweep, one in every)
    judged = [[sweep.key(one, total) for sweep, one in shown] for total in (WALL, ENERGY)]
    products = [None if sweep.item else sweep.key(one, ENERGY_DELAY) for sweep, one in shown]
    best = [
        ", ".join(_BEST_FOR[key] for key, best in sweep.best.items() if best.series is one)
        for sweep, one in shown
    ]
    columns = [
        rows.span(),
        *(column for keys in judged for column in rows.by_heading(keys)),
        rows.measured("mean_power_w"),
        rows.of_keys(products),
        Column("Pareto front", ["yes" if one in sweep.front else "" for sweep, one in shown]),
        Column("Best", best),
        rows.of_keys([WALL if span else None for span in rows.spans], "Whole process"),
    ]
    mixed = "".join(dict.fromkeys(versions.caveat(sweep.members) for sweep in analysis.sweeps))
    return rows.table("Settings", columns, PLUS_MINUS + mixed, len(analysis.hosts))


def _figure(sweep: Sweep) -> Figure:
    first = sweep.members[0]
    what = {total: first.metric(sweep.key(first, total)) for total in (WALL, ENERGY)}
    time, energy = (
        Scale.fitting(what[total].unit, (sweep.summary(one, total).mean for one in sweep.members))
        for total in what
    )

    def points(name: str, members: list[Series], colour: str, mode: str) -> Figure:
        x = [(sweep.summary(one, WALL).mean, sweep.summary(one, WALL).ci95) for one in members]
        y = [(sweep.summary(one, ENERGY).mean, sweep.summary(one, ENERGY).ci95) for one in members]
        prefix = f"{sweep.params[0]}=" if len(sweep.params) == 1 else ""
        return {
            "name": name,
            **plots.estimates("x", x, time),
            **plots.estimates("y", y, energy),
            "text": [f" {plots.text(sweep.setting(one).removeprefix(prefix))}" for one in members],
            "textposition": "top right",
            "cliponaxis": False,
            "mode": mode + ("+text" if len(sweep.members) <= _MOST_LABELS else ""),
            "marker": {"size": 9, "color": colour},
            "hovertemplate": f"%{{text}}: %{{x}} {time.unit}, %{{y}} {energy.unit}<extra></extra>",
        }

    span = span_text(*sweep.spans.values())
    others = [one for one in sweep.members if one not in sweep.front]
    data = [
        points("Pareto front", sweep.front, plots.colour(0), "lines+markers"),
        points("Beaten on both", others, plots.MUTED, "markers"),
    ]
    return plots.figure(
        data,
        xaxis=plots.axis(time.heading(f"{capital(what[WALL].label)} of {span}")),
        yaxis=plots.axis(energy.heading(f"{capital(what[ENERGY].label)} of {span}")),
        legend={"title": {"text": plots.text(f"By {listed(sweep.params)}:")}},
    )
