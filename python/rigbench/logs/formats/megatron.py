"""Megatron-LM and its forks: a line of `name: value |` fields for each logged iteration."""

from __future__ import annotations

import re

from rigbench.logs.format import FIRST_FORMATS, Figures, Format
from rigbench.logs.formats._losses import training_loss
from rigbench.logs.numbers import NUMBER, from_ms, to_decimal
from rigbench.logs.search import lines_backwards
from rigbench.model.reason import Reason

_TIME = "elapsed time per iteration"
_ITERATION = r"iteration +(\d{1,12})/ *\d+ *\|"
# Of `current/average` this takes the first. The oldest versions have no colon.
_FIELD = rf" *([A-Za-z][^:]{{0,80}}?)(?:: *| +)({NUMBER})(?:%|/\S+| ?\(avg.*)?\s*"
_NEOX_FLOPS = r"approx flops per GPU: +(\d{1,3}\.\d)([KMGTP])FLOPS"
_MFU = rf"\| *(?:MFU|mfu): +({NUMBER})%"  # Without the sign it could be a fraction.
_TERA = {"K": 1e-9, "M": 1e-6, "G": 1e-3, "T": 1, "P": 1e3}
_LAST_FIELD = r"number of nan iterations: +\d+ \|"
_BEFORE_TIME, _LONGEST_LINE = 400, 20_000
# Each figure's names in the forks.
_SAMPLE_RATES = ("samples per second", "samples/sec")
_FLOP_RATES = ("throughput per GPU (TFLOP/s/GPU)", "compute per GPU (TFLOP/s/GPU)", "TFLOPs")
_TOKEN_RATES = (
    "tokens per GPU (tokens/s/GPU)",
    "tokens per gpu per second (tgs)",
    "tokens per gpu per second(tgs)",
    "tokens/s/GPU inst/harmonic mean",
    "tokens/sec/gpu",
)


class Reader(Format):
    ID = "megatron"
    MARKERS = (_TIME,)
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._iteration = 0
        self._fields: dict[str, float] = {}

    def feed(self, text: str) -> None:
        for whole in lines_backwards(text, _TIME):
            line = whole[max(0, whole.rfind(_TIME) - _BEFORE_TIME) :][:_LONGEST_LINE]
            is_whole = line.endswith("\n") or re.search(_LAST_FIELD, line)
            if is_whole and (iteration := re.search(_ITERATION, line)):
                # GPT-NeoX has its rate before the iteration, behind any prefix.
                fields = _fields(line[max(0, line.find("samples/sec", 0, iteration.start())) :])
                if f"{_TIME} (ms)" in fields or f"{_TIME} (s)" in fields:
                    self._iteration, self._fields, self.recognised = int(iteration[1]), fields, True
                    return

    def figures(self) -> Figures:
        fields = self._fields
        milliseconds = fields.get(f"{_TIME} (ms)")
        seconds = fields[f"{_TIME} (s)"] if milliseconds is None else from_ms(milliseconds)
        batch, rate = fields.get("global batch size"), self._first(_SAMPLE_RATES)
        if not rate and batch and seconds > 0:
            rate = batch / seconds
        loss = fields.get("lm loss", training_loss(fields))
        return {
            "seconds_per_batch": seconds or Reason("bad_value", "it was too short to print"),
            "samples_per_second": rate or None,
            "batch_size": int(batch) if batch and batch.is_integer() else None,
            "tokens_per_second_per_gpu": self._first(_TOKEN_RATES),
            "tflops_per_gpu": self._first(_FLOP_RATES),
            "mfu_percent": fields.get("MFU %"),
            "iterations": self._iteration,
            "final_loss": self._no_loss() if loss is None else loss,
        }

    def _first(self, names: tuple[str, ...]) -> float | None:
        return next((self._fields[name] for name in names if name in self._fields), None)

    def _no_loss(self) -> Reason:
        if self._fields.get("number of nan iterations"):
            return Reason("bad_value", "the last iteration's loss was NaN")
        return Reason("not_reported", "the last iteration has no loss, as when it is skipped")


def _fields(line: str) -> dict[str, float]:
    *cells, last = line.split("|")
    cells = [f"{cell}\n" for cell in cells]  # So that NUMBER knows them to be whole.
    found = (re.fullmatch(_FIELD, cell) for cell in [*cells, last] if cell.endswith("\n"))
    fields = {field[1]: to_decimal(field[2]) for field in found if field}
    if mfu := re.search(_MFU, line):
        fields["MFU %"] = to_decimal(mfu[1])
    if flops := re.search(_NEOX_FLOPS, line):
        fields["TFLOPs"] = round(to_decimal(flops[1]) * _TERA[flops[2]], 12)
    return fields
