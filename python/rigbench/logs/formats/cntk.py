"""CNTK's log: the echoed configuration, and a `Finished Epoch` line for each epoch."""

from __future__ import annotations

import re

from rigbench.logs.format import Figures, Format
from rigbench.logs.numbers import ANY_NUMBER, COUNT, NUMBER, to_count, to_decimal
from rigbench.logs.search import holds, last_match
from rigbench.model.reason import Reason

_WORDS = ("epochSize", "minibatchSize", "SGD=", "SGD =")
# A value may be a schedule by epoch, such as 256*2:1024.
_SETTING = r"\b(epochSize|minibatchSize) *= *(\d{1,18}(?:[*:]\d{1,18})*)(?=[\s;\]}#])"
_EPOCH = (
    r"Finished Epoch ?\[ *(?P<epoch>\d{1,9})(?: of +\d+)?\]: *(?:\[Training[^\]]{0,9}\] *)?"
    rf"\w+ *= *(?P<loss>{ANY_NUMBER})%?(?: \* (?P<samples>{COUNT}))?.{{0,2000}}?"
    rf"(?:[eE]pochTime *= *(?P<time>{NUMBER})| (?P<python_time>{ANY_NUMBER})s \()"
)


class Reader(Format):
    ID = "cntk"
    MARKERS = (*_WORDS, "Finished Epoch", "]-Minibatch[")

    def __init__(self) -> None:
        self._anywhere: dict[str, str] = {}
        self._in_sgd: dict[str, str] = {}  # These win: test and write actions have sizes too.
        self._sgd_depth = 0
        self._epoch: dict[str, str] | None = None

    def feed(self, text: str) -> None:
        if self._sgd_depth or holds(text, *_WORDS):
            for line in text.splitlines(keepends=True):
                if self._sgd_depth or "Size" in line or "SGD" in line:
                    self._read_settings(line)
        if epoch := last_match(text, "Finished Epoch", _EPOCH):
            self._epoch = epoch.groupdict()
        self.recognised = self.recognised or bool(epoch) or holds(text, "]-Minibatch[")

    def _read_settings(self, line: str) -> None:
        opening = re.search(r"\bSGD *= *[\[{]", line) if "SGD" in line else None
        inside = line[opening.start() :] if opening else line if self._sgd_depth else ""
        if "epochSize" in line or "minibatchSize" in line:
            self._anywhere.update(re.findall(_SETTING, line))
            self._in_sgd.update(re.findall(_SETTING, inside))
        if inside:
            change = sum(map(inside.count, "[{")) - sum(map(inside.count, "]}"))
            self._sgd_depth = max(0, change + (0 if opening else self._sgd_depth))

    def _setting(self, name: str, epoch: int) -> int:
        value = 0
        for step in (self._in_sgd.get(name) or self._anywhere.get(name, "0")).split(":"):
            value, *times = map(int, step.split("*"))
            epoch -= times[0] if times else 1
            if epoch <= 0:
                break
        return value

    def figures(self) -> Figures:
        if not self._epoch:
            return {
                "seconds_per_batch": Reason("incomplete_log", "no epoch finished"),
                "batch_size": self._setting("minibatchSize", 1) or None,
            }
        epoch = int(self._epoch["epoch"])
        seconds = to_decimal(self._epoch["time"] or self._epoch["python_time"])
        batch = self._setting("minibatchSize", epoch)
        # An epochSize of 0 means the whole data set, whose size only the epoch's line gives.
        samples = self._setting("epochSize", epoch) or to_count(self._epoch["samples"] or "0")
        batches = samples // batch if batch else 0
        return {
            "seconds_per_batch": seconds / batches
            if batches
            else Reason("not_reported", "the log does not give both minibatchSize and epochSize"),
            "samples_per_second": samples / seconds if samples and seconds else None,
            "batch_size": batch or None,
            "epochs": epoch,
            "final_loss": to_decimal(self._epoch["loss"]),
        }
