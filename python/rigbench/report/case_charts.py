"""Charts with a row for each case: every trial as a dot, and energy by part."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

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
from rigbench.report import plots, row_chart
from rigbench.report.chart_text import mean_text, source
from rigbench.report.document import Chart, Figure, one_line
from rigbench.report.numbers import REST_HOLDS, Scale, count, distinct, span_text
from rigbench.report.rows import CaseRows, counting_span, heading
from rigbench.report.whole_machine import has_node_energy
from rigbench.store.values import Key

_ROWS = 40
_MOST_ROWS = _ROWS * plots.MOST_VIEWS
_MOST_DOTS = 60_000  # Some 12 bytes each.
_SMALL_FROM = 400  # Dots in a view.
_MOST_STATED = 8
_DOTS = "A dot for each trial, the earliest at the top of its row."
_MEANS = "The mark and its bar are the mean and its 95% interval."
_OVERLAPS = "A diamond is a meter that overlaps the bar."

Row = tuple[Series, Key]


class _Groups(NamedTuple):
    """What the dots' colours and shapes stand for."""

    title: str
    names: dict[Series, str]
    symbols: dict[str, plots.Symbol]


class _Piece(NamedTuple):
    """Of a bar, or a mark beside it."""

    row: int
    name: str
    number: int  # Of its part. The rest of the node comes after them all.
    stacked: bool
    start: float
    end: float
    tip: str

    def symbol(self, parts: int) -> plots.Symbol:
        colour = plots.colour(self.number) if self.number < parts else plots.MUTED
        return plots.Symbol(colour, "square" if self.stacked else "diamond")


def every_trial(analysis: Analysis) -> Chart:
    groups = _groups(analysis)
    views: dict[str, Figure] = {}
    left_out, dots, longest = _stated(analysis.measured)[_MOST_STATED:], 0, 0
    for title, rows in _rows_by_quantity(analysis).items():
        if dots > _MOST_DOTS:
            left_out.append(title)
            continue
        # A row's labels take the room of some ten dots.
        dots += sum(one.summaries[key].n + 10 for one, key in rows[:_MOST_ROWS])
        longest = max(longest, len(rows))
        for name, page in plots.pages(title, rows, _ROWS):
            views[name] = _dots(analysis, page, groups, len(rows))
    note = f"{_DOTS} {_MEANS}{_rows_left_out(longest, 'trials.csv')}"
    if left_out:
        note += f" The page has no room for the views of {count(len(left_out), 'more metric')} "
        note += f"({distinct(left_out, 4)}); the numbers are in trials.csv."
    return Chart("Every trial", views, note)


def energy_by_part(analysis: Analysis) -> Chart:
    measured = [one for one in analysis.measured if one.has_energy and not one.load]
    work = [(one, one.span) for one in measured if one.span and has_node_energy(one, one.span)]
    spans = {"The whole process" if work else "": [(one, "") for one in measured], "The work": work}
    parts = list(dict.fromkeys(part for one in measured[:_MOST_ROWS] for part in one.parts))
    parts = list(dict.fromkeys([*parts, *(p for one, _ in work[:_MOST_ROWS] for p in one.parts)]))
    views = {
        name: _parts(analysis, page, parts, len(rows))
        for label, rows in spans.items()
        for name, page in plots.pages(label, rows, _ROWS)
    }
    note = f"Means{'' if work else ' of the whole process'}. A part that is absent was not measured"
    if any(one.other_parts for one in measured):
        note += ". The bars never overlap; a mark is a meter that overlaps them."
        note += f" {REST_HOLDS}" if any(REST in one.summaries for one in measured) else ""
    else:
        note += "; none of this is power at the wall."
    return Chart("Energy by part", views, note + _rows_left_out(len(measured), "summary.json"))


def _rows_left_out(rows: int, file: str) -> str:
    if rows <= _MOST_ROWS:
        return ""
    return f" The views stop at {_MOST_ROWS} of {rows:,} rows; the others are in {file}."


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
        [*judged, *BY_TOKEN, of_node(judged.energy), *timed, "goodput_per_second"]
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


def _labels(analysis: Analysis, rows: list[Row]) -> list[str]:
    """Where energies cover different parts, each row says which."""
    mixed = len({one.covers(key) for one, key in rows}) > 1
    return [analysis.name(one) + (f" ({one.covers(key)})" if mixed else "") for one, key in rows]


def _subtitle(rows: list[Row], of: int) -> str:
    text = source(one for one, _ in rows)
    text += f" {len(rows)} of {of:,} rows." if len(rows) < of else ""
    covers, *others = {one.covers(key) for one, key in rows}
    return f"{text} The energy is that of the {covers}." if covers and not others else text


def _dots(analysis: Analysis, rows: list[Row], groups: _Groups, of: int) -> Figure:
    summaries = [one.summaries[key] for one, key in rows]
    scale = Scale.fitting(rows[0][0].metric(rows[0][1]).unit, (one.mean for one in summaries))
    phases = [key.phase for _, key in rows]
    title = view_name(*rows[0], span_text(*phases))
    values = plots.rounded((value for one in summaries for value in (one.min, one.max)), scale)
    ends = [plots.rounded(one.ci95 or (one.mean, one.mean), scale) for one in summaries]
    x = plots.fitted_axis("x", scale.heading(title), values, (e for both in ends for e in both))
    texts = [mean_text(one, scale) for one in summaries]
    columns: dict[str, Sequence[Any]] = {
        "row": range(len(rows)),
        "mean": plots.rounded((one.mean for one in summaries), scale),
        "low": [low for low, _ in ends],
        "high": [high for _, high in ends],
        "tip": [f"mean {text}" for text in texts],
    }
    layers = [_trials(rows, groups, scale, x), _means(columns, x)]
    subtitle = f"{_subtitle(rows, of)} A dot for each trial. {_MEANS}"
    return row_chart.figure(title, subtitle, _labels(analysis, rows), layers, texts)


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


def _parts(analysis: Analysis, rows: list[tuple[Series, str]], parts: list[str], of: int) -> Figure:
    """The total's parts and the node's rest are stacked. Any other overlaps them, and is a mark."""
    totals = (one.summaries.get(Key(key.name, at)) for one, at in rows for key in one.energies)
    scale = Scale.fitting("J", (total.mean for total in totals if total))
    pieces = [p for at, row in enumerate(rows) for p in _pieces(at, *row, parts, scale)]
    # In the legend's order: the bars as they are stacked, then the marks.
    pieces.sort(key=lambda one: (not one.stacked, one.number))
    symbols = {one.name: one.symbol(len(parts)) for one in pieces}
    channels = plots.symbols("name", symbols)
    x = plots.fitted_axis("end", scale.heading("Energy"), [0, *(one.end for one in pieces)])
    bars = {
        "transform": [{"filter": "datum.stacked"}],
        "mark": {"type": "rect", "stroke": plots.PAPER, "strokeWidth": 0.8},
        "encoding": {
            "x": x,
            "x2": {"field": "start"},
            "y": row_chart.place("-1"),
            "y2": row_chart.place("1"),
            "fill": channels["fill"],
            "tooltip": plots.TOOLTIP,
        },
    }
    marks = {
        "transform": [{"filter": "!datum.stacked"}],
        "mark": {
            "type": "point",
            "size": 110,
            "opacity": 1,
            "stroke": plots.INK,
            "strokeWidth": 0.8,
        },
        "encoding": {
            "x": x,
            "y": row_chart.place(),
            "fill": channels["fill"],
            "shape": channels["shape"],
            "tooltip": plots.TOOLTIP,
        },
    }
    columns = {name: [getattr(one, name) for one in pieces] for name in _Piece._fields}
    named = [(one, _bar_key(one, span)) for one, span in rows]
    sums = [mean_text(one.summaries[k], scale) if k in one.summaries else "" for one, k in named]
    subtitle = f"{_subtitle(named, of)} Means, with the total and its 95% interval at the right."
    return row_chart.figure(
        f"Energy of {span_text(*(span for _, span in rows))}, by part",
        subtitle + ("" if all(one.stacked for one in pieces) else f" {_OVERLAPS}"),
        _labels(analysis, named),
        [plots.layers(columns, bars, marks)],
        sums,
    )


def _bar_key(series: Series, span: str) -> Key:
    """What a row's bar adds up to. With no bar, it is the node's energy."""
    is_whole = not series.energy_parts or Key(REST.name, span) in series.summaries
    return Key((WHOLE_MACHINE if is_whole else ENERGY).name, span)


def _pieces(
    row: int, series: Series, span: str, parts: list[str], scale: Scale
) -> Iterator[_Piece]:
    named = [(part_label(part), energy_key(part, span), part) for part in parts]
    named.append((metric(REST.name).label, Key(REST.name, span), ""))
    stacked = 0.0
    for number, (label, key, part) in enumerate(named):
        if not (summary := series.summaries.get(key)):
            continue
        is_stacked = part not in series.other_parts
        start = stacked if is_stacked else 0
        stacked += summary.mean if is_stacked else 0
        name = one_line(label if is_stacked else f"{label} meter")
        ends = plots.rounded([start, start + summary.mean], scale)
        tip = f"{name}: {scale.with_unit(summary.mean)}"
        yield _Piece(row, name, number, is_stacked, ends[0], ends[1], tip)
