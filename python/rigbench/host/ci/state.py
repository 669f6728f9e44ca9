"""What a host tells the controller about its runner. No token is ever part of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypedDict


class Release(TypedDict):
    version: str
    url: str
    sha256: str


@dataclass(frozen=True)
class State:
    machine: str
    gpus: list[str]
    gpu_problem: str | None
    has_docker: bool
    has_gpu_runtime: bool
    unit: str
    present: bool
    """Anything of the runner is on the host."""
    release: dict[str, str]
    """The version and checksum installed; empty if the program is missing."""
    registration: dict[str, Any]
    """The settings of the last registration."""
    runner_id: int | None
    """The server's number for the runner whose credentials the host holds."""
    stale_files: list[dict[str, str]]
    """Our files that are missing or differ, as Ansible diffs."""
    running: bool
    enabled: bool
    busy: bool
