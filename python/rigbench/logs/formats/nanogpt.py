"""nanoGPT's train.py and bench.py, and the forks that add fields to their lines."""

from __future__ import annotations

import operator
import re
from bisect import bisect_right
from collections import Counter
from itertools import accumulate

from rigbench.logs.format import FIRST_FORMATS, Figures, Format
from rigbench.logs.numbers import ANY_NUMBER, NUMBER, from_ms, to_decimal
from rigbench.logs.search import last_match
from rigbench.model.reason import Reason

_TIMES = r"iter (\d{1,12}): loss [^\n]{1,120}?, time (\d[\d.,]{0,20}) ?ms"
_MFU = rf"(?:.{{0,120}}?, (?:mfu|MFU):? (?P<mfu>{ANY_NUMBER})%)?"
_ITERATION = (
    rf"iter (?P<number>\d{{1,12}}): loss (?P<loss>{ANY_NUMBER})"
    rf".{{0,120}}?, time \d[\d.,]{{0,20}} ?ms{_MFU}"
)
_BENCH_WORD = "time per iteration: "
_BENCH = rf"{_BENCH_WORD}(?P<ms>{ANY_NUMBER})ms, MFU: (?P<mfu>{ANY_NUMBER})%"
_EVALUATION = rf"step \d.{{0,40}}?: train loss .{{1,40}}?, val loss ({NUMBER})"
_MOST_TIMES = 100_000  # Different ones. Beyond that they are rounded, to bound the memory.
_NO_MFU = Reason("not_measured", "nanoGPT gives none in its first five iterations")


class Reader(Format):
    ID = "nanogpt"
    MARKERS = (": loss ", ", val loss ", "ms, MFU: ")
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._times_ms: Counter[float] = Counter()
        self._iteration = -1
        self._loss: float | None = None
        self._val_loss: float | None = None
        self._mfu: float | None = None

    def feed(self, text: str) -> None:
        if last := last_match(text, ", time ", _ITERATION):
            self._count_times(text)
            self._iteration, self._loss = int(last["number"]), to_decimal(last["loss"])
        elif self._loss is None and (last := last_match(text, _BENCH_WORD, _BENCH)):
            self._times_ms = Counter([to_decimal(last["ms"])])  # The one before is its warm-up.
        if last:
            self._mfu = to_decimal(last["mfu"]) if last["mfu"] else None
            self.recognised = bool(self._times_ms)
        if evaluation := last_match(text, ", val loss ", _EVALUATION):
            self._val_loss = to_decimal(evaluation[1])

    def _count_times(self, text: str) -> None:
        found = re.findall(_TIMES, text)
        numbers = [int(number) for number, _ in found]
        fell = list(map(operator.lt, numbers, [self._iteration, *numbers]))
        if True in fell:  # Of several runs in one file, the last counts.
            self._times_ms.clear()
            found = found[-1 - fell[::-1].index(True) :]
        self._times_ms.update(to_decimal(time) for _, time in found)
        if len(self._times_ms) > _MOST_TIMES:
            exact, self._times_ms = self._times_ms, Counter()
            for time, count in exact.items():
                self._times_ms[float(f"{time:.4g}")] += count

    def figures(self) -> Figures:
        return {
            # An iteration that compiles or evaluates takes far longer than the rest.
            "seconds_per_batch": from_ms(_median(self._times_ms)),
            "mfu_percent": _NO_MFU if self._mfu and self._mfu < 0 else self._mfu,
            "iterations": None if self._loss is None else self._iteration,
            "final_loss": self._loss,
            "val_loss": self._val_loss,
        }


def _median(counts: Counter[float]) -> float:
    values = sorted(counts)
    ends = list(accumulate(counts[value] for value in values))
    low, high = (values[bisect_right(ends, at // 2)] for at in (ends[-1] - 1, ends[-1]))
    return (low + high) / 2
