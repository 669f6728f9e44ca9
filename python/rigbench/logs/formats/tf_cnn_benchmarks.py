"""tf_cnn_benchmarks, from tensorflow/benchmarks."""

from __future__ import annotations

from rigbench.logs.format import RECORDS, Figures, Format
from rigbench.logs.numbers import COUNT, to_count, to_decimal, with_decimals
from rigbench.logs.search import last_match
from rigbench.model.reason import Reason

_BATCH_WORD = "Batch size: "
_TOTAL_WORD = "total images/sec"
_STEP_WORD = "(jitter = "


class Reader(Format):
    ID = "tf_cnn_benchmarks"
    MARKERS = (_BATCH_WORD, _TOTAL_WORD, _STEP_WORD)
    gives_way_to = RECORDS

    def __init__(self) -> None:
        self._batch: int | None = None
        self._rate: float | None = None
        self._loss: float | None = None

    def feed(self, text: str) -> None:
        if batch := last_match(text, _BATCH_WORD, rf"Batch size: +({COUNT}) global"):
            # Of several runs in one file, the last counts.
            self._batch, self._rate, self._loss = to_count(batch[1]), None, None
            text = text[text.rfind(batch[0]) :]
        if total := last_match(text, _TOTAL_WORD, rf"total images/sec: *({with_decimals(2)})"):
            self._rate = to_decimal(total[1])
        # Accuracies or a Unix time may follow the loss.
        if step := last_match(text, _STEP_WORD, rf"\(jitter = \S{{1,20}}\)\s+({with_decimals(3)})"):
            self._loss = to_decimal(step[1])
        self.recognised = (self._batch, self._rate, self._loss) != (None, None, None)

    def figures(self) -> Figures:
        unfinished = Reason("incomplete_log", "the run has no `total images/sec` line")
        return {
            "samples_per_second": unfinished if self._rate is None else self._rate,
            "batch_size": self._batch,
            "final_loss": self._loss,
        }
