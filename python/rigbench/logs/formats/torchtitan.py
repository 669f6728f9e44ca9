"""torchtitan's line for each logged step."""

from __future__ import annotations

import re

from rigbench.logs.format import FIRST_FORMATS, Figures, Format
from rigbench.logs.numbers import ANY_NUMBER, COUNT, to_count, to_decimal
from rigbench.logs.search import lines_backwards
from rigbench.model.reason import Reason

_RATE_WORDS = (" tps: ", " wps: ")  # Tokens were called words until late 2024.
_STEP = (
    rf"step: (?<!validate step: ) *(?P<step>{COUNT}) +loss: +(?P<loss>{ANY_NUMBER}) "
    rf"(?=.{{0,200}}memory: ).{{0,200}}? ?[tw]ps: +(?P<rate>{COUNT})"
    rf"(?: +tflops: +(?P<tflops>{ANY_NUMBER}))?"
    rf"(?:.{{0,200}}? mfu: +(?:(?P<mfu>{ANY_NUMBER})%|(?P<no_mfu>N/A))|(?=.*\n))"
)
_NO_MFU = Reason("not_measured", "torchtitan gives none for a quantized model")
_NO_LOSS = Reason(
    "not_reported", "only the last pipeline stage knows the loss; add one of its ranks to LOG_RANK"
)


class Reader(Format):
    ID = "torchtitan"
    MARKERS = _RATE_WORDS
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._last: dict[str, str] = {}
        self._loss: tuple[str, float] | None = None  # With its step.

    def feed(self, text: str) -> None:
        lines = lines_backwards(text, "step: ")
        newest = True
        for match in filter(None, (re.search(_STEP, line[-4000:]) for line in lines)):
            if newest:
                self._last, self.recognised, newest = match.groupdict(), True, False
            if match["step"] != self._last["step"]:
                break
            # The ranks of the other stages print a negative placeholder.
            if not (loss := to_decimal(match["loss"])) < 0:
                self._loss = match["step"], loss
                break

    def figures(self) -> Figures:
        last = self._last
        no_mfu = _NO_MFU if last["no_mfu"] else None
        step, loss = self._loss or (None, None)
        return {
            "tokens_per_second_per_gpu": to_count(last["rate"]),
            "tflops_per_gpu": to_decimal(last["tflops"]) if last["tflops"] else None,
            "mfu_percent": to_decimal(last["mfu"]) if last["mfu"] else no_mfu,
            "iterations": to_count(last["step"]),
            "final_loss": loss if step == last["step"] else _NO_LOSS,
        }
