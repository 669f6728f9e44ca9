"""Changes a host's settings for a trial, and undoes whatever an agent left, even a killed one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rigbench.agent.channel import is_running
from rigbench.agent.journal import Journal, read_json
from rigbench.agent.workspace import Leftovers, fingerprint, remove_leftovers
from rigbench.errors import RigbenchError
from rigbench.gpu import tuning as gpu_tuning
from rigbench.linux import cpufreq
from rigbench.linux.lock import lock_path
from rigbench.linux.sysfs import read_text
from rigbench.linux.system import boot_id
from rigbench.model.plan import Plan, Tuning, containers
from rigbench.model.records import AppliedTuning
from rigbench.runtimes.process import ProcessRuntime
from rigbench.runtimes.runtime import container_runtime
from rigbench.store.files import write_json


class RestoreError(RigbenchError):
    """The host is not as it was found, so nothing more may be measured on it."""


class UndoLog:
    """Notes on disk what would have to be undone, before it is done."""

    def __init__(self, journal: Journal, plan: Plan, leftovers: Leftovers) -> None:
        self.owner = fingerprint(str(journal.folder))  # Marks our processes and containers.
        self._file = journal.undo_file
        self._base = {
            "owner": self.owner,
            "boot": boot_id(),
            "agent": [os.getpid(), _start_time(os.getpid())],
            "containers": any(map(containers, plan["cases"])),
            "leftovers": leftovers,
        }
        write_json(self._file, self._base)

    @contextlib.contextmanager
    def tuned(self, tuning: Tuning, gpus: Sequence[str] | None) -> Iterator[AppliedTuning]:
        """Hold these settings for the block, and give the trial's `tuning`."""
        before: dict[str, Any] = {}
        if tuning["governor"]:
            before["cpu"] = cpufreq.snapshot()
        if tuning["gpu_power_limit"] or tuning["gpu_clock_mhz"]:
            before["gpus"] = gpu_tuning.snapshot(gpus)
        if not before:
            yield {}
            return
        write_json(self._file, {**self._base, "settings": before})
        write_json(_tuning_note(), {"run": self._file.parent.name, "boot": boot_id()})
        try:
            _tuning_note().chmod(0o644)
            applied: AppliedTuning = {}
            if tuning["governor"]:
                applied.update(cpufreq.apply(tuning["governor"]))
            if "gpus" in before:
                limit, clock = tuning["gpu_power_limit"], tuning["gpu_clock_mhz"]
                applied.update(gpu_tuning.apply(gpus, power_limit=limit, clock_mhz=clock))
            yield applied
        finally:
            _restore(before)
            write_json(self._file, self._base)

    def close(self) -> None:
        self._file.unlink(missing_ok=True)


def recover_host(journal: Journal) -> None:
    """Recover from this run's last agent, and from other runs' dead ones. Hold the host's lock."""
    recover(journal)
    for file in sorted(journal.folder.parent.glob(f"*/{journal.undo_file.name}")):
        other, left = Journal(file.parent), read_json(file)
        # Another boot has left nothing running, and may be a live clone that shares this home.
        if left and left["boot"] == boot_id() and not _is_alive(other, left):
            recover(other)
    # Only root can undo what a killed agent of root's changed, but anyone can see that it did.
    note = read_json(_tuning_note())
    if note and note["boot"] == boot_id():
        raise RigbenchError(
            f"run {note['run']} was killed while it had this host's settings changed. `rigbench "
            f"cancel` of that run puts them back; or do so by hand, and remove {_tuning_note()}."
        )


def recover(journal: Journal) -> None:
    """End what a dead agent left running, and put the settings back. Hold the host's lock."""
    journal.discard_partial()
    left = read_json(journal.undo_file)
    if left:
        ProcessRuntime().remove_orphans(left["owner"])
        settings = left.pop("settings", None)
        if settings and left["boot"] == boot_id():  # A reboot has reset them already.
            _restore(settings)
        if left["containers"]:
            try:
                container_runtime().remove_orphans(left["owner"])
            except RigbenchError:
                # No engine just now, or a bundle without its library: a later run tries again.
                write_json(journal.undo_file, left)
                return
        if "leftovers" in left:
            remove_leftovers(left["leftovers"])
    journal.undo_file.unlink(missing_ok=True)


def abandon(journal: Journal) -> None:
    """Remove the files that a dead agent left on a shared disk. Slurm ends its processes."""
    if left := read_json(journal.undo_file):
        journal.discard_partial()
        remove_leftovers(left["leftovers"])
    journal.undo_file.unlink(missing_ok=True)


def _is_alive(journal: Journal, log: dict[str, Any]) -> bool:
    """Whether the agent that wrote this undo log still runs, whatever started it."""
    pid, started = log.get("agent", (0, None))  # An earlier release's is known only by its socket.
    return bool(started and started == _start_time(pid)) or is_running(journal)


def _start_time(pid: int) -> str | None:
    """In ticks since boot, which tells a process from a later one with its pid. None once dead."""
    fields = (read_text(f"/proc/{pid}/stat") or "").rpartition(")")[2].split()
    return fields[19] if fields and fields[0] != "Z" else None


def _tuning_note() -> Path:
    return Path(f"{lock_path()}.tuned")


def _restore(before: dict[str, Any]) -> None:
    problems = []
    for part, restore in (("cpu", cpufreq.restore), ("gpus", gpu_tuning.restore)):
        try:
            if part in before:
                restore(before[part])
        except RigbenchError as error:
            problems.append(str(error))
    if problems:
        raise RestoreError(f"could not put the host's settings back: {'; '.join(problems)}")
    _tuning_note().unlink(missing_ok=True)
