"""Charts with a row for each case: every trial as a dot, and energy by part."""

from __future__ import annotations

import math
from collections.abc import Callable

from rigbench.analysis.analysis import Answers
from rigbench.analysis.quantities import ENERGY, PART_NAMES, RATES, WALL, parts_text
from rigbench.analysis.series import Series, grouped, sums_parts
from rigbench.report import plots
from rigbench.report.document import Chart, Figure
from rigbench.report.numbers import Scale, span_text
from rigbench.report.tables import counting_span, derived_key, heading
from rigbench.store.values import WORK, Key

_ROWS = 40
_LOGARITHMIC_FROM = 30
_MOST_DOTS = 60_000  # Some 20 bytes each.

Row = tuple[Series, Key]


def every_trial(answers: Answers) -> Chart:
    colours = _colours(answers)
    views: dict[str, Figure] = {}
    dots = 0
    for keys in _quantities(answers.measured):
        rows = [(s, key) for s, key in zip(answers.measured, keys) if key and key in s.summaries]
        if not rows or dots > _MOST_DOTS:
            continue
        # A row's labels take the room of some ten dots.
        dots += sum(one.summaries[key].n + 10 for one, key in rows[: _ROWS * plots.MOST_VIEWS])
        kinds = grouped(rows, lambda row: (_title(*row), row[0].quantity(row[1]).unit))
        units = {unit for _, unit in kinds}
        for (label, unit), alike in kinds.items():
            title = Scale(unit if len(units) > 1 else "").heading(label)
            for name, page in plots.pages(title, alike, _ROWS):
                views.setdefault(name, _dots(answers, page, colours))
    note = (
        "A dot for each trial, the earliest at the top of its row. The mark and its bar are the "
        "mean and its 95% interval."
    )
    return Chart("Every trial", views, note)


def energy_by_part(answers: Answers) -> Chart:
    measured = [one for one in answers.measured if ENERGY in one.summaries]
    views = {name: _parts(answers, page) for name, page in plots.pages("", measured, _ROWS)}
    note = (
        "Means of the whole process. A part that is absent was not measured; none of this is "
        "power at the wall."
    )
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
    whole = [WALL, ENERGY, Key("peak_memory_bytes"), Key("gpu_peak_memory_bytes")]
    leading = [keys for keys in said if all(keys)][:1]
    work = [of_work(WALL.name), of_work(ENERGY.name)]
    totals: list[list[Key | None]] = [[key] * len(series) for key in whole[:2]]
    # The first view leaves out no case.
    views = [*leading, *work, *totals] if all(work[0]) else [*leading, *totals, *work]
    views += [keys for keys in said if keys not in leading]
    views += [[derived_key(one, counting_span(one) or "", n) for one in series] for n in WORK]
    views += [counted(name) for name in WORK.values()]
    return views + [[key] * len(series) for key in whole[2:]]


def _title(series: Series, key: Key, phases: str = "the work") -> str:
    if key.reported:
        return heading(series, key)
    return f"{heading(series, key)} of {phases if key.phase else 'the whole process'}"


def _colours(answers: Answers) -> dict[Series, str]:
    """By the first thing that splits the series into a few groups."""
    ways: list[Callable[[Series], object]] = [
        lambda one: one.site,
        lambda one: one.params.get("framework"),
        lambda one: one.params.get("model"),
        lambda one: one.case["workload"],
    ]
    splits = (list(grouped(answers.series, way).values()) for way in ways)
    groups = next((split for split in splits if 1 < len(split) <= 8), [answers.series])
    return {one: plots.colour(number) for number, group in enumerate(groups) for one in group}


def _row_label(answers: Answers, series: Series, rows: list[Series], key: Key) -> str:
    mixed = sums_parts(key) and any(one.energy_parts != series.energy_parts for one in rows)
    return answers.name(series) + (f" ({parts_text(series.energy_parts)})" if mixed else "")


def _dots(answers: Answers, rows: list[Row], colours: dict[Series, str]) -> Figure:
    quantity = rows[0][0].quantity(rows[0][1])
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
    labels = [_row_label(answers, one, shown, key) for one, key in rows]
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


def _parts(answers: Answers, rows: list[Series]) -> Figure:
    scale = Scale.fitting("J", (one.summaries[ENERGY].mean for one in rows))
    data = []
    for number, (part, name) in enumerate(PART_NAMES.items()):
        key = Key(f"{part}_energy_j")
        known = {
            row: one.summaries[key].mean
            for row, one in enumerate(rows)
            if part in one.energy_parts and key in one.summaries
        }
        if known:
            data.append(
                {
                    "type": "bar",
                    "orientation": "h",
                    "name": name,
                    "x": plots.rounded(known.values(), scale),
                    "y": list(known),
                    "width": 0.6,
                    "marker": {"color": plots.colour(number), "line": {"width": 0}},
                    "hovertemplate": f"{name}: %{{x}} {scale.unit}<extra></extra>",
                }
            )
    return plots.figure(
        data,
        plots.rows_height(len(rows)),
        barmode="stack",
        showlegend=True,
        legend={"traceorder": "normal"},
        xaxis=plots.axis(scale.heading("Energy")),
        yaxis=plots.rows_axis([_row_label(answers, one, rows, ENERGY) for one in rows]),
    )
