"""The tables of statistics, shared by the terminal, Markdown, HTML and LaTeX."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.quantities import (
    ENERGY,
    NET_ENERGY,
    PERCENTILES,
    SPEEDS,
    WALL,
    parts_text,
    split_statistic,
)
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series
from rigbench.model.metrics import PER_COUNT, RESOURCES
from rigbench.report.columns import (
    Row,
    count_column,
    counting_span,
    derived_key,
    identity_columns,
    keyed_column,
    metric_column,
    other_part_columns,
    other_parts_note,
    param_column,
    reported_columns,
    span_column,
    start_up_column,
    statistics_columns,
    summary_columns,
    summed_part_columns,
    whole_rows,
)
from rigbench.report.document import MOST_ROWS, Column, Table
from rigbench.report.numbers import Scale, count
from rigbench.store.values import Key

PLUS_MINUS = "Means of the trials; ± is half the 95% interval, and brackets hold its ends."
WHOLE_PROCESS = "Of the whole process, start-up included."
AS_REPORTED = "A reported speed covers what the workload itself timed."
_WHOLE_MEANS = f"{WHOLE_PROCESS} {PLUS_MINUS}"
_NO_IDLE_ERROR = " Net energy has no interval where the error of the idle reading is not known."
_PER_ITEM = tuple(PER_COUNT.values())


def work_table(analysis: Analysis) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [
            span_column(rows),
            count_column(rows),
            *statistics_columns(rows, WALL)[:4],
            start_up_column([one for one, _ in rows]),
            metric_column(whole_rows(one for one, _ in rows), WALL, "Whole process"),
        ]

    rows = [(one, one.span) for one in analysis.measured if one.span]
    note = "Findings and comparisons go by this phase. Start-up is the time before it first began."
    return _table(analysis, "Wall time of the work", rows, columns, note)


def time_table(analysis: Analysis) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [count_column(rows), *statistics_columns(rows, WALL)]

    rows = whole_rows(analysis.attempted if analysis.measured else [])
    return _table(analysis, "Wall time of the whole process", rows, columns)


def energy_tables(analysis: Analysis) -> list[Table]:
    def totals(rows: list[Row]) -> list[Column]:
        return [
            Column("Covers", [parts_text(one.energy_parts) for one, _ in rows]),
            Column("n", [str(len(one.values(ENERGY))) for one, _ in rows], True),
            *statistics_columns(rows, ENERGY)[:4],
            metric_column(rows, NET_ENERGY, "Net of idle"),
            *other_part_columns(rows),
        ]

    def parts(rows: list[Row]) -> list[Column]:
        return [*summed_part_columns(rows), metric_column(rows, Key("mean_power_w"))]

    def costs(rows: list[Row]) -> list[Column]:
        spec = analysis.runs[0].record["spec"]
        currency = (spec.get("electricity") or {}).get("currency")
        named = f"Cost ({currency})" if currency and len(analysis.runs) == 1 else ""
        names = (*_PER_ITEM, "energy_delay_js", "carbon_g")
        return [
            span_column(rows),
            *(metric_column(rows, Key(n)) for n in names),
            metric_column(rows, Key("cost"), named),
        ]

    def phases(rows: list[Row]) -> list[Column]:
        names = ("energy_j", "net_energy_j", "mean_power_w", *_PER_ITEM)
        return [
            Column("Phase", [phase for _, phase in rows]),
            *(metric_column(rows, Key(name)) for name in names),
            *other_part_columns(rows),
        ]

    # The work comes first, with the whole process below it.
    spans = [
        (one, span)
        for one in analysis.series
        for span in dict.fromkeys([one.span, ""])
        if Key(ENERGY.name, span) in one.by_repetition
    ]
    by_part = whole_rows(one for one in analysis.series if one.parts)
    by_phase = _phases(analysis, lambda one: one.energies)
    whole = whole_rows(one for one in analysis.series if one.has_energy)
    beside = other_parts_note(analysis.series)
    nets = (net for one in analysis.series if (net := one.summaries.get(NET_ENERGY)))
    unsure = _NO_IDLE_ERROR if any(net.n > 1 and not net.ci95 for net in nets) else ""
    return [
        _table(analysis, "Efficiency", spans, costs, PLUS_MINUS),
        _table(analysis, "Total energy", whole, totals, f"{WHOLE_PROCESS}{unsure} {beside}"),
        _table(analysis, "Energy by part, and power", by_part, parts, _WHOLE_MEANS),
        _table(analysis, "Energy by phase", by_phase, phases, f"{PLUS_MINUS} {beside}"),
    ]


def throughput_table(analysis: Analysis) -> Table:
    spans = {one: counting_span(one) for one in analysis.series}
    fast = [
        (one, span or "")
        for one, span in spans.items()
        if span is not None or any(map(one.of_work, SPEEDS))
    ]
    rows = fast[:MOST_ROWS]
    names = dict.fromkeys(name for one, _ in rows for name in one.params)
    first = [name for name in ("framework", "model", *WORKER_PARAMS) if name in names]
    varying = [n for n in names if len({repr(one.params.get(n)) for one, _ in rows}) > 1]
    columns = [
        param_column([one for one, _ in rows], name) for name in dict.fromkeys([*first, *varying])
    ]
    columns.append(Column("Task", [one.case["task"] for one, _ in rows]))
    if len(analysis.hosts) > 1:
        columns.append(Column("Host", [one.host.label for one, _ in rows]))
    told_apart = len(set(zip(*(column.cells for column in columns)))) == len(rows)
    if not first or not told_apart:
        columns.insert(0, Column("Workload", [one.case["workload"] for one, _ in rows]))
    columns.append(Column("Device", [one.said("device") for one, _ in rows]))
    series = [one for one, _ in rows]
    columns += [column for name in SPEEDS for column in reported_columns(series, name)]
    columns += [
        keyed_column(series, [derived_key(*row, item) for row in rows]) for item in PER_COUNT
    ]
    derived = [any(derived_key(one, span, item) for item in PER_COUNT) for one, span in rows]
    covers = [cell if shown else "" for cell, shown in zip(span_column(rows).cells, derived)]
    columns.append(Column("Counted over", covers))
    note = f"{AS_REPORTED} {PLUS_MINUS}"
    return Table("Throughput", columns, note, len(fast) - len(rows))


def stated_table(analysis: Analysis, title: str = "") -> Table:
    """The metrics that the spec lists, but for throughput, which has its own columns."""

    def columns(rows: list[Row]) -> list[Column]:
        series = [one for one, _ in rows]
        names = dict.fromkeys(key.name for one in series for key in one.stated)
        shown = [
            wanted
            for name in names
            for wanted in (name, *(f"{name}.{percentile}" for percentile in PERCENTILES))
            if wanted not in SPEEDS
        ]
        # A series that counts by its p95 needs no second column of it.
        found = [column for name in shown for column in reported_columns(series, name)]
        return list({(column.title, *column.cells): column for column in found}.values())

    having = [one for one in analysis.series if any(key.name not in SPEEDS for key in one.stated)]
    note = " ".join(["As reported over the whole trial.", PLUS_MINUS, *_skips(having)])
    return _table(analysis, title, whole_rows(having), columns, note)


def _skips(series: Iterable[Series]) -> list[str]:
    skipping = (item for one in series for item in one.reductions.items() if item[1]["skip"])
    return list(
        dict.fromkeys(
            f"{key.name} leaves out {count(how['skip'], 'value')} at the start of each trial."
            for key, how in skipping
        )
    )


def resource_table(analysis: Analysis) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [metric_column(rows, Key(name)) for name in RESOURCES]

    keys = set(map(Key, RESOURCES))
    rows = whole_rows(one for one in analysis.series if keys & one.by_repetition.keys())
    return _table(analysis, "Resources", rows, columns, _WHOLE_MEANS)


def phase_table(analysis: Analysis) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [
            Column("Phase", [phase for _, phase in rows]),
            count_column(rows),
            *statistics_columns(rows, WALL)[:4],
            metric_column(rows, Key("cpu_s")),
        ]

    note = "A phase that recurs is summed within its trial."
    return _table(
        analysis, "Wall time by phase", _phases(analysis, lambda _: [WALL]), columns, note
    )


def other_table(analysis: Analysis) -> Table:
    """What the monitors measured, and whatever else the workloads reported."""
    found = [
        (one, key)
        for one in analysis.series
        for key in one.by_repetition
        if (not _shown_elsewhere(one, key) if key.reported else one.is_monitored(key))
    ]
    shown = found[:MOST_ROWS]

    def columns(rows: list[Row]) -> list[Column]:
        summaries = [one.summaries[key] for one, key in shown]
        names = [Scale(one.metric(key).unit).heading(_own_name(one, key)) for one, key in shown]
        return [
            Column("Phase", [key.phase for _, key in shown]),
            Column("Metric", names),
            Column("Source", ["workload" if key.reported else "monitor" for _, key in shown]),
            Column("n", [str(summary.n) for summary in summaries], True),
            *summary_columns(Scale(), summaries)[:4],
        ]

    note = "Mean, median and SD are over trials. With no phase, a row is of the whole process."
    table = _table(analysis, "Other metrics", whole_rows(one for one, _ in found), columns, note)
    table.folded = len(found) > 12
    return table


def _own_name(series: Series, key: Key) -> str:
    how = series.reductions.get(key)
    return f"{key.name}, {how['reduce']}" if how else key.name


def _shown_elsewhere(series: Series, key: Key) -> bool:
    name, statistic = split_statistic(key.name)
    if key.name in SPEEDS and key == series.of_work(key.name):
        return True
    if name not in SPEEDS and statistic != "mean" and key._replace(name=name) in series.stated:
        return True
    # What one phase alone reported is the trial's value too.
    phases = [at for at in series.phases if key._replace(phase=at) in series.by_repetition]
    whole = series.by_repetition.get(key._replace(phase=""))
    return phases == [key.phase] and whole == series.by_repetition[key]


def _phases(analysis: Analysis, keys: Callable[[Series], list[Key]]) -> list[Row]:
    return [
        (one, phase)
        for one in analysis.series
        for phase in one.phases
        if any(Key(key.name, phase) in one.by_repetition for key in keys(one))
    ]


def _table(
    analysis: Analysis,
    title: str,
    rows: list[Row],
    columns: Callable[[list[Row]], list[Column]],
    note: str = "",
) -> Table:
    shown = rows[:MOST_ROWS]
    names = identity_columns(analysis, [one for one, _ in shown])
    return Table(title, [*names, *columns(shown)], note, len(rows) - len(shown))
