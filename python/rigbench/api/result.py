"""What `with measure()` gives, and what a writer receives."""

from __future__ import annotations

from pathlib import Path
from typing import NotRequired

from rigbench.errors import RigbenchError
from rigbench.model.reason import Gaps
from rigbench.model.records import Metrics, Phase, Reported, Trial


class FunctionCall(Gaps):
    """A benchmarked call alone, without the start and the end of its process."""

    name: str
    annotations: dict[str, str]
    start_s: float | None
    metrics: Metrics


class ApiTrial(Trial):
    function: NotRequired[FunctionCall]  # Only from `@benchmark`.


class Result:
    path: Path  # Where writers put their files, without a suffix.
    folder: Path  # Holds samples.csv and monitors/, until the writers have run.

    def __init__(self) -> None:
        self._record: ApiTrial | None = None

    @property
    def record(self) -> ApiTrial:
        """Everything, with the keys of trial.json."""
        if self._record is None:
            raise RigbenchError("the figures are ready once the `with measure()` block has ended")
        return self._record

    @record.setter
    def record(self, record: ApiTrial) -> None:
        self._record = record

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
        if self._record is None:
            return "<Result, still measuring>"
        known = (f"{name}={value:.6g}" for name, value in self.metrics.items() if value is not None)
        return f"<Result {', '.join(known)}>"
