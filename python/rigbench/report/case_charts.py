"""Charts with a row for each case: every trial as a dot, and energy by part."""

from __future__ import annotations

import math
from collections.abc import Callable

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.quantities import ENERGY, RATES, WALL, energy_key, parts_text, sums_parts
from rigbench.analysis.series import Series
from rigbench.model.metrics import PER_COUNT, RESOURCES, metric, part_of
from rigbench.report import plots
from rigbench.report.document import Chart, Figure
from rigbench.report.numbers import Scale, span_text
from rigbench.report.rows import counting_span, derived_key, heading, other_parts_note
from rigbench.store.values import Key

_ROWS = 40
_LOGARITHMIC_FROM = 30
_MOST_DOTS = 60_000  # Some 20 bytes each.

Row = tuple[Series, Key]


def every_trial(analysis: Analysis) -> Chart:
    colours = _colours(analysis)
    views: dict[str, Figure] = {}
    dots = 0
    for keys in _quantities(analysis.measured):
        rows = [(s, key) for s, key in zip(analysis.measured, keys) if key and key in s.summaries]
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
    measured = [one for one in analysis.measured if one.has_energy]
    views = {name: _parts(analysis, page) for name, page in plots.pages("", measured, _ROWS)}
    note = "Means of the whole process. A part that is absent was not measured"
    beside = other_parts_note(measured)
    if beside:
        note += f". The bars add up to the total, and marks stand beside it. {beside}"
    else:
        note += "; none of this is power at the wall."
    return Chart("Energy by part", views, note)


def _quantities(series: list[Series]) -> list[list[Key | None]]:
    """For each view, what it shows of each series. The work comes before the whole process."""

    def of_work(name: str) -> list[Key | None]:
        return [Key(name, one.span) if one.span else None for one in series]

    def counted(name: str) -> list[Key | None]:
        return [Key(name, counting_span(one) or "") for one in series]

    stated = [key.name for one in series for key in one.stated]
    said = [
        [one.of_work(name) if name in RATES else one.reported(name) for one in series]
        for name in list(dict.fromkeys([*stated, *RATES]))[:8]
    ]
    whole = list(dict.fromkeys([WALL, ENERGY, *(key for one in series for key in one.energies)]))
    whole += [Key(name) for name in RESOURCES if metric(name).unit == "bytes"]
    leading = [keys for keys in said if all(keys)][:1]
    work = [of_work(WALL.name), of_work(ENERGY.name)]
    totals: list[list[Key | None]] = [[key] * len(series) for key in whole[:2]]
    # The first view leaves out no case.
    views = [*leading, *work, *totals] if all(work[0]) else [*leading, *totals, *work]
    views += [keys for keys in said if keys not in leading]
    views += [[derived_key(one, counting_span(one) or "", n) for one in series] for n in PER_COUNT]
    views += [counted(name) for name in PER_COUNT.values()]
    return views + [[key] * len(series) for key in whole[2:]]


def _title(series: Series, key: Key, phases: str = "the work") -> str:
    if key.reported:
        return heading(series, key)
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


def _row_label(analysis: Analysis, series: Series, rows: list[Series], key: Key) -> str:
    mixed = sums_parts(key) and any(one.energy_parts != series.energy_parts for one in rows)
    return analysis.name(series) + (f" ({parts_text(series.energy_parts)})" if mixed else "")


def _dots(analysis: Analysis, rows: list[Row], colours: dict[Series, str]) -> Figure:
    quantity = rows[0][0].metric(rows[0][1])
    summaries = [one.summaries[key] for one, key in rows]
    scale = Scale.fitting(quantity.unit, (summary.mean for summary in summaries))
    data = []
    for colour, members in grouped(enumerate(rows), lambda row: colours[row[1][0]]).items():
        x: list[float] = []
        y: list[float] = []
        repetitions: list[int] = []
        for row, (one, key) in members:
            values = one.by_repetition[key]
            x += plots.rounded(values.values(), scale)
            y += [
                round(row + 0.6 * ((at + 0.5) / len(values) - 0.5), 2) for at in range(len(values))
            ]
            repetitions += values
        data.append(
            {
                "x": x,
                "y": y,
                "customdata": repetitions,
                "mode": "markers",
                "marker": {"color": colour, "size": 8 if len(x) < 400 else 4, "opacity": 0.65},
                "hovertemplate": f"%{{x}} {scale.unit}, repetition %{{customdata}}<extra></extra>",
            }
        )

    low, high = min(s.min for s in summaries), max(s.max for s in summaries)
    logarithmic = low > 0 and high > _LOGARITHMIC_FROM * low
    bars = plots.error_bars([(summary.mean, summary.ci95) for summary in summaries], scale)
    data.append(
        {
            "x": plots.rounded((summary.mean for summary in summaries), scale),
            "y": list(range(len(rows))),
            "error_x": {**bars, "color": plots.INK},
            "text": [f"mean {scale.plus_minus(summary)} {scale.unit}" for summary in summaries],
            "hoverinfo": "text",
            "mode": "markers",
            "marker": {
                "symbol": "line-ns-open",
                "size": 12,
                "color": plots.INK,
                "line": {"width": 2},
            },
        }
    )
    span = span_text(*(key.phase for _, key in rows))
    title = scale.heading(_title(*rows[0], span))
    shown = [one for one, _ in rows]
    labels = [_row_label(analysis, one, shown, key) for one, key in rows]
    means = [f"{scale.plus_minus(summary)} {scale.unit}".strip() for summary in summaries]
    return plots.figure(
        [*data, {"x": [], "y": [], "yaxis": "y2"}],  # An axis is drawn only if it has a trace.
        plots.rows_height(len(rows)) - 30,
        showlegend=False,
        xaxis=_logarithmic_axis(title, low / scale.size, high / scale.size)
        if logarithmic
        else plots.axis(title, rangemode="tozero"),
        yaxis=plots.rows_axis(labels),
        yaxis2={**plots.rows_axis(means), "overlaying": "y", "side": "right"},
        shapes=plots.stripes(len(rows)),
    )


def _logarithmic_axis(title: str, low: float, high: float) -> Figure:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1, 2, 5) if len(decades) < 7 else (1,)
    ticks = plots.rounded(step * 10.0**decade for decade in decades for step in steps)
    labels = [f"{tick:,.10g}" for tick in ticks]
    return plots.axis(f"{title}, logarithmic", type="log", tickvals=ticks, ticktext=labels)


def _parts(analysis: Analysis, rows: list[Series]) -> Figure:
    """The parts of the total are stacked. Any other part is a mark, as it may overlap them."""
    totals = (one.summaries.get(key) for one in rows for key in one.energies)
    scale = Scale.fitting("J", (total.mean for total in totals if total))
    data = []
    for number, part in enumerate(dict.fromkeys(part for one in rows for part in one.parts)):
        name, colour = plots.text(part_of(part).label), plots.colour(number)
        bar = {"type": "bar", "width": 0.6, "marker": {"color": colour, "line": {"width": 0}}}
        mark = {"mode": "markers", "marker": {"color": colour, "size": 11, "symbol": "diamond"}}
        having = {row: one for row, one in enumerate(rows) if part in one.parts}
        means = {row: one.summaries[energy_key(part)].mean for row, one in having.items()}
        summed = [row for row, one in having.items() if part in one.energy_parts]
        beside = [row for row, one in having.items() if part in one.other_parts]
        data += [
            {
                **style,
                "orientation": "h",
                "name": name,
                "x": plots.rounded((means[row] for row in y), scale),
                "y": y,
                "hovertemplate": f"{name}: %{{x}} {scale.unit}<extra></extra>",
            }
            for style, y in ((bar, summed), (mark, beside))
            if y
        ]
    return plots.figure(
        data,
        plots.rows_height(len(rows)),
        barmode="stack",
        showlegend=True,
        legend={"traceorder": "normal"},
        xaxis=plots.axis(scale.heading("Energy"), rangemode="tozero"),
        yaxis=plots.rows_axis([_row_label(analysis, one, rows, ENERGY) for one in rows]),
    )
