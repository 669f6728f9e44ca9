"""The columns that the tables of statistics are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import value_text
from rigbench.analysis.quantities import (
    RATES,
    SPEEDS,
    WALL,
    derived_rate,
    energy_key,
)
from rigbench.analysis.series import Series
from rigbench.analysis.statistics import Summary
from rigbench.model.metrics import PER_COUNT, metric, part_energy
from rigbench.report.document import ABSENT, Column
from rigbench.report.numbers import Scale, capital, listed
from rigbench.store.values import Key

_PARAM_TITLES = {"gpus": "GPUs", "gpu_power_limit": "GPU power limit", "gpu_clock": "GPU clock"}

Row = tuple[Series, str]  # A series and one of its phases; "" is the whole trial.
Format = Callable[[Scale, "Summary | None"], str]


def counting_span(series: Series) -> str | None:
    """Its work phase if it counted samples or tokens there, else the whole process, if that did."""
    spans = (span for span in (series.span, "") if any(series.counts(n, span) for n in PER_COUNT))
    return next(spans, None)


def derived_key(series: Series, span: str, item: str) -> Key | None:
    """A derived rate is shown only where none was reported, and over the span that counted."""
    key = derived_rate(item, span)
    wanted = span == counting_span(series) and not series.of_work(key.name)
    return key if wanted and key in series.by_repetition else None


def identity_columns(analysis: Analysis, series: Sequence[Series]) -> list[Column]:
    columns = [case_column(series)]
    if len(analysis.hosts) > 1:
        columns.append(Column("Host", [one.host.label for one in series], names_row=True))
    return columns


def case_column(series: Iterable[Series]) -> Column:
    return Column("Case", [one.label for one in series], names_row=True)


def span_column(rows: Sequence[Row]) -> Column:
    return Column("Span", [span or "whole process" for _, span in rows])


def count_column(rows: Sequence[Row]) -> Column:
    """The trials that timed each row's span."""
    return Column("n", [str(len(one.values(Key(WALL.name, span)))) for one, span in rows], True)


def start_up_column(series: Sequence[Series], show: Format = Scale.plus_minus) -> Column:
    summaries = [one.start_up for one in series]
    scale = Scale.fitting("s", (summary.mean for summary in summaries if summary))
    return Column(scale.heading("Start-up"), [show(scale, one) for one in summaries], True)


def param_column(series: Sequence[Series], name: str) -> Column:
    cells = [value_text(one.params[name]) if name in one.params else ABSENT for one in series]
    numeric = all(type(one.params.get(name, 0)) in (int, float) for one in series)
    return Column(
        _PARAM_TITLES.get(name, capital(name) if name.isalpha() else name), cells, numeric
    )


def metric_column(
    rows: Sequence[Row], key: Key, title: str = "", show: Format = Scale.plus_minus
) -> Column:
    """Of a measured quantity, in each row's span."""
    keys = [Key(key.name, span) for _, span in rows]
    return keyed_column([one for one, _ in rows], keys, title, show)


def summed_part_columns(rows: Sequence[Row]) -> list[Column]:
    return _part_columns(rows, lambda one: [p for p in one.parts if p not in one.other_parts])


def other_part_columns(rows: Sequence[Row]) -> list[Column]:
    return _part_columns(rows, lambda one: one.other_parts)


def other_parts_note(series: Iterable[Series]) -> str:
    labels = list(dict.fromkeys(part_energy(p).label for one in series for p in one.other_parts))
    return f"The total energy does not add the {listed(labels)}." if labels else ""


def _part_columns(rows: Sequence[Row], parts_of: Callable[[Series], list[str]]) -> list[Column]:
    series = [one for one, _ in rows]
    return [
        keyed_column(
            series, [energy_key(p, at) if p in parts_of(one) else None for one, at in rows]
        )
        for p in dict.fromkeys(part for one in series for part in parts_of(one))
    ]


def reported_columns(series: Sequence[Series], name: str) -> list[Column]:
    keys = [one.of_work(name) if name in SPEEDS else one.reported(name) for one in series]
    return columns_by_heading(series, keys)


def columns_by_heading(series: Sequence[Series], keys: Sequence[Key | None]) -> list[Column]:
    """One column, unless the rows show different things, such as a last value and a median."""
    titles = [heading(one, key) if key else "" for one, key in zip(series, keys)]
    return [
        keyed_column(series, [key if own == title else None for key, own in zip(keys, titles)])
        for title in dict.fromkeys(filter(None, titles))
    ]


def keyed_column(
    series: Sequence[Series],
    keys: Sequence[Key | None],
    title: str = "",
    show: Format = Scale.plus_minus,
) -> Column:
    having = {one: key for one, key in zip(series, keys) if key and key in one.summaries}
    summaries = [one.summaries.get(key) if key else None for one, key in zip(series, keys)]
    units = {one: one.metric(key).unit for one, key in having.items()}
    kinds = set(units.values())
    scale = Scale.fitting(kinds.pop() if len(kinds) == 1 else "", (s.mean for s in summaries if s))
    cells = [show(scale, summary) for summary in summaries]
    if not scale.unit:  # The rows' units may differ.
        cells = [f"{cell} {units.get(one, '')}".strip() for cell, one in zip(cells, series)]
    title = title or next((heading(*pair) for pair in having.items()), "")
    return Column(scale.heading(title), cells, True)


def heading(series: Series, key: Key) -> str:
    """The user's own names keep their case, and a reported rate is told from a derived one."""
    label = series.metric(key).label
    if key.reported and key.name in RATES:
        return f"Reported {label}"
    return label if key.reported and key.name not in SPEEDS else capital(label)


def whole_rows(series: Iterable[Series]) -> list[Row]:
    return [(one, "") for one in series]


def statistics_columns(rows: Sequence[Row], key: Key, title: str = "Mean") -> list[Column]:
    summaries = [one.summaries.get(Key(key.name, span)) for one, span in rows]
    scale = Scale.fitting(metric(key.name).unit, (one.mean for one in summaries if one))
    return summary_columns(scale, summaries, title)


def summary_columns(
    scale: Scale, summaries: Sequence[Summary | None], mean: str = "Mean"
) -> list[Column]:
    def column(title: str, show: Callable[[Summary], str]) -> Column:
        return Column(title, [show(one) if one else ABSENT for one in summaries], True)

    return [
        column(scale.heading(mean), scale.mean),
        column("95% interval", scale.interval),
        column("Median", lambda one: scale.like(one, one.median)),
        column("SD", lambda one: scale.plain(one.sd, 2)),
        column("Min", lambda one: scale.like(one, one.min)),
        column("Max", lambda one: scale.like(one, one.max)),
    ]
