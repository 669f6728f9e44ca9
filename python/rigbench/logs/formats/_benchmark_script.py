"""What the TensorFlow and Torch7 benchmark scripts share: both end in the same two averages."""

from __future__ import annotations

from typing import ClassVar

from rigbench.logs.format import Figures, Format, Match
from rigbench.logs.numbers import to_decimal, to_number, with_decimals
from rigbench.logs.search import holds, last_match
from rigbench.model.reason import Reason

TIME_WORD = "(sec/mini-batch)"
_VALUE = rf"\):\s*({with_decimals(6)})"


class BenchmarkScript(Format):
    SIGNATURES: ClassVar[tuple[str, ...]]  # Any of these tells whose averages they are.
    seconds: float | None = None  # Of a batch, from a line that only this framework prints.
    batch: int | None = None
    _time = _rate = ""  # The averages, as printed.

    def feed(self, text: str) -> None:
        self.recognised = self.recognised or holds(text, *self.SIGNATURES)
        if time := last_match(text, TIME_WORD, "sec/mini-batch" + _VALUE):
            self._time, self._rate = time[1], ""
            text = text[text.rfind(TIME_WORD) :]
        if rate := last_match(text, "(samples/sec)", "samples/sec" + _VALUE):
            self._rate = rate[1]

    def match(self) -> Match:
        if self.seconds is not None or (self._time and self.recognised):
            return Match.YES
        return Match.MAYBE if self._time else Match.NO

    def figures(self) -> Figures:
        if not self._time:
            return {"seconds_per_batch": self.seconds, "batch_size": self.batch}
        no_rate = Reason("incomplete_log", "the (samples/sec) line is absent or cut off")
        return {
            "seconds_per_batch": to_decimal(self._time),
            "samples_per_second": to_number(self._rate, self._time) if self._rate else no_rate,
            "batch_size": self.batch,
        }
