"""Everything that is concluded from the runs of one experiment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rigbench.analysis.history.events import events_of
from rigbench.analysis.history.results import PastRun
from rigbench.analysis.history.trends import trends_of
from rigbench.analysis.limits import Limit


@dataclass
class PastRuns:
    runs: list[PastRun]  # In order of their start.
    unread: dict[str, str]  # By the name of its folder, why a run was left out.

    @property
    def newest(self) -> PastRun | None:
        """None if a later one was left out. The names of runs' folders begin with their time."""
        last = self.runs[-1]
        is_later = (name[:1].isdigit() and name > last.folder.name for name in self.unread)
        return None if any(is_later) else last


class History:
    def __init__(self, past: PastRuns, named: Sequence[Limit] = (), by_hardware: bool = False):
        self.runs, self.unread, self.newest = past.runs, past.unread, past.newest
        self.by_hardware = by_hardware
        self.trends = trends_of(self.runs, named, by_hardware)
        self.events = events_of(self.runs, self.trends, self.newest)

    @property
    def has_new_regression(self) -> bool:
        return any(event.is_new_regression for event in self.events)
