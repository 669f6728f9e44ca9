"""Sweeps: time against energy, and the best setting."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.contrast import contrast
from rigbench.analysis.loads import (
    LATENCY,
    SLO_MET,
    TPOT,
    TTFT,
    judged_by,
    speed_keys,
)
from rigbench.analysis.quantities import ENERGY, WALL, WHOLE_MACHINE, quantity
from rigbench.analysis.series import Series
from rigbench.analysis.spans import unequal_count
from rigbench.analysis.sweeps import ENERGY_DELAY, Sweep, has_doubtful_clock, limited_clock_mhz
from rigbench.model.metrics import of_node
from rigbench.report import versions, whole_machine
from rigbench.report.charts import sweep_chart
from rigbench.report.comparisons import load_caveat, shared_label, span_label
from rigbench.report.document import MOST_ROWS, Bullets, Column, Finding, Link, Section, Table
from rigbench.report.findings import finding_links
from rigbench.report.numbers import amount, percent, span_text
from rigbench.report.rows import PLUS_MINUS, CaseRows
from rigbench.report.serving_text import shortfall
from rigbench.store.values import Key
from rigbench.text import listed

_BEST_FOR = {ENERGY: "least energy", WALL: "fastest", ENERGY_DELAY: "least energy-delay"}
_TABLE = "Settings of each sweep"
_POWER = "mean_power_w"
_MOST_REASONS = 4


def findings(analysis: Analysis) -> list[Finding]:
    asked = (one for one in analysis.sweeps if one.tunes_host or one.max_slowdown is not None)
    return [_finding(analysis, sweep) for sweep in asked]


def _finding(analysis: Analysis, sweep: Sweep) -> Finding:
    claim = (_load_verdict if sweep.under_load else _verdict)(analysis, sweep)
    cells = finding_links.host_cell(analysis, sweep.members[0])
    cells += (shared_label(sweep.members),) if _has_several(analysis) else ()
    to = [Link("Settings", _TABLE, cells=cells)]
    to += [Link("Chart", "Time against energy", _name(analysis, sweep))] if sweep.front else []
    best = [one.series for one in sweep.best.values()]
    return Finding(claim, "", to, list(dict.fromkeys(best or sweep.members[:1])))


def section(analysis: Analysis) -> Section:
    chart = sweep_chart.chart([(_name(analysis, sweep), sweep) for sweep in analysis.sweeps])
    return Section("Sweeps", [chart, _table(analysis), Bullets(findings(analysis))])


def _has_several(analysis: Analysis) -> bool:
    """On any one host."""
    hosts = (sweep.members[0].host for sweep in analysis.sweeps[: len(analysis.hosts) + 1])
    return len(set(hosts)) < len(analysis.sweeps)


def _name(analysis: Analysis, sweep: Sweep) -> str:
    return analysis.on_host(shared_label(sweep.members), sweep.members[0])


def _verdict(analysis: Analysis, sweep: Sweep) -> str:
    def shown(series: Series, total: Key) -> str:
        return _shown(series, sweep.key(series, total))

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
        energy = "node energy" if sweep.by_node else "energy"
        text += f" uses the least {energy}{each} in {span}{_bound(sweep)} ({shown(best, ENERGY)})"
        if best is fastest:
            text += " and is also the fastest."
        else:
            text += (
                f": {percent(-more(best, ENERGY))} less than the fastest, "
                f"{sweep.setting(fastest)}, for {percent(more(best, WALL))} more time{each}."
            )
            if balanced := sweep.best.get(ENERGY_DELAY):
                text += f" The lowest energy-delay product is at {sweep.setting(balanced.series)}."
    text += _cost_of_bound(sweep) + _basis(sweep)
    if counted := unequal_count(sweep.spans):
        text += f" The settings did different numbers of {counted}, so totals "
        text += "are not compared." if sweep.item else "may mislead."
    text += _ties(sweep)
    if sweep.spans[best]:
        whole = [
            key
            for key in (WALL, WHOLE_MACHINE if sweep.by_node else ENERGY)
            if key in best.summaries
        ]
        costs = [amount(best.summaries[key].mean, best.metric(key)) for key in whole]
        text += f" With {sweep.setting(best)} the whole process takes {listed(costs)}."
    return text + _clock_caveats(sweep) + versions.caveat(sweep.members)


def _load_verdict(analysis: Analysis, sweep: Sweep) -> str:
    name = _name(analysis, sweep)
    reasons = [f"with {sweep.setting(one.series)}, {shortfall(one)}" for one in sweep.unfit]
    unfit = "; ".join(reasons[:_MOST_REASONS])
    unfit += f"; and {more} more" if (more := len(reasons[_MOST_REASONS:])) else ""
    if not sweep.best:
        return f"No setting is best for {name}: {unfit}."
    fastest = sweep.best[WALL].series
    best = sweep.best[ENERGY if sweep.front else WALL].series
    among = " of those that served the load" if unfit else ""
    text = f"Best setting for {name}: {sweep.setting(best)}"
    if not sweep.front:
        speed = sweep.key(best, WALL)
        what = f"{best.metric(speed).label} " if best.metric(speed).unit else ""
        text += f" is the fastest{among} ({what}{_shown(best, speed)});"
        text += " energy could not be compared."
    else:
        energy = sweep.key(best, ENERGY)
        text += f" uses the least {best.metric(energy).label}{among}{_bound(sweep)}"
        text += f" ({_shown(best, energy)})"
        if best is fastest:
            text += " and is also the fastest."
        else:
            saved = 1 - sweep.cost(best, ENERGY) / (sweep.cost(fastest, ENERGY) or 1)
            text += f": {percent(saved)} less than the fastest, {sweep.setting(fastest)}, for "
            text += f"{listed(list(_costs(best, fastest)))}."
    text += _cost_of_bound(sweep) + _basis(sweep)
    text += f" Left out: {unfit}." if unfit else ""
    text += _ties(sweep)
    text += load_caveat(sweep.candidates, sweep.setting)
    return text + _clock_caveats(sweep) + versions.caveat(sweep.members)


def _bound(sweep: Sweep) -> str:
    return "" if sweep.max_slowdown is None else f" within a slowdown of {_most(sweep)}"


def _most(sweep: Sweep) -> str:
    return f"{100 * (sweep.max_slowdown or 0):g}%"


def _cost_of_bound(sweep: Sweep) -> str:
    if sweep.max_slowdown is None or not sweep.front:
        return ""
    best, fastest = (sweep.best[total].series for total in (ENERGY, WALL))
    free = sweep.cheapest(sweep.candidates)
    text = " The bound costs no energy."
    if sweep.cost(free, ENERGY) < sweep.cost(best, ENERGY):
        extra = sweep.cost(best, ENERGY) / (sweep.cost(free, ENERGY) or 1) - 1
        slower = sweep.cost(free, WALL) / (sweep.cost(fastest, WALL) or 1) - 1
        text = (
            f" The bound costs {percent(extra)} more energy than {sweep.setting(free)}, which is "
            f"{percent(slower)} slower than the fastest."
        )
    # The bound is held to the means, so a setting near it may belong on its other side.
    rivals = (one for one in sweep.too_slow if sweep.cost(one, ENERGY) < sweep.cost(best, ENERGY))
    near = [one for one in (best, *rivals) if one is not fastest and _straddles(sweep, one)]
    if near:
        settings = listed(map(sweep.setting, near), 3)
        text += f" These trials cannot tell on which side of {_most(sweep)} to put {settings}."
    return text


def _straddles(sweep: Sweep, series: Series) -> bool:
    """Whether the 95% interval of its slowdown, if it has one, holds the bound."""
    sides = [sweep.best[WALL].series, series]
    if quantity(sweep.key(series, WALL)).better == "higher":
        sides.reverse()
    found = contrast(sides[0], sides[1], *(sweep.key(one, WALL) for one in sides))
    ends = found.difference.ci95 if found else None
    return not ends or ends[0] < 1 + (sweep.max_slowdown or 0) < ends[1]


def _basis(sweep: Sweep) -> str:
    """Which energy decided, and what the other would have chosen."""
    first, text = sweep.members[0], ""
    if sweep.front:
        whole = "whole " if sweep.by_node else ""
        text = f" The energy is that of the {whole}{first.covers(sweep.key(first, ENERGY))}."
        parts = replace(sweep, by_node=False)
        other = parts.cheapest(sweep.allowed) if parts.is_alike(ENERGY) else None
        if other and other is not sweep.best[ENERGY].series:
            text += f" That of the {first.covers()} alone is least with {sweep.setting(other)}."
    return text + whole_machine.why_not_judged(sweep.node_gap, sweep.setting)


def _costs(best: Series, fastest: Series) -> Iterator[str]:
    for key in speed_keys((best, fastest)):
        if key != TPOT and best.values(key) and any(fastest.values(key)):
            share = best.summaries[key].mean / fastest.summaries[key].mean - 1
            label = best.metric(key).label if key in (LATENCY, TTFT) else "throughput"
            yield f"{percent(abs(share))} {'higher' if share > 0 else 'lower'} {label}"


def _shown(series: Series, key: Key) -> str:
    what = series.metric(key)
    text = amount(series.summaries[key].mean, what)
    return text if what.unit else f"{text} {what.label}"


def _ties(sweep: Sweep) -> str:
    text = ""
    for total, word in ((ENERGY, "energy"), (WALL, "speed")):
        if (won := sweep.best.get(total)) and won.ties:
            ties = listed([sweep.setting(one) for one in won.ties], 3)
            text += f" In {word}, these trials cannot tell {sweep.setting(won.series)} from {ties}."
    return text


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
    speeds = [
        Key(judged_by(sweep.members).throughput) if one.load else sweep.key(one, WALL)
        for sweep, one in shown
    ]
    powers = [
        Key(of_node(_POWER) if sweep.by_node else _POWER, sweep.spans[one]) for sweep, one in shown
    ]
    products = [
        None if sweep.item or sweep.under_load else sweep.key(one, ENERGY_DELAY)
        for sweep, one in shown
    ]
    too_slow = analysis.too_slow
    best = [", ".join(_titles(sweep, one, one in too_slow)) for sweep, one in shown]
    names = (name for s in analysis.sweeps for name in [shared_label(s.members)] * len(s.spans))
    columns = [
        Column("Sweep", list(islice(names, len(shown))) if _has_several(analysis) else []),
        Column("Span", [span_label(one, sweep.spans[one]) for sweep, one in shown]),
        *rows.by_heading(speeds),
        rows.measured(LATENCY.name),
        *rows.by_heading([sweep.key(one, ENERGY) for sweep, one in shown]),
        rows.measured(SLO_MET.name),
        *rows.by_heading(powers),
        *rows.by_heading(products),
        Column("Pareto front", ["yes" if one in sweep.front else "" for sweep, one in shown]),
        Column("Best", best),
        rows.of_keys([WALL if span else None for span in rows.spans], "Whole process"),
    ]
    mixed = "".join(dict.fromkeys(versions.caveat(sweep.members) for sweep in analysis.sweeps))
    return rows.table(_TABLE, columns, PLUS_MINUS + mixed, len(analysis.hosts))


def _titles(sweep: Sweep, series: Series, is_too_slow: bool) -> Iterator[str]:
    for total, best in sweep.best.items():
        if best.series is series:
            is_bound = total == ENERGY and sweep.max_slowdown is not None
            yield _BEST_FOR[total] + (f" within {_most(sweep)}" if is_bound else "")
    if is_too_slow:
        yield f"over {_most(sweep)} slower"
