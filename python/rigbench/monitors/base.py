"""What a monitor offers the measuring core."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from rigbench.model.reason import Code
from rigbench.model.records import Metrics


@dataclass(frozen=True)
class MonitorResult:
    metrics: Metrics
    missing: Mapping[str, str] = field(default_factory=dict)
    missing_codes: Mapping[str, Code] = field(default_factory=dict)


class Monitor(Protocol):
    """An extra observer. It never fails a trial: what it cannot give goes in `missing`."""

    def start(self, folder: Path, interval_s: float) -> None:
        """Start before the window opens, and write files in `folder`."""

    def stop(self, opened: float, closed: float) -> MonitorResult:
        """Stop, and sum up the window between these two readings of `time.monotonic()`."""


@runtime_checkable
class HasProcesses(Protocol):
    """A monitor that runs programs, whose CPU time is then not taken for a disturbance."""

    def pids(self) -> set[int]: ...
