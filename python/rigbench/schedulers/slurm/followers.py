"""The agents of a job's other nodes. One srun starts them all, and gives them the job on stdin."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from rigbench.agent.channel import ControlServer
from rigbench.agent.interruption import Interruption
from rigbench.agent.job import Job
from rigbench.agent.main import Agent
from rigbench.agent.undo import abandon
from rigbench.errors import RigbenchError
from rigbench.model.slurm import NODE_VARIABLE
from rigbench.schedulers.slurm.allocation import Allocation, confine
from rigbench.schedulers.slurm.commands import CLUSTER_VARIABLES
from rigbench.schedulers.slurm.journal import SlurmJournal
from rigbench.schedulers.slurm.members import follower_job
from rigbench.schedulers.slurm.order import Order
from rigbench.schedulers.slurm.script import READY, enter_environment, follower_script

_TASK_ENDED = re.compile(r"srun: error: .*: tasks? [\d,-]+: ")
_SAID_LINES = 5
_GPU_REQUEST = re.compile(r"SLURM_(GPUS(_PER_\w+)?|NTASKS_PER_(GPU|TRES)|TRES_PER_TASK)")
_END_PATIENCE_S = 60
# The step spans the first node too, so that Slurm's energy figure for it is the whole job's.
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

    def start(
        self, job: Job, order: Order, allocation: Allocation, environment: dict[str, str]
    ) -> None:
        """Returns once all are running. `environment` is the job's, before the prologue."""
        count, script = len(allocation.nodes), self._journal.folder / "follower.sh"
        script.write_bytes(os.fsencode(follower_script(self._journal, order, job["node"])))
        cluster = {name: os.environ[name] for name in CLUSTER_VARIABLES if name in os.environ}
        options = [f"--nodes={count}", f"--ntasks={count}"]
        # The first node has all that Slurm granted, and a step by default only what was asked for.
        if gpus := allocation.gpus_per_node:
            options.append(f"--gres=gpu:{gpus}")
            environment = {k: v for k, v in environment.items() if not _GPU_REQUEST.fullmatch(k)}
        self._srun = srun = subprocess.Popen(
            [*_SRUN, *options, "/bin/bash", "-l", script],
            executable=shutil.which("srun"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self._journal.folder,
            env={**environment, **cluster, "SLURM_OVERLAP": "1"},
        )
        assert srun.stdin and srun.stdout
        variables = {name: value for name, value in os.environ.items() if _is_of_step(name)}
        given = [job, order["environment"], variables, allocation.shared, allocation.manages_gpus]
        with contextlib.suppress(BrokenPipeError):
            srun.stdin.write(json.dumps(given).encode() + b"\n")
            srun.stdin.flush()
        said: list[str] = []
        for line in (each.decode(errors="replace").strip() for each in srun.stdout):
            if line.endswith(READY):
                if not (count := count - 1):
                    return
                continue
            said.append(line)
            if _TASK_ENDED.match(line):  # The other tasks would wait for it for ever.
                break
        why = "; ".join(said[-_SAID_LINES:])
        srun.terminate()
        raise RigbenchError(f"srun could not start rigbench on the job's nodes: {why}")

    def end(self, *, at_once: bool) -> None:
        if not (srun := self._srun):
            return
        self._srun = None
        try:
            said, _ = srun.communicate(timeout=_END_PATIENCE_S / (6 if at_once else 1))
            print(said.decode(errors="replace"), end="", flush=True)
        except subprocess.TimeoutExpired:
            srun.terminate()  # It then kills its tasks.
            with contextlib.suppress(subprocess.TimeoutExpired):
                srun.wait(_END_PATIENCE_S)
        for journal in self._journal.node_journals():
            abandon(journal)


def _is_of_step(name: str) -> bool:
    return name.startswith(("SLURM_", "SRUN_")) and name not in _OF_THE_NODE


def main() -> None:
    job, inventory, variables, shared, manages_gpus = json.loads(sys.stdin.buffer.readline())
    enter_environment(inventory)
    # Workloads get the job's variables, as on the first node, and not those of our own step.
    for name in list(filter(_is_of_step, os.environ)):
        del os.environ[name]
    os.environ.update(variables)
    node, interruption = os.environ[NODE_VARIABLE], Interruption()
    interruption.catch_signals()
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGTERM))
    confine(shared, manages_gpus)
    print(READY, flush=True)
    journal = SlurmJournal(Path(sys.argv[1])).of_node(node)
    Agent(follower_job(job, node), journal, interruption, ControlServer(None), []).run()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stdin.buffer.read()  # Slurm tells a step's energy only while the step lasts.
