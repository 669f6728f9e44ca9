"""For servers under load: the highest load within the limits, and the least energy that was."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped, params_text, varying_params
from rigbench.analysis.loads import LATENCY, is_flagged
from rigbench.analysis.quantities import node_key
from rigbench.analysis.series import Series
from rigbench.analysis.serving import (
    Curve,
    LeastEnergy,
    Point,
    judged_in_common,
    least_energy,
    like_work,
)
from rigbench.model import serving
from rigbench.model.metrics import metric
from rigbench.model.records import Load
from rigbench.report import versions, whole_machine
from rigbench.report.charts.serving_charts import energy_view
from rigbench.report.comparisons import shared_label
from rigbench.report.document import Finding, Link
from rigbench.report.numbers import Scale, amount, capital, count, percent
from rigbench.report.serving_tables import load_table_title
from rigbench.report.serving_text import (
    curve_label,
    kind_text,
    level_text,
    limits_text,
    met_text,
    requests_text,
    shortfall,
    why_unknown,
)
from rigbench.store.values import Key
from rigbench.text import listed

# With fewer, even no miss at all leaves a true share under 99% open, at 95% confidence.
_ENOUGH_REQUESTS = serving.fewest_for(serving.SLO_MET_PERCENT)
_FIRST_CURVES, _FIRST_ENERGIES = 4, 2
_MOST_NAMED = 2
_DOUBTS = {
    serving.PREFIX_CACHED: "prompts were cached",
    serving.SHORT_REPLIES: "replies were shorter than asked",
    serving.LONG_REPLIES: "replies were longer than asked",
    serving.CLIENT_LAG: "the client lagged",
    serving.CLIENT_BUSY: "the client was busy",
}


def findings(analysis: Analysis) -> list[Finding]:
    """Only the first few are shown, so many curves must not push the least energy out."""
    found = analysis.curves
    measured = list(filter(_has_results, found))
    has_both = len({curve.points[0].is_open_loop for curve in measured}) > 1
    loads = [_highest_load(analysis, one, has_both) for one in measured if len(one.points) > 1]
    singles = [_highest_load(analysis, one, has_both) for one in measured if len(one.points) == 1]
    groups = like_work(found)
    energies = [one for group in groups for one in _within_workload(analysis, group)]
    energies = _across_workloads(analysis, groups) + energies
    first = loads[:_FIRST_CURVES] + energies[:_FIRST_ENERGIES]
    return first + loads[_FIRST_CURVES:] + energies[_FIRST_ENERGIES:] + singles


def _has_results(curve: Curve) -> bool:
    return any(one.series.counted for one in curve.points)


def _linked(analysis: Analysis, finding: Finding, points: list[Point], chart: Link) -> Finding:
    """To the table of the first of these points, and to a chart."""
    to = [Link("Table", load_table_title(points[0], len(analysis.hosts))), chart]
    return finding._replace(links=to, names=[one.series for one in points[:_MOST_NAMED]])


def _highest_load(analysis: Analysis, curve: Curve, has_both: bool) -> Finding:
    points = [curve.highest_met] if curve.highest_met else curve.points
    # The first view shows why a load missed, but closed loops and rates have separate views.
    view = f"{capital(metric(LATENCY.name).label)}, {kind_text(points[0])}" if has_both else ""
    chart = Link("Chart", "Latency against throughput", view)
    return _linked(analysis, _of_curve(analysis, curve), points, chart)


def _of_curve(analysis: Analysis, curve: Curve) -> Finding:
    points, load = curve.points, curve.points[0].load
    name = analysis.on_host(curve_label(curve), points[0].series)
    mixed = versions.caveat(one.series for one in points)
    if not load["slo"]:
        claim, shown = _without_limits(name, points)
        return Finding(claim + _doubts(shown) + mixed, _intervals(shown))
    limits = f"the limits ({limits_text(load)})"
    if best := curve.highest_met:
        claim = f"For {name}, the highest load that met {limits} is {level_text(best)}"
        claim += f": {_figures(best)}.{_neighbours(best, points)}"
        # A client that lagged at the next load may be why that one missed.
        claim += _doubts(*points[points.index(best) :][:2])
        return Finding(claim + mixed, f"{_met(best)} {_intervals(best)}")
    if unknown := [one for one in points if one.outcome == "unknown"]:
        claim = f"For {name}, it is not known whether a load met {limits}: "
        return Finding(f"{claim}{why_unknown(unknown[0])}.", "")
    lowest = points[0]
    claim = f"For {name}, no load met {limits}. At {level_text(lowest)}, the "
    claim += f"{'lowest' if len(points) > 1 else 'only one'} tried, {shortfall(lowest)}."
    if lowest.series.counted:
        claim += f" It had {_figures(lowest)}.{_doubts(lowest)}"
    needed = f"A load meets them if {serving.SLO_MET_PERCENT:g}% of its requests do."
    return Finding(claim + mixed, needed)


def _neighbours(best: Point, points: list[Point]) -> str:
    at = points.index(best)
    if higher := points[at + 1 :]:
        text = f" At {level_text(higher[0])}, {shortfall(higher[0])}."
    else:
        text = f" It is the {'highest' if at else 'only'} load tried, so a higher one may do too."
    if lower := [one for one in points[:at] if one.outcome != "met"]:
        text += f" But a lower load did not: at {level_text(lower[-1])}, {shortfall(lower[-1])}."
    return text


def _without_limits(name: str, points: list[Point]) -> tuple[str, Point]:
    key = Key(judged_in_common(points).throughput)
    measured = [one for one in points if one.series.counted]
    best = max(measured, key=lambda one: getattr(one.series.summaries.get(key), "mean", 0))
    if len(points) == 1:
        text = f"At {level_text(best)}, {name} has {_figures(best)}."
    else:
        text = f"For {name}, the highest mean throughput is at {level_text(best)}"
        text += f": {_figures(best)}."
    troubled = [one for one in points if not one.qualifies]
    for one in dict.fromkeys([*troubled[:1], *(one for one in troubled if one is best)]):
        text += f" At {level_text(one)}, {shortfall(one)}."
    return f"{text} Its load has no limits to meet.", best


def _within_workload(analysis: Analysis, points: list[Point]) -> list[Finding]:
    if len(points) < 2:
        return []
    name = analysis.on_host(shared_label([one.series for one in points]), points[0].series)
    if found := least_energy(points, analysis.too_slow):
        varying = varying_params([one.series.params for one in points])

        def setting(point: Point) -> str:
            own = {name: value for name, value in point.series.params.items() if name in varying}
            return params_text(own) or level_text(point)

        names = {one: setting(one) for one in points}
        return [_least(analysis, f"For {name}", one, names) for one in found]
    if any(one.qualifies for one in points):
        text = f"For {name}, energy per token was not measured, so no setting is named for it."
        return [Finding(text, "", [Link("Reasons", "Not measured")], [points[0].series])]
    return []


def _across_workloads(analysis: Analysis, groups: list[list[Point]]) -> list[Finding]:
    """Where several workloads or hosts did like work, the best of them all."""
    homes = {one: at for at, group in enumerate(groups) for one in group}
    return [
        _least(
            analysis,
            f"Over all cases with {_work_text(found.ranked[0].load)}",
            found,
            {one: analysis.name(one.series) for one in points},
        )
        for points in grouped(homes, lambda one: one.work).values()
        for found in least_energy(points, analysis.too_slow)
        if len({homes[one] for one in found.ranked}) > 1
    ]


def _work_text(load: Load) -> str:
    return f"{requests_text(load)} ({limits_text(load) or 'no limits'})"


def _least(
    analysis: Analysis, opening: str, found: LeastEnergy, names: dict[Point, str]
) -> Finding:
    best, *others = found.ranked
    what, parts = best.series.metric(found.key), best.series.covers(found.key)
    means = {one: one.series.summaries[found.key].mean for one in found.ranked}
    cost = f"{amount(means[best], what)} ({parts})"
    within = "met the limits" if best.load["slo"] else "kept up with its requests"
    within += " within `max_slowdown`" if found.too_slow else ""
    among = f" that {within}" if best.load["slo"] or len(found.ranked) < len(names) else ""
    least = f"the least {what.label}{among}"
    rival = next((one for one in others if one not in found.ties), None)
    if rival:
        claim = f"{opening}, the setting with {least} is {names[best]}: {cost}"
        if means[rival]:
            claim += f", {percent(1 - means[best] / means[rival])} less than {names[rival]}"
        claim += "."
    elif others:
        claim = f"{opening}, no setting clearly has {least}. The lowest mean is that of "
        claim += f"{names[best]}: {cost}."
    elif found.left_out:
        claim = f"{opening}, {names[best]} {within}, and its {what.label} is {cost}."
    else:
        claim = f"{opening}, only {names[best]} {within}, so it has the least {what.label} that "
        claim += f"did: {cost}."
    if found.ties:
        claim += f" These trials cannot tell it from {listed((names[p] for p in found.ties), 3)}."
    if found.left_out:
        rest = listed((names[one] for one in found.left_out), 3)
        claim += f" Not compared, for want of energy of the same parts: {rest}."
    if found.too_slow:
        claim += f" Too slow for that bound: {listed((names[p] for p in found.too_slow), 3)}."
    labels = {point.series: name for point, name in names.items()}
    claim += whole_machine.why_not_judged(found.node_gap, labels.__getitem__)
    claim += _doubts(best) + versions.caveat(one.series for one in found.ranked)
    among_all = f"{len(found.ranked)} of {count(len(names), 'setting')} competed."
    finding = Finding(claim, f"{_interval(best.series, found.key)} {among_all}".strip())
    view = f"{energy_view(found.key, parts)}, {kind_text(best)}"
    return _linked(analysis, finding, found.ranked, Link("Chart", "Energy against load", view))


def _judged_keys(series: Series) -> list[Key]:
    keys = (*map(Key, series.judged), node_key(Key(series.judged.energy)))
    return [key for key in keys if key in series.summaries]


def _figures(point: Point) -> str:
    series, said = point.series, []
    for key in _judged_keys(series):
        what = series.metric(key)
        value = amount(series.summaries[key].mean, what)
        if key.name == series.judged.throughput:
            said.append(f"{value} {what.label}")
        elif key.name == series.judged.latency:
            said.append(f"a {what.label} of {value}")
        else:
            said.append(f"{value} {what.label.partition('energy ')[2]} ({series.covers(key)})")
    return listed(said) or "no figures"


def _met(point: Point) -> str:
    text = f"{met_text(point)} of {count(point.requests, 'request')} met them"
    if point.requests < _ENOUGH_REQUESTS:
        text += f", which are too few to be sure of {serving.SLO_MET_PERCENT:g}%"
    return f"{text}."


def _intervals(point: Point) -> str:
    return " ".join(filter(None, (_interval(point.series, k) for k in _judged_keys(point.series))))


def _interval(series: Series, key: Key) -> str:
    summary, what = series.summaries[key], series.metric(key)
    if not summary.sd:
        return ""
    scale = Scale.fitting(what.unit, [summary.mean])
    return (
        f"{capital(what.label)}: 95% interval {scale.interval(summary)} {scale.unit}".strip() + "."
    )


def _doubts(*points: Point) -> str:
    doubts = [
        f"{text} at {listed(levels)}"
        for flag, text in _DOUBTS.items()
        if (levels := [level_text(one) for one in points if is_flagged(one.series, flag)])
    ]
    return f" This may mislead, as {listed(doubts)}." if doubts else ""
