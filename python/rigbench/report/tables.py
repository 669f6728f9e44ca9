"""The tables of statistics, shared by the terminal, Markdown, HTML and LaTeX."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from rigbench.analysis.answers import Answers
from rigbench.analysis.quantities import ENERGY, MEASURED, RATES, WALL, parts_text
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series, value_text
from rigbench.analysis.statistics import Summary
from rigbench.report.document import ABSENT, MOST_ROWS, Column, Table
from rigbench.report.numbers import Scale, capital
from rigbench.results.values import WORK, Key

PLUS_MINUS = "Means of the trials; ± is half the 95% interval."
_SPEEDS = ("seconds_per_batch", *RATES)
_PARAM_TITLES = {"gpus": "GPUs", "gpu_power_limit": "GPU power limit", "gpu_clock": "GPU clock"}
_PER_ITEM = tuple(WORK.values())
_RESOURCES = (
    *("cpu_s", "peak_memory_bytes", "gpu_peak_memory_bytes"),
    *("gpu_utilization_percent", "gpu_peak_temperature_c"),
)

Row = tuple[Series, str]  # A series and one of its phases; "" is the whole trial.
Format = Callable[[Scale, "Summary | None"], str]


def overview(series: list[Series], most_rows: int) -> Table:
    """One host's cases, narrow enough for a terminal."""
    rows = _whole(series[:most_rows])
    scale, walls = _scaled(rows, WALL)
    columns = [
        Column("Case", [one.label for one, _ in rows]),
        Column("n", [str(len(one.counted)) for one, _ in rows], True),
        Column(scale.heading("Mean time"), [scale.mean(wall) for wall in walls], True),
        Column("95% interval", [scale.interval(wall) for wall in walls], True),
        _only_phase_column([one for one, _ in rows]),
        *(metric_column(rows, Key(name, reported=True)) for name in RATES),
        metric_column(rows, ENERGY),
        metric_column(rows, Key("peak_memory_bytes"), "Memory", _three_digits),
    ]
    covers = [parts_text(s.energy_parts) if ENERGY in s.by_repetition else "" for s, _ in rows]
    devices = [one.said("device") for one, _ in rows]
    notes = []
    # What all rows share is said once, below them.
    for title, cells in (("Device", devices), ("Energy covers", covers)):
        kinds = {cell for cell, (one, _) in zip(cells, rows) if one.counted}
        if len(kinds) > 1:
            columns.append(Column(title, cells))
        elif any(kinds):
            notes.append(f"{title}: {kinds.pop()}.")
    note = " ".join(notes)
    return Table("", columns, note, len(series) - len(rows))


def _only_phase_column(series: list[Series]) -> Column:
    """The time without start-up, for workloads that have one outer phase."""
    outer = [[phase for phase in one.phases if "/" not in phase] for one in series]
    rows = [(one, names[0] if len(names) == 1 else None) for one, names in zip(series, outer)]
    summaries = [one.summaries.get(Key(WALL.name, at)) if at else None for one, at in rows]
    scale = Scale.fitting("s", (summary.mean for summary in summaries if summary))
    return Column(scale.heading("In phase"), [scale.plus_minus(one) for one in summaries], True)


def time_table(answers: Answers) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [
            Column("n", [str(len(one.counted)) for one, _ in rows], True),
            *_distribution(rows, WALL),
        ]

    return _table(answers, "Wall time", _whole(answers.attempted), columns)


def energy_tables(answers: Answers) -> list[Table]:
    def totals(rows: list[Row]) -> list[Column]:
        return [
            Column("Covers", [parts_text(one.energy_parts) for one, _ in rows]),
            Column("n", [str(len(one.values(ENERGY))) for one, _ in rows], True),
            *_distribution(rows, ENERGY)[:4],
            metric_column(rows, Key("net_energy_j"), "Net of idle"),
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
    return [
        _table(answers, "Total energy", _having(answers, [ENERGY]), totals),
        _table(answers, "Energy by part, and power", _having(answers, any_part), parts, PLUS_MINUS),
        _table(answers, "Efficiency", _having(answers, [ENERGY]), costs, PLUS_MINUS),
        _table(answers, "Energy by phase", _phases(answers, ENERGY), phases, PLUS_MINUS),
    ]


def throughput_table(answers: Answers) -> Table:
    fast = [one for one in answers.series if any(map(one.reported, _SPEEDS))]
    rows = _whole(fast[:MOST_ROWS])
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
    columns += [metric_column(rows, Key(name, reported=True)) for name in _SPEEDS]
    note = f"As the workloads reported it. {PLUS_MINUS}"
    return Table("Throughput", columns, note, len(fast) - len(rows))


def stated_table(answers: Answers, title: str = "") -> Table:
    """The metrics that the spec lists, but for throughput, which has its own columns."""

    def columns(rows: list[Row]) -> list[Column]:
        names = dict.fromkeys(key.name for one, _ in rows for key in one.stated)
        shown = [name for name in names if name not in _SPEEDS]
        return [metric_column(rows, Key(name, reported=True)) for name in shown]

    having = [one for one in answers.series if any(key.name not in _SPEEDS for key in one.stated)]
    return _table(answers, title, _whole(having), columns, PLUS_MINUS)


def resource_table(answers: Answers) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        return [metric_column(rows, Key(name)) for name in _RESOURCES]

    rows = _having(answers, map(Key, _RESOURCES))
    return _table(answers, "Resources", rows, columns, PLUS_MINUS)


def phase_table(answers: Answers) -> Table:
    def columns(rows: list[Row]) -> list[Column]:
        scale, walls = _scaled(rows, WALL)
        return [
            Column("Phase", [phase for _, phase in rows]),
            Column("n", [str(wall.n if wall else 0) for wall in walls], True),
            *_statistics(scale, walls)[:4],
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
        names = [Scale(one.quantity(key).unit).heading(key.name) for one, key in shown]
        return [
            Column("Phase", [key.phase for _, key in shown]),
            Column("Metric", names),
            Column("Source", ["workload" if key.reported else "monitor" for _, key in shown]),
            Column("n", [str(summary.n) for summary in summaries], True),
            *_statistics(Scale(), summaries)[:4],
        ]

    table = _table(answers, "Other metrics", _whole(one for one, _ in found), columns)
    table.folded = len(found) > 12
    return table


def _shown_elsewhere(series: Series, key: Key) -> bool:
    if (key.name in _SPEEDS and key == series.reported(key.name)) or key in series.stated:
        return True
    # What one phase alone reported is the trial's value too.
    phases = [at for at in series.phases if key._replace(phase=at) in series.by_repetition]
    whole = series.by_repetition.get(key._replace(phase=""))
    return phases == [key.phase] and whole == series.by_repetition[key]


def identity_columns(answers: Answers, series: Sequence[Series]) -> list[Column]:
    columns = [Column("Case", [one.label for one in series])]
    if len(answers.sites) > 1:
        columns.append(Column("Host", [one.site.label for one in series]))
    return columns


def param_column(series: Sequence[Series], name: str) -> Column:
    cells = [value_text(one.params[name]) if name in one.params else ABSENT for one in series]
    numeric = all(type(one.params.get(name, 0)) in (int, float) for one in series)
    return Column(
        _PARAM_TITLES.get(name, capital(name) if name.isalpha() else name), cells, numeric
    )


def metric_column(
    rows: Sequence[Row], key: Key, title: str = "", show: Format = Scale.plus_minus
) -> Column:
    scale, summaries = _scaled(rows, key)
    having = (one for (one, _), summary in zip(rows, summaries) if summary)
    title = title or next((heading(one, key) for one in having), "")
    cells = [show(scale, summary) for summary in summaries]
    if key.reported and not scale.unit:  # The rows' units may differ.
        cells = [
            f"{cell} {one.quantity(key).unit}".strip() if summary else cell
            for cell, (one, _), summary in zip(cells, rows, summaries)
        ]
    return Column(scale.heading(title), cells, True)


def heading(series: Series, key: Key) -> str:
    """The user's own names keep their case."""
    label = series.quantity(key).label
    return label if key.reported and key.name.startswith(label) else capital(label)


def _whole(series: Iterable[Series]) -> list[Row]:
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
    return _whole(one for one in answers.series if not wanted.isdisjoint(one.by_repetition))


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


def _scaled(rows: Sequence[Row], key: Key) -> tuple[Scale, list[Summary | None]]:
    keys = [one.reported(key.name) if key.reported else Key(key.name, at) for one, at in rows]
    summaries = [one.summaries.get(k) if k else None for (one, _), k in zip(rows, keys)]
    units = {one.quantity(key).unit for (one, _), summary in zip(rows, summaries) if summary}
    unit = units.pop() if len(units) == 1 else ""
    return Scale.fitting(unit, (summary.mean for summary in summaries if summary)), summaries


def _distribution(rows: list[Row], key: Key) -> list[Column]:
    return _statistics(*_scaled(rows, key))


def _statistics(scale: Scale, summaries: Sequence[Summary | None]) -> list[Column]:
    def column(title: str, show: Callable[[Summary], str]) -> Column:
        return Column(title, [show(one) if one else ABSENT for one in summaries], True)

    return [
        column(scale.heading("Mean"), scale.mean),
        column("95% interval", scale.interval),
        column("Median", lambda one: scale.like(one, one.median)),
        column("SD", lambda one: scale.plain(one.sd, 2)),
        column("Min", lambda one: scale.like(one, one.min)),
        column("Max", lambda one: scale.like(one, one.max)),
    ]


def _three_digits(scale: Scale, summary: Summary | None) -> str:
    return scale.plain(summary.mean if summary else None, 3)
