"""The chart of every trial: a row for each case, and a view for each quantity."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.loads import GOODPUT, SLO_MET, judged_by
from rigbench.analysis.quantities import (
    ENERGY,
    RATES,
    SPEEDS,
    WALL,
    node_key,
)
from rigbench.analysis.series import Series
from rigbench.analysis.spans import own_rates
from rigbench.model.metrics import LATENCIES, PER_COUNT, RESOURCES, metric, of_node
from rigbench.model.serving import BY_TOKEN
from rigbench.report.charts import case_rows, plots, row_chart
from rigbench.report.charts.case_rows import Row
from rigbench.report.charts.chart_text import mean_text
from rigbench.report.document import Chart, Figure, one_line
from rigbench.report.numbers import Scale, count, distinct, span_text
from rigbench.report.rows import CaseRows, counting_span, heading
from rigbench.store.values import Key

_MOST_DOTS = 60_000  # Some 12 bytes each.
_SMALL_FROM = 400  # Dots in a view.
_MOST_STATED = 8
_MEANS = "The mark and its bar are the mean and its 95% interval."


class _Groups(NamedTuple):
    """What the dots' colours and shapes stand for."""

    title: str
    names: dict[Series, str]
    symbols: dict[str, plots.Symbol]


def every_trial(analysis: Analysis) -> Chart:
    groups = _groups(analysis)
    views: dict[str, Figure] = {}
    series: dict[str, list[Series]] = {}
    left_out, dots, longest = _stated(analysis.measured)[_MOST_STATED:], 0, 0
    for title, rows in _rows_by_quantity(analysis).items():
        if dots > _MOST_DOTS:
            left_out.append(title)
            continue
        # A row's labels take the room of some ten dots.
        dots += sum(one.summaries[key].n + 10 for one, key in rows[: case_rows.MOST])
        longest = max(longest, len(rows))
        for name, page in plots.pages(title, rows, case_rows.IN_A_VIEW):
            views[name] = _dots(analysis, page, groups, len(rows))
            series[name] = [one for one, _ in page]
    note = "Within a row, the earliest trial is at the top."
    note += case_rows.left_out(longest, "trials.csv")
    if left_out:
        note += f" The page has no room for the views of {count(len(left_out), 'more metric')} "
        note += f"({distinct(left_out, 4)}); the numbers are in trials.csv."
    return Chart("Every trial", views, note, series=series)


def _rows_by_quantity(analysis: Analysis) -> dict[str, list[Row]]:
    under_load = [one for one in analysis.measured if one.load]
    others = [one for one in analysis.measured if not one.load]
    shown = [(under_load, keys) for keys in _under_load(under_load)]
    shown += [(others, keys) for keys in _quantities(others)]
    found: dict[str, dict[Series, Key]] = {}
    for series, keys in shown:
        rows = [(s, key) for s, key in zip(series, keys) if key and key in s.summaries]
        kinds = grouped(rows, lambda row: (view_name(*row), row[0].metric(row[1]).unit))
        units = {unit for _, unit in kinds}
        for (label, unit), alike in kinds.items():
            title = Scale(unit if len(units) > 1 else "").heading(label)
            found.setdefault(title, {}).update(alike)
    return {title: list(rows.items()) for title, rows in found.items()}


def _stated(series: list[Series]) -> list[str]:
    return list(dict.fromkeys(key.name for one in series for key in one.stated))


def _under_load(series: list[Series]) -> list[list[Key | None]]:
    judged = judged_by(series)
    timed = (f"{name}_mean_s" for name in LATENCIES)
    names = dict.fromkeys(
        [*judged, *BY_TOKEN, of_node(judged.energy), *timed, GOODPUT.name, SLO_MET.name]
    )
    return [[Key(name)] * len(series) for name in names]


def _quantities(series: list[Series]) -> list[list[Key | None]]:
    """For each view, what it shows of each series. The work comes before the whole process."""
    said = [
        [one.of_work(name) if name in RATES else one.reported(name) for one in series]
        for name in dict.fromkeys([*_stated(series)[:_MOST_STATED], *RATES])
    ]
    whole = list(dict.fromkeys([WALL, ENERGY, *(key for one in series for key in one.energies)]))
    whole += [Key(name) for name in RESOURCES if metric(name).unit == "bytes"]
    # A reported speed comes before the time, as in the findings. A loss or a count does not.
    speeds = {*SPEEDS, *(key.name for one in series for key in own_rates(one))}
    leading = [keys for keys in said if all(key and key.name in speeds for key in keys)][:1]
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


def view_name(series: Series, key: Key, phases: str = "the work") -> str:
    if key.reported:
        return heading(series, key)
    if series.load:
        return f"{heading(series, key)} under load"
    return f"{heading(series, key)} of {phases if key.phase else 'the whole process'}"


def _groups(analysis: Analysis) -> _Groups:
    """By the first thing that splits the series into a few groups."""
    ways: dict[str, Callable[[Series], object]] = {
        "Host": lambda one: one.host.label,
        "Framework": lambda one: one.params.get("framework", "not given"),
        "Model": lambda one: one.params.get("model", "not given"),
        "Workload": lambda one: one.case["workload"],
    }
    for title, way in ways.items():
        names = {one: one_line(str(way(one))) for one in analysis.series}
        if 1 < len(own := dict.fromkeys(names.values())) <= plots.COLOURS:
            return _Groups(title, names, {name: plots.symbol(at) for at, name in enumerate(own)})
    return _Groups("", dict.fromkeys(analysis.series, ""), {"": plots.symbol(0)})


def _dots(analysis: Analysis, rows: list[Row], groups: _Groups, of: int) -> Figure:
    summaries = [one.summaries[key] for one, key in rows]
    scale = Scale.fitting(rows[0][0].metric(rows[0][1]).unit, (one.mean for one in summaries))
    phases = [key.phase for _, key in rows]
    title = view_name(*rows[0], span_text(*phases))
    values = plots.rounded((value for one in summaries for value in (one.min, one.max)), scale)
    ends = [plots.rounded(one.ci95 or (one.mean, one.mean), scale) for one in summaries]
    x = plots.value_axis("x", scale.heading(title), values, (e for both in ends for e in both))
    texts = [mean_text(one, scale) for one in summaries]
    columns: dict[str, Sequence[Any]] = {
        "row": range(len(rows)),
        "mean": plots.rounded((one.mean for one in summaries), scale),
        "low": [low for low, _ in ends],
        "high": [high for _, high in ends],
        "tip": [f"mean {text}" for text in texts],
    }
    layers = [_trials(rows, groups, scale, x), _means(columns, x)]
    subtitle = f"{case_rows.subtitle(rows, of)} A dot for each trial. {_MEANS}"
    return row_chart.figure(title, subtitle, case_rows.labels(analysis, rows), layers, texts)


def _trials(rows: list[Row], groups: _Groups, scale: Scale, x: Figure) -> Figure:
    values = [one.by_repetition[key] for one, key in rows]
    names = [groups.names[one] for one, _ in rows]
    columns: dict[str, Sequence[Any]] = {
        "row": range(len(rows)),
        "group": names,
        "values": [plots.rounded(own.values(), scale) for own in values],
        "repetitions": [list(own) for own in values],
    }
    present = {name: symbol for name, symbol in groups.symbols.items() if name in names}
    channels = plots.symbols("group", present, groups.title)
    size = 44 if sum(map(len, values)) < _SMALL_FROM else 12
    place = "(2 * indexof(datum.repetitions, datum.repetition) + 1) / length(datum.repetitions) - 1"
    layer = plots.layer(
        {"type": "point", "size": size, "opacity": 0.65, "strokeWidth": 0},
        columns,
        x=x,
        y=row_chart.place(place),
        tooltip=plots.TOOLTIP,
        **channels,
    )
    layer["data"]["values"][0]["unit"] = one_line(f" {scale.unit}".rstrip())
    layer["transform"] += [
        {"flatten": ["values", "repetitions"], "as": ["x", "repetition"]},
        {"calculate": "datum.x + datum.unit + ', repetition ' + datum.repetition", "as": "tip"},
    ]
    return layer


def _means(columns: dict[str, Sequence[Any]], x: Figure) -> Figure:
    bar = {"x": {**x, "field": "low"}, "x2": {"field": "high"}, "y": row_chart.place()}
    mean = {"x": {**x, "field": "mean"}, "y": row_chart.place("-1"), "y2": row_chart.place("1")}
    return plots.layers(
        columns,
        *(
            {
                "mark": {"type": "rule", "strokeWidth": width},
                "encoding": {**channels, "tooltip": plots.TOOLTIP},
            }
            for width, channels in ((1.4, bar), (2, mean))
        ),
    )
