"""What a history knows of one run: its run.json, and the part of summary.json that it needs."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict  # pydantic needs this one on Python 3.11.

from rigbench.model.records import Case, Host, Run, Scalar
from rigbench.store.reader import read_hosts
from rigbench.store.stored_run import StoredRun
from rigbench.store.values import Key

_Number = Annotated[float, Field(gt=-1e100, lt=1e100)]


class Statistics(TypedDict):
    mean: _Number
    min: _Number
    max: _Number


class Span(TypedDict):
    metrics: dict[str, Statistics | None]
    reported: dict[str, Statistics | None]


class _SinceVersion01(TypedDict, total=False):
    work_phase: str | None
    covers: dict[str, str]
    images: list[str]
    load: dict[str, Any] | None
    nodes: int | None
    reductions: dict[str, dict[str, Scalar]]


class Result(Span, _SinceVersion01):
    """One case on one host."""

    run: str
    host: str
    case: str
    workload: str
    task: str
    params: dict[str, Scalar]
    statuses: dict[str, int]
    energy_parts: list[str]
    flags: dict[str, int]
    phases: dict[str, Span]


@dataclass(eq=False)
class PastRun:
    folder: Path
    record: Run
    started: datetime
    results: list[Result] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    from_trials: bool = False  # It has no summary that can be trusted.

    @property
    def id(self) -> str:
        return self.record["id"] or self.folder.name

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case["case"]: case for case in self.record["cases"]}

    @cached_property
    def hosts(self) -> dict[str, Host]:
        """Read only when asked for, since their lists of packages are long."""
        stored = StoredRun(self.folder, self.record)
        read_hosts(stored)
        self.damage += [line for line in stored.damaged if line not in self.damage]
        return stored.hosts

    def members(self, host: str) -> list[str]:
        """A job on several hosts has their names joined by `+`."""
        return [host] if host in self.record["hosts"] else host.split("+")


def statistics_of(result: Result, key: Key) -> Statistics | None:
    span = result["phases"].get(key.phase) if key.phase else result
    return span["reported" if key.reported else "metrics"].get(key.name) if span else None
