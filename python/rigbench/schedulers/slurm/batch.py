"""The program of a batch job: runs the agent, and sees to it that the plan goes on."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

from rigbench.agent.job import Job, State
from rigbench.errors import RigbenchError
from rigbench.schedulers.slurm import commands, submitting
from rigbench.schedulers.slurm.allocation import Allocation, Fate, confine
from rigbench.schedulers.slurm.attempt import WARNINGS, Attempt
from rigbench.schedulers.slurm.journal import SlurmJournal
from rigbench.schedulers.slurm.order import Order, OrderFiles
from rigbench.schedulers.slurm.script import enter_environment, first_environment

_CAUSES = {"preempted": "was preempted", "node_lost": "lost a node"}


class Batch:
    def __init__(self, journal: SlurmJournal, order: Order, files: OrderFiles) -> None:
        self._journal, self._order, self._files = journal, order, files
        self._allocation = Allocation()
        self._name = f"Slurm job {self._allocation.id}"

    def run(self) -> None:
        journal, allocation = self._journal, self._allocation
        journal.say("running", f"{self._name} is RUNNING on {', '.join(allocation.nodes[:4])}")
        environment = first_environment()
        # A workload's own srun would ask for the whole job's GPUs, even in a smaller case.
        if allocation.gpus_per_node and "SLURM_GPUS" in os.environ:
            del os.environ["SLURM_GPUS"]
            os.environ["SLURM_GPUS_PER_NODE"] = str(allocation.gpus_per_node)
        confine(allocation.shared, allocation.manages_gpus)
        if not (job := self._order["job"]):
            from rigbench.schedulers.slurm.doctor import examine_node

            examine_node(journal, allocation, self._order["meters"])
            return journal.conclude("done", None)
        job["meters"] = self._order["meters"]
        while self._attempt(job, environment):
            pass
        return None

    def _attempt(self, job: Job, environment: dict[str, str]) -> bool:
        """Returns whether to go on in this job."""
        attempt = Attempt(self._journal, job, self._allocation)
        try:
            end = attempt.run(self._order, environment)
            fate = "running" if end["state"] == "done" else self._allocation.fate()
            while fate == "suspended":
                time.sleep(1)
                fate = self._allocation.fate()
            if fate == "running" and attempt.was_suspended and self._files.order.exists():
                return True
            ending = self._hand_over(attempt, fate)
            attempt.record_allocation(is_over=True)
        finally:
            attempt.close()
        if ending:
            self._journal.conclude(ending, attempt.end["message"] if ending == "broken" else None)
        return False

    def _hand_over(self, attempt: Attempt, fate: Fate) -> State | None:
        """Returns the run's last state, unless another job goes on with it."""
        end = attempt.end
        if end["state"] == "done":
            return "done"
        if fate == "cancelled" or not self._files.order.exists():
            return "cancelled"
        if fate == "requeued":
            self._files.write_secrets(self._order)
            self._journal.say("waiting", f"{self._name} was requeued")
            return None
        is_fault = fate == "running" and end["state"] == "broken"
        if is_fault and not attempt.may_have_lost_a_node:
            return "broken"
        is_idle = not attempt.has_finished_a_trial and fate in ("running", "timeout")
        # A first job may have spent its time on installing, which the next is spared.
        if is_idle and (
            self._order["is_second_try"] or (fate == "timeout" and not attempt.has_set_up)
        ):
            if not is_fault:
                end["message"] = self._no_progress(attempt, fate)
            return "broken"
        order: Order = {**self._order, "job": attempt.remainder(), "is_second_try": is_idle}
        cause = _CAUSES.get("node_lost" if is_fault else fate, "ran out of time")
        try:
            successor = submitting.submit(self._journal, order, after=self._allocation.id)
        except RigbenchError as error:
            if self._requeue(fate, is_idle):
                self._journal.say("waiting", f"{self._name} {cause}, and was requeued")
                return None
            end["message"] = f"{self._name} {cause}, and could not submit the next. {error}"
            return "broken"
        self._journal.say("waiting", f"{self._name} {cause}; job {successor} goes on")
        return None

    def _requeue(self, fate: Fate, is_idle: bool) -> bool:
        """Some sites let no job submit another, and others limit how many a user may have."""
        if fate == "running" and not is_idle:
            self._files.write_secrets(self._order)
            with contextlib.suppress(RigbenchError):
                commands.run("scontrol", "requeue", self._allocation.id)
                return True
        return False

    def _no_progress(self, attempt: Attempt, fate: Fate) -> str:
        ended = "reached its time limit" if fate == "timeout" else "was stopped"
        return (
            f"{self._name} {ended} {attempt.doing()}before it had finished a trial, so no further "
            "job was submitted. Raise `time` in rigbench_slurm: a job must hold the setup, the "
            "warm-ups and one whole trial."
        )


def _enter_environment(order: Order) -> None:
    enter_environment(order["environment"])
    # For a workload's own srun: it need not wait for our step, and its tasks get its variables.
    os.environ.update(SLURM_OVERLAP="1", SLURM_EXPORT_ENV="ALL")
    own = {name: os.environ[name] for name in commands.CLUSTER_VARIABLES if name in os.environ}
    order["exported"] |= own  # A node may keep Slurm's settings in another place.


def main() -> None:
    # Until the agent catches them, since a job that has taken the secrets must live to hand over.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, *WARNINGS))
    journal = SlurmJournal(Path(sys.argv[1]))
    files = OrderFiles(journal.folder, sys.argv[2])
    try:
        if not (order := files.read()):
            print("rigbench: the run was cancelled, has ended, or goes on in another job")
            return
        files.secrets.unlink(missing_ok=True)
        _enter_environment(order)
        journal.add_job(os.environ["SLURM_JOB_ID"])
        Batch(journal, order, files).run()
    except (RigbenchError, OSError) as error:
        journal.conclude("broken", f"Slurm job {os.environ['SLURM_JOB_ID']} failed: {error}")
        sys.exit(str(error))
