"""TensorFlow 1 benchmark scripts: a closing average, or the tutorials' line for each step."""

from __future__ import annotations

import math
import re

from rigbench.logs.format import RECORDS, Figures, Match
from rigbench.logs.formats._benchmark_script import TIME_WORD, BenchmarkScript
from rigbench.logs.numbers import ANY_NUMBER, COUNT, Mean, to_count, to_decimal
from rigbench.logs.search import holds, last_match
from rigbench.model.reason import Reason

_TOTALS = {
    "for one mini batch": rf"(?<![\d.,])({ANY_NUMBER}) seconds for one mini batch",
    "Forward-backward across": rf"backward across \d+ steps, ({ANY_NUMBER}) \+/- \S+ sec / batch",
}
# step 10, loss = 4.66 (533.8 examples/sec; 0.240 sec/batch)
_STEP_WORD = " examples/sec; "
_STEP = r"\((\d[\d.,]{0,20}) examples/sec; (\d[\d.,]{0,20}) sec/batch"
_BATCH_WORD = "batch_size: "


class Reader(BenchmarkScript):
    ID = "tensorflow"
    SIGNATURES = ("tensorflow/", "* Training on GPU")
    MARKERS = (TIME_WORD, *_TOTALS, _STEP_WORD, _BATCH_WORD, *SIGNATURES)
    gives_way_to = RECORDS

    def __init__(self) -> None:
        self._mxnet = False  # Its script prints the same banner and averages.
        self._has_steps = False
        self._loss: float | None = None
        self._step_s = Mean()
        self._sample_s = 0.0  # Summed over the steps.

    def feed(self, text: str) -> None:
        super().feed(text)
        self._mxnet = self._mxnet or holds(text, "Mini_batch_size: ")
        self.recognised = self.recognised and not self._mxnet
        for word, pattern in _TOTALS.items():
            if total := last_match(text, word, pattern):
                self.seconds = to_decimal(total[1])
        if batch := last_match(text, _BATCH_WORD, rf"\bbatch_size: +({COUNT})"):
            self.batch = to_count(batch[1])
        if holds(text, _STEP_WORD):
            self._read_steps(text)

    def _read_steps(self, text: str) -> None:
        self._has_steps = self._has_steps or bool(re.search(_STEP, text))
        if loss := last_match(text, _STEP_WORD, rf"loss ?= ?({ANY_NUMBER}) \("):
            self._loss = to_decimal(loss[1])
        # Step 0 builds the graph, and can take a hundred times as long as the rest.
        if steps := re.findall(_STEP, re.sub(r"tep 0, .*", "", text)):
            rates, seconds = map(_numbers, zip(*steps))
            self._step_s.add_all(seconds)
            self._sample_s += math.inf if 0 in rates else sum(map((1.0).__truediv__, rates))

    def match(self) -> Match:
        return Match.YES if self._has_steps else super().match()

    def figures(self) -> Figures:
        if (closing := super().figures())["seconds_per_batch"] is not None:
            return closing
        known = {"final_loss": self._loss, "batch_size": self.batch}
        if not (steps := self._step_s.count):
            return {"seconds_per_batch": Reason("incomplete_log", "only step 0 ran"), **known}
        rate = steps / self._sample_s or Reason("bad_value", "a step's speed was too low to print")
        return {"seconds_per_batch": self._step_s.mean(), "samples_per_second": rate, **known}


def _numbers(texts: tuple[str, ...]) -> list[float]:
    try:
        return list(map(float, texts))  # Twice as quick, and there is a pair on every line.
    except ValueError:
        return list(map(to_decimal, texts))
