"""The agents of a job's other nodes. One srun starts them all, and gives them the job on stdin."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from rigbench.agent.channel import ControlServer
from rigbench.agent.interruption import Interruption
from rigbench.agent.job import Job
from rigbench.agent.main import Agent
from rigbench.agent.scheduler import bundle_command
from rigbench.agent.undo import abandon
from rigbench.errors import RigbenchError
from rigbench.model.slurm import NODE_VARIABLE
from rigbench.schedulers.slurm.allocation import Allocation, confine
from rigbench.schedulers.slurm.journal import SlurmJournal
from rigbench.schedulers.slurm.members import follower_job
from rigbench.store.files import last_lines

_READY = b"rigbench is ready\n"
_END_PATIENCE_S = 60
# The step spans the first node too, since options such as --gpus are for the job as a whole.
# It must bind nothing, hide no GPU, and hold up no step of a workload's.
_SRUN = (
    *("srun", "--overlap", "--whole", "--ntasks-per-node=1", "--cpu-bind=none", "--gpu-bind=none"),
    *("--mpi=none", "--export=ALL", "--input=all", "--kill-on-bad-exit=0", "--wait=0"),
    "--job-name=rigbench",
)
_OF_THE_NODE = (
    *("SLURM_NODEID", "SLURM_PROCID", "SLURM_GTIDS", "SLURM_TASK_PID", "SLURM_CONF"),
    *("SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE", "SLURM_SHARDS_ON_NODE", "SLURM_TOPOLOGY_ADDR"),
)


class Followers:
    def __init__(self, journal: SlurmJournal) -> None:
        self._journal = journal
        self._srun: subprocess.Popen[bytes] | None = None

    def start(self, job: Job, allocation: Allocation, inherited: dict[str, str]) -> None:
        """Returns once all are running. `inherited` is the environment that the prologue left."""
        count, log = len(allocation.nodes), self._journal.folder / "srun.log"
        command = [*_SRUN, f"--nodes={count}", f"--ntasks={count}"]
        with log.open("wb") as errors:
            self._srun = srun = subprocess.Popen(
                [*command, *bundle_command(__name__, self._journal)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=inherited,
            )
        assert srun.stdin and srun.stdout
        variables = {name: value for name, value in inherited.items() if _is_of_step(name)}
        given = [job, variables, allocation.shared, allocation.manages_gpus]
        with contextlib.suppress(BrokenPipeError):
            srun.stdin.write(json.dumps(given).encode() + b"\n")
            srun.stdin.flush()
        for line in srun.stdout:
            if not (count := count - line.endswith(_READY)):
                return
        raise RigbenchError(f"srun could not start rigbench on the job's nodes: {last_lines(log)}")

    def end(self, *, at_once: bool) -> None:
        if not (srun := self._srun):
            return
        self._srun = None
        try:
            srun.communicate(timeout=_END_PATIENCE_S / 6 if at_once else _END_PATIENCE_S)
        except subprocess.TimeoutExpired:
            srun.terminate()  # It then kills its tasks.
            with contextlib.suppress(subprocess.TimeoutExpired):
                srun.wait(_END_PATIENCE_S)
        for journal in self._journal.node_journals():
            abandon(journal)


def _is_of_step(name: str) -> bool:
    return name.startswith(("SLURM_", "SRUN_")) and name not in _OF_THE_NODE


def main() -> None:
    job, variables, shared, manages_gpus = json.loads(sys.stdin.buffer.readline())
    # Workloads get the job's variables, as on the first node, and not those of our own step.
    for name in list(filter(_is_of_step, os.environ)):
        del os.environ[name]
    os.environ.update(variables)
    node, interruption = os.environ[NODE_VARIABLE], Interruption()
    interruption.catch_signals()
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGTERM))
    if node != job["node"]:
        confine(shared, manages_gpus)
    os.write(sys.stdout.fileno(), _READY)
    if node != job["node"]:
        journal = SlurmJournal(Path(sys.argv[1])).of_node(node)
        Agent(follower_job(job, node), journal, interruption, ControlServer(None), []).run()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stdin.buffer.read()  # Slurm tells a step's energy only while the step lasts.
