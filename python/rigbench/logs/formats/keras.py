"""Keras 1 to 3, with a bar (`verbose=1`) or without (`verbose=2`)."""

from __future__ import annotations

import re

from rigbench.logs.format import FIRST_FORMATS, RECORDS, Figures, Format, Match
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
_CALLBACK = r"(?:saving|val_|\w+ (?:improved|did not)|Learning|Reduce|early stop)"
# What only `fit` and its callbacks print.
_SIGNS_OF_FIT = {
    "Epoch 1: ": rf"Epoch 1: {_CALLBACK}",
    "Epoch 00001: ": rf"Epoch 00001: {_CALLBACK}",
    "Train ": r"Train (?:on|for) \d+ (?:samples|steps)",
    "TimeHistory: ": r"TimeHistory: \d",
    " - lr: ": r" - lr: \d",
    " - learning_rate: ": r" - learning_rate: \d",
}
_TRAINING_STEP_IS_SLOWER = 1.5


class _Unheaded:
    """A `fit` of one epoch prints no heading, and its line looks like that of `evaluate`."""

    def __init__(self) -> None:
        self.is_fit = False
        self.epochs = self.seconds = 0
        self.loss: float | None = None
        self._steps = 0
        self._step_s = 0.0
        self._may_be_redrawn = False

    def close(self, line: re.Match[str], doubtful: bool) -> None:
        steps, seconds = int(line["steps"] or 0), to_count(line["seconds"])
        if not steps:
            return
        each_s = int(line["each"]) * _UNITS_S[line["unit"]] if line["each"] else 0
        step_s = each_s or max(seconds, 0.5) / steps
        if self._steps not in (0, steps):
            # Beside an evaluation, training has more steps, and slower ones.
            (_, short_s), (_, long_s) = sorted([(self._steps, self._step_s), (steps, step_s)])
            is_clear = long_s > short_s * _TRAINING_STEP_IS_SLOWER
            self.is_fit = self.is_fit or is_clear
            if not is_clear or steps < self._steps:
                return
            self.epochs, self.seconds, self._may_be_redrawn = 0, 0, False
        self.epochs += not self._may_be_redrawn
        self.seconds += seconds
        self.loss = to_decimal(line["loss"])
        self._steps, self._step_s = steps, step_s
        self._may_be_redrawn = doubtful and not self._may_be_redrawn


class Reader(Format):
    ID = "keras"
    MARKERS = ("Epoch ", " - loss: ", "Train on ", "Train for ", "TimeHistory: ")
    gives_way_to = tuple(name for name in FIRST_FORMATS if name != "keras")  # While unheaded.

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
        self._unheaded = _Unheaded()

    def feed(self, text: str) -> None:
        if not (self._headings or self._unheaded.is_fit):
            signs = (sign for word, sign in _SIGNS_OF_FIT.items() if holds(text, word))
            self._unheaded.is_fit = any(re.search(sign, text) for sign in signs)
        # Where every epoch is just two lines, all but the last can be counted at once.
        plain = list(re.finditer(_PLAIN_EPOCH, text)) if holds(text, "- loss: ") else []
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
        elif self._open or (validated and not self._headings):
            self._epochs += 1
        else:
            if not self._headings:
                self._unheaded.close(line, doubtful)
            return
        self.recognised, self.gives_way_to = True, RECORDS
        self._seconds += seconds
        self._last_steps, self._loss = steps, loss
        self._open, self._may_be_redrawn = False, doubtful

    def match(self) -> Match:
        if self.recognised or self._headings or not self._unheaded.epochs:
            return super().match()
        return Match.YES if self._unheaded.is_fit else Match.MAYBE

    def figures(self) -> Figures:
        if not self.recognised:
            lone = self._unheaded
            return {"epochs": lone.epochs, "final_loss": lone.loss, "elapsed_s": lone.seconds}
        return {"epochs": self._epochs, "final_loss": self._loss, "elapsed_s": self._seconds}


def _closing_hints(text: str) -> list[str]:
    """Quick patterns that between them find every closing line, and few of the redraws."""
    without_bar = r"s - loss: (?<!ETA: \ds - loss: )(?<!ETA: \d\ds - loss: )"
    totals = set(re.findall(r"/(\d+) ", text))
    if len(totals) > _FEW_BARS:
        return [without_bar, r"(?<!\d)(\d+)/\1 "]
    return [without_bar, *(f"{total}/{total} " for total in totals)]
