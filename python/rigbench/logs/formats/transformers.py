"""Hugging Face's Trainer: a dict for each logged step, and a closing dict or table."""

from __future__ import annotations

import re

from rigbench.logs.format import NO_SUMMARY, RECORDS, Figures, Format, Match
from rigbench.logs.numbers import NUMBER, to_decimal
from rigbench.logs.search import holds, lines_backwards

_TABLE_TITLE = "***** train metrics *****"
_TABLE_LINES = 20
_CLOCK = r"train_runtime += +(?:(\d{1,9}) days?, )?(\d{1,9}):(\d\d):(\d\d(?:\.\d+)?)\s"
# Older versions' table has the time in seconds.
_ROW = rf"\b(epoch|train_samples_per_second|train_runtime(?= += +[\d.,]+ *\n)) += +({NUMBER})"
# A number may be quoted, or be NumPy's or PyTorch's.
_PAIR = rf"['\"](\w+)['\"]: *(?:['\"]|np\.float\d\d\(|tensor\()?({NUMBER})"


class Reader(Format):
    ID = "transformers"
    MARKERS = ("'loss': ", '"loss": ', "_runtime", _TABLE_TITLE)
    gives_way_to = RECORDS

    def __init__(self) -> None:
        self._step: dict[str, float] = {}
        self._summary: dict[str, float] = {}
        self._evaluation: dict[str, float] = {}
        self._table: str | None = None

    def feed(self, text: str) -> None:
        step_at, step = _last_dict(text, "loss", beside="epoch")
        summary_at, summary = _last_dict(text, "train_runtime")
        if step_at > summary_at:  # A later run, which an earlier summary does not describe.
            self._summary, self._table = {}, None
        elif summary:
            self._summary = summary
        self._step = step or self._step
        self._evaluation = _last_dict(text, "eval_runtime")[1] or self._evaluation

        title_at = text.rfind(_TABLE_TITLE) if holds(text, _TABLE_TITLE) else -1
        if title_at > step_at:
            self._table, text = "", text[title_at + len(_TABLE_TITLE) :]
        if self._table is not None and self._table.count("\n") < _TABLE_LINES:
            self._table += text[:10_000]

    def match(self) -> Match:
        if "learning_rate" in self._step or self._summary or self._evaluation or self._from_table():
            return Match.YES
        return Match.MAYBE if self._step else Match.NO

    def figures(self) -> Figures:
        summary = {**self._from_table(), **self._summary}
        unfinished = NO_SUMMARY if self._step else None
        return {
            "samples_per_second": summary.get("train_samples_per_second", unfinished),
            "elapsed_s": summary.get("train_runtime"),
            "epochs": summary.get("epoch", self._step.get("epoch")),
            "final_loss": self._step.get("loss"),  # The summary's train_loss is an average.
            "eval_samples_per_second": self._evaluation.get("eval_samples_per_second"),
        }

    def _from_table(self) -> dict[str, float]:
        table = (self._table or "").partition("*****")[0]
        rows = re.findall(_ROW, table)
        values = {name: to_decimal(value) for name, value in reversed(rows)}
        if clock := re.search(_CLOCK, table):
            hours = int(clock[1] or 0) * 24 + int(clock[2])
            values["train_runtime"] = hours * 3600 + int(clock[3]) * 60 + float(clock[4])
        return values


def _last_dict(text: str, key: str, beside: str = "") -> tuple[int, dict[str, float]]:
    """Where the last dict with the keys `key` and `beside` is, and its numbers."""
    for quote in "'\"":
        word, other = (f"{quote}{name}{quote}:" for name in (key, beside or key))
        for line in lines_backwards(text, word) if holds(text, other) else ():
            # DLLogger and MLPerf may log the same keys inside records of their own.
            if other not in line or "DLLL {" in line or ":::ML" in line:
                continue
            at = line.rfind(word)
            body = line[line.rfind("{", 0, at) + 1 : line.find("}", at) + 1 or len(line)]
            numbers = dict(re.findall(_PAIR, body))
            if key in numbers and (beside or key) in numbers:
                return text.rfind(line) + at, {k: to_decimal(v) for k, v in numbers.items()}
    return -1, {}
