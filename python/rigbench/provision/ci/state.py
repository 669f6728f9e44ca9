"""What a host tells the controller about its runner. No token is ever part of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class State:
    machine: str
    gpus: list[str]
    gpu_problem: str | None
    has_docker: bool
    has_gpu_runtime: bool
    unix_groups: list[str]
    """Of those asked for, the ones that exist."""
    lock: str
    """The lock's path, if it is not the usual one."""
    python: str
    runtime: str
    """The folder of the runtime that was shipped for this run."""
    has_runtime: bool
    """The runner's own copy of the runtime equals that one."""
    files: dict[str, str]
    """The text of the unit and the hook, by path."""
    release: dict[str, str]
    """The version and checksum installed; empty if the program is missing."""
    registration: dict[str, Any]
    """The settings of the last registration."""
    runner_id: int | None
    """The server's number for the runner whose credentials the host holds."""
    unit: str
    has_unit: bool
    needs_reload: bool
    running: bool
    enabled: bool
    has_crashed: bool
    """Systemd has had to start it again. Starting it ourselves makes systemd forget that."""
