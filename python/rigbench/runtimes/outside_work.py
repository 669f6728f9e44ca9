"""Noticing that a workload hands its work to processes that are not its descendants."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rigbench.linux.process_tree import Process, words_of
from rigbench.model.plan import Command
from rigbench.runtimes.ranks import RANK_VARIABLES
from rigbench.runtimes.shell_words import certain_calls, without_interpreter

_CONTAINER_VERBS = frozenset({"run", "exec", "start", "up", "attach", "wait"})
# Clients of a daemon or of another host. Some start work only with one of these verbs.
_CLIENTS: dict[str, frozenset[str]] = {
    **dict.fromkeys(("docker", "docker-compose", "podman", "nerdctl", "ctr"), _CONTAINER_VERBS),
    **dict.fromkeys(("kubectl", "oc"), frozenset({"run", "exec", "attach", "apply", "create"})),
    **dict.fromkeys(("lxc", "incus"), frozenset({"exec"})),
    **dict.fromkeys(("ssh", "rsh", "pdsh", "clush", "systemd-run"), frozenset()),
    **dict.fromkeys(("srun", "sbatch", "qsub", "bsub", "jsrun", "aprun"), frozenset()),
    "ollama": frozenset({"run"}),
    "flux": frozenset({"run", "submit", "batch"}),
    "ray": frozenset({"submit", "exec"}),
}
_SUBMITTERS = frozenset({"sbatch", "qsub", "bsub"})  # They return at once, however long the work.
# Their ranks may be their own children, or those of a daemon.
_MPI = frozenset({"mpirun", "mpiexec", "orterun", "prterun"})
_SSH_OPTIONS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
_LEAST_SHARE = 0.1  # Of the window. A client that ran for less did not do the main work.
_BETWEEN_SCANS_S = 0.5
_MPI_START_S = 0.25  # Before this, it may not have started its ranks yet.


class OutsideWork:
    def __init__(self, command: Command = "", cwd: Path = Path()) -> None:
        """The command is read for clients that end too soon for a scan to see them."""
        self._began = self._scanned = time.monotonic()
        self._known: dict[int, tuple[bytes, str, list[str]]] = {}  # Name, client and arguments.
        self._seconds: dict[str, float] = {}  # How long each client was seen to run.
        self._in_tree: set[str] = set()  # Clients whose work was seen in the tree after all.
        clients = map(_client, certain_calls(command, cwd))
        # Only a scan can tell where these run their work.
        self._written = [name for name in clients if name and name not in {*_MPI, "podman"}]

    def see(self, processes: Mapping[int, Process]) -> None:
        now, known = time.monotonic(), {}
        for pid, process in processes.items():
            if (entry := self._known.get(pid)) and entry[0] == process.name:
                known[pid] = entry
            elif words := without_interpreter(words_of(pid, "cmdline")):
                known[pid] = process.name, _client(words), words
                self._note_local_work(pid, processes, known)
        for client in {client for _, client, _ in known.values() if client}:
            self._seconds[client] = self._seconds.get(client, 0.0) + now - self._scanned
        self._known, self._scanned = known, now

    def flags(self) -> dict[str, str]:
        seconds = {**dict.fromkeys(self._written, _BETWEEN_SCANS_S), **self._seconds}
        least_s = _LEAST_SHARE * (self._scanned - self._began)
        clients = [
            name
            for name, seen_s in seconds.items()
            if name not in self._in_tree
            and (name in _SUBMITTERS or seen_s >= max(least_s, _MPI_START_S * (name in _MPI)))
        ]
        if not clients:
            return {}
        return {
            "work_outside": (
                f"work ran through {' and '.join(clients)}, outside the measured processes, so "
                "CPU time and memory leave it out, and so does energy if it ran on another host; "
                "measure it where it runs, or use a spec's `container` key"
            )
        }

    def _note_local_work(
        self,
        pid: int,
        processes: Mapping[int, Process],
        known: Mapping[int, tuple[bytes, str, list[str]]],
    ) -> None:
        name, _, words = known[pid]
        if name == b"conmon":  # A local Podman's parent of a container.
            self._in_tree.add("podman")
        above = processes[pid].parent
        while above in known and known[above][1] not in _MPI:
            above = processes[above].parent
        if above in known and known[above][1] not in self._in_tree:
            _, launcher, asked = known[above]
            is_its_program = len(words) < len(asked) and _base(asked[-len(words) :]) == _base(words)
            if is_its_program or _rank_variables(pid) - _rank_variables(above):
                self._in_tree.add(launcher)


def _client(words: Sequence[str]) -> str:
    """The program's name if this call of it starts work elsewhere, else nothing."""
    program, *arguments = _base(words)
    if arguments in (["-V"], ["--version"], ["--help"]):
        return ""
    if (launcher := program.partition(".")[0]) in _MPI:  # As in mpiexec.hydra.
        return launcher
    if program == "ssh" and _is_tunnel(arguments):
        return ""
    if program == "systemd-run" and "--scope" in arguments:  # The command stays a child.
        return ""
    verbs = _CLIENTS.get(program)
    return program if verbs is not None and (not verbs or verbs.intersection(arguments)) else ""


def _is_tunnel(arguments: list[str]) -> bool:
    """ssh takes options before and after the host. The rest is the remote command's."""
    import getopt

    with suppress(getopt.GetoptError):
        before, rest = getopt.getopt(arguments, _SSH_OPTIONS)
        return "-N" in dict(before + getopt.getopt(rest[1:], _SSH_OPTIONS)[0])
    return False


def _base(words: Sequence[str]) -> list[str]:
    return [os.path.basename(words[0]), *words[1:]]


def _rank_variables(pid: int) -> set[str]:
    return {each for each in words_of(pid, "environ") if each.partition("=")[0] in RANK_VARIABLES}
