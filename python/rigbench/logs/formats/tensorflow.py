"""TensorFlow 1 benchmark scripts: a closing average, or the tutorials' line for each step."""

from __future__ import annotations

import re

from rigbench.logs.format import Figures, Match
from rigbench.logs.formats._averages import TIME_WORD, Averages
from rigbench.logs.numbers import ANY_NUMBER, COUNT, to_count, to_decimal
from rigbench.logs.search import holds, last_match
from rigbench.model.reason import Reason

_TOTALS = {
    "for one mini batch": rf"(?<![\d.,])({ANY_NUMBER}) seconds for one mini batch",
    "Forward-backward across": rf"backward across \d+ steps, ({ANY_NUMBER}) \+/- \S+ sec / batch",
}
_STEP_WORD = " examples/sec; "
_STEP = r"\((\d[\d.,]{0,20}) examples/sec; (\d[\d.,]{0,20}) sec/batch"
_BATCH_WORD = "batch_size: "
_SIGNATURES = ("tensorflow/", "* Training on GPU")


class Reader:
    ID = "tensorflow"
    MARKERS = (TIME_WORD, *_TOTALS, _STEP_WORD, _BATCH_WORD, *_SIGNATURES)

    def __init__(self) -> None:
        self._averages = Averages()
        self._steps = _Steps()
        self._seconds: float | None = None
        self._batch: int | None = None
        self._identified = False
        self._mxnet = False  # Its script prints the same banner and averages.

    def feed(self, text: str) -> None:
        self._identified = self._identified or any(holds(text, word) for word in _SIGNATURES)
        self._mxnet = self._mxnet or holds(text, "Mini_batch_size: ")
        self._averages.feed(text)
        for word, pattern in _TOTALS.items():
            if total := last_match(text, word, pattern):
                self._seconds = to_decimal(total[1])
        if batch := last_match(text, _BATCH_WORD, rf"\bbatch_size: +({COUNT})"):
            self._batch = to_count(batch[1])
        if holds(text, _STEP_WORD):
            self._steps.feed(text)

    def match(self) -> Match:
        if self._seconds is not None or self._steps.seen:
            return Match.YES
        if self._averages.seconds:
            return Match.YES if self._identified and not self._mxnet else Match.MAYBE
        return Match.NO

    def figures(self) -> Figures:
        if self._averages.seconds:
            speed = self._averages.figures()
        elif self._seconds is not None:
            speed = {"seconds_per_batch": self._seconds}
        else:
            speed = self._steps.figures()
        return {**speed, "batch_size": self._batch}


class _Steps:
    """`step 10, loss = 4.66 (533.8 examples/sec; 0.240 sec/batch)`"""

    def __init__(self) -> None:
        self.seen = False
        self._loss: float | None = None
        self._count = 0
        self._seconds = 0.0
        self._seconds_per_sample = 0.0

    def feed(self, text: str) -> None:
        self.seen = self.seen or bool(re.search(_STEP, text))
        if loss := last_match(text, _STEP_WORD, rf"loss ?= ?({ANY_NUMBER}) \("):
            self._loss = to_decimal(loss[1])
        # Step 0 builds the graph, and can take a hundred times as long as the rest.
        steps = re.findall(_STEP, re.sub(r"tep 0, .*", "", text))
        if not steps:
            return
        rates, seconds = (_numbers(column) for column in zip(*steps))
        self._count += len(steps)
        self._seconds += sum(seconds)
        if 0 in rates:
            self._seconds_per_sample = float("inf")
        else:
            self._seconds_per_sample += sum(map((1.0).__truediv__, rates))

    def figures(self) -> Figures:
        if not self._count:
            return {
                "seconds_per_batch": Reason("incomplete_log", "only step 0 ran"),
                "final_loss": self._loss,
            }
        return {
            "seconds_per_batch": self._seconds / self._count,
            "samples_per_second": self._count / self._seconds_per_sample
            or Reason("bad_value", "a step's speed was too low to print"),
            "final_loss": self._loss,
        }


def _numbers(texts: tuple[str, ...]) -> list[float]:
    try:
        return list(map(float, texts))  # Twice as quick, and there is a pair on every line.
    except ValueError:
        return list(map(to_decimal, texts))
