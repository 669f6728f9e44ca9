"""Which hosts of a run formed jobs over SSH, and for which cases."""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from rigbench.model.nodes import job_host


@dataclass
class Placement:
    jobs: dict[str, list[str]] = field(default_factory=dict)  # By a job's host: members, by rank.
    left_over: dict[str, list[str]] = field(default_factory=dict)  # By case: hosts in no job.
    _of_jobs: set[tuple[str, str]] = field(default_factory=set)  # A job's host, and its case.
    # A host, and a case that it runs only in a job or not at all.
    _not_alone: set[tuple[str, str]] = field(default_factory=set)

    def add_job(self, case: str, members: list[str]) -> None:
        self.jobs.setdefault(job_host(members), members)
        self._of_jobs.add((job_host(members), case))
        self._not_alone.update((member, case) for member in members)

    def add_plan(self, host: str, path: Path) -> None:
        """A plan also names the jobs that have no trial. No figure rests on it."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            text = path.read_bytes()
            for case in json.loads(text)["cases"] if b'"members"' in text else ():
                if "members" in case and host in case["members"]:
                    self.add_job(str(case["case"]), list(map(str, case["members"])))
                elif "members" in case and not case["members"]:
                    self.left_over.setdefault(case["case"], []).append(host)
                    self._not_alone.add((host, case["case"]))

    def members(self, host: str) -> list[str]:
        """The hosts of the inventory that this name stands for."""
        return self.jobs.get(host, [host])

    def is_planned(self, host: str, case: str) -> bool:
        """Whether that case's trials are expected under this name."""
        if host in self.jobs:
            return (host, case) in self._of_jobs
        return (host, case) not in self._not_alone
