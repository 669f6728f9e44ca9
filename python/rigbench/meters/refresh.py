"""Measuring a slow meter's refresh period, from the moments at which its reading changed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence


def period_s(
    holds: Sequence[tuple[float, float]], edges: Sequence[float], prompt_s: float, poll_s: float
) -> float | None:
    """`holds` are from one change to the next, and `edges` those of windows and phases, in order.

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
    return bisect_left(edges, change - _soon_s(held_s, prompt_s)) < bisect_right(edges, change)


def _soon_s(held_s: float, prompt_s: float) -> float:
    return max(prompt_s, held_s / 8)


def _load_was_steady(start: float, end: float, edges: Sequence[float], prompt_s: float) -> bool:
    """A reading that stands through a whole span, and then moves at once, was not late."""
    if end - start <= prompt_s or not follows_edge(end, end - start, edges, prompt_s):
        return False
    soon_s = _soon_s(end - start, prompt_s)
    return bisect_left(edges, end - soon_s) <= bisect_right(edges, start + soon_s)
