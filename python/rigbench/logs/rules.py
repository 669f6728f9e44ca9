"""A metric that a spec picks out of a log with its own regular expression."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterator

from rigbench.logs.lines import UnreadableLog
from rigbench.logs.numbers import to_number
from rigbench.model.reason import Reason

MAX_VALUES = 1_000_000
_MAX_PIECE_CHARS = 1 << 14
_UNCLEAR = "its pattern matched a text whose commas or points make it no clear number"


class Rule:
    """The value is the group named `value`, else the first that matched, else the whole match."""

    def __init__(self, pattern: str, *, may_quote: bool = True) -> None:
        self._pattern, self._may_quote = re.compile(pattern), may_quote
        self._values: deque[float | None] = deque(maxlen=MAX_VALUES)
        self._bad_last: str | None = None
        self._unclear: str | None = None

    def feed(self, lines: list[str]) -> None:
        for line in filter(self._pattern.search, lines):
            for match in self._pattern.finditer(line):
                self._take(match)

    def _take(self, match: re.Match[str]) -> None:
        if "value" in self._pattern.groupindex:
            text = match["value"] or ""
        else:
            text = next((group for group in match.groups() if group is not None), match[0])
        try:
            # Loose patterns such as ([\d.]+) also catch the punctuation after a number.
            value = to_number(text.strip().rstrip(".,;"), match.string if "," in text else "")
        except UnreadableLog as error:
            self._unclear = str(error) if self._may_quote else _UNCLEAR
            return
        except ValueError:
            value = None
        if value is not None and math.isfinite(value):
            self._values.append(value)
            self._bad_last = None
            return
        if value is not None or self._values:  # A word before the first number is a heading.
            self._values.append(None)
        shown = repr(text[:40]) if self._may_quote or value is not None else "a text"
        self._bad_last = f"its pattern last matched {shown}, which is not a finite number"

    def value(self) -> float | list[float | None] | Reason | None:
        # A run that ends in `loss nan` must not be credited with the last loss before that.
        if problem := self._unclear or self._bad_last:
            return Reason("bad_value", problem)
        if not self._values:
            return Reason("not_reported", f"no line of the output matches {self._pattern.pattern}")
        return self._values[0] if len(self._values) == 1 else list(self._values)


def short_lines(text: str) -> list[str]:
    """The lines of a block, long ones in pieces: most patterns take quadratic time on some line."""
    lines = text.removesuffix("\n").split("\n")
    if max(map(len, lines)) <= _MAX_PIECE_CHARS:
        return lines
    return [piece for line in lines for piece in _pieces(line)]


def _pieces(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > _MAX_PIECE_CHARS:
        end = start + _MAX_PIECE_CHARS
        cut = line.rfind(", ", start, end) + 1 or line.rfind(" ", start, end)
        if cut > start:
            yield line[start:cut]
            start = cut
        else:  # Skip a word this long: any cut in it could split a number.
            start = line.find(" ", end)
            if start < 0:
                return
    yield line[start:]
