"""A GPU's health over one trial: its error counters, its Xid events and its links."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from rigbench.model import health as names
from rigbench.model.reading import Value, because
from rigbench.model.reason import Reason, Unavailable
from rigbench.text import plural

T = TypeVar("T")

NEW_RETIRED_PAGES, RETIREMENT_PENDING = "new_retired_pages", "page_retirement_pending"
REMAP_PENDING, REMAP_FAILED = "row_remap_pending", "row_remap_failed"

# The limits are those of NVIDIA's DCGM.
_MOST_UNCORRECTED_ROWS, _MOST_RETIRED_PAGES = 511, 62
_GIGABITS_A_LANE = (2.5, 5, 8, 16, 32, 64)  # By PCIe generation. One bit in 10^12 may be wrong.
_XID_FAULTS = {
    48: "double-bit ECC error",
    64: "row remapping failed",
    74: "NVLink error",
    79: "fallen off the bus",
    95: "uncontained ECC error",
    119: "firmware timeout",
    120: "firmware error",
    140: "unrecovered ECC error",
}
_LEAST_LINK_READINGS = 2  # One may have caught the link as it woke.
_MOST_LANES, _MOST_GENERATION = 32, 9
_UNSUPPORTED = Reason("unsupported", "this GPU or its driver does not report it")
_NOT_ASKED = Reason("not_measured", "it was never asked")


class Link(NamedTuple):
    width: int
    generation: int

    def __str__(self) -> str:
        return f"PCIe {self.generation} x{self.width}"


class Repairs(NamedTuple):
    """Faulty rows or pages of memory that were taken out of use, in the GPU's whole life."""

    total: int
    uncorrected: int  # Of those, for errors that ECC could not correct.
    pending: bool  # Until the GPU is reset.
    failed: bool = False


class XidWatch(Protocol):
    def finish(self) -> Sequence[int]:
        """The Xid of each event since it was made. Call it once. It may raise Unavailable."""


class HealthQueries:
    """A vendor overrides those that it has. Any may raise Unavailable."""

    def ecc_errors(self) -> tuple[int, int]:
        """Running totals: corrected, and uncorrected."""
        raise Unavailable(_UNSUPPORTED)

    def remapped_rows(self) -> Repairs:
        raise Unavailable(_UNSUPPORTED)

    def retired_pages(self) -> Repairs:
        raise Unavailable(_UNSUPPORTED)

    def watch_xids(self) -> XidWatch:
        raise Unavailable(_UNSUPPORTED)

    def pcie_link(self) -> Link:
        """As it is now. This and the memory clock are read during a trial, so must be quick."""
        raise Unavailable(_UNSUPPORTED)

    def pcie_max_link(self) -> Link:
        """The most that both the GPU and its slot allow."""
        raise Unavailable(_UNSUPPORTED)

    def pcie_replays(self) -> int:
        raise Unavailable(_UNSUPPORTED)

    def nvlinks_up(self) -> int:
        raise Unavailable(_UNSUPPORTED)

    def memory_clock_mhz(self) -> int:
        raise Unavailable(_UNSUPPORTED)


class _Counters(NamedTuple):
    moment: float
    ecc: tuple[int, int] | Reason
    rows: Repairs | Reason
    pages: Repairs | Reason
    replays: int | Reason


class Health:
    """Construct it before the window opens, and `finish` it after the window has closed."""

    def __init__(self, index: int, queries: HealthQueries) -> None:
        self._name, self._queries = f"GPU {index}", queries
        self._max_link = self._read_link(queries.pcie_max_link)
        self._link: Link | Reason = Reason(
            "not_measured", f"{self._name} was never seen under load, and a link may idle slower"
        )
        self._link_readings = 0
        self._wants_link = True
        self._before = self._after = self._counters()
        self._xids: Sequence[int] | Reason = _NOT_ASKED
        self._nvlinks: Value = _NOT_ASKED
        self._watch: XidWatch | Reason | None = self._ask("Xid events", queries.watch_xids)

    def note_load(self) -> None:
        """The GPU is at work now, so its link should be at its best."""
        if not self._wants_link:
            return
        link = self._read_link(self._queries.pcie_link)
        if isinstance(link, Reason):
            self._wants_link = link.code != "unsupported"
            self._link = self._link if self._link_readings else link
            return
        self._link = Link(*map(max, link, self._link)) if isinstance(self._link, Link) else link
        self._link_readings += 1
        self._wants_link = self._link != self._max_link

    def finish(self) -> None:
        """Further calls do nothing."""
        watch, self._watch = self._watch, None
        if watch is None:
            return
        self._xids = watch if isinstance(watch, Reason) else self._ask("Xid events", watch.finish)
        self._after = self._counters()
        self._nvlinks = self._ask("NVLinks' state", self._queries.nvlinks_up)

    def values(self) -> dict[str, Value]:
        before, after, link = self._before, self._after, self._loaded_link()
        return {
            names.NEW_ECC_CORRECTED: self._new(before.ecc, after.ecc, lambda ecc: ecc[0]),
            names.NEW_ECC_UNCORRECTED: self._new(before.ecc, after.ecc, lambda ecc: ecc[1]),
            names.NEW_REMAPPED_ROWS: self._new(before.rows, after.rows, lambda rows: rows.total),
            REMAP_PENDING: _of(after.rows, lambda rows: rows.pending),
            REMAP_FAILED: _of(after.rows, lambda rows: rows.failed),
            NEW_RETIRED_PAGES: self._new(before.pages, after.pages, lambda p: p.total),
            RETIREMENT_PENDING: _of(after.pages, lambda pages: pages.pending),
            names.XID_EVENTS: _of(self._xids, len),
            names.NEW_PCIE_REPLAYS: self._new(before.replays, after.replays, int),
            names.PCIE_WIDTH: _of(link, lambda link: link.width),
            names.PCIE_MAX_WIDTH: _of(self._max_link, lambda link: link.width),
            names.PCIE_GENERATION: _of(link, lambda link: link.generation),
            names.PCIE_MAX_GENERATION: _of(self._max_link, lambda link: link.generation),
            names.NVLINKS_UP: self._nvlinks,
        }

    def flags(self) -> list[tuple[str, str]]:
        counts = {name: int(v) for name, v in self.values().items() if not isinstance(v, Reason)}
        found = [*self._memory_flags(counts), *self._xid_flags(), *self._link_flags(counts)]
        return [(flag, f"{self._name} {detail}") for flag, detail in found]

    def _memory_flags(self, counts: dict[str, int]) -> Iterator[tuple[str, str]]:
        if errors := counts.get(names.NEW_ECC_UNCORRECTED):
            had = f"had {plural(errors, 'new uncorrected ECC error')}, so results may be wrong"
            yield names.ECC_ERROR, f"{had}; reset it, and replace it if this recurs"
        # A GPU that the trial left unreadable is judged by what it showed before.
        rows, pages = (
            next((each for each in pair if isinstance(each, Repairs)), Repairs(0, 0, pending=False))
            for pair in (
                (self._after.rows, self._before.rows),
                (self._after.pages, self._before.pages),
            )
        )
        new = counts.get(names.NEW_REMAPPED_ROWS) or counts.get(NEW_RETIRED_PAGES)
        if rows.failed or pages.failed:
            yield names.ROW_REMAP, "has failed to take faulty memory out of use; replace it"
        elif rows.uncorrected > _MOST_UNCORRECTED_ROWS:
            had = f"has remapped {rows.uncorrected} rows for uncorrected errors"
            yield names.ROW_REMAP, f"{had}; replace it"
        elif pages.total > _MOST_RETIRED_PAGES:
            yield names.ROW_REMAP, f"has retired {pages.total} pages of memory; replace it"
        elif new:
            found = plural(new, "faulty row" if counts.get(names.NEW_REMAPPED_ROWS) else "bad page")
            yield names.ROW_REMAP, f"found {found} of memory during the trial; reset it"
        elif rows.pending or pages.pending:
            yield names.ROW_REMAP, "waits to take faulty memory out of use; reset it"

    def _xid_flags(self) -> Iterator[tuple[str, str]]:
        seen = Counter(() if isinstance(self._xids, Reason) else self._xids)
        faults: list[str] = []
        others: list[str] = []
        for xid, count in sorted(seen.items()):
            times = f" {count} times" if count > 1 else ""
            if xid in _XID_FAULTS:
                faults.append(f"Xid {xid} ({_XID_FAULTS[xid]}){times}")
            else:
                others.append(f"Xid {xid}{times}")
        if faults:
            yield names.XID_ERROR, f"reported {', '.join(faults)}; see `dmesg`, and reset it"
        if others:
            cause = "which may come from the workload or the GPU; `dmesg` says more"
            yield names.XID_WARNING, f"reported {', '.join(others)}, {cause}"

    def _link_flags(self, counts: dict[str, int]) -> Iterator[tuple[str, str]]:
        link, most = self._loaded_link(), self._max_link
        if self._is_degraded(link):
            fix = "reseat it, and check the slot's lanes and the firmware's settings"
            yield names.PCIE_DEGRADED, f"ran at {link} under load, and can do {most}; {fix}"
        replays, seconds = counts.get(names.NEW_PCIE_REPLAYS, 0), self._seconds()
        if replays > (allowed := _allowed_replays(most, seconds)):
            had = f"had {replays} PCIe replays in {seconds:.1f} s, where {allowed} are normal"
            yield names.PCIE_REPLAYS, f"{had}; reseat it if this recurs"

    def _seconds(self) -> float:
        return self._after.moment - self._before.moment

    def _loaded_link(self) -> Link | Reason:
        if self._is_degraded(self._link) and self._link_readings < _LEAST_LINK_READINGS:
            return Reason("too_short", f"{self._name} was under load too briefly to judge its link")
        return self._link

    def _is_degraded(self, link: Link | Reason) -> bool:
        if isinstance(link, Reason) or isinstance(self._max_link, Reason):
            return False
        return any(has < most for has, most in zip(link, self._max_link))

    def _counters(self) -> _Counters:
        return _Counters(
            time.monotonic(),
            self._ask("ECC counts", self._queries.ecc_errors),
            self._ask("remapped rows", self._queries.remapped_rows),
            self._ask("retired pages", self._queries.retired_pages),
            self._ask("PCIe replays", self._queries.pcie_replays),
        )

    def _new(self, before: T | Reason, after: T | Reason, count: Callable[[T], int]) -> Value:
        first, last = _of(before, count), _of(after, count)
        if isinstance(first, Reason):
            return first
        if isinstance(last, Reason):
            return last
        if last < first:
            return Reason("impossible_reading", f"{self._name}'s count was reset during the trial")
        return last - first

    def _read_link(self, query: Callable[[], Link]) -> Link | Reason:
        link = self._ask("PCIe link", query)
        if isinstance(link, Link) and not (
            0 < link.width <= _MOST_LANES and 0 < link.generation <= _MOST_GENERATION
        ):
            text = f"{self._name}'s link read {link}, which is impossible"
            return Reason("impossible_reading", text)
        return link

    def _ask(self, what: str, query: Callable[[], T]) -> T | Reason:
        try:
            return query()
        except Unavailable as error:
            return because(f"{self._name} gave no {what}", error.reason)


def _of(reading: T | Reason, figure: Callable[[T], int]) -> Value:
    return reading if isinstance(reading, Reason) else int(figure(reading))


def _allowed_replays(link: Link | Reason, seconds: float) -> int:
    """They come in bursts, so a short trial gets a minute's worth."""
    width, generation = link if isinstance(link, Link) else (16, _MOST_GENERATION)
    gigabits = width * _GIGABITS_A_LANE[min(generation, len(_GIGABITS_A_LANE)) - 1]
    return math.ceil(gigabits / 1000 * max(seconds, 60))
