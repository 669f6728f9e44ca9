"""What systemd says of a runner's service."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rigbench.errors import RigbenchError
from rigbench.linux import programs

STAYS_UP_S = 15.0
STAYS_UP_AFTER_A_CRASH_S = 120.0
ANSWERED_WITHIN_S = 90.0  # A GitLab server may hold a request for 50 s.
POLL_S = 1.0
_PROPERTIES = (
    "ActiveState,SubState,UnitFileState,NeedDaemonReload,NRestarts,ActiveEnterTimestampMonotonic"
)


@dataclass(frozen=True)
class Status:
    running: bool = False
    enabled: bool = False
    needs_reload: bool = False
    restarts: int = 0  # By systemd itself, since the service was last started on request.
    started: float = 0.0  # On the clock of `time.monotonic`.


class Service:
    def __init__(self, name: str, folder: Path = Path("/etc/systemd/system")) -> None:
        self.name = name
        self.file = folder / name

    def status(self) -> Status:
        if not self.file.exists():
            return Status()
        lines = programs.run("systemctl", "show", f"--property={_PROPERTIES}", self.name)
        shown = dict(line.split("=", 1) for line in lines.splitlines())
        return Status(
            running=shown["ActiveState"] == "active",
            enabled=shown["UnitFileState"] == "enabled",
            needs_reload=shown["NeedDaemonReload"] == "yes",
            # The count rises only when the wait after a crash ends.
            restarts=int(shown["NRestarts"]) + (shown["SubState"] == "auto-restart"),
            started=int(shown["ActiveEnterTimestampMonotonic"]) / 1e6,
        )

    def watch(self, contact_problem: Callable[[], str | None], has_crashed: bool = False) -> None:
        """Return once the same process has stayed up long enough, and its server has answered.

        systemd calls a service active as soon as it has forked, and again after each crash.
        """
        first, deadline = self.status(), time.monotonic() + ANSWERED_WITHIN_S
        in_doubt = has_crashed or first.restarts
        settled = first.started + (STAYS_UP_AFTER_A_CRASH_S if in_doubt else STAYS_UP_S)
        advice = f"read `journalctl -u {self.name}` on the host"
        while True:
            now, problem = time.monotonic(), contact_problem()
            status = self.status()
            if not status.running or status.started != first.started:
                raise RigbenchError(f"the runner did not stay up; {advice}")
            if now >= settled and not problem:
                return
            if now >= deadline and problem:
                raise RigbenchError(f"the runner is up, but {problem}; {advice}")
            time.sleep(POLL_S)
