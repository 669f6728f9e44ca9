"""Energy per token under a client that prints its totals, as `vllm bench serve` does."""

from __future__ import annotations

import math

from rigbench.measuring.declared import declare, work_spans
from rigbench.model.metrics import PER_COUNT
from rigbench.model.reading import set_value
from rigbench.model.reason import Reason
from rigbench.model.records import Measurement

_MOST_MISMATCH = 0.05


def count_tokens(measurement: Measurement, work_phase: str | None) -> None:
    """Its output tokens are the work's `tokens`, if the work took as long as it says its load did.

    Otherwise the energy would also be that of the client's own start-up, or of another run.
    """
    reported = measurement["reported"]
    tokens, load_s = reported.get("output_tokens"), reported.get("elapsed_s")
    has_count = "tokens" in reported or PER_COUNT["tokens"] in measurement["metrics"]
    if has_count or not isinstance(tokens, (int, float)) or not isinstance(load_s, (int, float)):
        return
    work = work_spans(measurement, "tokens", work_phase)
    if not isinstance(work, Reason):
        work_s = sum(span["metrics"]["wall_s"] or 0.0 for span in work)
        if math.isclose(work_s, load_s, rel_tol=_MOST_MISMATCH):
            declare(measurement, {"tokens": tokens}, work_phase)
            return
        work = Reason(
            "not_measured",
            f"the energy is that of {work_s:.3g} s, but the client's load took {load_s:.3g} s; "
            "mark the load's first and last line with `phases:`",
        )
    set_value(measurement, PER_COUNT["tokens"], work)
