"""What a history leaves out or cannot judge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from rigbench.analysis.cases import grouped
from rigbench.analysis.history.change_points import LEAST_RUNS
from rigbench.analysis.history.history import History
from rigbench.analysis.history.results import PastRun
from rigbench.report.history.words import Names
from rigbench.report.numbers import count, distinct

_MOST_RUNS = 3
_SLOW_FROM = 20  # With so many runs that are read trial by trial, the wait is worth a remark.


def notes(history: History, names: Names) -> list[str]:
    unread = [f"A run is left out: {why}." for why in history.unread.values()]
    return [*unread, *_of_series(history, names), *_of_runs(history)]


def _of_runs(history: History) -> Iterator[str]:
    def note(applies: Callable[[PastRun], object], text: str) -> Iterator[str]:
        if found := [run.id for run in reversed(history.runs) if applies(run)]:
            yield f"{text.format(count(len(found), 'run'))} ({distinct(found, _MOST_RUNS)})."

    def has_failed(run: PastRun) -> bool:
        hosts = {outcome["status"] for outcome in run.record["hosts"].values()}
        trials = {status for result in run.results for status in result["statuses"]}
        return bool((hosts | trials) & {"failed", "timeout", "unreachable"})

    def is_unfinished(run: PastRun) -> bool:
        hosts = {outcome["status"] for outcome in run.record["hosts"].values()}
        return not run.record["finished"] or bool(hosts & {"cancelled", "running", "pending"})

    valued = {point.run for trend in history.trends for point in trend.points}
    yield from note(lambda run: run not in valued, "There is no value at all from {}")
    yield from note(has_failed, "Only trials that succeeded count, and there were failures in {}")
    yield from note(is_unfinished, "Some trials are missing from {} that did not finish")
    yield from note(
        lambda run: run.record.get("amendments"),
        "Some cases may have run later, or with earlier files, in {} whose spec was amended",
    )
    for run in reversed(history.runs):
        if run.damage:
            more = f" So were {count(len(run.damage) - 1, 'more file')}." * (len(run.damage) > 1)
            yield f"In the run {run.id}, {run.damage[0]}{more}"
    slow = sum(run.from_trials for run in history.runs)
    if slow >= _SLOW_FROM:
        yield (
            f"{count(slow, 'run')} had no current summary.json and were read from their trials, "
            "which is slower. `rigbench report RUN` writes one."
        )


def _of_series(history: History, names: Names) -> Iterator[str]:
    runs_of_host = Counter(
        host for run in history.runs for host in {r["host"] for r in run.results}
    )
    once = sum(runs == 1 for runs in runs_of_host.values())
    if not history.by_hardware and once >= LEAST_RUNS and len(history.runs) >= LEAST_RUNS:
        yield (
            f"{count(once, 'host')} took part in only one run each. If these are CI runners that "
            "get a new name every time, add `--by-hardware` to follow them as one."
        )
    short = [t for t in history.trends if len(t.points) < 2 * LEAST_RUNS]
    if short:
        yield (
            f"A series needs {2 * LEAST_RUNS} runs before a change can be found, which is more "
            f"than there are for {distinct(map(names.series, short), _MOST_RUNS)}."
        )
    # A series that ends, while its case goes on, is no longer watched.
    ended: dict[tuple[PastRun, str, str], list[str]] = {}
    for trends in grouped(history.trends, lambda trend: trend.place).values():
        last = max(trend.points[-1].run.started for trend in trends)
        for trend in trends:
            if (end := trend.points[-1].run).started < last:
                begun = (t for t in trends if t.points[0].run.started > end.started)
                key = end, names.metric(trend), distinct(map(names.metric, begun))
                ended.setdefault(key, []).append(names.case(trend))
    for (end, old, new), cases in ended.items():
        text = f"There is no {old} for {distinct(cases, _MOST_RUNS)} after {names.day(end)}."
        yield text + f" Later runs have {new}, which cannot be compared with it." * bool(new)
    yield from _of_absent(history, names)


def _of_absent(history: History, names: Names) -> Iterator[str]:
    """A case that left the spec is named once, and one that keeps failing every time."""
    newest, recent = history.runs[-1], history.runs[-2:]
    present = {t.place for t in history.trends if t.points[-1].run is newest}
    tried = {(result["case"], result["host"]) for result in newest.results}
    absent = [
        t
        for t in history.trends
        if t.place not in present and (t.points[-1].run in recent or (t.case, t.host) in tried)
    ]
    if present and absent:
        yield f"The newest run has no value for {distinct(map(names.case, absent), _MOST_RUNS)}."
    followed = {trend.case for trend in history.trends}
    if never := [one["case"] for one in newest.results if one["case"] not in followed]:
        yield f"No run has a value to follow for {distinct(never, _MOST_RUNS)}."
