"""Shows one host's output: from its journal, and from the run's folder once that has it."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rigbench.agent.journal import read_json
from rigbench.agent.schedule import PROFILE_REPETITION
from rigbench.agent.steps import Activity, Step
from rigbench.agent.tail import Cursor, Offsets, Piece, Tail, Watch, read_logs
from rigbench.controller.output_view import OutputView
from rigbench.controller.runs import may_hold_trials
from rigbench.model.records import Run, Trial
from rigbench.store import layout

WARNING = (
    "Watching disturbs a host a little, so each watched trial is flagged controller_contact, "
    "except on Slurm."
)


def may_be_running(record: Run, host: str) -> bool:
    return may_hold_trials(record, host) or record["hosts"][host]["status"] == "pending"


@dataclass
class Watcher:
    folder: Path  # The host's, in the run.
    view: OutputView
    follow: bool
    began: float = field(default_factory=time.time)  # When the user asked.

    def __post_init__(self) -> None:
        self._cursor: Cursor | None = None
        self._last: Piece | None = None
        self._has_shown = False

    def next_watch(self) -> Watch:
        since_s = max(time.time() - self.began, 0) if self.follow else 0
        return {"cursor": self._cursor, "since_s": since_s, "follow": self.follow}

    def take(self, tail: Tail) -> None:
        self._cursor = tail["cursor"]
        for piece in tail["pieces"]:
            step, last = piece["step"], self._last
            self._last, is_repeated = piece, last and last["is_over"] and last["step"] == step
            is_asked_for = not self.follow and tail["is_active"]
            if piece["chunks"] or step["kind"] in ("trial", "profile", "warm-up") or is_asked_for:
                self._has_shown = True
                self.view.add(step, piece["chunks"])
            if piece["is_gone"] and step["kind"] == "warm-up" and not is_repeated:
                self.view.add_remark("the host no longer has the rest of this output")
            elif piece["is_gone"]:
                self._add_collected(step, piece["offsets"])
            if piece["is_over"]:
                self.view.end_output()
        self.view.flush()

    def finish_logs(self, say: Callable[[str], None]) -> None:
        """As `finish`, but with the last trial's output in place of none."""
        self.finish(or_last_trial=True)
        if not self._has_shown:
            self._add_last_rank()
        if not self._has_shown:
            say(f"{self.view.host}: no trial has run yet")

    def finish(self, *, or_last_trial: bool = False) -> None:
        """Show what another controller collected before we came to read it on the host."""
        last = self._last
        if last and not last["is_over"] and self.follow:
            self._add_collected(last["step"], last["offsets"])
        trials = self._collected() if self.follow or not self._has_shown else []
        if last:
            step = last["step"]
            later = [t for t in trials if t["started"] >= step["started"]]
            missed = [trial for trial in later if trial["id"] != step.get("trial")]
        else:
            missed = [t for t in trials if self._folder(t["id"]).stat().st_mtime > self.began]
        if or_last_trial and not self._has_shown and not (missed and self.follow):
            missed = trials[-1:]
        for trial in missed:
            self._add_collected(_activity(trial), {})
            self.view.flush()
        self.view.end_output()
        self.view.flush()

    def _add_last_rank(self) -> None:
        """A job's other nodes have their output in its leader's folder."""
        files = self.folder.parent.glob(f"*/{layout.TRIALS}/*/{layout.NODES}/*/{layout.TRIAL}")
        ranks = {file.parent: read_json(file) for file in files}
        own = [folder for folder, rank in ranks.items() if rank and rank["host"] == self.view.host]
        ran = (folder for folder in own if (folder / layout.STDOUT).exists())
        if last := max(ran, key=lambda folder: ranks[folder]["started"], default=None):
            self.view.add(_activity(ranks[last]), read_logs(last, {})[0])
            self.view.end_output()
            self.view.flush()
            self._has_shown = True

    def _folder(self, trial: str) -> Path:
        return self.folder / layout.TRIALS / Path(trial).name

    def _collected(self) -> list[Trial]:
        """Those that ran, in order."""
        logs = self.folder.glob(f"{layout.TRIALS}/*/{layout.STDOUT}")
        trials = filter(None, (read_json(log.with_name(layout.TRIAL)) for log in logs))
        return sorted(trials, key=lambda trial: trial["started"])

    def _add_collected(self, step: Step | Activity, offsets: Offsets) -> None:
        with contextlib.suppress(FileNotFoundError):
            if "trial" in step:
                self.view.add(step, read_logs(self._folder(step["trial"]), offsets)[0])
                self._has_shown = True


def _activity(trial: Trial) -> Activity:
    return {
        "kind": "profile" if trial["repetition"] == PROFILE_REPETITION else "trial",
        "workload": trial["workload"],
        "params": trial["params"],
        "repetition": trial["repetition"],
        "trial": trial["id"],
    }
