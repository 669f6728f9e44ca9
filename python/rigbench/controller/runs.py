"""A run's folder on the controller, which the workers of all its hosts write at once."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from rigbench.agent.job import Finished
from rigbench.agent.journal import read_json
from rigbench.agent.schedule import read_finished
from rigbench.controller.case_progress import CaseProgress
from rigbench.controller.locking import KILLED_HOLDER_S, Busy, await_starts, locked
from rigbench.controller.secrets import take_logins
from rigbench.controller.uploads import Listing
from rigbench.errors import InputError
from rigbench.model.plan import MAIN, Plan
from rigbench.model.records import HostOutcome, Run
from rigbench.store import layout
from rigbench.store.amendments import amendments_by_case, is_replaced
from rigbench.store.files import write_json
from rigbench.store.reader import find_run, read_record

_LISTINGS = ".files"


def may_hold_trials(record: Run, host: str) -> bool:
    """Whether the host may have trials that are not collected, or an agent that adds some."""
    has_journal = host in record["options"].get("journals", {})
    return has_journal or record["hosts"][host]["status"] == "running"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.results_dir = path.parent.parent

    @classmethod
    def create(cls, results_dir: Path, experiment: str) -> RunFolder:
        parent = results_dir / layout.folder_name(experiment)
        try:
            parent.mkdir(parents=True, exist_ok=True)
            while True:
                path = parent / datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
                try:
                    path.mkdir()
                    return cls(path)
                except FileExistsError:
                    time.sleep(0.2)
        except OSError as error:
            raise InputError(
                f"cannot create {parent}: {error.strerror}; choose another results folder"
            ) from error

    @classmethod
    def find(cls, run: str, results_dir: Path, experiment: str | None = None) -> RunFolder:
        """By path, by experiment, by stamp, or as `latest`."""
        within = layout.folder_name(experiment) if experiment else "*"
        if run != layout.LATEST and ("/" in run or Path(run).expanduser().exists()):
            return cls(find_run(run))
        found = [
            path.parent
            for path in results_dir.glob(f"{within}/[0-9]*/{layout.RUN}")
            if run in (layout.LATEST, path.parent.name)
            or layout.folder_name(run) == path.parents[1].name
        ]
        if not found:
            raise InputError(f"there is no run {run!r} in {results_dir}; give its folder, or -o")
        return cls(max(found, key=lambda folder: folder.name).resolve())

    @classmethod
    def find_to_cancel(cls, run: str, results_dir: Path, say: Callable[[str], None]) -> RunFolder:
        """A run that is being planned may be the one that is meant."""
        await_starts(results_dir, say)
        await_starts(cls.find(run, results_dir).results_dir, say)
        return cls.find(run, results_dir)

    def command(self, words: str) -> str:
        """A command about this run, to be pasted."""
        return f"rigbench {words} {shlex.quote(str(self.path))}"

    def link_as_latest(self) -> None:
        link = self.path.with_name(f".{layout.LATEST}.{os.getpid()}")
        with contextlib.suppress(OSError):  # Some disks have no links; readers go by the stamp.
            link.symlink_to(self.path.name)
            link.replace(self.path.with_name(layout.LATEST))
        link.unlink(missing_ok=True)

    def record(self) -> Run:
        return read_record(self.path)

    def write_record(self, record: Run) -> None:
        write_json(self.path / layout.RUN, record)

    @contextlib.contextmanager
    def editing(self) -> Iterator[Run]:
        with locked(self.path):
            record = self.record()
            yield record
            self.write_record(record)

    @contextlib.contextmanager
    def as_only_controller(self) -> Iterator[None]:
        """For amending, since one that follows a host would go on with the old plan."""
        with contextlib.ExitStack() as stack:
            for host in self.record()["hosts"]:
                try:
                    stack.enter_context(locked(self.host_folder(host), KILLED_HOLDER_S))
                except Busy:
                    raise InputError(
                        f"another rigbench is following this run on {host}. Let it end, or stop "
                        f"it with `{self.command('cancel')}`; then amend the run."
                    ) from None
            yield

    def set_outcome(self, host: str, outcome: HostOutcome) -> None:
        with self.editing() as record:
            is_done = outcome["status"] == "ok" or outcome.get("code") == "trials_failed"
            if is_done and "limited_to" in record:  # Its agent may have had only some cases.
                outcome = self.outcome_by_trials(host, record)
            record["hosts"][host] = outcome

    def outcome_by_trials(self, host: str, record: Run) -> HostOutcome:
        return CaseProgress(self._whole_plan(host, record), self.finished(host)).outcome()

    def host_folder(self, host: str) -> Path:
        return layout.host_folder(self.path, host)

    def write_plan(self, host: str, plan: Plan) -> None:
        self.host_folder(host).mkdir(parents=True, exist_ok=True)
        write_json(self.host_folder(host) / layout.PLAN, plan)

    def stage_plan(self, host: str, plan: Plan, amendment: int) -> None:
        """It holds from the moment that run.json has this amendment, on all hosts at once."""
        write_json(self._staged_plan(host, amendment), plan)

    def _staged_plan(self, host: str, amendment: int) -> Path:
        return self.host_folder(host) / f".plan-{amendment}.json"

    def tidy(self, record: Run) -> None:
        """Moves plans and trials to where the last amendment puts them. Hold the run's lock."""
        for host in record.get("history", ()):
            folder = self.host_folder(host)
            with contextlib.suppress(FileNotFoundError):
                self._staged_plan(host, len(record["amendments"])).replace(folder / layout.PLAN)
            for trial in [*folder.glob(f"{layout.TRIALS}/*"), *folder.glob(f"{layout.REPLACED}/*")]:
                replaced = is_replaced(record, host, trial.name)
                place = folder / (layout.REPLACED if replaced else layout.TRIALS) / trial.name
                if place != trial:
                    place.parent.mkdir(exist_ok=True)
                    with contextlib.suppress(OSError):  # It was fetched twice; readers take one.
                        trial.rename(place)

    def plan(self, host: str, record: Run | None = None) -> Plan:
        """What the host is to run now."""
        record = record or self.record()
        plan = self._whole_plan(host, record)
        if (named := record.get("limited_to", {}).get(host)) is not None:
            for case in plan["cases"]:
                case["selected"] &= case["case"] in named
        return plan

    def _whole_plan(self, host: str, record: Run) -> Plan:
        path = self._staged_plan(host, len(record.get("amendments", ())))
        try:
            try:
                plan = json.loads(path.read_bytes())
            except FileNotFoundError:
                path = self.host_folder(host) / layout.PLAN
                plan = json.loads(path.read_bytes())
            for case in plan["cases"]:
                if "processes" not in case:  # An earlier release wrote it.
                    main = {key: case.pop(key) for key in ("command", "env", "container")}
                    case["processes"] = [{"name": MAIN, **main}]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"cannot read {path} ({error}); start a new run") from error
        if history := record.get("history", {}).get(host):
            plan["amendments"] = amendments_by_case(history)
        return cast(Plan, plan)

    def comparable_plan(self, host: str, record: Run | None = None) -> Plan:
        """As planning gives it today. The last release kept the logins of URLs."""
        plan = self._whole_plan(host, record or self.record())
        plan.pop("amendments", None)
        take_logins(plan)
        return plan

    def write_listing(self, digest: str, listing: Listing) -> None:
        (self.path / _LISTINGS).mkdir(exist_ok=True)
        write_json(self.path / _LISTINGS / f"{digest}.json", listing)

    def listing(self, digest: str) -> Listing | None:
        listing: Listing | None = read_json(self.path / _LISTINGS / f"{digest}.json")
        return listing

    def finished(self, host: str) -> list[Finished]:
        """With those that an amendment has replaced, which `last_attempts` leaves out."""
        folder = self.host_folder(host)
        return [*read_finished(folder), *read_finished(folder, layout.REPLACED)]
