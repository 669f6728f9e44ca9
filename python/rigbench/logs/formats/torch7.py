"""Torch7 benchmark scripts: a closing average, or the time of a number of iterations."""

from __future__ import annotations

from rigbench.logs.format import Figures, Match
from rigbench.logs.formats._averages import TIME_WORD, Averages
from rigbench.logs.numbers import ANY_NUMBER, COUNT, to_count, to_decimal
from rigbench.logs.search import holds, last_match

_TOTAL_WORD = "Time elapsed for "
_BATCH_WORDS = ("batchsize :", "batchSize :")
# The last is a timing line as Lua's `print` spaces it.
_SIGNATURES = ("Running on device: ", "Tensor - size: ", "ModelType: ", "Used time for \t")


class Reader:
    ID = "torch7"
    MARKERS = (TIME_WORD, _TOTAL_WORD, *_BATCH_WORDS, *_SIGNATURES)

    def __init__(self) -> None:
        self._averages = Averages()
        self._seconds: float | None = None
        self._batch: int | None = None
        self._identified = False

    def feed(self, text: str) -> None:
        self._identified = self._identified or any(holds(text, word) for word in _SIGNATURES)
        self._averages.feed(text)
        pattern = rf"elapsed for ({COUNT}) iters:\s*({ANY_NUMBER})\s+s"
        if (total := last_match(text, _TOTAL_WORD, pattern)) and to_count(total[1]):
            self._seconds = to_decimal(total[2]) / to_count(total[1])
        for word in _BATCH_WORDS:
            if batch := last_match(text, word, rf"\b{word} *({COUNT})"):
                self._batch = to_count(batch[1])

    def match(self) -> Match:
        if self._seconds is not None:
            return Match.YES
        if self._averages.seconds:
            return Match.YES if self._identified else Match.MAYBE
        return Match.NO

    def figures(self) -> Figures:
        if self._averages.seconds:
            return {**self._averages.figures(), "batch_size": self._batch}
        return {"seconds_per_batch": self._seconds, "batch_size": self._batch}
