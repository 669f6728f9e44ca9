"""One metric over a pivot, with the words that a figure and a table of it share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.dimensions import HOST, NODES, UNSET, WORKLOAD, Dimension
from rigbench.analysis.evidence import null_reason
from rigbench.analysis.named_metric import WORK, Cell, cells_of, means_work, no_value
from rigbench.analysis.pivot import FIRST_NODE, Pivot
from rigbench.analysis.quantities import SPEEDS
from rigbench.analysis.series import Series
from rigbench.analysis.serving import has_client
from rigbench.analysis.spans import unequal_count
from rigbench.errors import InputError
from rigbench.report.numbers import Scale, capital, count, distinct, span_text
from rigbench.store.values import Key
from rigbench.text import listed

_MOST_TIED_VALUES = 6
_MOST_PHASES = 3
_REPORTED = "as reported"


class Scope(NamedTuple):
    """What a value is of. Values of unlike scope share no line or column without a mark."""

    label: str
    span: str
    covers: str


class PivotValues:
    """Raises InputError, in the name of `option`, if there is nothing to show."""

    def __init__(self, pivot: Pivot, metric: str, option: str = "--y") -> None:
        self.pivot, self.metric = pivot, metric
        self.cells = dict(zip(pivot.series, cells_of(pivot.series, metric)))
        self.summaries = {one: cell.summary for one, cell in self.cells.items() if cell.summary}
        self._keys = {one: key for one in self.summaries if (key := self.cells[one].key)}
        if not self.summaries:
            raise no_value(option, metric, list(self.cells.values()))
        units = {_unit(one, key) for one, key in self._keys.items()}
        if len(units) > 1:
            raise InputError(
                f"{option} {metric}: its unit is {listed(sorted(u or 'none' for u in units))} in "
                "different cases; choose those of one unit, as with --where workload=NAME"
            )
        self.unit = units.pop()
        self.scale = Scale.fitting(self.unit, (one.mean for one in self.summaries.values()))
        # Work phases compare, whatever each is named.
        phases = dict.fromkeys(key.phase for key in self._keys.values())
        work = ""
        if len(phases) > 1 and means_work(metric, pivot.series):
            names = f" ({' or '.join(phases)})" if len(phases) <= _MOST_PHASES else ""
            work = f"the work phase{names}"
        self.scopes = {one: _scope(self.cells[one], key, work) for one, key in self._keys.items()}
        shared = (set(texts) for texts in zip(*self.scopes.values()))
        self.common = Scope(*(texts.pop() if len(texts) == 1 else "" for texts in shared))

    def mark(self, series: Series) -> str:
        """Whatever of its scope the title cannot say, since others differ in it."""
        own = self.scopes.get(series, ())
        return ", ".join(text for text, shared in zip(own, self.common) if text and not shared)

    def split(self, row: list[Series]) -> dict[str, list[Series]]:
        """By mark. A series with no value has none, and goes with the first."""
        first = next((self.mark(one) for one in row if one in self.scopes), "")
        return grouped(row, lambda one: self.mark(one) if one in self.scopes else first)

    @property
    def label(self) -> str:
        return self.common.label or self.metric

    @property
    def name(self) -> str:
        """As in "Energy of the train phase"."""
        span = self.common.span
        if span.startswith(_REPORTED):
            return f"Reported {self.label}{span.removeprefix(_REPORTED)}"
        return f"{capital(self.label)} of {span}" if span else capital(self.label)

    @property
    def title(self) -> str:
        return f"{self.name} by {self.pivot.across.name}"

    @property
    def axis_title(self) -> str:
        """The user's own names keep their case."""
        is_own = any(key.reported and key.name not in SPEEDS for key in self._keys.values())
        return self.scale.heading(self.label if is_own else capital(self.label))

    def caption(self) -> list[str]:
        """Sentences on the hardware and the cases."""
        pivot = self.pivot
        sentences = [_setting(pivot)]
        if covers := self.common.covers:
            is_summed = any(NODES.value(one) not in (UNSET, 1) for one in self.summaries)
            sentences.append(f"Covers {covers}{', summed over nodes' if is_summed else ''}.")
        if any(map(self.mark, self.scopes)):
            sentences.append("Values of unlike span or hardware are marked, and do not compare.")
        for one, axis in pivot.tied:
            values = dict(zip(map(axis.text, pivot.series), map(one.text, pivot.series)))
            if all(text == own for text, own in values.items()):
                continue  # It is another name for the same thing.
            along = [values[text] for text in axis.ordered(pivot.series)]
            is_few = len(along) <= _MOST_TIED_VALUES and one.follows([axis], pivot.series)
            told = f" ({', '.join(along)})" if is_few else ""
            sentences.append(f"With {axis.name}, {one.name} changes too{told}.")
        shown = list(self.summaries)
        if item := self._unequal_count(shown):
            sentences.append(f"The number of {item} differs by {self._where(self._unequal_count)}.")
        # As when one framework fell back to the CPU.
        if (devices := _unlike_devices(shown)) and (by := self._where(_unlike_devices)) != "device":
            sentences.append(f"The device differs by {by}: {devices}.")
        return list(filter(None, sentences))

    def _unequal_count(self, series: list[Series]) -> str | None:
        totals = {one: self._keys[one].phase for one in series if self.cells[one].is_total}
        return unequal_count(totals, fixed=True)

    def _where(self, differ: Callable[[list[Series]], object]) -> str:
        """The dimensions along which series `differ`, so that a reader knows which ones compare."""
        axes = [self.pivot.across, *self.pivot.down]

        def along(axis: Dimension) -> bool:
            others = [one for one in axes if one != axis]
            groups = grouped(self.summaries, lambda one: tuple(d.text(one) for d in others))
            return any(map(differ, groups.values()))

        return listed(one.name for one in axes if along(one)) or "case"

    @property
    def caveats(self) -> str:
        """What the mark on a doubtful value may mean."""
        texts = (text for cell in self.cells.values() for text in cell.caveats)
        return ", or ".join(dict.fromkeys(texts))

    def means(self, least: int, most: int) -> str:
        """Of so many trials. What the intervals look like is for the caller to add."""
        n = count(most, "trial") if least == most else f"{least} to {most} trials"
        has_intervals = any(one.ci95 for one in self.summaries.values())
        return f"Means of n = {n}{'' if has_intervals else ', with no intervals'}"

    def notes(self) -> Iterator[str]:
        """For the person who asked: why values are missing, and what else they should know."""
        pivot = self.pivot
        if pivot.left_out:
            asked = [pivot.across, *pivot.down[:1]]
            lacking = (d.name for d in asked if any(d.value(s) == UNSET for s in pivot.left_out))
            names = distinct(map(WORKLOAD.text, pivot.left_out))
            yield f"Left out, for lack of the parameter {' or '.join(lacking)}: {names}."
        for why, cells in grouped(self.cells.values(), self._remark).items():
            if why:
                yield f"{distinct(case_name(cell.series) for cell in cells)}: {why}"
        # Most nodes are the first of no larger job, and that is no gap.
        if FIRST_NODE not in pivot.down and (empty := list(_empty_places(pivot))):
            yield f"No case ran with {listed(empty, 3)}."
        of_process = [s for s, key in self._keys.items() if not key.phase and not key.reported]
        if any(Key(self._keys[s].name, s.span) in s.summaries for s in of_process if s.span):
            yield (
                f"{self.metric} covers the whole process, start-up included. For the work phase, "
                f"which the report's findings use, name {WORK}/{self.metric}."
            )

    def _remark(self, cell: Cell) -> str:
        if not cell.summary or not cell.key:
            return f"no value, since {cell.why_missing}"
        said = listed(cell.caveats)
        if cell.summary.n < len(cell.series.counted):
            said += f" ({null_reason(cell.series, cell.key)})"
        return said


def _unlike_devices(series: list[Series]) -> str:
    devices = [device for one in series if (device := one.said("device"))]
    return distinct(devices, 3) if len(set(devices)) > 1 else ""


def _empty_places(pivot: Pivot) -> Iterator[str]:
    columns = pivot.columns
    for place, row in pivot.rows().items():
        present = set(map(pivot.across.text, row))
        named = "".join(f"{one.name}={text} " for one, text in zip(pivot.down, place))
        yield from (f"{named}{pivot.across.name}={text}" for text in columns if text not in present)


def case_name(series: Series) -> str:
    return f"{series.label} on {series.host.label}"


def value_name(dimension: Dimension, text: str) -> str:
    """A word can stand alone; a number or a switch needs its parameter's name."""
    is_word = text[:1].isalpha() and text not in (UNSET, "true", "false", "null", "on", "off")
    return text if is_word else f"{dimension.name}={text}"


def _setting(pivot: Pivot) -> str:
    """As in "Workload chat with quant=q4 on host a"."""
    texts = {one: one.text(pivot.series[0]) for one in pivot.fixed}
    workload, host = texts.pop(WORKLOAD, ""), texts.pop(HOST, "")
    params = listed(f"{one.name}={text}" for one, text in texts.items())
    words = {"workload": workload, "with": params, "on host": host}
    said = " ".join(f"{word} {text}" for word, text in words.items() if text)
    return said and f"{capital(said)}."


def _unit(series: Series, key: Key) -> str:
    if not key.reported and key.name.removeprefix("node_") == "cost":
        return (series.host.run.record["spec"].get("electricity") or {}).get("currency") or ""
    return series.metric(key).unit


def _scope(cell: Cell, key: Key, work: str) -> Scope:
    series = cell.series
    span = work or span_text(key.phase)
    if key.reported:
        span = f"{_REPORTED} in {span}" if key.phase else _REPORTED
    elif key.name.startswith("startup_"):
        span = "the server"
    elif series.load and not key.phase:
        length = f"{series.load['duration_s']:g} s " if cell.is_total else ""
        span = f"the {length}load window"
    elif has_client(series) and not key.phase:
        span = "the client's run"
    return Scope(series.metric(key).label, span, series.covers(key))
