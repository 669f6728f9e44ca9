"""The tables of statistics, shared by the terminal, Markdown, HTML and LaTeX."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from rigbench.analysis.analysis import Answers
from rigbench.analysis.quantities import (
    ENERGY,
    MEASURED,
    NET_ENERGY,
    PERCENTILES,
    RATES,
    WALL,
    parts_text,
    split_statistic,
)
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series, derived_rate, value_text
from rigbench.analysis.statistics import Summary
from rigbench.report.document import ABSENT, MOST_ROWS, Column, Table
from rigbench.report.numbers import Scale, capital, count
from rigbench.store.values import WORK, Key

PLUS_MINUS = "Means of the trials; ± is half the 95% interval, and brackets hold its ends."
WHOLE_PROCESS = "Of the whole process, start-up included."
AS_REPORTED = "A reported speed covers what the workload itself timed."
_WHOLE_MEANS = f"{WHOLE_PROCESS} {PLUS_MINUS}"
_NO_IDLE_ERROR = " Net energy has no interval where the error of the idle reading is not known."
SPEEDS = ("seconds_per_batch", *RATES)
_PARAM_TITLES = {"gpus": "GPUs", "gpu_power_limit": "GPU power limit", "gpu_clock": "GPU clock"}
_PER_ITEM = tuple(WORK.values())
_RESOURCES = (
    *("cpu_s", "peak_memory_bytes", "gpu_peak_memory_bytes"),
    *("gpu_utilization_percent", "gpu_peak_temperature_c"),
)

Row = tuple[Series, str]  # A series and one of its phases; "" is the whole trial.
Format = Callable[[Scale, "Summary | None"], str]


def work_table(answers: Answers) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [
            span_column(rows),
            count_column(rows),
            *statistics_columns(rows, WALL)[:4],
            start_up_column([one for one, _ in rows]),
            metric_column(whole_rows(one for one, _ in rows), WALL, "Whole process"),
        ]

    rows = [(one, one.span) for one in answers.measured if one.span]
    note = "Findings and comparisons go by this phase. Start-up is the time before it first began."
    return _table(answers, "Wall time of the work", rows, columns, note)


def time_table(answers: Answers) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [count_column(rows), *statistics_columns(rows, WALL)]

    rows = whole_rows(answers.attempted if answers.measured else [])
    return _table(answers, "Wall time of the whole process", rows, columns)


def energy_tables(answers: Answers) -> list[Table]:
    def totals(rows: list[Row]) -> list[Column]:
        return [
            Column("Covers", [parts_text(one.energy_parts) for one, _ in rows]),
            Column("n", [str(len(one.values(ENERGY))) for one, _ in rows], True),
            *statistics_columns(rows, ENERGY)[:4],
            metric_column(rows, NET_ENERGY, "Net of idle"),
        ]

    def parts(rows: list[Row]) -> list[Column]:
        names = ("cpu_energy_j", "dram_energy_j", "gpu_energy_j", "mean_power_w")
        return [metric_column(rows, Key(name)) for name in names]

    def costs(rows: list[Row]) -> list[Column]:
        spec = answers.runs[0].record["spec"]
        currency = (spec.get("electricity") or {}).get("currency")
        named = f"Cost ({currency})" if currency and len(answers.runs) == 1 else ""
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
        ]

    any_part = [Key(f"{part}_energy_j") for part in ("cpu", "dram", "gpu")]
    # The work comes first, with the whole process below it.
    spans = [
        (one, span)
        for one in answers.series
        for span in dict.fromkeys([one.span, ""])
        if Key(ENERGY.name, span) in one.by_repetition
    ]
    by_part = _having(answers, any_part)
    nets = (net for one in answers.series if (net := one.summaries.get(NET_ENERGY)))
    unsure = _NO_IDLE_ERROR if any(net.n > 1 and not net.ci95 for net in nets) else ""
    return [
        _table(answers, "Efficiency", spans, costs, PLUS_MINUS),
        _table(answers, "Total energy", _having(answers, [ENERGY]), totals, WHOLE_PROCESS + unsure),
        _table(answers, "Energy by part, and power", by_part, parts, _WHOLE_MEANS),
        _table(answers, "Energy by phase", _phases(answers, ENERGY), phases, PLUS_MINUS),
    ]


def throughput_table(answers: Answers) -> Table:
    spans = {one: counting_span(one) for one in answers.series}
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
    if len(answers.sites) > 1:
        columns.append(Column("Host", [one.site.label for one, _ in rows]))
    told_apart = len(set(zip(*(column.cells for column in columns)))) == len(rows)
    if not first or not told_apart:
        columns.insert(0, Column("Workload", [one.case["workload"] for one, _ in rows]))
    columns.append(Column("Device", [one.said("device") for one, _ in rows]))
    series = [one for one, _ in rows]
    columns += [column for name in SPEEDS for column in reported_columns(series, name)]
    columns += [keyed_column(series, [derived_key(*row, item) for row in rows]) for item in WORK]
    derived = [any(derived_key(one, span, item) for item in WORK) for one, span in rows]
    covers = [cell if shown else "" for cell, shown in zip(span_column(rows).cells, derived)]
    columns.append(Column("Counted over", covers))
    note = f"{AS_REPORTED} {PLUS_MINUS}"
    return Table("Throughput", columns, note, len(fast) - len(rows))


def counting_span(series: Series) -> str | None:
    """Its work phase if it counted samples or tokens there, else the whole process, if that did."""
    spans = (span for span in (series.span, "") if any(series.counts(n, span) for n in WORK))
    return next(spans, None)


def derived_key(series: Series, span: str, item: str) -> Key | None:
    """A derived rate is shown only where none was reported, and over the span that counted."""
    key = derived_rate(item, span)
    wanted = span == counting_span(series) and not series.of_work(key.name)
    return key if wanted and key in series.by_repetition else None


def stated_table(answers: Answers, title: str = "") -> Table:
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

    having = [one for one in answers.series if any(key.name not in SPEEDS for key in one.stated)]
    note = " ".join(["As reported over the whole trial.", PLUS_MINUS, *_skips(having)])
    return _table(answers, title, whole_rows(having), columns, note)


def _skips(series: Iterable[Series]) -> list[str]:
    skipping = (item for one in series for item in one.reductions.items() if item[1]["skip"])
    return list(
        dict.fromkeys(
            f"{key.name} leaves out {count(how['skip'], 'value')} at the start of each trial."
            for key, how in skipping
        )
    )


def resource_table(answers: Answers) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [metric_column(rows, Key(name)) for name in _RESOURCES]

    rows = _having(answers, map(Key, _RESOURCES))
    return _table(answers, "Resources", rows, columns, _WHOLE_MEANS)


def phase_table(answers: Answers) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [
            Column("Phase", [phase for _, phase in rows]),
            count_column(rows),
            *statistics_columns(rows, WALL)[:4],
            metric_column(rows, Key("cpu_s")),
        ]

    note = "A phase that recurs is summed within its trial."
    return _table(answers, "Wall time by phase", _phases(answers, WALL), columns, note)


def other_table(answers: Answers) -> Table:
    """What the monitors measured, and whatever else the workloads reported."""
    found = [
        (one, key)
        for one in answers.series
        for key in one.by_repetition
        if (not _shown_elsewhere(one, key) if key.reported else key.name not in MEASURED)
    ]
    shown = found[:MOST_ROWS]

    def columns(rows: list[Row]) -> list[Column]:
        summaries = [one.summaries[key] for one, key in shown]
        names = [Scale(one.quantity(key).unit).heading(_own_name(one, key)) for one, key in shown]
        return [
            Column("Phase", [key.phase for _, key in shown]),
            Column("Metric", names),
            Column("Source", ["workload" if key.reported else "monitor" for _, key in shown]),
            Column("n", [str(summary.n) for summary in summaries], True),
            *_statistics(Scale(), summaries)[:4],
        ]

    note = "Mean, median and SD are over trials. With no phase, a row is of the whole process."
    table = _table(answers, "Other metrics", whole_rows(one for one, _ in found), columns, note)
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


def identity_columns(answers: Answers, series: Sequence[Series]) -> list[Column]:
    columns = [case_column(series)]
    if len(answers.sites) > 1:
        columns.append(Column("Host", [one.site.label for one in series], names_row=True))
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
    units = {one: one.quantity(key).unit for one, key in having.items()}
    kinds = set(units.values())
    scale = Scale.fitting(kinds.pop() if len(kinds) == 1 else "", (s.mean for s in summaries if s))
    cells = [show(scale, summary) for summary in summaries]
    if not scale.unit:  # The rows' units may differ.
        cells = [f"{cell} {units.get(one, '')}".strip() for cell, one in zip(cells, series)]
    title = title or next((heading(*pair) for pair in having.items()), "")
    return Column(scale.heading(title), cells, True)


def heading(series: Series, key: Key) -> str:
    """The user's own names keep their case, and a reported rate is told from a derived one."""
    label = series.quantity(key).label
    if key.reported and key.name in RATES:
        return f"Reported {label}"
    return label if key.reported and key.name not in SPEEDS else capital(label)


def whole_rows(series: Iterable[Series]) -> list[Row]:
    return [(one, "") for one in series]


def _phases(answers: Answers, key: Key) -> list[Row]:
    return [
        (one, phase)
        for one in answers.series
        for phase in one.phases
        if Key(key.name, phase) in one.by_repetition
    ]


def _having(answers: Answers, keys: Iterable[Key]) -> list[Row]:
    wanted = set(keys)
    return whole_rows(one for one in answers.series if not wanted.isdisjoint(one.by_repetition))


def _table(
    answers: Answers,
    title: str,
    rows: list[Row],
    columns: Callable[[list[Row]], list[Column]],
    note: str = "",
) -> Table:
    shown = rows[:MOST_ROWS]
    names = identity_columns(answers, [one for one, _ in shown])
    return Table(title, [*names, *columns(shown)], note, len(rows) - len(shown))


def statistics_columns(rows: Sequence[Row], key: Key, title: str = "Mean") -> list[Column]:
    summaries = [one.summaries.get(Key(key.name, span)) for one, span in rows]
    scale = Scale.fitting(MEASURED[key.name].unit, (one.mean for one in summaries if one))
    return _statistics(scale, summaries, title)


def _statistics(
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
