"""Measuring a slow meter's refresh period, from the moments at which its reading changed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import fmean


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
    return fmean(length for length in lengths if length <= longest_s)


def follows_edge(moment: float, edges: Sequence[float], prompt_s: float) -> bool:
    return bisect_left(edges, moment - prompt_s) < bisect_right(edges, moment)


def _load_was_steady(start: float, end: float, edges: Sequence[float], prompt_s: float) -> bool:
    """A reading that stands through a whole span, and then moves at once, was not late."""
    if end - start <= prompt_s or not follows_edge(end, edges, prompt_s):
        return False
    return bisect_left(edges, end - prompt_s) <= bisect_right(edges, start + prompt_s)
