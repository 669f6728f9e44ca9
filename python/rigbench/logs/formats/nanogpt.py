"""nanoGPT's train.py and bench.py, and the forks that add fields to their lines."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from itertools import accumulate

from rigbench.logs.format import FIRST_FORMATS, Figures, Format
from rigbench.logs.numbers import ANY_NUMBER, NUMBER, from_ms, to_decimal
from rigbench.logs.search import last_match
from rigbench.model.reason import Reason

_MS = r"\d{1,12}(?:[.,]\d{1,20})?"
_TIMES = rf"iter \d+: loss [^,\n]{{1,40}}(?:, time|,.{{1,120}}?, time) ({_MS}) ?ms"
_BANNER = "tokens per iteration will be"
_MFU = rf"(?:.{{0,120}}?, (?:mfu|MFU):? (?P<mfu>{ANY_NUMBER})%)?"
_ITERATION = (
    rf"iter (?P<number>\d{{1,12}}): loss (?P<loss>{ANY_NUMBER})"
    rf".{{0,120}}?, time {_MS} ?ms{_MFU}"
)
_BENCH_WORD = "time per iteration: "
_BENCH = rf"{_BENCH_WORD}(?P<ms>{_MS})ms, MFU: (?P<mfu>{ANY_NUMBER})%"
_EVALUATION = rf"step \d.{{0,40}}?: train loss .{{1,40}}?, val loss ({NUMBER})"
_MOST_TIMES = 100_000  # Different ones. Beyond that they are rounded, to bound the memory.
_NO_MFU = Reason("not_measured", "nanoGPT gives none in its first five iterations")


class Reader(Format):
    ID = "nanogpt"
    MARKERS = (": loss ", ", val loss ", "ms, MFU: ")
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._times_ms: Counter[str] = Counter()  # As printed.
        self._is_new_run = False
        self._iteration: int | None = None
        self._loss: float | None = None
        self._val_loss: float | None = None
        self._mfu: float | None = None

    def feed(self, text: str) -> None:
        if last := last_match(text, ", time ", _ITERATION):
            self._count_times(text[: text.rfind(last[0]) + len(last[0])])
            self._iteration, self._loss = int(last["number"]), to_decimal(last["loss"])
        elif self._loss is None and (last := last_match(text, _BENCH_WORD, _BENCH)):
            self._times_ms = Counter([last["ms"]])  # The one before is its warm-up.
        if last:
            self._mfu = to_decimal(last["mfu"]) if last["mfu"] else None
            self.recognised = bool(self._times_ms)
        # A run that began after the last iteration counts once it has one of its own.
        self._is_new_run |= text.rfind(_BANNER) > (text.rfind(last[0]) if last else -1)
        if evaluation := last_match(text, ", val loss ", _EVALUATION):
            self._val_loss = to_decimal(evaluation[1])

    def _count_times(self, text: str) -> None:
        start = max(text.rfind(_BANNER), text.rfind("iter 0: loss "))
        if self._is_new_run or start >= 0:  # Of several runs in one file, the last counts.
            self._times_ms, self._is_new_run = Counter(), False
        self._times_ms.update(re.findall(_TIMES, text[max(start, 0) :]))
        if len(self._times_ms) > _MOST_TIMES:
            exact, self._times_ms = self._times_ms, Counter()
            for time, count in exact.items():
                self._times_ms[f"{to_decimal(time):.4g}"] += count

    def figures(self) -> Figures:
        return {
            # An iteration that compiles or evaluates takes far longer than the rest.
            "seconds_per_batch": from_ms(_median(self._times_ms)),
            "mfu_percent": _NO_MFU if self._mfu and self._mfu < 0 else self._mfu,
            "iterations": self._iteration,
            "final_loss": self._loss,
            "val_loss": self._val_loss,
        }


def _median(counts: Counter[str]) -> float:
    values = sorted(counts, key=to_decimal)
    ends = list(accumulate(counts[value] for value in values))
    middle = (bisect_right(ends, at // 2) for at in (ends[-1] - 1, ends[-1]))
    low, high = (to_decimal(values[at]) for at in middle)
    return (low + high) / 2
