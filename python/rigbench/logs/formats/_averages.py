"""The two closing lines that the TensorFlow and Torch7 benchmark scripts both print."""

from __future__ import annotations

from rigbench.logs.format import Figures
from rigbench.logs.numbers import to_decimal, to_number, with_decimals
from rigbench.logs.search import last_match
from rigbench.model.reason import Reason

TIME_WORD = "(sec/mini-batch)"
_RATE_WORD = "(samples/sec)"


class Averages:
    def __init__(self) -> None:
        self.seconds = ""
        self._rate = ""

    def feed(self, text: str) -> None:
        at = text.rfind(TIME_WORD)
        value = rf"\):\s*({with_decimals(6)})"
        if seconds := last_match(text, TIME_WORD, "sec/mini-batch" + value):
            self.seconds, self._rate = seconds[1], ""
        if rate := last_match(text[at:] if seconds else text, _RATE_WORD, "samples/sec" + value):
            self._rate = rate[1]

    def figures(self) -> Figures:
        return {
            "seconds_per_batch": to_decimal(self.seconds),
            "samples_per_second": to_number(self._rate, context=self.seconds)
            if self._rate
            else Reason("incomplete_log", "the (samples/sec) line is absent or cut off"),
        }
