"""The page's chart of the main metrics against each parameter, as `rigbench plot` draws them."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rigbench.analysis import dimensions
from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.dimensions import HOST, TASK, WORKLOAD, Dimension
from rigbench.analysis.loads import LATENCY, TPOT, TTFT, judged_by
from rigbench.analysis.named_metric import WORK
from rigbench.analysis.pivot import Pivot, pivot
from rigbench.analysis.quantities import ENERGY, RATES, WALL, WHOLE_MACHINE
from rigbench.analysis.series import Series
from rigbench.analysis.spans import spans_of
from rigbench.errors import InputError
from rigbench.model.metrics import PER_COUNT, of_node
from rigbench.report.charts import plots
from rigbench.report.document import Chart, Figure
from rigbench.report.numbers import count, distinct
from rigbench.report.pivot import figure as pivot_figure
from rigbench.report.pivot.values import PivotValues
from rigbench.store.values import Key

_MOST_PARAMETERS = 16
_MOST_VALUES = 64  # Of a parameter.
_MOST_LINES = 2 * plots.COLOURS
_MOST_BYTES = 128_000  # Of all views together, which keeps a small run's page small.
_MOST_STATED = 3


class _Selection(NamedTuple):
    pivot: Pivot
    where: dict[str, list[str]]
    is_narrowed: bool  # To keep the figure readable.


def chart(analysis: Analysis) -> Chart:
    every = dimensions.in_spec_order(analysis.series)
    counts = {one: len(one.texts(every)) for one in dimensions.parameters(every)}
    varying = [one for one in counts if counts[one] > 1]
    varying.sort(key=lambda one: counts[one] > _MOST_VALUES)
    fitting = [one for one in varying[:_MOST_PARAMETERS] if counts[one] <= _MOST_VALUES]
    selections = [found for one in fitting for found in _selections(one, every)]
    selections.sort(key=lambda one: not one.pivot.across.numbers(one.pivot.series)[0])
    # Where there is no room for all, each parameter gets its first metrics.
    wanted = sorted(
        (rank, at, metric)
        for at, selection in enumerate(selections)
        for rank, metric in enumerate(_metrics(selection.pivot.series))
    )
    drawn: dict[tuple[int, int], tuple[str, Figure, str]] = {}
    size = omitted = 0
    for rank, at, metric in wanted:
        selection = selections[at]
        if size > _MOST_BYTES:
            omitted += 1
            continue
        try:
            values = PivotValues(selection.pivot, metric)
            figure = pivot_figure.figure(values)
        except InputError:  # Its units differ, or it has too many series.
            omitted += 1
            continue
        command = _command(selection, metric, len(analysis.runs))
        drawn[at, rank] = values.title, figure, command
        size += len(json.dumps(figure))
    views: dict[str, Figure] = {}
    commands = {}
    for _, (title, figure, command) in sorted(drawn.items()):
        name = title if title not in views else f"{title} ({len(views) + 1})"
        views[name], commands[name] = figure, command
    note = _note(selections, [one for one in varying if one not in fitting], omitted)
    return Chart("By parameter", views, note, commands=commands)


def _selections(across: Dimension, every: list[Series]) -> Iterator[_Selection]:
    """Cases under load have other metrics than the rest, and get views of their own."""
    whole = pivot(every, every, across)
    is_loaded = {WORKLOAD.text(one) for one in whole.series if one.load}
    families = grouped(WORKLOAD.texts(whole.series), lambda name: name in is_loaded)
    selectable = {*dimensions.parameters(every), HOST, TASK, WORKLOAD}
    for names in families.values():
        where = {WORKLOAD.name: names} if len(families) > 1 else {}
        found = pivot(dimensions.select(every, where), every, across) if where else whole
        is_narrowed = False
        while len(found.rows()) > _MOST_LINES and selectable & {*found.down}:
            last = [one for one in found.down if one in selectable][-1]
            where[last.name] = [last.text(max(found.series, key=lambda one: bool(one.counted)))]
            found, is_narrowed = pivot(dimensions.select(every, where), every, across), True
        if any(sum(bool(one.counted) for one in row) > 1 for row in found.rows().values()):
            yield _Selection(found, where, is_narrowed)


def _metrics(series: list[Series]) -> list[str]:
    """Those that at least two of the series have, as `rigbench plot` names them."""
    measured = [one for one in series if one.counted]

    def shared(keys: Iterable[Key]) -> list[Key]:
        return [k for k in dict.fromkeys(keys) if sum(k in s.by_repetition for s in measured) > 1]

    if any(one.load for one in measured):
        judged = judged_by(measured)
        keys = [Key(judged.throughput), Key(judged.energy), LATENCY, TTFT, TPOT]
        return list(map(str, shared([*keys, Key(of_node(judged.energy))])))
    spans = spans_of(measured)
    phase = next(iter(spans.values())) if len(set(spans.values())) == 1 else WORK
    rates = shared(one.rate for one in measured if one.rate)
    derived = [name for name in RATES if all(name != key.name for key in rates)]
    of_span = [
        Key(name, phase)
        for name in (WALL.name, ENERGY.name, WHOLE_MACHINE.name, *derived, *PER_COUNT.values())
        if sum(Key(name, span) in one.by_repetition for one, span in spans.items()) > 1
    ]
    stated = shared(key for one in measured for key in one.stated)[:_MOST_STATED]
    memory = shared(map(Key, ("peak_memory_bytes", "gpu_peak_memory_bytes")))
    return list(dict.fromkeys(map(str, [*of_span[:2], *rates, *of_span[2:], *stated, *memory])))


def _command(selection: _Selection, metric: str, runs: int) -> str:
    words = ["rigbench", "plot", *(["RUN"] if runs == 1 else (f"RUN{n + 1}" for n in range(runs)))]
    words += ["--x", selection.pivot.across.name, "--y", metric]
    for name, values in selection.where.items():
        words += [word for value in values for word in ("--where", f"{name}={value}")]
    return shlex.join([*words, "-o", "figure.pdf"])


def _note(selections: list[_Selection], unseen: list[Dimension], omitted: int) -> str:
    sentences = ["The command draws the same figure into a file; RUN is the run's folder."]
    if narrowed := [one.pivot.across.name for one in selections if one.is_narrowed]:
        sentences.append(
            f"The views by {distinct(narrowed)} would have too many series, so they show only the "
            "cases that their subtitles name."
        )
    if unseen:
        names = distinct(one.name for one in unseen)
        sentences.append(f"There is no room for the values of {names}.")
    if omitted:
        sentences.append(f"Left out: {count(omitted, 'further view')}.")
    if len(sentences) > 1:
        sentences.append("With other options, the command draws those too.")
    return " ".join(sentences)
