"""What `with measure()` gives, and what a writer receives."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

from rigbench.errors import RigbenchError
from rigbench.model.records import Metrics, Phase, Reported


class Result:
    path: Path  # Where writers put their files, without a suffix.
    folder: Path  # Holds samples.csv and monitors/, until the writers have run.

    def __init__(self) -> None:
        self._record: dict[str, Any] | None = None

    @property
    def record(self) -> dict[str, Any]:
        """Everything, with the keys of trial.json."""
        if self._record is None:
            raise RigbenchError("the figures are ready once the `with measure()` block has ended")
        return self._record

    @record.setter
    def record(self, record: dict[str, Any]) -> None:
        self._record = record

    @property
    def metrics(self) -> Metrics:
        return cast(Metrics, self.record["metrics"])

    @property
    def missing(self) -> dict[str, str]:
        """For each metric that is None, the reason."""
        return cast("dict[str, str]", self.record["missing"])

    @property
    def reported(self) -> Reported:
        return cast(Reported, self.record["reported"])

    @property
    def phases(self) -> list[Phase]:
        return cast("list[Phase]", self.record["phases"])

    def __repr__(self) -> str:
        if self._record is None:
            return "<Result, still measuring>"
        known = (f"{name}={value:.6g}" for name, value in self.metrics.items() if value is not None)
        return f"<Result {', '.join(known)}>"
