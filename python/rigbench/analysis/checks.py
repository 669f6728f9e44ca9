"""One check of the gate, and the statistics that give it a verdict."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from rigbench.analysis.contrast import Contrast
from rigbench.analysis.outliers import outliers
from rigbench.analysis.statistics import Interval, grouped_holm, significant
from rigbench.model.metrics import Better

Verdict = Literal[
    "regressed",  # Significantly worse, by more than the limit.
    "broken",  # The evidence is missing, which must not pass for good news.
    "inconclusive",  # Worse by more than the limit, but not significantly.
    "worse",  # Significantly, within the limit.
    "improved",
    "unchanged",
    "skipped",
]


@dataclass(frozen=True)
class Gap:
    """Why something was not judged, and what to do about it."""

    reason: str
    fix: str = ""
    verdict: Verdict = "broken"


@dataclass
class Check:
    case: str
    host: str
    metric: str  # Empty if the check is about the case or the host as a whole.
    verdict: Verdict
    gap: Gap | None = None
    phase: str | None = None  # Empty for the whole process; None if the check has no span.
    under_load: bool = False  # Its span is then the load's window.
    limit: float | None = None
    better: Better | None = None
    contrast: Contrast | None = None  # Of all the trials.
    judged: Contrast | None = None  # What the verdict rests on: that, or a second test.

    def worse_by(self, found: Contrast) -> float:
        # Rounded, so that a change of exactly the limit is not above it by a float's last bit.
        return round(change(found) * (1 if self.better == "lower" else -1), 12)

    def is_over_limit(self, found: Contrast) -> bool:
        return self.limit is not None and self.worse_by(found) > round(self.limit, 12)


def change(found: Contrast) -> float:
    """As a share of the base's size; infinite if the base was zero."""
    base, new = found.difference.base_mean, found.difference.new_mean
    if not base:
        return math.copysign(math.inf, new) if new else 0.0
    return (new - base) / abs(base)


def change_ci95(found: Contrast) -> Interval | None:
    if not (ends := found.difference.ci95):
        return None
    rising = found.difference.base_mean > 0
    return (ends[0] - 1, ends[1] - 1) if rising else (1 - ends[1], 1 - ends[0])


def decide(checks: list[Check]) -> None:
    """Gives a verdict to each check that has a contrast."""
    measured = [(check, check.contrast) for check in checks if check.contrast]
    cases = [(check.case, check.host) for check, _ in measured]
    sizes = Counter(cases).values()
    most = len(sizes) * max(sizes, default=0)  # That the correction can multiply a p-value by.
    chosen = [(check, *_chosen(check, whole, most)) for check, whole in measured]
    corrected = grouped_holm([p for *_, p in chosen], cases)
    for (check, found, _), p in zip(chosen, corrected):
        found.p = p
        check.judged, check.verdict = found, _verdict(check, found)


def _chosen(check: Check, whole: Contrast, most: int) -> tuple[Contrast, float | None]:
    """The means of all trials are judged, unless outliers or a long tail hide a change in them."""
    p = whole.difference.p
    if p is None:
        return whole, p
    if any(aside := outliers(*whole.rounds, check.better, whole.paired)):
        rest: Contrast | None = whole.without(*aside)
    else:
        rest = whole.on_logarithms() if check.is_over_limit(whole) else None
    if not rest:
        return whole, p
    second = min(1.0, 2 * (rest.difference.p or 0.0))  # A second look costs a factor of two.
    over = check.is_over_limit(whole), check.is_over_limit(rest)
    if over[0] != over[1]:
        # Slow trials that lift the mean over the limit may be the regression itself.
        clearer = over[1]
    else:
        agree = over[0] or (significant(second) and change(rest) * change(whole) > 0)
        clearer = agree and second < p and not significant(p * most)
        clearer &= significant(second) or not rest.geometric
    return (rest, second) if clearer else (whole, p)


def _verdict(check: Check, found: Contrast) -> Verdict:
    if check.is_over_limit(found):
        return "regressed" if found.significant else "inconclusive"
    if found.p is None:
        return "inconclusive"
    if found.significant:
        return "worse" if check.worse_by(found) > 0 else "improved"
    return "unchanged"
