"""NVIDIA's DLLogger: `DLL` lines on standard output, and `DLLL` records in its JSON file."""

from __future__ import annotations

import re

from rigbench.logs.format import NO_SUMMARY, Figures, Format
from rigbench.logs.numbers import COUNT, NUMBER, to_count, to_decimal
from rigbench.logs.search import holds, last_match, lines_backwards, matching_lines

# Each in order of preference. Other models count tokens or frames, under other names.
_TRAINING_RATES = ("train.total_ips", "training_sequences_per_second", "throughput_train")
_EVALUATION_RATES = ("val.total_ips", "inference_sequences_per_second")
_LOSSES = ("final_loss", "train.loss", "train_loss", "loss", "step_loss", "average_loss")
_BATCHES = ("train_batch_size", "batch_size")

_RECORD = r"DLL(?:L \{| \d{4}-\d\d-\d\d )"
_TEXT_SUMMARY = r"DLL \S{10} \S{8,15} - +(?:Summary: *|\(\) *|\[\] *)?[^\s:]{1,80} : "
_JSON_SUMMARY = r'"step": ?(?:\[\]|"(?:Summary:? ?|\(\))?")'
_PAIR = rf'(?<![^ "])([A-Za-z][\w./@-]{{0,80}})(?: : +|": ?"?)({NUMBER})'
_LOSS_PAIR = rf'[ "](?:{"|".join(map(re.escape, _LOSSES))})(?: : |": )'
_MAX_SUMMARY_KEYS = 1000


class Reader(Format):
    ID = "dllogger"
    MARKERS = ("DLL 2", "DLLL {")

    def __init__(self) -> None:
        self._summary: dict[str, float] = {}
        self._batches: dict[str, int] = {}
        self._loss: float | None = None
        self._elapsed_s: float | None = None

    def feed(self, text: str) -> None:
        self.recognised = self.recognised or bool(re.search(_RECORD, text))
        for _, line in matching_lines(text, "batch_size") if holds(text, "PARAMETER") else ():
            if "PARAMETER" in line and (batches := _batches(line)):
                before, text = text.partition(line)[::2]
                self._read_records(before)
                if self._summary or self._loss is not None:  # Of several runs, the last counts.
                    self._summary, self._batches, self._loss = {}, {}, None
                self._batches.update(batches)
                self._read_records(line)
        self._read_records(text)

    def _read_records(self, text: str) -> None:
        for pattern in (_TEXT_SUMMARY, _JSON_SUMMARY):
            for _, line in matching_lines(text, pattern):
                if len(self._summary) < _MAX_SUMMARY_KEYS:
                    self._summary.update(_pairs(line))
        for line in lines_backwards(text, "loss"):
            is_step = "DLL" in line and "PARAMETER" not in line and re.search(_LOSS_PAIR, line)
            if is_step and (loss := _first(_pairs(line), _LOSSES)) is not None:
                self._loss = loss
                break
        if elapsed := last_match(text, '"elapsedtime"', rf'"elapsedtime": ?"?({NUMBER})'):
            self._elapsed_s = to_decimal(elapsed[1])

    def figures(self) -> Figures:
        loss = _first(self._summary, _LOSSES)
        rate = _first(self._summary, _TRAINING_RATES)
        if rate is None and self._loss is None:
            rate = _first(self._summary, _EVALUATION_RATES)
        unfinished = None if self._summary else NO_SUMMARY
        return {
            "samples_per_second": unfinished if rate is None else rate,
            "batch_size": next(filter(None, map(self._batches.get, _BATCHES)), None),
            "final_loss": self._loss if loss is None else loss,
            "elapsed_s": self._elapsed_s,
            # Their unit depends on the model, so they keep their own names.
            **{
                name: value
                for name, value in self._summary.items()
                if "throughput" in name and name.isidentifier() and name not in _TRAINING_RATES
            },
        }


def _batches(line: str) -> dict[str, int]:
    return {
        name: to_count(size[1])
        for name in _BATCHES
        if (size := re.search(rf"(?<![\w.]){name}\\?['\"]? *[:=] *({COUNT})", line))
    }


def _pairs(line: str) -> dict[str, float]:
    data = line.partition('"data":')[2] if "DLLL {" in line else line
    return {name: to_decimal(value) for name, value in re.findall(_PAIR, data)}


def _first(values: dict[str, float], names: tuple[str, ...]) -> float | None:
    return next((values[name] for name in names if name in values), None)
