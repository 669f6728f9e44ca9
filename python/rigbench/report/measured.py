"""The summary that `rigbench measure` and the Python API's console writer print.

It gives the standard deviation and no interval, whose t value would cost scipy's import.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from rigbench.analysis.quantities import (
    ENERGY,
    MEASURED,
    RATES,
    WALL,
    Quantity,
    parts_text,
    split_statistic,
)
from rigbench.analysis.series import Series, Site, grouped
from rigbench.analysis.statistics import mean, variance
from rigbench.model.records import Case, Run, Trial
from rigbench.report import causes, terminal
from rigbench.report.document import ABSENT, Code, Column, Document, Items, Section, Table
from rigbench.report.numbers import Scale, count, sentence, span_text
from rigbench.store.reader import StoredRun, StoredTrial
from rigbench.store.values import WORK, Key

_COSTS = (WALL.name, ENERGY.name)
_OF_WORK = (WALL.name, *RATES, ENERGY.name, *WORK.values(), "mean_power_w", "cpu_s")
_OF_PROCESS = (
    *("peak_memory_bytes", "cpu_energy_j", "dram_energy_j", "gpu_energy_j"),
    *("gpu_peak_memory_bytes", "gpu_utilization_percent"),
)
_START_UP = Quantity("start-up", "s")
_LONGEST_TITLE = 70
_NO_RUN = StoredRun(Path(), cast("Run", {"spec": {}}))  # So no idle power, and no tariff.

Row = tuple[Quantity, list[float]]


def summary(command: str, trials: Sequence[Trial], stderr_tail: str) -> str:
    case = Case(case="", workload="", task="", params={}, metrics={})
    stored = [StoredTrial({**one, "repetition": at}, Path()) for at, one in enumerate(trials)]
    series = Series(Site(_NO_RUN, "", ""), case, "", stored)
    several = len(trials) > 1
    errors = Counter(t["error"] or t["status"] for t in trials if t["status"] != "ok")
    failures = [
        f"{count(n, 'trial')}: {sentence(error)}" if several else causes.opening(error)
        for error, n in errors.items()
    ]
    tail = Code(stderr_tail, "The end of its stderr:" if stderr_tail else "")
    title = command if len(command) <= _LONGEST_TITLE else command[: _LONGEST_TITLE - 3] + "..."
    sections = [
        *_figures(series),
        Section("Not measured", [Items(_missing(series))]),
        Section("Warnings", [Items(_warnings(series))]),
        Section("Failures", [Items(failures), tail]),
    ]
    outcome = f"{len(series.counted)} of {count(len(trials), 'trial')} ok"
    if len(trials) == 1:
        outcome = trials[0]["status"]
    return terminal.render(Document(title, outcome, sections))


def _figures(series: Series) -> list[Section]:
    """The work first. No table mixes it with the whole process."""
    work = list(_rows(series, series.span, _OF_WORK)) if series.span else []
    # Where the work has a rate, that of the whole process would only distract.
    rated = any(series.counts(item, series.span) for item in WORK) and series.span
    names = (*_COSTS, "cpu_s") if rated else _OF_WORK
    monitored = [key.name for key in series.by_repetition if not key.reported and not key.phase]
    monitored = [name for name in monitored if name not in MEASURED]
    whole = list(_rows(series, "", (*names, *_OF_PROCESS, *monitored)))
    whole[1:1] = [(_START_UP, series.start_ups)] if series.start_ups else []
    others = [
        (Quantity(f"{phase}: {what.label}", what.unit), values)
        for phase in series.phases
        if phase != series.span
        for what, values in _rows(series, phase, (*_COSTS, *RATES, *WORK.values()))
    ]
    parts = f"Energy covers: {parts_text(series.energy_parts)}." if series.energy_parts else ""
    return [
        Section(f"The work: {span_text(series.span)}", [_table(series, work)]),
        Section("The whole process", [_table(series, whole, parts)]),
        Section("Other phases" if series.span else "Phases", [_table(series, others)]),
        Section("Reported", [_table(series, list(_reported(series)))]),
    ]


def _rows(series: Series, span: str, names: Sequence[str]) -> Iterator[Row]:
    for key in (Key(name, span) for name in names):
        # A rate that the workload reported takes the place of a derived one.
        said = key.name in RATES and span == series.span and series.of_work(key.name)
        if said:
            what = series.quantity(said)
            yield Quantity(f"reported {what.label}", what.unit), series.values(said)
        elif key in series.by_repetition:
            yield series.quantity(key), series.values(key)


def _reported(series: Series) -> Iterator[Row]:
    for key in (key for key in series.by_repetition if key.reported and not key.phase):
        is_shown = key.name in RATES and key == series.of_work(key.name)
        if not is_shown and split_statistic(key.name)[1] != "mean":
            yield series.quantity(key), series.values(key)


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


def _missing(series: Series) -> list[str]:
    """Each reason once, with what it kept from being measured."""
    alike = grouped(causes.gaps(series), lambda gap: causes.FIGURES.sub("", gap[2]))
    return [
        f"{causes.metrics_text([key for _, key, _ in gaps])}: {sentence(gaps[0][2])}"
        for gaps in alike.values()
    ]


def _warnings(series: Series) -> list[str]:
    # With no spec there is no `work_phase:` to advise, and every phase has its own rows.
    found = causes.work_trouble(series) if series.work_phase else []
    for flag, hits in grouped(causes.flags(series), lambda hit: hit[0]).items():
        seen = count(len(hits), "trial") if len(series.counted) > 1 else ""
        found.append(causes.flag_text(flag, [detail for _, detail in hits], seen))
    return found
