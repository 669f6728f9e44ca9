"""A stored run in memory. It is apart from the reader, which needs pydantic."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import cast

from rigbench.model.nodes import job_host
from rigbench.model.records import Host, Run, Trial
from rigbench.store.placement import Placement


@dataclass(eq=False)
class StoredTrial:
    record: Trial
    folder: Path
    superseded: bool = False  # A later attempt took its place.
    replaced: bool = False  # An amendment removed its case, or started it afresh.
    nodes: list[StoredTrial] = field(default_factory=list)  # Of a job: its nodes' own, by rank.

    @property
    def profiled(self) -> bool:
        return bool(self.record.get("profiled"))

    @property
    def is_final(self) -> bool:
        """The last attempt at a repetition, however it ended."""
        return not self.superseded and not self.profiled

    @property
    def counted(self) -> bool:
        """Whether it enters statistics."""
        is_out = self.profiled or self.superseded or self.replaced or "rank" in self.record
        return self.record["status"] == "ok" and not is_out

    @property
    def leader(self) -> str:
        """The host whose folder, plan and history have it: of a job over SSH, the first member."""
        host, members = self.record["host"], self.record.get("members")
        return members[0] if members and host == job_host(members) else host


@dataclass(eq=False)
class StoredRun:
    folder: Path
    record: Run
    hosts: dict[str, Host] = field(default_factory=dict)  # Only those that have a host.json.
    trials: list[StoredTrial] = field(default_factory=list)
    # By its path in the run's folder, a sentence for each file that was left out.
    damage: dict[str, str] = field(default_factory=dict)
    replaced: list[StoredTrial] = field(default_factory=list)  # They are not among `trials`.
    placement: Placement = field(default_factory=Placement)

    @property
    def damaged(self) -> list[str]:
        return list(self.damage.values())

    @property
    def host_names(self) -> list[str]:
        """The hosts of the inventory, and then each job that several of them formed."""
        ran = (trial.record["host"] for trial in self.trials)
        names = dict.fromkeys([*self.record["hosts"], *self.hosts, *ran])
        jobs = self.placement.jobs
        return [*(n for n in names if n not in jobs), *sorted(jobs, key=lambda n: len(jobs[n]))]

    @property
    def inventory_names(self) -> list[str]:
        return [name for name in self.host_names if name not in self.placement.jobs]

    @cached_property
    def work(self) -> str:
        """Equal for runs of the same code, packages and images, which a case's id leaves out."""
        spec = self.record["spec"]
        # A tag can move, so the digest counts; but not a built image's, which differs by host.
        images = (trial.record.get("image") or {} for trial in self.trials)
        pulled = {
            str(image.get("digest"))
            for image in images
            if image and not str(image.get("name")).startswith("rigbench-build:")
        }
        chosen = [spec.get(key) or None for key in ("vars", "workloads", "pip", "python")]
        # A branch can move, too.
        commits = {case.get("source", {}).get("commit", "") for case in self.record["cases"]}
        parts = [self.record["files"], chosen, sorted(pulled), sorted(commits - {""})]
        return json.dumps(parts, sort_keys=True)


# For a trial that is part of no run, and so has no idle power and no tariff.
NO_RUN = StoredRun(Path(), cast(Run, {"spec": {}}))
