"""An NVIDIA GPU's error counters, Xid events and links."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rigbench.gpu.base import optional
from rigbench.gpu.health import HealthQueries, Link, Repairs, XidWatch
from rigbench.gpu.nvidia_calls import TIMEOUT, NvmlError, call
from rigbench.model.reason import Reason, Unavailable

_CORRECTED, _UNCORRECTED = 0, 1  # Kinds of error, and likewise causes of a page's retirement.
_SINCE_DRIVER_LOADED = 0
_MEMORY_CLOCK = 2
_XID_EVENT = 0x8
_MOST_EVENTS = 1000  # A broken GPU may never stop sending them.
_MOST_NVLINKS = 36
_INVALID_ARGUMENT, _NOT_SUPPORTED = 2, 3
_Query = Callable[..., Any]  # Takes a function's name after "nvmlDevice", and its arguments.


class NvidiaHealth(HealthQueries):
    def __init__(self, query: _Query, *, is_beside_cpu: bool) -> None:
        self._query, self._is_beside_cpu = query, is_beside_cpu

    def ecc_errors(self) -> tuple[int, int]:
        corrected, uncorrected = (
            self._query("GetTotalEccErrors", kind, _SINCE_DRIVER_LOADED)
            for kind in (_CORRECTED, _UNCORRECTED)
        )
        return corrected, uncorrected

    def remapped_rows(self) -> Repairs:
        corrected, uncorrected, pending, failed = self._query("GetRemappedRows")
        return Repairs(corrected + uncorrected, uncorrected, bool(pending), bool(failed))

    def retired_pages(self) -> Repairs:
        corrected, uncorrected = (
            len(self._query("GetRetiredPages", cause)) for cause in (_CORRECTED, _UNCORRECTED)
        )
        pending = bool(self._query("GetRetiredPagesPendingStatus"))
        return Repairs(corrected + uncorrected, uncorrected, pending)

    def watch_xids(self) -> XidWatch:
        return _Xids(self._query)

    def pcie_link(self) -> Link:
        return self._link("Curr")

    def pcie_max_link(self) -> Link:
        return self._link("Max")

    def pcie_replays(self) -> int:
        return int(self._query("GetPcieReplayCounter"))

    def nvlinks_up(self) -> int:
        states = []
        for link in range(_MOST_NVLINKS):
            try:
                states.append(self._query("GetNvLinkState", link))
            except NvmlError as error:
                if error.code not in (_INVALID_ARGUMENT, _NOT_SUPPORTED):
                    raise
                if error.code == _INVALID_ARGUMENT:  # Past its last link.
                    break
        if not states:
            raise NvmlError(_NOT_SUPPORTED)
        return states.count(1)

    def memory_clock_mhz(self) -> int:
        return int(self._query("GetClockInfo", _MEMORY_CLOCK))

    def _link(self, which: str) -> Link:
        if self._is_beside_cpu:
            raise Unavailable(Reason("unsupported", "it reaches its CPU by NVLink-C2C instead"))
        width = self._query(f"Get{which}PcieLinkWidth")
        return Link(width, self._query(f"Get{which}PcieLinkGeneration"))


class _Xids(XidWatch):
    """The driver queues the events, so nothing need wait for them during a trial."""

    def __init__(self, query: _Query) -> None:
        self._events = call("nvmlEventSetCreate")
        try:
            query("RegisterEvents", _XID_EVENT, self._events)
        except Unavailable:
            optional(call, "nvmlEventSetFree", self._events)
            raise

    def finish(self) -> list[int]:
        xids: list[int] = []
        try:
            while len(xids) < _MOST_EVENTS:
                xids.append(call("nvmlEventSetWait", self._events, 0).eventData)
        except NvmlError as error:
            if error.code != TIMEOUT and not xids:  # What came before a GPU was lost is kept.
                raise
        finally:
            optional(call, "nvmlEventSetFree", self._events)
        return xids
