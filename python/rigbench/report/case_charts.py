"""Charts with a row for each case: every trial as a dot, and energy by part."""

from __future__ import annotations

from collections.abc import Callable

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.loads import judged_by
from rigbench.analysis.quantities import (
    ENERGY,
    RATES,
    REST,
    WALL,
    WHOLE_MACHINE,
    energy_key,
    node_key,
)
from rigbench.analysis.series import Series
from rigbench.model.metrics import LATENCIES, PER_COUNT, RESOURCES, metric, of_node, part_label
from rigbench.model.serving import BY_TOKEN
from rigbench.report import plotly_pieces as plots
from rigbench.report.document import Chart, Figure
from rigbench.report.numbers import REST_HOLDS, Scale, span_text
from rigbench.report.rows import CaseRows, counting_span, heading
from rigbench.report.whole_machine import has_node_energy
from rigbench.store.values import Key

_ROWS = 40
_MOST_DOTS = 60_000  # Some 20 bytes each.

Row = tuple[Series, Key]


def every_trial(analysis: Analysis) -> Chart:
    colours = _colours(analysis)
    views: dict[str, Figure] = {}
    dots = 0
    under_load = [one for one in analysis.measured if one.load]
    others = [one for one in analysis.measured if not one.load]
    shown = [(under_load, keys) for keys in _under_load(under_load)]
    shown += [(others, keys) for keys in _quantities(others)]
    for series, keys in shown:
        rows = [(s, key) for s, key in zip(series, keys) if key and key in s.summaries]
        if not rows or dots > _MOST_DOTS:
            continue
        # A row's labels take the room of some ten dots.
        dots += sum(one.summaries[key].n + 10 for one, key in rows[: _ROWS * plots.MOST_VIEWS])
        kinds = grouped(rows, lambda row: (_title(*row), row[0].metric(row[1]).unit))
        units = {unit for _, unit in kinds}
        for (label, unit), alike in kinds.items():
            title = Scale(unit if len(units) > 1 else "").heading(label)
            for name, page in plots.pages(title, alike, _ROWS):
                views.setdefault(name, _dots(analysis, page, colours))
    note = (
        "A dot for each trial, the earliest at the top of its row. The mark and its bar are the "
        "mean and its 95% interval."
    )
    return Chart("Every trial", views, note)


def energy_by_part(analysis: Analysis) -> Chart:
    measured = [one for one in analysis.measured if one.has_energy and not one.load]
    work = [(one, one.span) for one in measured if one.span and has_node_energy(one, one.span)]
    spans = {"The whole process" if work else "": [(one, "") for one in measured], "The work": work}
    pages = (page for label, rows in spans.items() for page in plots.pages(label, rows, _ROWS))
    views = {name: _parts(analysis, page) for name, page in pages}
    note = f"Means{'' if work else ' of the whole process'}. A part that is absent was not measured"
    if any(one.other_parts for one in measured):
        note += ". The bars never overlap; a mark is a meter that overlaps them."
        note += f" {REST_HOLDS}" if any(REST in one.summaries for one in measured) else ""
    else:
        note += "; none of this is power at the wall."
    return Chart("Energy by part", views, note)


def _under_load(series: list[Series]) -> list[list[Key | None]]:
    judged = judged_by(series)
    timed = (f"{name}_mean_s" for name in LATENCIES)
    names = dict.fromkeys(
        [*judged, *BY_TOKEN, of_node(judged.energy), *timed, "goodput_per_second"]
    )
    return [[Key(name)] * len(series) for name in names]


def _quantities(series: list[Series]) -> list[list[Key | None]]:
    """For each view, what it shows of each series. The work comes before the whole process."""
    stated = [key.name for one in series for key in one.stated]
    said = [
        [one.of_work(name) if name in RATES else one.reported(name) for one in series]
        for name in list(dict.fromkeys([*stated, *RATES]))[:8]
    ]
    whole = list(dict.fromkeys([WALL, ENERGY, *(key for one in series for key in one.energies)]))
    whole += [Key(name) for name in RESOURCES if metric(name).unit == "bytes"]
    leading = [keys for keys in said if all(keys)][:1]
    work = [[Key(n, s.span) if s.span else None for s in series] for n in (WALL.name, ENERGY.name)]
    totals: list[list[Key | None]] = [[key] * len(series) for key in whole[:2]]
    # The first view leaves out no case.
    views = [*leading, *work, *totals] if all(work[0]) else [*leading, *totals, *work]
    views.append([node_key(key) if key else None for key in work[1]])
    views += [keys for keys in said if keys not in leading]
    counted = CaseRows(((one, counting_span(one) or "") for one in series), len(series))
    views += map(counted.derived_rates, PER_COUNT)
    per_item = [*PER_COUNT.values(), *map(of_node, PER_COUNT.values())]
    views += [[Key(name, span) for span in counted.spans] for name in per_item]
    return views + [[key] * len(series) for key in whole[2:]]


def _title(series: Series, key: Key, phases: str = "the work") -> str:
    if key.reported:
        return heading(series, key)
    if series.load:
        return f"{heading(series, key)} under load"
    return f"{heading(series, key)} of {phases if key.phase else 'the whole process'}"


def _colours(analysis: Analysis) -> dict[Series, str]:
    """By the first thing that splits the series into a few groups."""
    ways: list[Callable[[Series], object]] = [
        lambda one: one.host,
        lambda one: one.params.get("framework"),
        lambda one: one.params.get("model"),
        lambda one: one.case["workload"],
    ]
    splits = (list(grouped(analysis.series, way).values()) for way in ways)
    groups = next((split for split in splits if 1 < len(split) <= 8), [analysis.series])
    return {one: plots.colour(number) for number, group in enumerate(groups) for one in group}


def _cases_axis(analysis: Analysis, rows: list[Row]) -> Figure:
    """Where energies cover different parts, each row says which."""
    mixed = len({one.covers(key) for one, key in rows}) > 1
    covers = {one: f" ({one.covers(key)})" if mixed else "" for one, key in rows}
    return plots.rows_axis([analysis.name(one) + parts for one, parts in covers.items()])


def _dots(analysis: Analysis, rows: list[Row], colours: dict[Series, str]) -> Figure:
    quantity = rows[0][0].metric(rows[0][1])
    summaries = [one.summaries[key] for one, key in rows]
    scale = Scale.fitting(quantity.unit, (summary.mean for summary in summaries))
    means = [f"{scale.plus_minus(summary)} {scale.unit}".strip() for summary in summaries]
    by_colour = grouped(enumerate(rows), lambda row: colours[row[1][0]])
    data = [_trials(members, colour, scale) for colour, members in by_colour.items()]
    mark = {"symbol": "line-ns-open", "size": 12, "color": plots.INK, "line": {"width": 2}}
    data.append(
        {
            **plots.estimates("x", [(s.mean, s.ci95) for s in summaries], scale, color=plots.INK),
            "y": list(range(len(rows))),
            "text": [f"mean {mean}" for mean in means],
            "hoverinfo": "text",
            "mode": "markers",
            "marker": mark,
        }
    )
    span = span_text(*(key.phase for _, key in rows))
    title = scale.heading(_title(*rows[0], span))
    low, high = min(s.min for s in summaries), max(s.max for s in summaries)
    return plots.figure(
        [*data, {"x": [], "y": [], "yaxis": "y2"}],  # An axis is drawn only if it has a trace.
        plots.rows_height(len(rows)) - 30,
        showlegend=False,
        xaxis=plots.value_axis(title, low / scale.size, high / scale.size),
        yaxis=_cases_axis(analysis, rows),
        yaxis2={**plots.rows_axis(means), "overlaying": "y", "side": "right"},
        shapes=plots.stripes(len(rows)),
    )


def _trials(rows: list[tuple[int, Row]], colour: str, scale: Scale) -> Figure:
    values = {row: one.by_repetition[key] for row, (one, key) in rows}
    x = plots.rounded((value for own in values.values() for value in own.values()), scale)
    places = ((row, (at + 0.5) / len(own)) for row, own in values.items() for at in range(len(own)))
    return {
        "x": x,
        "y": [round(row + 0.6 * (share - 0.5), 2) for row, share in places],
        "customdata": [repetition for own in values.values() for repetition in own],
        "mode": "markers",
        "marker": {"color": colour, "size": 8 if len(x) < 400 else 4, "opacity": 0.65},
        "hovertemplate": f"%{{x}} {scale.unit}, repetition %{{customdata}}<extra></extra>",
    }


def _parts(analysis: Analysis, rows: list[tuple[Series, str]]) -> Figure:
    """The total's parts and the node's rest are stacked. Any other overlaps them, and is a mark."""

    def means(key: Key) -> dict[int, float]:
        found = (one.summaries.get(Key(key.name, span)) for one, span in rows)
        return {row: summary.mean for row, summary in enumerate(found) if summary}

    totals = (one.summaries.get(Key(key.name, at)) for one, at in rows for key in one.energies)
    scale = Scale.fitting("J", (total.mean for total in totals if total))
    bars, marks = [], []
    for number, part in enumerate(dict.fromkeys(part for one, _ in rows for part in one.parts)):
        name, own = plots.text(part_label(part)), means(energy_key(part)).items()
        if summed := {at: mean for at, mean in own if part in rows[at][0].energy_parts}:
            bars.append(plots.bars(name, summed, scale, number))
        if beside := {at: mean for at, mean in own if part in rows[at][0].other_parts}:
            marks.append(plots.bars(name, beside, scale, number, marks=True))
    if rest := means(REST):
        grey = {"marker": {"color": plots.MUTED, "opacity": 0.45, "line": {"width": 0}}}
        bars.append(plots.bars(metric(REST.name).label, rest, scale, 0) | grey)
    data = [*bars, *marks]
    by_node = all(has_node_energy(one, span) for one, span in rows)
    named = [
        (one, ENERGY if one.energy_parts and not by_node else WHOLE_MACHINE) for one, _ in rows
    ]
    return plots.figure(
        data,
        plots.rows_height(len(rows)),
        barmode="stack",
        showlegend=True,
        legend={"traceorder": "normal"},
        xaxis=plots.axis(scale.heading("Energy"), rangemode="tozero"),
        yaxis=_cases_axis(analysis, named),
    )
