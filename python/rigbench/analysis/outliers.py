"""Which trials the gate may set aside, so that a disturbed one cannot hide a change."""

from __future__ import annotations

import math
from statistics import median

from rigbench.analysis.contrast import Rounds
from rigbench.analysis.statistics import outlier_distance
from rigbench.model.metrics import Better

_LEAST_KEPT = 3
_LEAST_SHARE = 0.15  # Of the typical value. A nearer one cannot hide a change.


def outliers(
    base: Rounds, new: Rounds, better: Better | None, paired: bool
) -> tuple[set[int], set[int]]:
    """The repetitions to set aside, of each side.

    A disturbance makes a trial worse. A good outlier stays if it is like the other side's trials:
    the distribution is then bimodal, and its commoner mode must not stand for the whole side.
    """
    positive = min(*base.values(), *new.values()) > 0
    sign = 1 if better == "lower" else -1
    before, after = (
        {at: sign * (math.log(value) if positive else value) for at, value in side.items()}
        for side in (base, new)
    )
    (base_low, base_high), (new_low, new_high) = (_fence(s, positive) for s in (before, after))
    low = min(base_low, new_low)
    if any(low <= value < min(new_low, base_high) for value in after.values()):
        return set(), set()
    base_out = {at for at, value in before.items() if not low <= value <= base_high}
    new_out = {at for at, value in after.items() if not new_low <= value <= new_high}
    if 3 * sum(new_low <= before[at] <= new_high for at in base_out) > len(base):
        return set(), set()  # Over a third of the base is just like the new side.
    if paired and positive:
        # Where the host's speed wanders, an outlier shows only against the rest of its round.
        changes = {at: after[at] - before[at] for at in before}
        low, high = _fence(changes, positive, 2)
        usual = median(before.values())
        rounds = changes.keys() - base_out - new_out
        base_out |= {at for at in rounds if changes[at] < low and before[at] > usual}
        new_out |= {at for at in rounds if changes[at] > high}
    sides = ((base, base_out), (new, new_out))
    if any(len(side) - len(out) < max(_LEAST_KEPT, len(out) + 1) for side, out in sides):
        return set(), set()
    return base_out, new_out


def _fence(side: Rounds, logarithms: bool, sides: int = 1) -> tuple[float, float]:
    """The range beyond which a value is an outlier."""
    centre = median(side.values())
    least = math.log1p(_LEAST_SHARE) if logarithms else _LEAST_SHARE * abs(centre)
    reach = max(least * math.sqrt(sides), outlier_distance(side.values()))
    return centre - reach, centre + reach
