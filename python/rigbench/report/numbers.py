"""Formatting numbers, units and lists for people."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from rigbench.analysis.statistics import Interval, Summary
from rigbench.model.metrics import Metric
from rigbench.report.document import ABSENT
from rigbench.text import listed

REST_HOLDS = (
    "The rest of the node is its energy less the measured parts'. It holds all else that its meter "
    "covers: the parts with no meter, such as fans and disks, and any GPU that the case did not "
    "select."
)
# From the largest down: a unit, its size, and the least typical value that is shown in it.
_UNITS = {
    "s": (("s", 1.0, 0.1), ("ms", 1e-3, 1e-4), ("µs", 1e-6, 0)),
    "J": (("MJ", 1e6, 1e7), ("kJ", 1e3, 1e4), ("J", 1.0, 0.1), ("mJ", 1e-3, 1e-4), ("µJ", 1e-6, 0)),
    "bytes": (("GiB", 2.0**30, 4 * 2**30), ("MiB", 2.0**20, 0)),
}
UNIT_SIZES = {name: size for units in _UNITS.values() for name, size, _ in units}


class Scale(NamedTuple):
    """One unit for a whole column or axis, so that its values compare at a glance."""

    unit: str = ""
    size: float = 1.0

    @classmethod
    def fitting(cls, unit: str, values: Iterable[float]) -> Scale:
        sizes = sorted(abs(value) for value in values if value)
        if unit not in _UNITS:
            return cls(unit)
        typical = sizes[len(sizes) // 2] if sizes else 1.0
        return next(cls(name, size) for name, size, least in _UNITS[unit] if typical >= least)

    def heading(self, label: str) -> str:
        return f"{label} ({self.unit})" if self.unit else label

    def plain(self, value: float | None, digits: int = 4) -> str:
        return ABSENT if value is None else number(value / self.size, digits)

    def with_unit(self, value: float, digits: int = 4) -> str:
        return f"{self.plain(value, digits)} {self.unit}".strip()

    def mean(self, summary: Summary | None) -> str:
        return ABSENT if summary is None else self.like(summary, summary.mean)

    def interval(self, summary: Summary | None) -> str:
        if summary is None or summary.ci95 is None:
            return ABSENT
        low, high = summary.ci95
        if low == high:
            return "constant"
        return f"{self._end(summary, low)} to {self._end(summary, high)}"

    def plus_minus(self, summary: Summary | None) -> str:
        """An interval that ± would misstate is given by its ends."""
        if summary is None or not (half := _half_width(summary) / self.size):
            return self.mean(summary)
        decimals = self._decimals(summary)
        # Never "± 0.000", which would claim that nothing varied.
        shown = half if decimals is None else round(max(half, 10.0**-decimals), decimals)
        low, high = summary.ci95 or (0, 0)
        centre = summary.mean / self.size
        centre = centre if decimals is None else round(centre, decimals)
        lopsided = not math.isclose(summary.mean - low, high - summary.mean, rel_tol=1e-3)
        if lopsided or (low >= 0 and shown >= centre):
            return f"{self.mean(summary)} ({self.interval(summary)})"
        text = number(shown) if decimals is None else _fixed(shown, decimals)
        return f"{self.mean(summary)} ± {text}"

    def _end(self, summary: Summary, value: float) -> str:
        """A small end of a wide interval must not read as zero."""
        text = self.like(summary, value)
        return text if text.strip("0.") else self.plain(value, 2)

    def like(self, summary: Summary, value: float) -> str:
        """`value`, as precisely as the summary's mean."""
        decimals = self._decimals(summary)
        if decimals is None and not summary.sd and self.size == 1 and value == round(value):
            decimals = 0 if abs(value) < 1e12 else None  # A count.
        return self.plain(value) if decimals is None else _fixed(value / self.size, decimals)

    def _decimals(self, summary: Summary) -> int | None:
        """Enough to show the interval, and three to five digits of the mean."""
        centre = abs(summary.mean) / self.size
        half = _half_width(summary) / self.size
        if not half or not 1e-4 <= centre < 1e12:
            return None
        return min(max(_places(half, 2), _places(centre, 3)), _places(centre, 5))


def _half_width(summary: Summary) -> float:
    low, high = summary.ci95 or (0, 0)
    return (high - low) / 2


def _fixed(value: float, decimals: int) -> str:
    return f"{round(value, decimals) + 0.0:,.{max(0, decimals)}f}"


def _places(value: float, digits: int) -> int:
    return digits - 1 - math.floor(math.log10(abs(value)))


def number(value: float, digits: int = 4) -> str:
    if not value:
        return "0"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return _fixed(value, _places(float(f"{value:.{digits}g}"), digits))


def amount(value: float, quantity: Metric) -> str:
    """For a sentence: 12.3 s."""
    return Scale.fitting(quantity.unit, [value]).with_unit(value, 3)


def ratio(value: float | None, interval: Interval | None = None) -> str:
    """With as many digits as the ends of its interval: one more where that is narrow and near 1."""
    if value is None:
        return ABSENT
    low, high = interval or (value, value)
    return f"{value:.3f}" if 0.8 < low < 1.1 and 0.9 < high < 1.2 else number(value, 3)


def ratio_interval(interval: Interval | None) -> str:
    return ABSENT if interval is None else " to ".join(ratio(end, interval) for end in interval)


def percent(share: float, sign: str = "") -> str:
    return f"{share:{sign},.{1 if abs(share) < 0.9995 else 0}%}"


def p_value(p: float | None) -> str:
    if p is None:
        return ABSENT
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_clause(p: float) -> str:
    return f"p {p_value(p)}" if p < 0.001 else f"p = {p_value(p)}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def distinct(names: Iterable[str], most: int = 6) -> str:
    """Listed, each once."""
    return listed(list(dict.fromkeys(filter(None, names))), most)


def span_text(*phases: str) -> str:
    """What a figure covers. Two sides may each have their own name for their work."""
    names = list(dict.fromkeys(phases))
    if not all(names):
        return "the whole process"
    return f"the {names[0]} phase" if len(names) == 1 else f"the {listed(names, 3)} phases"


def capital(label: str) -> str:
    """A percentile keeps its small p."""
    return label if label[1:2].isdigit() and label[0] == "p" else label[:1].upper() + label[1:]


def sentence(text: str) -> str:
    """A full stop, unless the text ends in something that may be a command to copy."""
    text = text.strip()
    return text + "." if text[-1:].isalnum() or text.endswith(")") else text
