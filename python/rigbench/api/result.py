"""What `with measure()` gives, and what a writer receives."""

from __future__ import annotations

import platform
import re
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import NotRequired, cast

from rigbench.errors import RigbenchError
from rigbench.model.reason import Gaps
from rigbench.model.records import Measurement, Metrics, Phase, Reported, Scalar, Trial
from rigbench.store.trials import trial_record


class FunctionCall(Gaps):
    """A benchmarked call alone, without the start and the end of its process."""

    name: str
    annotations: dict[str, str]
    start_s: float | None
    metrics: Metrics


class ApiTrial(Trial):
    function: NotRequired[FunctionCall]  # Only from `@benchmark`.


def as_record(measurement: Measurement, name: str, params: dict[str, Scalar]) -> ApiTrial:
    stamp = datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%S%fZ")
    safe_name = re.sub(r"\W+", "_", name)[:50]
    trial = trial_record(
        measurement,
        id=f"benchmark_{safe_name}_{stamp}",
        case=" ".join([name, *(f"{key}={value}" for key, value in params.items())]),
        host=platform.node(),
        workload=name,
        task="other",
        params=params,
        repetition=1,
        attempt=1,
    )
    return cast(ApiTrial, trial)


class Result:
    path: Path  # Where writers put their files, without a suffix.
    folder: Path  # Holds samples.csv and monitors/, until the writers have run.

    @cached_property
    def record(self) -> ApiTrial:
        """Everything, with the keys of trial.json. It is assigned when the measurement ends."""
        raise RigbenchError("the figures are ready once the `with measure()` block has ended")

    @property
    def metrics(self) -> Metrics:
        return self.record["metrics"]

    @property
    def missing(self) -> dict[str, str]:
        """For each metric that is None, the reason."""
        return self.record["missing"]

    @property
    def reported(self) -> Reported:
        return self.record["reported"]

    @property
    def phases(self) -> list[Phase]:
        return self.record["phases"]

    def __repr__(self) -> str:
        if "record" not in vars(self):
            return "<Result, still measuring>"
        known = (f"{name}={value:.6g}" for name, value in self.metrics.items() if value is not None)
        return f"<Result {', '.join(known)}>"
