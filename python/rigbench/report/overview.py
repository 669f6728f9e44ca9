"""One host's cases for the terminal: their work, their whole processes, and energy by part."""

from __future__ import annotations

from rigbench.analysis.cases import grouped
from rigbench.analysis.quantities import ENERGY, WALL, derived_rate, parts_text
from rigbench.analysis.series import Series
from rigbench.analysis.statistics import Summary
from rigbench.model.metrics import PER_COUNT
from rigbench.report import tables
from rigbench.report.columns import (
    Row,
    case_column,
    columns_by_heading,
    count_column,
    counting_span,
    derived_key,
    metric_column,
    other_part_columns,
    other_parts_note,
    start_up_column,
    statistics_columns,
    summed_part_columns,
    whole_rows,
)
from rigbench.report.document import Block, Column, Paragraph, Table
from rigbench.report.numbers import Scale, span_text
from rigbench.store.values import Key

_MOST_WORK_TABLES = 3


def overview(series: list[Series], most_rows: int) -> list[Block]:
    if not any(one.counted for one in series):
        return []
    shown = series[:most_rows]
    working = [one for one in shown if one.span]
    by_phase = list(grouped(working, lambda one: one.span).values())
    work = [
        _work(group) for group in (by_phase if len(by_phase) <= _MOST_WORK_TABLES else [working])
    ]
    whole = _whole(shown, len(series) - len(shown))
    by_part = summed_part_columns(whole_rows(shown))
    parts = Table("Its energy by part", [case_column(shown), *by_part] if len(by_part) > 1 else [])
    notes = [*_shared(shown, whole), other_parts_note(shown)]
    cells = (cell for t in (*work, whole) for c in t.columns if c.numeric for cell in c.cells)
    if any("±" in cell or "(" in cell for cell in cells):
        notes.append(tables.PLUS_MINUS)
    if any(one.rate for one in shown):
        notes.append(tables.AS_REPORTED)
    return [*work, whole, parts, Paragraph(" ".join(filter(None, notes)))]


def _work(series: list[Series]) -> Table:
    rows = [(one, one.span) for one in series]
    phases = [one.span for one in series]
    several = len(set(phases)) > 1
    columns = [
        case_column(series),
        Column("Phase", phases if several else [], names_row=True),
        count_column(rows),
        metric_column(rows, WALL, "Time"),
        metric_column(rows, ENERGY),
        *other_part_columns(rows),
        *_efficiency(rows),
    ]
    return Table("The work" if several else f"The work: {span_text(*phases)}", columns)


def _whole(series: list[Series], left_out: int) -> Table:
    rows = whole_rows(series)
    times = statistics_columns(rows, WALL, "Mean time")[:2]
    if any(one.span for one in series):  # Start-up needs the room of the interval.
        times = [metric_column(rows, WALL, "Mean time")]
    columns = [
        case_column(series),
        count_column(rows),
        *times,
        start_up_column(series, _three_digits),
        metric_column(rows, ENERGY),
        *other_part_columns(rows),
        *_efficiency(rows),
        metric_column(rows, Key("peak_memory_bytes"), "Memory", _three_digits),
    ]
    return Table("The whole process", columns, "", left_out)


def _shared(series: list[Series], table: Table) -> list[str]:
    """What all rows share is said once; what they do not share is added to the table."""
    covers = [parts_text(one.energy_parts) if ENERGY in one.by_repetition else "" for one in series]
    devices = [one.said("device") for one in series]
    notes = []
    for title, cells in (("Device", devices), ("Energy covers", covers)):
        kinds = {cell for cell, one in zip(cells, series) if one.counted}
        if len(kinds) > 1:
            table.columns.append(Column(title, cells))
        elif any(kinds):
            notes.append(f"{title}: {kinds.pop()}.")
    return notes


def _efficiency(rows: list[Row]) -> list[Column]:
    """Each case's throughput and energy per item, in the table of the span that counted them."""
    series = [one for one, _ in rows]
    columns = []
    for item, name in PER_COUNT.items():
        rate = derived_rate(item).name
        said = [one.of_work(rate) if span == one.span else None for one, span in rows]
        for keys in (said, [derived_key(*row, item) for row in rows]):
            columns += columns_by_heading(series, keys)
        joules = [
            one.summaries.get(Key(name, span)) if counting_span(one) == span else None
            for one, span in rows
        ]
        scale = Scale.fitting("J", (summary.mean for summary in joules if summary))
        title = f"{scale.unit}/{item.removesuffix('s')}"
        columns.append(Column(title, [scale.plus_minus(summary) for summary in joules], True))
    return columns


def _three_digits(scale: Scale, summary: Summary | None) -> str:
    return scale.plain(summary.mean if summary else None, 3)
