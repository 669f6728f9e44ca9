"""A rate limit that allows a burst."""

from __future__ import annotations


class TokenBucket:
    def __init__(self, *, burst: int, per_second: float) -> None:
        self._period_s = 1 / per_second
        self._burst_s = (burst - 1) * self._period_s
        self.next_at = float("-inf")

    def take(self, now: float) -> bool:
        if now < self.next_at:
            return False
        self.next_at = max(self.next_at, now - self._burst_s) + self._period_s
        return True
