"""One host's cases for the terminal: their loads or work, whole processes, and energy."""

from __future__ import annotations

from rigbench.analysis.cases import grouped
from rigbench.analysis.quantities import ENERGY, RATES, WALL, derived_rate
from rigbench.analysis.series import Series
from rigbench.analysis.serving import curves, of_fixed_work
from rigbench.analysis.statistics import Summary
from rigbench.model.metrics import PER_COUNT, of_node
from rigbench.report import serving_tables, whole_machine
from rigbench.report.document import Block, Column, Table
from rigbench.report.numbers import Scale, span_text
from rigbench.report.rows import AS_REPORTED, PLUS_MINUS, CaseRows, counting_span
from rigbench.store.values import Key

_MOST_WORK_TABLES = 3


def overview(series: list[Series], most_rows: int) -> list[Block]:
    served = serving_tables.by_load(curves(series), most_rows=most_rows)
    own = _fixed_work(of_fixed_work(series), most_rows)
    return [*served, *own, serving_tables.start_up(series, most_rows)]


def _fixed_work(series: list[Series], most_rows: int) -> list[Block]:
    if not any(one.counted for one in series):
        return []
    rows = CaseRows.whole(series, most_rows)
    working = [one for one in rows.series if one.span]
    by_phase = list(grouped(working, lambda one: one.span).values())
    work = list(map(_work, by_phase if len(by_phase) <= _MOST_WORK_TABLES else [working]))
    whole, by_part = _whole(rows), rows.parts(in_total=True)
    node = whole_machine.table(rows.series, most_rows=2 * most_rows)
    is_told = all(whole_machine.has_node_energy(one) for one in rows.series if one.has_energy)
    parts = rows.table("Its energy by part", by_part if len(by_part) > 1 and not is_told else [])
    notes = [*_shared(rows.series, whole), rows.other_parts_note(), rows.client_note()]
    cells = (cell for t in (*work, whole) for c in t.columns if c.numeric for cell in c.cells)
    if any("±" in cell or "(" in cell for cell in cells):
        notes.append(PLUS_MINUS)
    if any(one.of_work(name) for one in rows.series for name in RATES):
        notes.append(AS_REPORTED)
    return [*work, whole, parts, node, " ".join(filter(None, notes))]


def _work(series: list[Series]) -> Table:
    rows = CaseRows((one, one.span) for one in series)
    several = len(set(rows.spans)) > 1
    phase = Column("Phase", rows.spans if several else [], names_row=True)
    columns = [phase, rows.count(), rows.measured(WALL.name, "Time"), *_energy_and_speed(rows)]
    return rows.table("The work" if several else f"The work: {span_text(*rows.spans)}", columns)


def _whole(rows: CaseRows) -> Table:
    times = rows.statistics(WALL, "Mean time")[:2]
    if any(one.span for one in rows.series):  # Start-up takes the interval's column.
        times = [rows.measured(WALL.name, "Mean time"), rows.start_up(_three_digits)]
    memory = rows.measured("peak_memory_bytes", "Memory", _three_digits)
    return rows.table("The whole process", [rows.count(), *times, *_energy_and_speed(rows), memory])


def _shared(series: list[Series], table: Table) -> list[str]:
    """What all rows share is said once; what they do not share is added to the table."""
    covers = [one.covers() if ENERGY in one.by_repetition else "" for one in series]
    devices = [one.said("device") for one in series]
    notes = []
    for title, cells in (("Device", devices), ("Energy covers", covers)):
        kinds = {cell for cell, one in zip(cells, series) if one.counted}
        if len(kinds) > 1:
            table.columns.append(Column(title, cells))
        elif any(kinds):
            notes.append(f"{title}: {kinds.pop()}.")
    return notes


def _energy_and_speed(rows: CaseRows) -> list[Column]:
    """Throughput and energy per item go in the table of the span that counted the items."""
    columns = [rows.measured(ENERGY.name), *rows.parts(in_total=False)]
    for item, name in PER_COUNT.items():
        rate = derived_rate(item).name
        said = [one.of_work(rate) if span == one.span else None for one, span in rows.shown]
        columns += rows.by_heading(said) + rows.by_heading(rows.derived_rates(item))
        for each in (name, of_node(name)):
            keys = [Key(each, at) if counting_span(one) == at else None for one, at in rows.shown]
            columns.append(rows.per_item(keys))
    return columns


def _three_digits(scale: Scale, summary: Summary | None) -> str:
    return scale.plain(summary.mean if summary else None, 3)
