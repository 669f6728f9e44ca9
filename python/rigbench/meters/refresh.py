"""Measuring a slow meter's refresh period, from the moments at which its reading changed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence

from rigbench.meters.held import is_notable

Hold = tuple[float, float]  # From one change of the reading to the next.


def meters_holds(
    moments: Sequence[float], watts: Sequence[float], assumed_s: float, poll_s: float
) -> list[Hold]:
    """Less those that tell only how long the load stood.

    A reading that leaps to and fro between the very same levels has no noise to show its refreshes
    by. Such a hold still counts if it is short, or as long as both of its neighbours.
    """
    holds, counts = list(zip(moments[1:], moments[2:])), Counter(watts)
    lengths = [end - start for start, end in holds]

    def is_loads(place: int) -> bool:
        before, own, after = watts[place : place + 3]
        near = lengths[max(place - 1, 0) : place + 2]
        return (
            is_notable(before, own)
            and is_notable(own, after)
            and (before < own) == (after < own)  # Not a mean on its way between two levels.
            and (before == after or counts[own] > 1)
            and lengths[place] > assumed_s
            and (len(near) < 3 or max(near) - min(near) > 1.5 * poll_s)
        )

    return [hold for place, hold in enumerate(holds) if not is_loads(place)]


def period_s(
    holds: Sequence[Hold], edges: Sequence[float], prompt_s: float, poll_s: float
) -> float | None:
    """`edges` are those of windows and phases, in order.

    A refresh may repeat the value, so holds are multiples of the period, and the shortest count.
    """
    lengths = sorted(
        end - start for start, end in holds if not _load_was_steady(start, end, edges, prompt_s)
    )
    if not lengths:
        return None
    # Not the very shortest, which may be a stray one. Each end is known only to a poll.
    longest_s = lengths[len(lengths) // 4] + 1.5 * poll_s
    shortest = [length for length in lengths if length <= longest_s]
    return sum(shortest) / len(shortest)


def follows_edge(change: float, held_s: float, edges: Sequence[float], prompt_s: float) -> bool:
    """Whether it came soon after an edge, by the clock or beside how long the value then stood."""
    soon_s = max(prompt_s, held_s / 8)
    return bisect_left(edges, change - soon_s) < bisect_right(edges, change)


def _load_was_steady(start: float, end: float, edges: Sequence[float], prompt_s: float) -> bool:
    """A reading that moves at one edge, and stands until it moves at another, was not late."""
    is_prompt = all(follows_edge(change, end - start, edges, prompt_s) for change in (start, end))
    return is_prompt and end - start > prompt_s
