"""PyTorch Lightning's training bar, drawn by tqdm or by Rich."""

from __future__ import annotations

import re
from typing import NamedTuple

from rigbench.logs.format import FIRST_FORMATS, Figures, Format, Match
from rigbench.logs.formats._losses import training_loss
from rigbench.logs.numbers import ANY_NUMBER, NUMBER, to_decimal
from rigbench.logs.search import PREFIX, OneRank, holds, lines_backwards, matching_lines
from rigbench.model.reason import Reason

# Any script may call its tqdm bar "Epoch 3"; only Lightning prints these.
_SIGNATURES = (
    *("v_num", "v_nb=", "TPU available: ", "`Trainer.fit` stopped", "Validation DataLoader "),
    *("Sanity Checking", "Validation sanity check"),
)
_TQDM = (
    r"Epoch (?P<epoch>\d{1,9}):[: ]*(?:\d+% *)?(?:\|[^|\n]{0,400}\| *)?"
    r"(?P<done>\d{1,12})(?:/(?P<total>\d+|\?)|it) "
    r"\[(?P<clock>[\d:]{5,14})(?P<rest>[^\]\n]{0,4000})(?P<end>[\]\n])"
)
_FIRST_OR_LAST = r"0%(?<=[0 ]0%)[| ]"  # 0% or 100%. Plain text first makes the search quick.
_RICH = (
    r"Epoch (?P<epoch>\d{1,9})(?:/-?\d+)? +[^\w\n]{0,400}?(?P<done>\d{1,12})/(?P<total>\d+|--) +"
    r"(?P<clock>[\d:]{7,14}) \S{1,3} [-\d:]+ +(?P<rest>[\d.,]+(?:it/s|s/it).*)\n"
)
# Rich wraps the values in a column of their own.
_RICH_VALUES = rf"{PREFIX}(?<=    )((?:(?:[^\s:]+:|[-+.,\de]+|nan|inf) *?(?: |$))+) *"
_MOST_RICH_CHARS = 4000
_RATE = rf"(?<![\d.,])({ANY_NUMBER}) ?(?:(?:it|batch)/s|(s)/(?:it|batch))"


class _Bar(NamedTuple):
    epoch: int
    done: int
    total: int | None
    seconds: int
    rest: str  # The rate and the logged values.

    def rate(self) -> float | Reason:
        printed = re.search(_RATE, self.rest)
        if printed and (value := to_decimal(printed[1])) > 0:
            return 1 / value if printed[2] else value
        if self.seconds >= 100:  # Whole seconds then give it within 1%.
            return self.done / self.seconds
        return Reason("not_reported", "the bar shows no rate")

    def loss(self) -> float | Reason | None:
        pairs = re.findall(rf"(?:, ([^,=]{{1,80}})=|(\S{{1,80}}): +)({NUMBER})", self.rest + " ")
        return training_loss({tqdm or rich: to_decimal(value) for tqdm, rich, value in pairs})


class Reader(Format):
    ID = "lightning"
    MARKERS = ("Epoch ", *_SIGNATURES)
    gives_way_to = (*FIRST_FORMATS, "megatron")

    def __init__(self) -> None:
        self._rank = OneRank()
        self._signed = False
        self._epochs = 0
        self._counted: int | None = None  # The epoch whose full bar may be drawn again.
        self._full: _Bar | None = None
        self._last: _Bar | None = None
        self._rich: _Bar | None = None
        self._rich_goes_on = False

    def feed(self, text: str) -> None:
        self._signed = self._signed or holds(text, *_SIGNATURES)
        if holds(text, "it/s", "s/it", "batch/s", "s/batch", "%|"):
            self._read_tqdm(text)
        if not self._full:
            self._read_rich(text)

    def _read_tqdm(self, text: str) -> None:
        for _, line in matching_lines(text, _FIRST_OR_LAST):
            for bar in _tqdm_bars(line) if "Epoch " in line and self._rank.wrote(line) else ():
                if bar.done and bar.done == bar.total:
                    self._epochs += bar.epoch != self._counted
                    self._full, self._counted = bar, bar.epoch
                elif not bar.done:
                    self._counted = None
        for line in lines_backwards(text, "Epoch ") if not self._full else ():
            if begun := [bar for bar in _tqdm_bars(line) if bar.done]:
                self._last = begun[-1]
                break

    def _read_rich(self, text: str) -> None:
        bars = list(re.finditer(_RICH, text)) if holds(text, "it/s", "s/it") else []
        if bars:
            self._rich, self._rich_goes_on = _bar(bars[-1], bars[-1]["rest"]), True
            text = text[bars[-1].end() :]
        for line in text[:20_000].split("\n")[:-1] if self._rich_goes_on else ():
            more = re.fullmatch(_RICH_VALUES, line[:1000])
            if not (more and self._rich and len(self._rich.rest) < _MOST_RICH_CHARS):
                self._rich_goes_on = False
                break
            self._rich = self._rich._replace(rest=f"{self._rich.rest} {more[1]}")

    def match(self) -> Match:
        if not (self._full or self._last or self._rich):
            return Match.NO
        return Match.YES if self._signed else Match.IF_NAMED

    def figures(self) -> Figures:
        if not (bar := self._full or self._last or self._rich):
            return {}
        # Into a file, Rich draws only its last bar.
        epochs = bar.epoch + (bar.done == bar.total) if bar is self._rich else self._epochs
        return {
            "batches_per_second": bar.rate(),
            "epochs": None if bar.total is None else epochs,
            "final_loss": bar.loss(),
        }


def _tqdm_bars(line: str) -> list[_Bar]:
    # A narrow terminal cuts the bar off, perhaps within a number, and the next may follow at once.
    return [
        _bar(bar, bar["rest"] if bar["end"] == "]" else bar["rest"].rpartition(", ")[0])
        for bar in re.finditer(_TQDM, line.replace("Epoch ", "\nEpoch "))
    ]


def _bar(match: re.Match[str], rest: str) -> _Bar:
    seconds = 0
    for part in match["clock"].split(":"):
        seconds = seconds * 60 + int(part or 0)
    total = int(match["total"][:18]) if (match["total"] or "").isdigit() else None
    return _Bar(int(match["epoch"]), int(match["done"]), total, seconds, rest)
