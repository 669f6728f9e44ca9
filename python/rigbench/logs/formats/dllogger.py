"""NVIDIA's DLLogger: `DLL` lines on standard output, and `DLLL` records in its JSON file."""

from __future__ import annotations

import re
from itertools import islice

from rigbench.logs.format import NO_SUMMARY, Figures, Format
from rigbench.logs.formats._losses import training_loss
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
# One of _LOSSES and its colon. Plain text first makes the search quick.
_LOSS_PAIR = "loss(?:" + "|".join(f'(?<=[ "]{re.escape(n)})' for n in _LOSSES) + ')(?: : |": )'
_MAX_SUMMARY_KEYS = 1000
_RECENT = 20
_NEMO_STEP_S = rf'train_step_timing(?: in s)?(?: : +|": ?"?)({NUMBER})'
_NEMO_BATCH = rf'global_batch_size(?: : +|": ?)({COUNT})'


class Reader(Format):
    ID = "dllogger"
    MARKERS = ("DLL 2", "DLLL {")
    gives_way_to = ("mlperf",)

    def __init__(self) -> None:
        self._summary: dict[str, float] = {}
        self._batches: dict[str, int] = {}
        self._loss: float | None = None
        self._other_losses: dict[str, float] = {}  # For a model that uses none of _LOSSES.
        self._elapsed_s: float | None = None
        self._step_s: float | None = None
        self._global_batch: int | None = None

    def feed(self, text: str) -> None:
        self.recognised = self.recognised or bool(re.search(_RECORD, text))
        for _, line in matching_lines(text, "batch_size") if holds(text, "PARAMETER") else ():
            if "PARAMETER" in line and (batches := _batches(line)):
                before, text = text.partition(line)[::2]
                self._read_records(before)
                if self._summary or self._loss is not None:  # Of several runs, the last counts.
                    self._summary, self._batches, self._loss = {}, {}, None
                self._other_losses, self._step_s = {}, None
                self._batches.update(batches)
                self._read_records(line)
        self._read_records(text)

    def _read_records(self, text: str) -> None:
        for pattern in (_TEXT_SUMMARY, _JSON_SUMMARY):
            for _, line in matching_lines(text, pattern):
                if len(self._summary) < _MAX_SUMMARY_KEYS:
                    self._summary.update(_pairs(line))
        for line in lines_backwards(text, "loss") if re.search(_LOSS_PAIR, text) else ():
            is_step = "DLL" in line and "PARAMETER" not in line and re.search(_LOSS_PAIR, line)
            if is_step and (loss := _first(_pairs(line), _LOSSES)) is not None:
                self._loss = loss
                break
        if self._loss is None:
            self._read_other_losses(text)
        if step := last_match(text, "train_step_timing", _NEMO_STEP_S):
            self._step_s = to_decimal(step[1])
        if batch := last_match(text, "global_batch_size", _NEMO_BATCH):
            self._global_batch = to_count(batch[1])
        if elapsed := last_match(text, '"elapsedtime"', rf'"elapsedtime": ?"?({NUMBER})'):
            self._elapsed_s = to_decimal(elapsed[1])

    def _read_other_losses(self, text: str) -> None:
        # Each term of a loss may have a record of its own, so the last record is not enough.
        lines = (line for line in lines_backwards(text, "oss") if "DLL" in line)
        steps = (_pairs(line) for line in lines if "PARAMETER" not in line)
        recent = islice((step for step in steps if training_loss(step) is not None), _RECENT)
        for step in reversed(list(recent)):
            if len(self._other_losses) < _MAX_SUMMARY_KEYS:
                self._other_losses.update(step)

    def figures(self) -> Figures:
        losses = (_first(self._summary, _LOSSES), self._loss, training_loss(self._other_losses))
        rate = _first(self._summary, _TRAINING_RATES)
        if rate is None and self._loss is None:
            rate = _first(self._summary, _EVALUATION_RATES)
        if rate is None and self._step_s and self._global_batch:
            rate = self._global_batch / self._step_s
        unfinished = None if self._summary else NO_SUMMARY
        return {
            "samples_per_second": unfinished if rate is None else rate,
            "batch_size": next(filter(None, map(self._batches.get, _BATCHES)), None),
            "seconds_per_batch": self._step_s,
            "final_loss": next((loss for loss in losses if loss is not None), None),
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
