"""Torch7 benchmark scripts: a closing average, or the time of a number of iterations."""

from __future__ import annotations

from rigbench.logs.formats._benchmark_script import TIME_WORD, BenchmarkScript
from rigbench.logs.numbers import ANY_NUMBER, COUNT, to_count, to_decimal
from rigbench.logs.search import last_match

_TOTAL_WORD = "Time elapsed for "
_BATCH_WORDS = ("batchsize :", "batchSize :")


class Reader(BenchmarkScript):
    ID = "torch7"
    # The last is a timing line as Lua's `print` spaces it.
    SIGNATURES = ("Running on device: ", "Tensor - size: ", "ModelType: ", "Used time for \t")
    MARKERS = (TIME_WORD, _TOTAL_WORD, *_BATCH_WORDS, *SIGNATURES)

    def feed(self, text: str) -> None:
        super().feed(text)
        pattern = rf"elapsed for ({COUNT}) iters:\s*({ANY_NUMBER})\s+s"
        if (total := last_match(text, _TOTAL_WORD, pattern)) and to_count(total[1]):
            self.seconds = to_decimal(total[2]) / to_count(total[1])
        for word in _BATCH_WORDS:
            if batch := last_match(text, word, rf"\b{word} *({COUNT})"):
                self.batch = to_count(batch[1])
