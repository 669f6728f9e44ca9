"""Keras 1 to 3, with a bar (`verbose=1`) or without (`verbose=2`)."""

from __future__ import annotations

import re

from rigbench.logs.format import Figures, Format
from rigbench.logs.numbers import NUMBER, to_count, to_decimal
from rigbench.logs.search import PREFIX, OneRank, holds, matching_lines

_HEADING = r"Epoch \d+/\d+\s"
_CLOSING = (
    r"(?:(?<![\d/])(?P<steps>\d{1,12})/(?P=steps) (?:\[[=>.]+\] -|-|(?P<bar>[^\w\s]+))"
    rf"|^{PREFIX}-?)"
    r" ?(?P<seconds>\d{1,3}(?:,\d{3}){1,2}|\d{1,9})s (?:- )?"
    r"(?:(?P<each>\d{1,9})(?P<unit>[mu]?s)/\w+ )?"
    # Small losses end in an exponent, so only 0.1234 shows that it was not cut off.
    rf"(?:.{{0,2000}}? )??- loss: (?P<loss>{NUMBER}|0\.\d{{4}}\Z)"
)
_PLAIN_EPOCH = (
    r"Epoch \d+/\d+\n\n?(?:(\d+)/\1 (?:\[=+\] -|-|━+(?= [1-9]))| -)"
    r" (\d{1,9})s .{0,200}?- loss: \d.*\n"
)
_FIRST_BAR = rf"\s*{PREFIX}\d+/(\d+) (?:\[[=>.]+\]|━)"
_UNITS_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_FEW_BARS = 8


class Reader(Format):
    ID = "keras"
    MARKERS = ("Epoch ", " - val_loss: ")

    def __init__(self) -> None:
        self._rank = OneRank()
        self._headings = False
        self._open = False  # Bars outside an epoch are those of downloads and evaluations.
        self._steps: str | None = None  # Of the open epoch, if its bar shows them.
        self._may_be_redrawn = False
        self._epochs = 0
        self._seconds = 0
        self._last_steps: str | None = None
        self._loss: float | None = None

    def feed(self, text: str) -> None:
        # Where every epoch is just two lines, all but the last can be counted at once.
        plain = list(re.finditer(_PLAIN_EPOCH, text))
        start, end = (plain[0].start(), plain[-1].start()) if plain else (0, 0)
        if plain[1:] and len(re.compile(_HEADING).findall(text, start, end)) == len(plain) - 1:
            self._read_lines(text[:start])
            self._epochs += len(plain) - 1
            self._seconds += sum(int(epoch[2]) for epoch in plain[:-1])
            text = text[end:]
        self._read_lines(text)

    def _read_lines(self, text: str) -> None:
        hints = [_HEADING, *(_closing_hints(text) if holds(text, "- loss: ") else ())]
        lines = {
            text.rfind("\n", 0, match.start()): line
            for hint in hints
            for match, line in matching_lines(text, hint)
        }
        heading, closing = re.compile(_HEADING), re.compile(_CLOSING)
        first_bar = re.compile(_FIRST_BAR)
        for before, line in sorted(lines.items()):
            if heading.search(line):
                if self._rank.wrote(line):
                    self._headings = self._open = True
                    self._may_be_redrawn = False
                    bar = first_bar.match(text, before + 1 + len(line))
                    self._steps = bar[1] if bar else None
            elif (match := closing.search(line)) and self._rank.wrote(line):
                self._close(match, validated=" - val_" in line)

    def _close(self, line: re.Match[str], validated: bool) -> None:
        steps, seconds, loss = line["steps"], to_count(line["seconds"]), to_decimal(line["loss"])
        if self._open and self._steps and steps not in (None, self._steps):
            return  # An evaluation, by a callback or after the epoch was interrupted.
        # Keras 3 draws a full bar with "0s" left to go, then again with the time it took.
        doubtful = bool(line["bar"]) and not seconds and not validated
        if doubtful and line["each"]:
            at_least_s = (int(line["each"]) - 0.5) * _UNITS_S[line["unit"]] * int(steps)
            if at_least_s >= 1:
                return
        if self._may_be_redrawn and self._last_steps == steps:
            doubtful = False
        elif self._open or (validated and not self._headings):  # A lone epoch has no heading.
            self._epochs += 1
        else:
            return
        self.recognised = True
        self._seconds += seconds
        self._last_steps, self._loss = steps, loss
        self._open, self._may_be_redrawn = False, doubtful

    def figures(self) -> Figures:
        return {"epochs": self._epochs, "final_loss": self._loss, "elapsed_s": self._seconds}


def _closing_hints(text: str) -> list[str]:
    """Quick patterns that between them find every closing line, and few of the redraws."""
    without_bar = r"s - loss: (?<!ETA: \ds - loss: )(?<!ETA: \d\ds - loss: )"
    totals = set(re.findall(r"/(\d+) ", text))
    if len(totals) > _FEW_BARS:
        return [without_bar, r"(?<!\d)(\d+)/\1 "]
    return [without_bar, *(f"{total}/{total} " for total in totals)]
