"""NVIDIA's GNMT for TensorFlow. The metrics keep the names that its own `parse_log.py` gives."""

from __future__ import annotations

import re
from collections import defaultdict, deque

from rigbench.logs.format import RECORDS, Figures, Format, Match
from rigbench.logs.numbers import ANY_NUMBER, NUMBER, to_decimal, to_number, with_decimals
from rigbench.logs.rules import MAX_VALUES
from rigbench.logs.search import OneRank, last_match, matching_lines

_BLEU = rf"\bbleu is ({with_decimals(2)}|\d+\.\d{{6}}\Z)"
_SPEED = (
    rf"\b(training|eval) time for (epoch|ckpt) ?\d*: \S+ mins "
    rf"\(({NUMBER}) sent/sec, ({NUMBER}) tokens/sec"
)


class Reader(Format):
    ID = "gnmt"
    MARKERS = ("bleu is ", " sent/sec, ", "Experiment took ")
    gives_way_to = RECORDS

    def __init__(self) -> None:
        self._lists: dict[tuple[str, str], deque[float]] = defaultdict(
            lambda: deque(maxlen=MAX_VALUES)
        )
        self._minutes: float | None = None
        self._decimal_commas = False
        self._bleu_rank = OneRank()
        self._speed_rank = OneRank()

    def feed(self, text: str) -> None:
        for _, line in matching_lines(text, "bleu is "):
            if self._bleu_rank.wrote(line) and (bleu := re.search(_BLEU, line)):
                self._lists["bleu", "epoch"].append(self._decimal(bleu[1]))
        for _, line in matching_lines(text, " sent/sec, "):
            if self._speed_rank.wrote(line) and (speed := re.search(_SPEED, line)):
                task, unit, sentences, tokens = speed.groups()
                self._lists[f"{task}_sentences_per_sec", unit].append(to_decimal(sentences))
                self._lists[f"{task}_tokens_per_sec", unit].append(self._decimal(tokens))
        if took := last_match(text, "Experiment took ", rf"took ({ANY_NUMBER}) min"):
            # Whole minutes, so a comma before three digits groups thousands.
            point_groups = self._decimal_commas and "." in took[1]
            self._minutes = to_number(took[1], context="0,0" if point_groups else "0.0")

    def _decimal(self, text: str) -> float:
        self._decimal_commas = text.rfind(",") > text.rfind(".")
        return to_decimal(text)

    def match(self) -> Match:
        if self._lists:
            return Match.YES
        return Match.NO if self._minutes is None else Match.MAYBE

    def figures(self) -> Figures:
        rates = ("training_tokens", "training_sentences", "eval_tokens", "eval_sentences")
        lists = {
            name: list(self._lists.get((name, "epoch")) or self._lists.get((name, "ckpt")) or [])
            for name in ("bleu", *(f"{rate}_per_sec" for rate in rates))
        }
        return {**lists, "duration": self._minutes}
