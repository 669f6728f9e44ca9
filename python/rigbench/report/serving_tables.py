"""The tables of servers: by load, their percentiles, their energy by part, and their start-up."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.loads import judged_by
from rigbench.analysis.quantities import REST, energy_key, node_key
from rigbench.analysis.series import EARLIER_MARK, Series
from rigbench.analysis.serving import Curve, Point
from rigbench.analysis.statistics import Summary, summarize
from rigbench.model.metrics import LATENCIES, LATENCY_STATISTICS, metric, of_node, part_label
from rigbench.model.serving import BY_REQUEST, BY_TOKEN, SLO_MET_PERCENT
from rigbench.report.comparisons import shared_label
from rigbench.report.document import ABSENT, MOST_ROWS, Column, Table
from rigbench.report.numbers import REST_HOLDS, Scale, capital, count, distinct
from rigbench.report.rows import PLUS_MINUS, CaseRows
from rigbench.report.serving_text import (
    kind_text,
    level_title,
    limits_text,
    met_text,
    other_params,
    requests_text,
    seconds_text,
)
from rigbench.store.values import Key

_OUTCOMES = {"failed": "trials failed", "unknown": "not known", "no_slo": ""}
_MOST_OPEN = 6
_MOST_TABLES = 200
_MILLION = 1e6
_START_UP = Key("startup_s"), Key("startup_energy_j")


def load_table_title(point: Point, hosts: int) -> str:
    host = f" on {point.series.host.label}" if hosts > 1 else ""
    return f"{point.series.case['workload']}{host} {kind_text(point)}"


def by_load(found: list[Curve], hosts: int = 1, most_rows: int = MOST_ROWS) -> list[Table]:
    """One for each workload and host, with the rows of each curve together."""

    def place(curve: Curve) -> object:
        first = curve.points[0]
        return first.series.host, first.series.case["workload"], first.is_open_loop

    groups = list(grouped(found, place).values())
    tables = []
    for at, group in enumerate(groups[:_MOST_TABLES]):
        every = [(curve, one) for curve in group for one in curve.points]
        shown = every[:most_rows]
        points = [one for _, one in shown]
        if not any(one.series.counted for one in points):
            continue
        rows = CaseRows.whole(one.series for one in points)
        # A parameter that an `include` ties to the load is part of the setting too.
        names = (name for curve in group for name in (*other_params(curve), *curve.params[1:]))
        marks = (f" {EARLIER_MARK}" if one.series.earlier else "" for one in points)
        levels = [f"{one.level:g}{mark}" for one, mark in zip(points, marks)]
        columns = [
            *(rows.param(name)._replace(names_row=True) for name in dict.fromkeys(names)),
            Column(level_title(points[0]), levels, True, names_row=True),
            *_results(points, rows),
        ]
        title = load_table_title(points[0], hosts)
        note = " ".join(filter(None, [*_conditions(points, columns), PLUS_MINUS]))
        tables.append(Table(title, columns, note, len(every) - len(shown), at >= _MOST_OPEN))
    if tables and (left := groups[_MOST_TABLES:]):
        tables[-1].note += f" {count(len(left), 'further table')} would follow."
        tables[-1].left_out += sum(len(curve.points) for group in left for curve in group)
    return tables


def _results(points: list[Point], rows: CaseRows) -> list[Column]:
    """By request too, where a server counts no tokens."""
    used = {one.judged for one in rows.series if one.counted}
    judged = [one for one in (BY_TOKEN, BY_REQUEST) if one in used]
    energies = [Key(one.energy) for one in judged]
    timed = ("ttft", "tpot", "latency")
    failed = [f"{p.failed_requests:,} of {p.requests:,}" if p.requests else ABSENT for p in points]
    outcomes = list(map(_outcome, points))
    return [
        rows.count(),
        *(rows.measured(one.throughput) for one in judged),
        *(rows.per_item([key] * len(points)) for key in (*energies, *map(node_key, energies))),
        *(rows.measured(f"{name}_mean_s") for name in timed),
        rows.measured("goodput_per_second", "Goodput (/s)"),
        Column("Failed requests", failed, True),
        Column("Limits" if any(one.load["slo"] for one in points) else "Outcome", outcomes, True),
    ]


def _outcome(point: Point) -> str:
    word = _OUTCOMES.get(point.outcome, point.outcome)
    return f"{word} ({met_text(point)})" if point.outcome in ("met", "missed") else word


def _conditions(points: list[Point], columns: list[Column]) -> list[str]:
    """What all rows share is said once; what they do not share is added to the columns."""
    metered = [Key(one.series.judged.energy) in one.series.summaries for one in points]
    covers = [p.series.covers() if has else "" for p, has in zip(points, metered)]
    said = {
        "Requests": [requests_text(one.load) for one in points],
        "Window": [seconds_text(one.load["duration_s"]) for one in points],
        "Energy covers": covers,
        "The limits": [limits_text(one.load) for one in points],
    }
    notes = []
    for title, cells in said.items():
        if len(kinds := set(filter(None, cells))) > 1:
            columns.append(Column(title, cells))
        elif kinds:
            notes.append(f"{title}: {kinds.pop()}.")
    if any(said["The limits"]):
        notes.append(f"They are met if {SLO_MET_PERCENT:g}% of the requests are within them.")
    return notes


def percentiles(analysis: Analysis) -> Table:
    """A percentile that only some trials have is left out, as those are the faster ones."""
    every = [(one, name) for one in _under_load(analysis) for name in LATENCY_STATISTICS]
    rows = CaseRows(((one, "") for one, _ in every))
    shown = every[: len(rows.shown)]
    columns = [Column("Statistic", [LATENCY_STATISTICS[name] for _, name in shown], names_row=True)]
    for latency, label in LATENCIES.items():
        keys = [Key(f"{latency}_{name}_s") for _, name in shown]
        kept = [key if in_every_trial(one, key) else None for (one, _), key in zip(shown, keys)]
        columns.append(rows.of_keys(kept, capital(label)))
    note = "Each statistic is taken within a trial, and shown if every trial had enough requests "
    note += f"for it. {PLUS_MINUS}"
    table = rows.table("Latency percentiles", columns, note, len(analysis.hosts))
    table.folded = len(shown) > 32
    return table


def in_every_trial(series: Series, key: Key) -> bool:
    return 0 < len(series.values(key)) == len(series.counted)


def energy_by_part(analysis: Analysis) -> Table:
    rows = CaseRows.whole(one for one in _under_load(analysis) if one.has_energy)
    rate = judged_by(rows.series).throughput
    item = "token" if rate == BY_TOKEN.throughput else "request"

    def per_item(title: str, unit: str, key: Key, items: float = 1) -> Column:
        summaries = [_per_item(one, key, Key(rate), items) for one in rows.series]
        scale = Scale.fitting(unit, (summary.mean for summary in summaries if summary))
        return Column(scale.heading(title), list(map(scale.plus_minus, summaries)), True)

    parts = dict.fromkeys(part for one in rows.series for part in one.parts)
    parts = parts if len(parts) > 1 or any(one.other_parts for one in rows.series) else {}
    columns = [
        Column("Covers", [one.covers() if one.energy_parts else "" for one in rows.series]),
        *(rows.measured(judged.energy) for judged in (BY_TOKEN, BY_REQUEST)),
        *(
            per_item(f"{capital(part_label(part))} per {item}", "J", energy_key(part))
            for part in parts
        ),
        per_item(f"Rest of the node per {item}", "J", REST),
        rows.measured("mean_power_w"),
        rows.measured(of_node("mean_power_w")),
        per_item(f"Carbon per million {item}s", metric("carbon_g").unit, Key("carbon_g"), _MILLION),
        per_item(f"Cost per million {item}s", analysis.currency, Key("cost"), _MILLION),
    ]
    note = f"Of the window, without start-up. {PLUS_MINUS} {rows.other_parts_note()}"
    note += f" {REST_HOLDS}" if any(REST in one.summaries for one in rows.series) else ""
    return rows.table("Energy under load", columns, note, len(analysis.hosts))


def _per_item(series: Series, total: Key, rate: Key, items: float) -> Summary | None:
    rates, windows = (series.by_repetition.get(key, {}) for key in (rate, Key("wall_s")))
    totals = series.by_repetition.get(total, {})
    done = {at: rates.get(at, 0) * windows.get(at, 0) for at in totals}
    values = [items * totals[at] / n for at, n in done.items() if n]
    return summarize(values) if values else None


def requests_table(analysis: Analysis) -> Table:
    rows = CaseRows.whole(_under_load(analysis))
    names = ["input_tokens_mean", "cached_tokens_mean", "output_tokens_mean", "tokens_per_chunk"]
    names = [BY_REQUEST.throughput, *names, "client_cpu_s", "client_lag_p99_s"]
    columns = list(map(rows.measured, names))
    note = f"Tokens are as the server counted them. {PLUS_MINUS}"
    table = rows.table("Requests and the client", columns, note, len(analysis.hosts))
    table.folded = True
    return table


def start_up(series: list[Series], most: int = MOST_ROWS) -> Table:
    """Cases that shared their launches share a row."""
    launched = (one for one in series if _START_UP[0] in one.summaries)
    groups = list(grouped(launched, lambda s: (s.host, *s.values(_START_UP[0]))).values())
    rows = CaseRows.whole((group[0] for group in groups), most)
    hosts = [one.host.label for one in rows.series] if len({s.host for s in series}) > 1 else []
    covers = [s.covers() if _START_UP[1] in s.summaries else "" for s in rows.series]
    columns = [
        Column("Cases", list(map(_cases_text, groups[:most])), names_row=True),
        Column("Host", hosts, names_row=True),
        rows.count(_START_UP[0])._replace(title="Launches"),
        *(rows.measured(key.name) for key in _START_UP),
        Column("Covers", covers),
    ]
    note = "From a server's launch until it was ready. No other figure includes it."
    return Table("Server start-up", columns, note, rows.left_out)


def _cases_text(group: list[Series]) -> str:
    if len(group) == 1 or len({one.case["workload"] for one in group}) > 1:
        return distinct((one.label for one in group), 2)
    return f"{shared_label(group)} ({count(len(group), 'case')})"


def _under_load(analysis: Analysis) -> list[Series]:
    return [one for one in analysis.measured if one.load]
