"""The phases of a spec's `phases:`: their records, or why one has no figures."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from rigbench.measuring.buffer_signs import ACCURACY_S
from rigbench.measuring.energy import Energy
from rigbench.measuring.line_matcher import Found
from rigbench.measuring.matcher_process import TOO_SLOW, MatcherProcess
from rigbench.measuring.phases import Edge, Phases, is_too_late
from rigbench.model.plan import PhasePatterns
from rigbench.model.reason import Reason
from rigbench.model.records import Phase
from rigbench.model.work import NOT_TIMED

_SHORTEST_S = 2 * ACCURACY_S
_FLAGGED_SHARE = 0.01
_GAP_S = 0.05  # Between runs that are closer, a meter's errors at the two edges cancel.
_AFTER_EXIT_S = 0.05  # A filter such as `tee` may pass a line on so long after the command's end.
_UNBUFFER = (
    "have the command flush each line, as with `python -u`, `stdbuf -oL`, `grep --line-buffered`, "
    "`sed -u` or `conda run --no-capture-output`"
)


class LinePhases:
    def __init__(self, patterns: Mapping[str, PhasePatterns]) -> None:
        self.names = list(patterns)
        self.matcher = MatcherProcess(patterns)
        self._phases = Phases()
        self._waiting: list[Found] = []
        self._open: dict[str, Edge] = {}
        self._maybe: dict[str, tuple[float, Edge]] = {}
        self._ended: dict[str, float] = {}
        self._seconds = dict.fromkeys(patterns, 0.0)
        self._gaps = dict.fromkeys(patterns, 0)
        self._lag_s = dict.fromkeys(patterns, 0.0)
        # For each sign of a buffer, the longest that an edge of each phase may have waited.
        self._waits: dict[str, dict[str, float]] = {"held": {}, "doubted": {}}
        self._reasons: dict[str, Reason] = {}

    def mark_window(self, moment: float) -> None:
        """At its opening, and for its end once all the output has been read."""
        self.matcher.put(0, b"", moment, 0.0)

    def receive(self) -> bool:
        """Whether an edge waits for a reading."""
        self._waiting += self.matcher.read()
        return bool(self._waiting)

    def place(self, edge_at: Callable[[float], Edge], remembered_since: float) -> None:
        """The meters' readings are at hand from `remembered_since` on."""
        waiting, self._waiting = self._waiting, []
        for found in waiting:
            name = found.name
            if found.verb == "unmatched":
                self._reasons[name] = Reason("not_reported", found.text)
            elif (waits := self._waits.get(found.verb)) is not None:
                waits[name] = max(waits.get(name, 0.0), found.lag_s)
            elif found.verb == "maybe":
                if found.moment >= remembered_since:
                    self._maybe[name] = found.moment, edge_at(found.moment)
            elif name in self._reasons:
                continue
            elif edge := dict(self._maybe.values()).get(found.moment):
                self._add(found, edge)
            elif found.moment < remembered_since:
                self._reasons[name] = TOO_SLOW
            else:
                self._add(found, edge_at(found.moment))

    def finish(self, closed: float) -> None:
        self.mark_window(closed)
        self._waiting += self.matcher.finish()

    def _add(self, found: Found, edge: Edge) -> None:
        name, moment = found.name, edge.energy.moment
        # A line that was read after the window is placed at its end, which is that much nearer.
        lag_s = found.lag_s - (found.moment - moment)
        if lag_s < -_AFTER_EXIT_S:
            why = "a process that outlived the command printed its line; make the command wait"
            self._reasons[name] = Reason("not_reported", why)
            return
        self._lag_s[name] = max(self._lag_s[name], lag_s)
        if found.verb == "begin":
            self._open[name] = edge
            self._gaps[name] += moment - self._ended.get(name, moment) > _GAP_S
            return
        since = self._ended.get(name, moment)
        if found.verb == "end":
            begin = self._open.pop(name)
            since = begin.energy.moment
            self._phases.add_run(name, begin)
        self._phases.end_run(name, edge)
        self._seconds[name] += max(moment - since, 0.0)
        self._ended[name] = moment

    def records(
        self, energy: Energy, opened: float
    ) -> tuple[list[Phase], dict[str, Reason], list[tuple[str, str]]]:
        """Those that were timed, the reason for each of the others, and the trial's flags."""
        reasons = {}
        for name in self.names:
            if why := self.matcher.problem or self._reasons.get(name) or self._doubt(name):
                reasons[name] = Reason(why.code, f"the phase {name!r} was not timed: {why.text}")
                self._phases.forget(name)
        records = self._phases.records(energy, opened)
        flags = [(NOT_TIMED, why.text) for why in reasons.values()]
        for name in (name for name in self.names if name not in reasons):
            if detail := self._lateness(name):
                flags.append(("late_edge", f"an edge of {name!r} may be late: {detail}"))
            seconds = self._seconds[name]
            mean_s = seconds / (self._gaps[name] + 1)
            if mean_s < (shortest_s := energy.shortest_span_s(mean_s)) <= seconds:
                took = f"the runs of {name!r} took under {shortest_s:.4g} s on average"
                flags.append(("short_phase", f"{took}, too short for its energy to be exact"))
        return records, reasons, [*flags, *self._phases.flags.items()]

    def _doubt(self, name: str) -> Reason | None:
        seconds = self._seconds[name]
        if is_too_late(self._lag_s[name], seconds):
            late = f"rigbench was held up and read a line up to {self._lag_s[name]:.2f} s late"
            return Reason("held_up", f"{late}; run it again")
        if seconds < _SHORTEST_S:
            return Reason(
                "too_short",
                f"its begin and end came within {_SHORTEST_S * 1000:g} ms, so it is too short to "
                f"time, or its lines waited in a buffer; {_UNBUFFER}",
            )
        if is_too_late(self._waits["held"].get(name, 0.0), seconds):
            why = f"its lines came together, after waiting in a buffer; {_UNBUFFER}"
            return Reason("buffered_output", why)
        return None

    def _lateness(self, name: str) -> str | None:
        noticeable_s = max(ACCURACY_S, _FLAGGED_SHARE * self._seconds[name])
        waited_s = max(waits.get(name, 0.0) for waits in self._waits.values())
        if waited_s > noticeable_s:
            came = f"its line came with others after {waited_s:.2f} s, as if out of a buffer"
            return f"{came}; {_UNBUFFER}"
        if self._lag_s[name] > noticeable_s:
            return f"rigbench was held up, and read its line up to {self._lag_s[name]:.3f} s late"
        return None
