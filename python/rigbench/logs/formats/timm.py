"""train.py and validate.py of timm (pytorch-image-models)."""

from __future__ import annotations

import re

from rigbench.logs.format import FIRST_FORMATS, Figures, Format
from rigbench.logs.numbers import ANY_NUMBER, to_decimal
from rigbench.logs.search import last_match, lines_backwards
from rigbench.model.reason import Reason

_VALUE = rf" *({ANY_NUMBER})\.?"  # The format `#.3g` prints 100 as `100.`.
_AVERAGE = rf" *[^\s(]{{1,30}} \({_VALUE}\)"  # It follows the last batch's value, in brackets.
_SPEED = rf"\({_VALUE}s, {_VALUE}/s\)"
_SPEEDS = ("seconds_per_batch", "samples_per_second")
_TRAIN = (
    rf"Train: \d+ \[ *\d+/\d+ \( *\d+%\)\] .{{0,100}}?Loss:{_AVERAGE}"
    rf".{{0,300}}? Time: [^(\n]{{1,60}}{_SPEED}"
)
_FIRST_BATCH = r"Train: 0 \[ *0/"
_ACCURACIES = rf"(?:Acc|Prec)@1:?{_AVERAGE}(?:\s+(?:Acc|Prec)@5:?{_AVERAGE})?"
_TEST = rf"Test( \(EMA\))?: \[ *(\d+)/(\d+)\]\s+Time(:?) .{{1,200}}?{_ACCURACIES}"
_VALIDATED = rf"\* (?:Acc|Prec)@1{_VALUE} \(\S+\) (?:Acc|Prec)@5{_VALUE} \("
_UNFINISHED = Reason("incomplete_log", "no evaluation ran to its end")


class Reader(Format):
    ID = "timm"
    MARKERS = ("%)] ", "Test: [", "Test (EMA): [")
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._training: dict[str, float] = {}
        self._validating: dict[str, float] = {}  # Only validate.py prints a rate.
        self._accuracies: dict[str, float | Reason] = {}

    def feed(self, text: str) -> None:
        if starts := list(re.finditer(_FIRST_BATCH, text)):
            self._accuracies = {}  # Of several runs in one file, the last counts.
            text = text[starts[-1].start() :]
        if train := last_match(text, "Train: ", _TRAIN):
            self._training = _named(("final_loss", *_SPEEDS), train)
            self.recognised = True
        self._read_tests(text, "Test: [")
        self._read_tests(text, "Test (EMA): [")
        if speed := last_match(text, "Test: [", rf"Test: \[.{{1,30}}Time: \S+ {_SPEED}"):
            self._validating = _named(_SPEEDS, speed)
            self._accuracies = {"top1_percent": _UNFINISHED}  # Those were an earlier model's.
            text = text[text.rfind(speed[0]) :]
        if end := last_match(text, "@1 ", _VALIDATED):
            self._keep("", *end.groups())

    def _read_tests(self, text: str, word: str) -> None:
        lines = lines_backwards(text, word)
        for test in filter(None, (re.search(_TEST, line[-4000:]) for line in lines)):
            ema, batch, last_batch, colon, top1, top5 = test.groups()
            # Without the colon it could be PyTorch's example, from which many scripts descend.
            self.recognised = self.recognised or bool(colon)
            if batch == last_batch:  # The mean of some batches is not the accuracy.
                self._keep("ema_" if ema else "", top1, top5)
                return
            self._accuracies.setdefault("top1_percent", _UNFINISHED)

    def _keep(self, prefix: str, top1: str, top5: str | None) -> None:
        self._accuracies[f"{prefix}top1_percent"] = to_decimal(top1)
        if top5:
            self._accuracies[f"{prefix}top5_percent"] = to_decimal(top5)

    def figures(self) -> Figures:
        return {**(self._training or self._validating), **self._accuracies}


def _named(names: tuple[str, ...], match: re.Match[str]) -> dict[str, float]:
    return dict(zip(names, map(to_decimal, match.groups())))
