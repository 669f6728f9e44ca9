"""What an agent is doing, in files: `status` and `logs` must not ask it during a trial."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections import deque
from pathlib import Path
from typing import Literal, TypedDict

from rigbench.linux.folders import remove_tree
from rigbench.linux.sysfs import read_text
from rigbench.model.plan import PlannedCase
from rigbench.model.records import Scalar
from rigbench.store import layout
from rigbench.store.files import utc_now, write_text

_KEPT_OUTPUTS = 50
_KEPT_BYTES = 64 * 2**20

Kind = Literal[
    "trial", "profile", "warm-up", "before", "cool-down", "start-up", "preparation", "idle"
]


class Activity(TypedDict, total=False):
    kind: Kind
    detail: str
    case: str
    workload: str
    params: dict[str, Scalar]
    repetition: int  # Of a warm-up, its number.
    trial: str  # The id under which its output is stored.


class Step(Activity):
    started: str
    clock_s: float  # When it began, by `StepLog.clock`.


def activity(kind: Kind, case: PlannedCase) -> Activity:
    return Activity(kind=kind, case=case["case"], workload=case["workload"], params=case["params"])


class StepLog:
    """A line for each step as it begins, or `null` as a stored trial ends it.

    The last line's output is in the journal's partial folder. A step that runs several programs
    has its line repeated for each. An agent of an earlier release writes none of this.
    """

    clock = staticmethod(time.monotonic)

    def __init__(self, journal_folder: Path, partial: Path) -> None:
        self.file, self.partial = journal_folder / "steps.jsonl", partial
        self._watched = journal_folder / "watched"  # Until when a watcher is at work here.
        self._outputs = journal_folder / "outputs"
        self._kept: deque[tuple[Path, int]] = deque()  # With their sizes, oldest first.
        self.step: Step | None = None

    def restart(self) -> None:
        remove_tree(self._outputs)
        self.file.write_bytes(b"")
        self._watched.unlink(missing_ok=True)

    def begin(self, doing: Activity) -> None:
        self._put_output_away()
        self._append({**doing, "started": utc_now(), "clock_s": self.clock()})

    def end_output(self) -> None:
        """Before the partial folder is emptied."""
        if self._put_output_away():
            self._append(self.step)

    def end(self) -> None:
        self._append(None)

    def kept_output(self, position: int) -> Path:
        """Of the line that ends there, unless it is a stored trial's."""
        return self._outputs / str(position)

    def note_watcher(self, for_s: float) -> None:
        with contextlib.suppress(OSError):
            write_text(self._watched, str(max(time.monotonic() + for_s, self._watched_until())))

    def watched_since(self, moment: float) -> bool:
        return self._watched_until() > moment

    def _watched_until(self) -> float:
        return float(read_text(self._watched) or "-inf")

    def _append(self, step: Step | None) -> None:
        self.step = step
        with contextlib.suppress(OSError), self.file.open("ab", buffering=0) as file:
            file.write(json.dumps(step).encode() + b"\n")

    def _put_output_away(self) -> bool:
        """Returns whether there was any. It is kept, since a watcher may be on its way."""
        if not os.path.exists(self.partial / layout.STDOUT):
            return False
        with contextlib.suppress(OSError):
            kept = self.kept_output(self.file.stat().st_size)
            size = sum((self.partial / name).stat().st_size for name in layout.LOGS)
            kept.mkdir(parents=True)
            self._kept.append((kept, size))
            for name in layout.LOGS:
                (self.partial / name).rename(kept / name)
        for name in layout.LOGS:
            with contextlib.suppress(OSError):
                (self.partial / name).unlink()
        while len(self._kept) > _KEPT_OUTPUTS or sum(n for _, n in self._kept) > _KEPT_BYTES:
            remove_tree(self._kept.popleft()[0])
        return True
