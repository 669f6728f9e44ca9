"""What a host tells the controller about its runner. No token is ever part of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RunnerState:
    machine: str
    gpus: list[str]
    gpu_problem: str | None
    has_docker: bool
    has_gpu_runtime: bool
    unix_groups: list[str]  # Of those asked for, the ones that exist.
    lock: str  # The lock's path, if it is not the default.
    python: str
    bundle: str  # The folder of the bundle that was shipped for this run.
    has_bundle: bool  # The runner's own copy equals that bundle.
    files: dict[str, str]  # The text of the unit and the hook, by path.
    release: dict[str, str]  # The version and checksum installed; empty without the program.
    registration: dict[str, Any]  # The settings of the last registration.
    runner_id: int | None  # On the server, of the runner whose credentials the host holds.
    unit: str
    has_unit: bool
    needs_reload: bool
    running: bool
    enabled: bool
    has_crashed: bool  # systemd has restarted it. A start by us resets that count.
