"""The summary that `rigbench measure` and the Python API's console writer print.

It gives the standard deviation and no interval, whose t value would cost scipy's import.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rigbench.analysis.quantities import (
    RATES,
    REST,
    WALL,
    WHOLE_MACHINE,
    energy_key,
    split_statistic,
)
from rigbench.analysis.series import HostInRun, Series
from rigbench.analysis.statistics import mean, variance
from rigbench.model.metrics import PER_COUNT, RESOURCES, Metric, of_node
from rigbench.model.records import Case, Trial
from rigbench.report import causes, gpu_health
from rigbench.report.document import ABSENT, Bullets, CodeBlock, Column, Document, Section, Table
from rigbench.report.formats import terminal
from rigbench.report.numbers import REST_HOLDS, Scale, count, sentence, span_text
from rigbench.store.stored_run import NO_RUN, StoredTrial
from rigbench.store.values import Key

_PER_ITEM = (*PER_COUNT.values(), *map(of_node, PER_COUNT.values()))
_POWERS = ("mean_power_w", of_node("mean_power_w"))
_START_UP = Metric("start_up_s", "start-up", "s")
_LONGEST_TITLE = 70

Row = tuple[Metric, list[float]]


def summary(command: str, trials: Sequence[Trial], stderr_tail: str) -> str:
    case = Case(case="", workload="", task="", params={}, metrics={})
    stored = [StoredTrial({**one, "repetition": at}, Path()) for at, one in enumerate(trials)]
    series = Series(HostInRun(NO_RUN, "", ""), case, "", stored)
    several = len(trials) > 1
    errors = Counter(t["error"] or t["status"] for t in trials if t["status"] != "ok")
    failures = [
        f"{count(n, 'trial')}: {sentence(error)}" if several else causes.opening(error)
        for error, n in errors.items()
    ]
    tail = CodeBlock(stderr_tail, "The end of its stderr:" if stderr_tail else "")
    title = command if len(command) <= _LONGEST_TITLE else command[: _LONGEST_TITLE - 3] + "..."
    sections = [
        *_figures(series),
        Section("Not measured", [Bullets(causes.not_measured([series]))]),
        Section("Warnings", [Bullets(_warnings(series))]),
        Section("GPU health", [Bullets(gpu_health.problems([series]))]),
        Section("Failures", [Bullets(failures), tail]),
    ]
    tally = f"{len(series.counted)} of {count(len(trials), 'trial')} ok"
    outcome = trials[0]["status"] if len(trials) == 1 else tally
    return terminal.render(Document(title, outcome, sections))


def _figures(series: Series) -> list[Section]:
    """The work first. No table mixes it with the whole process."""
    energies = [key.name for key in (*series.energies, REST)]
    of_work = (WALL.name, *RATES, *energies, *_PER_ITEM, *_POWERS, "cpu_s")
    work = list(_rows(series, series.span, of_work)) if series.span else []
    # Where the work has a rate, that of the whole process would only distract.
    rated = any(series.counts(item, series.span) for item in PER_COUNT) and series.span
    names = [*((WALL.name, *energies) if rated else of_work), *RESOURCES]
    names += [energy_key(part).name for part in series.parts]
    measured = (key for key in series.by_repetition if key == Key(key.name))
    names += [key.name for key in measured if series.is_monitored(key)]
    whole = list(_rows(series, "", dict.fromkeys(names)))
    whole[1:1] = [(_START_UP, series.start_ups)] if series.start_ups else []
    others = [
        (what._replace(label=f"{phase}: {what.label}"), values)
        for phase in series.phases
        if phase != series.span
        for what, values in _rows(series, phase, (WALL.name, *energies, *RATES, *_PER_ITEM))
    ]
    notes = [f"Energy covers: {series.covers()}."] if series.energy_parts else []
    if WHOLE_MACHINE in series.by_repetition:
        notes.append(f"Node energy covers: the whole {series.covers(WHOLE_MACHINE)}.")
    notes += [REST_HOLDS] if REST in series.by_repetition else []
    return [
        Section(f"The work: {span_text(series.span)}", [_table(series, work)]),
        Section("The whole process", [_table(series, whole, " ".join(notes))]),
        Section("Other phases" if series.span else "Phases", [_table(series, others)]),
        Section("Reported", [_table(series, list(_reported(series)))]),
    ]


def _rows(series: Series, span: str, names: Iterable[str]) -> Iterator[Row]:
    for key in (Key(name, span) for name in names):
        # A rate that the workload reported takes the place of a derived one.
        said = key.name in RATES and span == series.span and series.of_work(key.name)
        if said:
            what = series.metric(said)
            yield what._replace(label=f"reported {what.label}"), series.values(said)
        elif key in series.by_repetition:
            yield series.metric(key), series.values(key)


def _reported(series: Series) -> Iterator[Row]:
    for key in (key for key in series.by_repetition if key.reported and not key.phase):
        is_shown = key.name in RATES and key == series.of_work(key.name)
        if not is_shown and split_statistic(key.name)[1] != "mean":
            yield series.metric(key), series.values(key)


def _table(series: Series, rows: list[Row], note: str = "") -> Table:
    trials = len(series.counted)
    lines = []
    for what, values in rows:
        scale = Scale.fitting(what.unit, values)
        spread = [ABSENT] * 3
        if len(values) > 1:
            deviation = scale.plain(math.sqrt(variance(values)), 2)
            spread = [deviation, scale.plain(min(values)), scale.plain(max(values))]
        n = "" if len(values) == trials else str(len(values))
        lines.append([scale.heading(what.label), scale.plain(mean(values)), *spread, n])
    titles = ("", "mean" if trials > 1 else "value", "sd", "min", "max", "n")
    columns = [Column(title, list(cells), bool(title)) for title, cells in zip(titles, zip(*lines))]
    return Table("", columns, note)


def _warnings(series: Series) -> list[str]:
    def where(hits: list[Series]) -> str:
        return count(len(hits), "trial") if len(series.counted) > 1 else ""

    # With no spec there is no `work_phase:` to advise, and every phase has its own rows.
    found = causes.work_trouble(series) if series.work_phase else []
    return found + causes.flag_warnings([series], where)
