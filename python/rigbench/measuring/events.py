"""Reading the lines that a workload writes to $RIGBENCH_EVENTS, and giving each its time.

Anything may write `begin NAME`, `end [NAME]` and `metric NAME VALUE`, which are timed as they
arrive. probe.py writes tab-separated lines that carry their time, to a second pipe where they can
wait. It uses the first while lines wait there, so reading the second first keeps their order.
"""

from __future__ import annotations

import math
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from rigbench.linux.pipes import PIPE_BYTES, Watch, enlarge
from rigbench.probe import LONGEST_NAME, LONGEST_TEXT, STAMPED_SUFFIX
from rigbench.text import to_float

PLAIN = ""  # The sender of all plain lines.
_LONGEST_LINE = 4096
_LONGEST_WRITE_S = 0.05  # From a stamp to its pipe. An older one is taken to be of another clock.
BRIEF_S = 0.002  # A line may wait so long while the sampler works.
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\d*[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", re.A)


class Line(NamedTuple):
    moment: float
    lag_s: float  # The most by which it was written before `moment`.
    verb: str  # enter, leave, pause, resume, detach or value; begin or end, with a whole path.
    sender: str
    key: str = ""  # Of one entry into a phase.
    within: Sequence[str] = ()  # Where to look for the phase around it.
    name: str = ""
    value: float | str = ""
    is_aside: bool = False
    around: str = ""  # The path of the phase around it, as far as its sender knows.


class EventReader:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.stamped: int | None = None
        self.problem: str | None = None  # The first line that could not be understood.
        self.high_water_bytes = 0  # The highest peak memory that a process reset.
        self.trusts_stamps = True  # If so, stamped lines can wait without losing their time.
        self._partial = b""
        self._open: list[str] = []  # The paths of the phases that plain lines have begun.
        self._stamp = ("", "")
        self._arrivals: list[Callable[[], list[Line]]] = []  # Parsed later, as that is slow.
        self._held_bytes = 0
        self._seen = math.inf  # When both pipes were last seen empty.

    def open(self) -> None:
        self._plain = Watch(self.descriptor)
        self._seen = time.monotonic()
        with suppress(OSError):  # The probe then keeps to the first pipe.
            path = os.readlink(f"/proc/self/fd/{self.descriptor}") + STAMPED_SUFFIX
            self.stamped = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
            if not enlarge(self.stamped):  # The workload would fill it, and have to wait.
                self.close()

    def close(self) -> None:
        stamped, self.stamped = self.stamped, None
        if stamped is not None:
            os.close(stamped)

    def receive(self, late_s: float = math.inf, stamped_late_s: float = math.inf) -> None:
        """Read and time what is in each pipe. The arguments bound how long it has waited."""
        if self._held_bytes > 2 * PIPE_BYTES:
            return  # Writers wait, and our memory stays bounded.
        since, self._seen = self._seen, time.monotonic()
        has_plain = self._plain.wait(0)
        if self.stamped is not None:
            self._receive(self.stamped, since, stamped_late_s)
        if has_plain:
            self._receive(self.descriptor, since, late_s)

    def keep_up(self) -> None:
        """To be called often during long work, since a plain line is timed as it is received."""
        if time.monotonic() - self._seen > BRIEF_S:
            self.receive()

    def was_quiet(self, until: float) -> None:
        self._seen = until

    def has_more(self) -> bool:
        return bool(self._arrivals)

    def _receive(self, pipe: int, since: float, late_s: float) -> None:
        try:
            data = os.read(pipe, PIPE_BYTES)
        except BlockingIOError:
            return
        now = time.monotonic()
        self._held_bytes += len(data)
        lag_s = min(late_s, now - since)
        self._arrivals.append(partial(self.parse, data, now, since, lag_s, pipe == self.stamped))

    def read(self, *, all_written: bool = False) -> list[Line]:
        """The lines of what has been received, or of all that has been written by now."""
        arrivals, self._arrivals, self._held_bytes = self._arrivals, [], 0
        lines = [line for parse in arrivals for line in parse()]
        if all_written:
            self.receive()
            lines += self.read()
        return lines

    def parse(
        self,
        data: bytes,
        now: float,
        since: float = -math.inf,  # When its pipe was last seen empty.
        lag_s: float = 0.0,
        is_whole: bool = False,
    ) -> list[Line]:
        if is_whole:  # Stamped lines must not be joined to a half-written plain one.
            raws = data.split(b"\n")
        else:
            *raws, rest = (self._partial + data).split(b"\n")
            self._partial = rest[: _LONGEST_LINE + 1]
        lines: list[Line] = []
        for raw in raws:
            self.keep_up()
            text = raw.decode("utf-8-sig", "replace").rstrip("\r")
            if not text.strip():
                continue
            try:
                if len(raw) > _LONGEST_LINE:
                    raise ValueError(f"a line holds at most {_LONGEST_LINE} bytes")
                if text[0] == "@":
                    lines += self._stamped_lines(text, now, since, lag_s)
                else:
                    lines += self._plain_lines(text, now, lag_s)
            except ValueError as error:
                self.problem = self.problem or f"{text[:80]!r} was ignored: {error}"
        return lines

    def _stamped_lines(self, text: str, now: float, since: float, lag_s: float) -> list[Line]:
        stamp, verb, sender, *rest = text[1:].split("\t")
        moment, is_frozen = float(stamp), (sender, stamp) == self._stamp
        self._stamp = sender, stamp
        if since - _LONGEST_WRITE_S <= moment <= now and not is_frozen:
            head = max(moment, since), 0.0
        else:  # By another clock, as in a time namespace.
            head, self.trusts_stamps = (now, lag_s), False
        shape = verb, len(rest)
        if shape == ("value", 4):
            within, name, kind, given = rest
            value = float(given) if kind == "number" else given
            return [Line(*head, verb, sender, "", _places(within), name, value)]
        if shape == ("enter", 5):
            key, within, name, aside, around = rest
            return [Line(*head, verb, sender, key, _places(within), name, "", bool(aside), around)]
        if len(rest) == 1 and verb in ("leave", "pause", "resume", "detach"):
            return [Line(*head, verb, sender, rest[0])]
        if shape == ("peak", 1):
            self.high_water_bytes = max(self.high_water_bytes, int(rest[0]))
            return []
        # A workload may have version 0.1 installed, whose lines have a path and no sender.
        if verb in ("begin", "end") and sender and not rest:
            return [Line(*head, verb, PLAIN, name=sender)]
        if len(rest) == 2 and verb in ("number", "text"):
            value = float(rest[1]) if verb == "number" else rest[1]
            return [Line(*head, "value", PLAIN, name=rest[0], value=value, around=sender)]
        raise ValueError("only rigbench's own lines begin with @")

    def _plain_lines(self, text: str, now: float, lag_s: float) -> list[Line]:
        verb, *words = text.split()
        verb, name = verb.lower(), " ".join(words)
        if verb == "begin" and name:
            self._open.append(_checked("/".join([*self._open[-1:], name])))
            return [Line(now, lag_s, "enter", PLAIN, self._open[-1], name=name)]
        if verb == "end":
            # Ending a phase also ends those inside it.
            for depth in reversed(range(len(self._open))):
                if not name or f"/{self._open[depth]}".endswith(f"/{name}"):
                    ended, self._open = self._open[depth:], self._open[:depth]
                    return [Line(now, lag_s, "leave", PLAIN, key) for key in reversed(ended)]
            raise ValueError("no such phase has begun")
        if verb == "metric" and len(words) > 1:
            value = _value(" ".join(words[1:]))
            return [Line(now, lag_s, "value", PLAIN, name=_checked(words[0]), value=value)]
        raise ValueError("write `begin NAME`, `end NAME` or `metric NAME VALUE`")


@lru_cache(maxsize=64)
def _places(text: str) -> tuple[str, ...]:
    return tuple(map(sys.intern, text.split()))


def _checked(name: str) -> str:
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise ValueError(f"a name is at most {LONGEST_NAME} printable characters")
    return name


def _value(text: str) -> float | str:
    if _MAYBE_THOUSANDS.fullmatch(text):
        raise ValueError("the comma may mark decimals or thousands; print it under LC_ALL=C")
    return to_float(text) if _NUMBER.fullmatch(text) else text[:LONGEST_TEXT]
