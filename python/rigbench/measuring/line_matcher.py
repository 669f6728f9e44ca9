"""Finding the edges of a spec's `phases:` in a workload's output.

This runs as a process of its own: a regular expression holds the GIL until it is done, so a slow
one would stop the threads that time the output and read the meters.
"""

from __future__ import annotations

import codecs
import json
import re
import signal
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count
from typing import NamedTuple

from rigbench.logs.lines import Lines
from rigbench.logs.rules import short_lines
from rigbench.measuring.buffer_signs import BufferSigns
from rigbench.model.plan import PhasePatterns

HEADER = struct.Struct("=BIdd")  # Before each piece of output: its stream, size, moment and lag.
LONGEST_MATCH_S = 5
_LONGEST_UNFINISHED = 4096  # A longer line is matched only once it has ended.
_KEPT_FOR_HINTS = 2**16


class Found(NamedTuple):
    """Besides `begin` and `end`, the verb is one of these.

    extend     the phase's last end moves here
    maybe      the stream of this name has an unfinished line, which may turn out to be an edge
    held       an edge came out of a buffer, where it waited for up to `lag_s`
    doubted    the same, unless the workload itself printed all its lines at once
    unmatched  the phase has no figures, for the reason in `text`
    """

    verb: str
    name: str
    moment: float = 0.0
    lag_s: float = 0.0
    text: str = ""


@dataclass
class _Phase:
    name: str
    begin: str | None
    end: str | None
    outer: _Phase | None = None
    is_open: bool = False
    begins: int = 0  # Of its latest run, less the ends: each rank prints its own.
    runs: int = 0
    follows_itself: bool = False  # The line that opened it also closed the run before.
    was_cut: bool = False  # The phase around it ended first.


class _Stream:
    def __init__(self) -> None:
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.lines = Lines()
        self.used: set[str] = set()  # The patterns that its unfinished line has matched.
        self.is_at_line_start = True
        self.arrival = (0.0, 0.0)  # The moment and lag of its last piece.
        self.buffering = BufferSigns()


class Matcher:
    def __init__(self, phases: Mapping[str, PhasePatterns]) -> None:
        self._phases: list[_Phase] = []  # Outer ones first.
        for name in sorted(phases, key=lambda name: name.count("/")):
            around = (each for each in self._phases[::-1] if name.startswith(f"{each.name}/"))
            outer = next(around, None)
            self._phases.append(_Phase(name, phases[name]["begin"], phases[name]["end"], outer))
        texts = (text for phase in self._phases for text in (phase.begin, phase.end) if text)
        self._searches = {text: re.compile(text).search for text in texts}
        self._matched: set[str] = set()
        self._streams = (_Stream(), _Stream())
        self._head = self._tail = ""

    def start(self, moment: float) -> list[Found]:
        for stream in self._streams:
            stream.arrival = (moment, 0.0)
        return list(self._line(set(), moment, 0.0, is_start=True))

    def feed(self, place: int, data: bytes, moment: float, lag_s: float) -> list[Found]:
        stream = self._streams[place]
        text = stream.decoder.decode(data).replace("\b", "\r")
        # A progress bar's line ends with the next redraw, but was written before.
        ends_only = not stream.is_at_line_start and text.startswith(("\r", "\n"))
        found: list[Found] = []
        if whole := stream.lines.feed(text):
            lines = short_lines(whole)
            self._keep(whole)
            hits: dict[int, set[str]] = {}
            for pattern, search in self._searches.items():
                for at in compress(count(), map(search, lines)):
                    if at or pattern not in stream.used:
                        hits.setdefault(at, set()).add(pattern)
            for at in sorted(hits):
                arrival = stream.arrival if ends_only and not at else (moment, lag_s)
                found += self._line(hits[at], *arrival)
            stream.used = set()
        rest = stream.lines.rest()
        stream.is_at_line_start = not rest
        so_far: set[str] = set()
        if 0 < len(rest) <= _LONGEST_UNFINISHED:
            so_far = {each for each, search in self._searches.items() if search(rest)} - stream.used
        if sure := {pattern for pattern in so_far if self._is_sure(pattern, rest)}:
            stream.used |= sure
            found += self._line(sure, moment, lag_s)
        edges = {(each.verb, each.name) for each in found}
        stream.buffering.see(data, moment - stream.arrival[0], edges)
        if so_far - sure:
            found.append(Found("maybe", str(place), moment))
        stream.arrival = moment, lag_s
        return found

    def finish(self, closed: float) -> list[Found]:
        found: list[Found] = []
        for stream in sorted(self._streams, key=lambda stream: stream.arrival):
            if rest := stream.lines.rest():
                self._keep(rest + "\n")
                hits = {p for p, search in self._searches.items() if search(short_lines(rest)[-1])}
                found += self._line(hits - stream.used, *stream.arrival)
            signs = stream.buffering.at_exit(closed - stream.arrival[0])
            found += [Found(verb, name, lag_s=waited_s) for verb, name, waited_s in signs]
        found += self._line(set(), closed, 0.0, is_exit=True)
        for phase in self._phases:
            if problem := self._problem(phase):
                found.append(Found("unmatched", phase.name, text=problem))
        return found

    def _is_sure(self, pattern: str, unfinished: str) -> bool:
        """Whether the line matches however it goes on: `iter 6` may become `iter 60`."""
        search = self._searches[pattern]
        return "(?!" not in pattern and all(search(unfinished + more) for more in ("0", " ."))

    def _line(
        self,
        hits: set[str],
        moment: float,
        lag_s: float,
        *,
        is_start: bool = False,
        is_exit: bool = False,
    ) -> Iterator[Found]:
        """A line closes phases first, and then opens them."""
        self._matched |= hits
        closed: set[str] = set()
        for phase in self._phases:
            outer_ended = phase.outer.name in closed if phase.outer else is_exit
            is_its_end = phase.end in hits or (phase.end is None and outer_ended)
            if not phase.is_open:
                if phase.end in hits and phase.begins and phase.begin not in hits:
                    phase.begins -= 1
                    yield Found("extend", phase.name, moment, lag_s)
            elif is_its_end:
                yield Found("end", phase.name, moment, lag_s)
                phase.is_open, phase.begins, phase.runs = False, phase.begins - 1, phase.runs + 1
                closed.add(phase.name)
            elif outer_ended and phase.outer:
                phase.was_cut |= not phase.follows_itself
                phase.is_open, phase.begins = False, 0
                closed.add(phase.name)
        opened: set[str] = set()
        for phase in self._phases:
            outer_began = phase.outer.name in opened if phase.outer else is_start
            is_its_begin = phase.begin in hits or (phase.begin is None and outer_began)
            if not is_its_begin or (phase.outer and not phase.outer.is_open):
                continue
            if not phase.is_open:
                yield Found("begin", phase.name, moment, lag_s)
                phase.is_open, phase.begins = True, 0
                phase.follows_itself = phase.name in closed
                opened.add(phase.name)
            phase.begins += 1

    def _keep(self, lines: str) -> None:
        if len(self._head) < _KEPT_FOR_HINTS:
            self._head += lines[:_KEPT_FOR_HINTS]
        elif len(tail := self._tail + lines[-_KEPT_FOR_HINTS:]) > 2 * _KEPT_FOR_HINTS:
            self._tail = tail[-_KEPT_FOR_HINTS:].partition("\n")[2]
        else:
            self._tail = tail

    def _problem(self, phase: _Phase) -> str | None:
        is_unfinished = phase.was_cut or (phase.is_open and not phase.follows_itself)
        if phase.runs and not is_unfinished:
            return None
        edge, pattern = ("end", phase.end) if is_unfinished else ("begin", phase.begin)
        if pattern and pattern not in self._matched:
            return f"no line of the output matches its {edge}, `{pattern}`{self._hint(pattern)}"
        if phase.outer and pattern is None:
            return f"it has no {edge} of its own, and {phase.outer.name!r} did not {edge}"
        if phase.outer and (phase.was_cut or not is_unfinished):
            return f"no line inside {phase.outer.name!r} matches its {edge}, `{pattern}`"
        return f"no line matches its end, `{pattern}`, after its {'last ' * bool(phase.runs)}begin"

    def _hint(self, pattern: str) -> str:
        if not self._head:
            return "; the workload printed nothing"
        lines = short_lines(f"{self._head}\n{self._tail}")
        others = (
            pattern.removeprefix("^"),
            pattern.removesuffix("$"),
            f"(?i){pattern}",
            re.sub(r"(?<![\\\[]) +(?![*+?{\]])", r"\\s+", pattern),
            re.sub(r"[][(){}|*+?]", r"\\\g<0>", pattern),
        )
        for other in others:
            with suppress(re.error):
                if other and other != pattern and any(map(re.compile(other).search, lines)):
                    return f"; one matches `{other}`"
        return "; see the trial's stdout.log and stderr.log"


def main() -> None:
    """Reads the phases as a line of JSON, then the pieces. Empty ones open and close the window."""
    source = sys.stdin.buffer
    matcher = Matcher(json.loads(source.readline()))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    print(flush=True)
    empty = iter((matcher.start, matcher.finish))
    while len(header := source.read(HEADER.size)) == HEADER.size:
        place, size, moment, lag_s = HEADER.unpack(header)
        data = source.read(size)
        signal.alarm(LONGEST_MATCH_S)  # Ends a runaway pattern, even if rigbench is gone.
        found = matcher.feed(place, data, moment, lag_s) if size else next(empty)(moment)
        signal.alarm(0)
        if found:
            print(json.dumps(found), flush=True)
