"""A history as a document, for the page and the terminal."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

from rigbench.analysis.cases import grouped
from rigbench.analysis.history.change_points import LEAST_RUNS
from rigbench.analysis.history.events import Difference, Event, Shift
from rigbench.analysis.history.history import History
from rigbench.analysis.history.trends import Place, Trend
from rigbench.report.document import (
    ABSENT,
    Block,
    Bullets,
    Chart,
    Document,
    Finding,
    Link,
    Section,
    Table,
    columns_of,
)
from rigbench.report.history.chart import trend_figure
from rigbench.report.history.notes import notes
from rigbench.report.history.words import VERDICTS, Names, quantity_text, scale_of, size_text
from rigbench.report.numbers import count, distinct, percent

_CHART, _CHANGES, _DIFFERENCES = "Each series over time", "Every change", "What differed"
_JSON = "the output of --json"
_MOST_POINTS = 60_000  # In all charts together, which is about 4 MB.
_MOST_ROWS = 2_000
_MOST_NAMED = 4
_MOST_DIFFERENCES = 6
_MOST_IN_TERMINAL = 10
_LONGEST_VALUE = 60


def short_history(history: History) -> Document:
    names = Names(history)
    return _document(history, names, _head(history, names, {}, _MOST_IN_TERMINAL))


def full_history(history: History) -> Document:
    names = Names(history)
    shifts = [shift for event in _ranked(history) for shift in _by_weight(event)]
    # Those that changed come first, so that the limit spares them.
    trends = list(dict.fromkeys([*(shift.trend for shift in shifts), *history.trends]))
    sizes = accumulate(len(trend.points) + 50 for trend in trends)
    views = {t: names.series(t) for t, size in zip(trends, sizes) if size <= _MOST_POINTS}
    note = (
        "A dashed line marks the first run after a change. Where that run is uncertain, or the "
        "change is a drift, the possible runs are shaded. The vertical axis does not start at zero."
    )
    if left_out := len(trends) - len(views):
        note += f" {left_out:,} more series have no chart; their values are in {_JSON}."
    chart = Chart(_CHART, {name: trend_figure(t, names) for t, name in views.items()}, note)
    findings, warnings = _head(history, names, views, len(history.events))
    sections = [
        findings,
        Section("Over time", [chart]),
        Section("Changes", [_changes(history, names, views), _differences(history, names)]),
        Section("Series", [_series(trends, names, views)]),
    ]
    return _document(history, names, [*sections[:2], warnings, *sections[2:]])


def _document(history: History, names: Names, sections: list[Section]) -> Document:
    first, last = history.runs[0], history.runs[-1]
    subtitle = (
        f"{count(len(history.runs), 'run')} from {names.day(first)} to {names.day(last)} (UTC), "
        f"{len(history.trends):,} series"
    )
    return Document(f"History of {last.record['experiment']}", subtitle, sections)


def _head(history: History, names: Names, views: dict[Trend, str], most: int) -> list[Section]:
    findings = [_finding(event, names, views) for event in _ranked(history)]
    blocks: list[Block] = [Bullets(findings, most)] if findings else [_no_change(history)]
    return [
        Section("Findings", blocks, "findings"),
        Section("Notes", [Bullets(notes(history, names))], "note"),
    ]


def _ranked(history: History) -> list[Event]:
    return sorted(history.events, key=lambda one: (not one.is_new_regression, not one.is_confirmed))


def _by_weight(event: Event) -> list[Shift]:
    """The worse first; a case's first metric, which is its speed, before its others."""
    cases = grouped(event.shifts, lambda one: (not one.is_worse, one.trend.place))
    order = sorted(cases, key=lambda case: (case[0], -max(one.size for one in cases[case])))
    return [
        one
        for case in order
        for one in sorted(cases[case], key=lambda s: (s.trend.key.reported, bool(s.trend.covers)))
    ]


def _no_change(history: History) -> str:
    judged = [trend for trend in history.trends if len(trend.points) >= 2 * LEAST_RUNS]
    if not judged:
        return "No series has enough runs yet to show a change."
    least = distinct(f"{100 * trend.least:g}%" for trend in judged)
    return f"No lasting change of {least} or more was found in {len(judged):,} series."


def _finding(event: Event, names: Names, views: dict[Trend, str]) -> Finding:
    shifts, run = _by_weight(event), event.runs[event.at]
    first, last = (names.day(event.runs[at]) for at in (event.earliest, event.latest))
    if event.gradual:
        when = f"Between {first} and {last}"
        place = "A slope fits better than a step, so no one run is the cause."
    elif event.earliest == event.latest:
        when, place = f"On {names.day(run)}", f"It began with the run {run.id}."
    else:
        when = f"Around {names.day(run)}"
        place = f"The exact run is uncertain: probably {run.id}, but any from {first} to {last}."
    claim = f"{when}, {_moved(shifts, names)}."
    if event.is_new_regression:
        claim = f"New regression. {claim}"
    elif not event.is_confirmed:
        claim = f"Not yet confirmed. {claim}"
        place += " Among this many cases it may be chance, and further runs will tell."
    rare = [one for one in event.differences if not one.is_routine]
    routine = [one for one in event.differences if one.is_routine]
    if rare:
        claim += f" What changed: {_differences_text(rare, event)}."
    evidence = place
    if routine:
        lead = "Also changed, as in most runs" if rare else "What changed, as in most runs"
        evidence += f" {lead}: {_differences_text(routine, event)}."
    elif not rare:
        evidence += " Nothing that rigbench records changed there."
    links = [
        Link(names.series(one.trend), _CHART, views[one.trend])
        for one in shifts[:_MOST_NAMED]
        if one.trend in views
    ]
    if len(shifts) > _MOST_NAMED:
        links.append(Link(f"All {len(shifts):,} series", _CHANGES, cells=(run.id,)))
    if event.differences:
        links.append(Link(_DIFFERENCES, _DIFFERENCES, cells=(run.id,)))
    return Finding(claim, evidence, links)


def _moved(shifts: list[Shift], names: Names) -> str:
    """A clause for each verdict, with the quantities that moved in those cases."""
    clauses = []
    for is_worse, alike in grouped(shifts, lambda shift: shift.is_worse).items():
        cases = list(dict.fromkeys(names.case(shift.trend) for shift in alike))
        who = distinct(cases, _MOST_NAMED - 1)
        kinds = grouped(alike, lambda shift: (quantity_text(shift.trend), shift.change.rose))
        moves = [_move(*kind, own, len(cases), names) for kind, own in kinds.items()]
        verb = "changed" if is_worse is None else f"got {VERDICTS[is_worse]}"
        clauses.append(f"{who} {verb}: {distinct(moves, _MOST_NAMED - 1)}")
    return "; ".join(clauses)


def _move(quantity: str, rose: bool, shifts: list[Shift], cases: int, names: Names) -> str:
    text, change = f"{quantity} {'rose' if rose else 'fell'}", shifts[0].change
    text += " gradually" * all(one.change.gradual for one in shifts)
    sizes = sorted(abs(one.change.share) for one in shifts if one.change.share is not None)
    if sizes:
        low, high = percent(sizes[0]), percent(sizes[-1])
        text += f" by {low}" if low == high else f" by between {low} and {high}"
    if cases > 1:
        some = names.case(shifts[0].trend) if len(shifts) == 1 else f"{len(shifts):,} of them"
        return text + f" in {some}" * (len(shifts) < cases)
    scale = scale_of(shifts[0].trend)
    return f"{text} (from {scale.plain(change.before, 3)} to {scale.with_unit(change.after, 3)})"


def _differences_text(differences: list[Difference], event: Event) -> str:
    # A new environment has hundreds of packages, which must not hide a driver or a setting.
    ordered = sorted(differences, key=lambda one: one.change.what.startswith(("package", "file")))
    texts = [
        f"{change.what} {_cut(change.before)} → {_cut(change.after)}{_where(places, event)}"
        for change, places, _ in ordered
    ]
    if len(texts) > _MOST_DIFFERENCES + 1:
        texts[_MOST_DIFFERENCES:] = [f"and {len(texts) - _MOST_DIFFERENCES:,} more"]
    return "; ".join(texts)


def _where(places: list[Place], event: Event) -> str:
    """Empty if it was seen in all of the event's cases."""
    moved = {shift.trend.place for shift in event.shifts}
    labels, hosts = (sorted(set(names)) for names in zip(*places))
    text = f" on {distinct(hosts, 2)}" * any(one.host not in hosts for one in moved)
    others = any(one.host in hosts and one.label not in labels for one in moved)
    return f" in {distinct(labels, 2)}" * others + text


def _cut(value: str) -> str:
    return value if len(value) <= _LONGEST_VALUE else f"{value[: _LONGEST_VALUE - 1]}…"


def _changes(history: History, names: Names, views: dict[Trend, str]) -> Table:
    rows, trends = [], []
    for event in history.events:
        for shift in _by_weight(event):
            trend, change, scale = shift.trend, shift.change, scale_of(shift.trend)
            trends.append(trend)
            rows.append(
                {
                    **_series_cells(trend, names),
                    "Run": event.runs[event.at].id,
                    "Before": scale.with_unit(change.before),
                    "After": scale.with_unit(change.after),
                    "Change": size_text(change),
                    "Verdict": VERDICTS[shift.is_worse]
                    + " (drift)" * change.gradual
                    + " (not yet confirmed)" * (not event.is_confirmed),
                }
            )
    texts = ("Case", "Host", "Metric", "Run", "Verdict")
    return _table(_CHANGES, rows, texts, _links(trends, views))


def _differences(history: History, names: Names) -> Table:
    rows = [
        {
            "Run": event.runs[event.at].id,
            "What": change.what,
            "Before": change.before,
            "After": change.after,
            "Cases": distinct(place.label for place in places),
            "Hosts": distinct(place.host for place in places) if names.has_hosts else "",
            "Changes in most runs": "yes" if is_routine else "no",
        }
        for event in history.events
        for change, places, is_routine in sorted(event.differences, key=lambda d: d.is_routine)
    ]
    return _table(_DIFFERENCES, rows, rows[0] if rows else (), [])


def _series(trends: list[Trend], names: Names, views: dict[Trend, str]) -> Table:
    rows = []
    for trend in trends:
        is_judged = len(trend.points) >= 2 * LEAST_RUNS
        rows.append(
            {
                **_series_cells(trend, names),
                "Runs": f"{len(trend.points):,}",
                "Last run": names.day(trend.points[-1].run),
                "Last value": scale_of(trend).with_unit(trend.values[-1]),
                "Level": scale_of(trend).with_unit(trend.segmentation.levels[-1].value),
                "Changes": str(len(trend.segmentation.changes)) if is_judged else ABSENT,
            }
        )
    texts = ("Case", "Host", "Metric", "Last run")
    return _table("Every series", rows, texts, _links(trends, views))


def _series_cells(trend: Trend, names: Names) -> dict[str, str]:
    host = trend.host if names.has_hosts else ""
    return {"Case": trend.label, "Host": host, "Metric": names.metric(trend)}


def _links(trends: list[Trend], views: dict[Trend, str]) -> list[Link]:
    """To each one's chart, or else to its row."""
    return [
        Link("Chart", _CHART, views[trend])
        if trend in views
        else Link("Series", "Every series", cells=(trend.label,))
        for trend in trends
    ]


def _table(
    title: str, rows: list[dict[str, str]], texts: Iterable[str], links: list[Link]
) -> Table:
    columns, left_out = columns_of(rows[:_MOST_ROWS], set(texts)), max(len(rows) - _MOST_ROWS, 0)
    return Table(title, columns, left_out=left_out, rest_in=_JSON, links=links[:_MOST_ROWS])
