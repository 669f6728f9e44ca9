"""The tables of statistics, shared by the terminal, Markdown, HTML and LaTeX."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import varying_params
from rigbench.analysis.quantities import (
    ENERGY,
    NET_ENERGY,
    PERCENTILES,
    SPEEDS,
    WALL,
    WHOLE_MACHINE,
    split_statistic,
)
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import EARLIER_MARK, Series
from rigbench.analysis.serving import has_client, of_fixed_work
from rigbench.model.metrics import PER_COUNT, RESOURCES, of_node
from rigbench.report.document import Column, Table
from rigbench.report.numbers import Scale, count
from rigbench.report.rows import AS_REPORTED, PLUS_MINUS, CaseRows, counting_span, summary_columns
from rigbench.store.values import Key

_WHOLE_PROCESS = "Of the whole process, start-up included."
_CLIENT_CPU = Key("client_cpu_s")
_NO_IDLE_ERROR = " Net energy has no interval where the error of the idle reading is not known."


def work_table(analysis: Analysis) -> Table:
    rows = CaseRows((one, one.span) for one in analysis.measured if one.span)
    whole = CaseRows.whole(rows.series).measured(WALL.name, "Whole process")
    columns = [rows.span(), rows.count(), *rows.statistics(WALL)[:4], rows.start_up(), whole]
    note = "Findings and comparisons go by this phase. Start-up is the time before it first began."
    return rows.table("Wall time of the work", columns, note, len(analysis.hosts))


def time_table(analysis: Analysis) -> Table:
    timed = of_fixed_work(analysis.attempted)
    rows = CaseRows.whole(timed if any(one.counted for one in timed) else [])
    columns = [rows.count(), *rows.statistics(WALL)]
    return rows.table(
        "Wall time of the whole process", columns, rows.client_note(), len(analysis.hosts)
    )


def efficiency_table(analysis: Analysis, *, by_node: bool = False) -> Table:
    """The work comes first, with the whole process below it."""
    named = of_node if by_node else str
    series, energy = of_fixed_work(analysis.series), named(ENERGY.name)
    spans = ((one, span) for one in series for span in dict.fromkeys([one.span, ""]))
    rows = CaseRows((one, at) for one, at in spans if Key(energy, at) in one.by_repetition)
    cost = Scale(analysis.currency).heading("Node cost" if by_node else "Cost")
    names = map(named, (*PER_COUNT.values(), "energy_delay_js", "carbon_g"))
    columns = [rows.span(), *map(rows.measured, names), rows.measured(named("cost"), cost)]
    title = "Efficiency of the whole node" if by_node else "Efficiency"
    return rows.table(title, columns, PLUS_MINUS, len(analysis.hosts))


def total_energy_table(analysis: Analysis) -> Table:
    metered = [one for one in of_fixed_work(analysis.series) if one.has_energy]
    summing = [one for one in metered if one.energy_parts]
    rows = CaseRows.whole(summing or metered)
    columns = [
        Column("Covers", [one.covers() if one.energy_parts else "" for one in rows.series]),
        rows.count(ENERGY if summing else WHOLE_MACHINE),
        *rows.statistics(ENERGY)[:4],
        rows.measured(NET_ENERGY.name, "Net of idle"),
        *rows.parts(in_total=False),
    ]
    nets = (net for one in analysis.series if (net := one.summaries.get(NET_ENERGY)))
    unsure = _NO_IDLE_ERROR if any(net.n > 1 and not net.ci95 for net in nets) else ""
    note = f"{_whole_note(rows)}{unsure} {rows.other_parts_note()}"
    return rows.table("Total energy", columns, note, len(analysis.hosts))


def part_energy_table(analysis: Analysis) -> Table:
    rows = CaseRows.whole(s for s in of_fixed_work(analysis.series) if s.parts and s.energy_parts)
    columns = [*rows.parts(in_total=True), rows.measured("mean_power_w")]
    note = f"{_whole_note(rows)} {PLUS_MINUS}"
    return rows.table("Energy by part, and power", columns, note, len(analysis.hosts))


def phase_energy_table(analysis: Analysis) -> Table:
    phases = ((one, phase) for one in analysis.series for phase in one.phases)
    rows = CaseRows((one, at) for one, at in phases if _has_energy(one, at))
    names = (ENERGY.name, NET_ENERGY.name, "mean_power_w", *PER_COUNT.values())
    columns = [Column("Phase", rows.spans), *map(rows.measured, names), *rows.parts(in_total=False)]
    note = f"{PLUS_MINUS} {rows.other_parts_note()}"
    return rows.table("Energy by phase", columns, note, len(analysis.hosts))


def throughput_table(analysis: Analysis) -> Table:
    rows = CaseRows(
        (one, span or "")
        for one in of_fixed_work(analysis.series)
        if (span := counting_span(one)) is not None or any(map(one.of_work, SPEEDS))
    )
    params = [one.params for one in rows.series]
    first = [n for n in ("framework", "model", *WORKER_PARAMS) if any(n in own for own in params)]
    columns = [rows.param(name) for name in dict.fromkeys([*first, *varying_params(params)])]
    columns.append(Column("Task", [one.case["task"] for one in rows.series]))
    if len(analysis.hosts) > 1:
        columns.append(Column("Host", [one.host.label for one in rows.series]))
    told_apart = len(set(zip(*(column.cells for column in columns)))) == len(rows.series)
    if not first or not told_apart:
        columns.insert(0, Column("Workload", [one.case["workload"] for one in rows.series]))
    columns.append(Column("Earlier", [EARLIER_MARK if one.earlier else "" for one in rows.series]))
    columns.append(Column("Device", [one.said("device") for one in rows.series]))
    columns += [column for name in SPEEDS for column in rows.reported(name)]
    derived = [rows.derived_rates(item) for item in PER_COUNT]
    covers = [cell if any(keys) else "" for cell, *keys in zip(rows.span().cells, *derived)]
    columns += [*map(rows.of_keys, derived), Column("Counted over", covers)]
    note, cases = f"{AS_REPORTED} {PLUS_MINUS}", [one.label for one in rows.series]
    return Table("Throughput", columns, note, rows.left_out, row_names=cases)


def stated_table(analysis: Analysis, title: str = "", *, short: bool = False) -> Table:
    """The metrics that the spec lists, except throughput, which has its own columns.

    If `short`, a series that counts by its sum or its least value has no percentiles.
    """
    having = [one for one in analysis.series if any(key.name not in SPEEDS for key in one.stated)]
    rows = CaseRows.whole(having)
    names = dict.fromkeys(key.name for one in rows.series for key in one.stated)
    hows = (pair for one in having for pair in one.reductions.items() if short)
    bare = {key.name for key, how in hows if how["reduce"] in ("sum", "min")}
    ends = ["", *(f".{p}" for p in PERCENTILES)]
    shown = (name + end for name in names for end in ends if not (end and name in bare))
    found = (column for name in shown if name not in SPEEDS for column in rows.reported(name))
    # A series that counts by its p95 needs no second column of it.
    columns = list({(column.title, *column.cells): column for column in found}.values())
    skips = dict.fromkeys(
        f"{key.name} leaves out {count(how['skip'], 'value')} at the start of each trial."
        for one in having
        for key, how in one.reductions.items()
        if how["skip"]
    )
    note = " ".join(["As reported over the whole trial.", PLUS_MINUS, *skips])
    return rows.table(title, columns, note, len(analysis.hosts))


def resource_table(analysis: Analysis) -> Table:
    keys = set(map(Key, RESOURCES))
    rows = CaseRows.whole(one for one in analysis.series if keys & one.by_repetition.keys())
    columns = [rows.measured(name) for name in RESOURCES]
    clients = [None if one.load else _CLIENT_CPU for one in rows.series]
    columns.append(rows.of_keys(clients))
    note = f"{_whole_note(rows)} {PLUS_MINUS}"
    if any(one.load for one in rows.series):
        note += " Under load, CPU time and memory are the server's, in the window."
    return rows.table("Resources", columns, note, len(analysis.hosts))


def phase_table(analysis: Analysis) -> Table:
    phases = ((one, phase) for one in analysis.series for phase in one.phases)
    rows = CaseRows((one, at) for one, at in phases if Key(WALL.name, at) in one.by_repetition)
    times = [*rows.statistics(WALL)[:4], rows.measured("cpu_s")]
    columns = [Column("Phase", rows.spans), rows.count(), *times]
    note = "A phase that recurs is summed within its trial."
    return rows.table("Wall time by phase", columns, note, len(analysis.hosts))


def other_table(analysis: Analysis) -> Table:
    """What the monitors measured, and whatever else the workloads reported."""
    found = [
        (one, key)
        for one in analysis.series
        for key in one.by_repetition
        if (not _shown_elsewhere(one, key) if key.reported else one.is_monitored(key))
    ]
    rows = CaseRows((one, key.phase) for one, key in found)
    shown = found[: len(rows.shown)]
    summaries = [one.summaries[key] for one, key in shown]
    names = [Scale(one.metric(key).unit).heading(_own_name(one, key)) for one, key in shown]
    columns = [
        Column("Phase", rows.spans),
        Column("Metric", names),
        Column("Source", ["workload" if key.reported else "monitor" for _, key in shown]),
        Column("n", [str(summary.n) for summary in summaries], True),
        *summary_columns(Scale(), summaries)[:4],
    ]
    note = "Mean, median and SD are over trials. With no phase, a row is of the whole process."
    table = rows.table("Other metrics", columns, note, len(analysis.hosts))
    table.folded = len(found) > 12
    return table


def _whole_note(rows: CaseRows) -> str:
    plain = any(not one.load and not has_client(one) for one in rows.series)
    return " ".join(filter(None, [_WHOLE_PROCESS if plain else "", rows.client_note()]))


def _own_name(series: Series, key: Key) -> str:
    how = series.reductions.get(key)
    return f"{key.name}, {how['reduce']}" if how else key.name


def _shown_elsewhere(series: Series, key: Key) -> bool:
    name, statistic = split_statistic(key.name)
    if series.load and key.name == "tokens":
        return True
    if key.name in SPEEDS and key == series.of_work(key.name):
        return True
    if name not in SPEEDS and statistic != "mean" and key._replace(name=name) in series.stated:
        return True
    # What one phase alone reported is the trial's value too.
    phases = [at for at in series.phases if key._replace(phase=at) in series.by_repetition]
    whole = series.by_repetition.get(key._replace(phase=""))
    return phases == [key.phase] and whole == series.by_repetition[key]


def _has_energy(series: Series, phase: str) -> bool:
    return any(Key(key.name, phase) in series.by_repetition for key in series.energies)
