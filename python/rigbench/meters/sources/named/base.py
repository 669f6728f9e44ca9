"""What the named meters share: their entry's keys, their pace, and when to ask again."""

from __future__ import annotations

import math
import threading
import time
from abc import abstractmethod

from rigbench.meters.slow import SlowPowerMeter
from rigbench.model import plausible
from rigbench.model.meters import NamedMeter
from rigbench.model.metrics import NODE
from rigbench.model.reason import Reason, Unavailable

# After each failure in a row. The first ones are short, so that a lost packet costs no figure.
_PAUSES_S = (0.0, 0.0, 1.0, 2.0, 4.0, 8.0)
_SHORTEST_POLL_S, _LONGEST_POLL_S = 0.05, 5.0
_CORE_SHARE = 0.02  # A meter whose readings would take more is read less often,
_MOST_CORE_SHARE = 0.1  # but twice in a period, unless that would take more than this.
_PACING_READINGS = 3
_CLOSED = Reason("cancelled", "it was closed")


class LoginRefused(Unavailable):
    """A BMC locks an account after a few of these."""

    def __init__(self, detail: str) -> None:
        text = f"the BMC refused the login ({detail}); check `user` and `password`"
        super().__init__(Reason("no_permission", f"{text} in rigbench_meters"))


class NamedPowerMeter(SlowPowerMeter):
    part = NODE
    most_watts = plausible.NODE_WATTS

    def __init__(self, entry: NamedMeter, place: int, address: str = "") -> None:
        self.id = entry["type"] if place == 1 else f"{entry['type']}-{place}"
        self.is_device_only = place > 1
        self.name = f"the node meter {self.id}"
        self.label = f"{self.source} at {address}" if address else self.source
        self.averaging_s = entry.get("averaging_s")
        if "refresh_s" in entry:
            self.refresh_s = entry["refresh_s"]
        self.poll_s = min(max(self.refresh_s / 4, _SHORTEST_POLL_S), 1.0)
        self._asking = threading.Lock()
        self._is_closed = False
        self._failure, self._failures, self._retry_at = _CLOSED, 0, -math.inf
        self._logins_left = 1
        self._costs_s: list[float] = []

    @abstractmethod
    def ask(self) -> float:
        """One reading, within a time limit. Raises Unavailable."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread: make the current `ask` fail now."""

    @abstractmethod
    def hang_up(self) -> None:
        """Free what `ask` keeps. Never called during one."""

    def read_watts(self) -> float:
        with self._asking:
            if self._is_closed:
                raise Unavailable(_CLOSED)
            if time.monotonic() < self._retry_at:
                raise Unavailable(self._failure)
            try:
                watts = self._ask_and_pace()
            except Unavailable as error:
                self._note(error)
                raise
            finally:
                if self._is_closed:
                    self.hang_up()
            # A busy BMC may refuse a login that it took before, so that one gets a second try.
            self._failures, self._logins_left = 0, 2
            return watts

    def close(self) -> None:
        self._is_closed = True
        super().close()

    def disconnect(self) -> None:
        for _ in range(3):
            if self._asking.acquire(timeout=0.1):
                try:
                    return self.hang_up()
                finally:
                    self._asking.release()
            self.interrupt()
        return None

    def _ask_and_pace(self) -> float:
        if len(self._costs_s) == _PACING_READINGS:
            return self.ask()
        before_s = time.thread_time() + self.child_cpu_s()
        watts = self.ask()
        self._costs_s.append(time.thread_time() + self.child_cpu_s() - before_s)
        if len(self._costs_s) == _PACING_READINGS:  # The first includes a login.
            cost_s = min(self._costs_s)
            paced_s = max(min(cost_s / _CORE_SHARE, self.refresh_s / 2), cost_s / _MOST_CORE_SHARE)
            self.poll_s = max(self.poll_s, min(paced_s, _LONGEST_POLL_S))
        return watts

    def _note(self, error: Unavailable) -> None:
        self._logins_left -= isinstance(error, LoginRefused)
        is_final = not self._logins_left or error.reason.code == "unsupported"
        pause_s = math.inf if is_final else _PAUSES_S[min(self._failures, len(_PAUSES_S) - 1)]
        self._failure, self._retry_at = error.reason, time.monotonic() + pause_s
        self._failures += 1
