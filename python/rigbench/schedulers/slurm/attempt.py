"""One run of the agent in a batch job, on what is left of the plan, until it or the time ends."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable
from pathlib import Path

from rigbench.agent.channel import ControlServer
from rigbench.agent.interruption import Cancelled, Interruption
from rigbench.agent.job import ACTIVE, Job, Progress
from rigbench.agent.journal import read_json
from rigbench.agent.main import Agent
from rigbench.agent.schedule import read_finished
from rigbench.agent.steps import Activity
from rigbench.errors import RigbenchError
from rigbench.model.outcome import CANCELLED
from rigbench.model.reading import Value, split
from rigbench.model.reason import Reason, gaps
from rigbench.model.records import SlurmJob, Trial
from rigbench.model.same_host import merge_host
from rigbench.schedulers.slurm.allocation import Allocation
from rigbench.schedulers.slurm.followers import Followers
from rigbench.schedulers.slurm.journal import COLLECTED, SlurmJournal
from rigbench.schedulers.slurm.members import leader_job, take_strays
from rigbench.schedulers.slurm.order import Order
from rigbench.store.files import utc_now, write_json

# A trial starts only if it would fit with this much to spare.
_SPARE_SHARE, _SPARE_S = 0.1, 5.0
_SUSPENSION = (signal.SIGTSTP, signal.SIGCONT)
WARNINGS = (signal.SIGUSR1, signal.SIGUSR2)  # As sbatch's --signal sends before the limit.
_STRAYED = (
    "srun started a task on {}, which this case does not measure, so the task was killed. Raise "
    "`nodes:`, or keep srun to $SLURM_JOB_NODELIST"
)
_UNFINISHED = Reason("not_measured", "the job had not ended, or was killed")


class _AgentsJournal(SlurmJournal):
    """The agent's end need not be the run's, so it is not noted."""

    def __init__(self, folder: Path, is_being_stopped: Callable[[], bool]) -> None:
        super().__init__(folder)
        self._is_being_stopped = is_being_stopped
        self.has_run = self.has_set_up = self.has_finished_a_trial = False
        self.last_workload: str | None = None

    def note(self, progress: Progress) -> None:
        if progress["state"] == "running":
            self.has_run = True
            self.has_set_up |= bool(progress["message"])
        is_over = progress["state"] not in ACTIVE
        super().note({**progress, "state": "running", "message": None} if is_over else progress)

    def commit(self, trial: Trial) -> None:
        # Slurm may end a workload's own steps before it tells us, as in a preemption's grace time.
        if trial["error"] == CANCELLED or (trial["exit_code"] and self._is_being_stopped()):
            trial["status"], trial["error"] = "cancelled", "Slurm stopped the job"
        elif trial["status"] != "cancelled" and (strays := take_strays(self.folder)):
            trial["status"], trial["error"] = "failed", _STRAYED.format(", ".join(strays))
        super().commit(trial)
        self.has_finished_a_trial |= trial["status"] != "cancelled"
        self.last_workload = trial["workload"]


class Attempt:
    def __init__(self, journal: SlurmJournal, job: Job, allocation: Allocation) -> None:
        self._journal = _AgentsJournal(journal.folder, self._stop_if_ending)
        self._job, self._allocation = job, allocation
        self.end = Progress(state="cancelled", message=None, done=0, total=0, left_s=None)
        self._followers = Followers(journal)
        self._signals: set[int] = set()
        self._is_recorded = False

    @property
    def has_finished_a_trial(self) -> bool:
        return self._journal.has_finished_a_trial

    @property
    def has_set_up(self) -> bool:
        return self._journal.has_set_up

    @property
    def may_have_lost_a_node(self) -> bool:
        """The agents notice minutes before Slurm does."""
        return len(self._allocation.nodes) > 1 and self._journal.has_run

    @property
    def was_suspended(self) -> bool:
        """The trial then has a hole, so the agent was stopped as if for good."""
        return signal.SIGTSTP in self._signals

    def run(self, order: Order, environment: dict[str, str]) -> Progress:
        interruption = Interruption()
        interruption.catch_signals()
        for number in (*_SUSPENSION, *WARNINGS):
            signal.signal(number, self._stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, WARNINGS)
        addresses, folder = self._allocation.addresses, self._journal.folder
        job = leader_job(self.remainder(), addresses, order["settings"]["node_timeout_s"], folder)
        try:
            if "rendezvous" in job:
                with interruption.allowed():
                    self._followers.start(job, order, self._allocation, environment)
        except Cancelled:
            pass
        except RigbenchError as error:
            self.end.update({"state": "broken", "message": str(error)})
        else:
            server = ControlServer(None)
            self.end = Agent(job, self._journal, interruption, server, [], self._before_trial).run()
        Interruption().catch_signals()  # What is left to do must not be cut short.
        return self.end

    def close(self) -> None:
        self._followers.end(at_once=self.end["state"] != "done")

    def remainder(self) -> Job:
        """The job, with every trial that has finished since it was submitted."""
        folder, known = self._journal.folder, {trial["id"] for trial in self._job["finished"]}
        # In this order, since the login node moves trials from the one to the other.
        since = {t["id"]: t for t in (*read_finished(folder), *read_finished(folder, COLLECTED))}
        new = [trial for name, trial in since.items() if name not in known]
        return {**self._job, "finished": [*self._job["finished"], *new]}

    def doing(self) -> str:
        """For a message: what it was stopped in."""
        step = self._journal.steps.step or Activity()
        workload = step.get("workload") or self._journal.last_workload
        return f"during a {step.get('kind', 'trial')} of {workload}, " if workload else ""

    def record_allocation(self, *, is_over: bool) -> None:
        """Adds the job and its other nodes to host.json."""
        allocation, file = self._allocation, self._journal.host_file
        if not self._journal.has_run or not (host := read_json(file)):
            return
        energy: Value = allocation.consumed_energy_j() if is_over else _UNFINISHED
        figures, missing = split({"consumed_energy_j": energy})
        record: SlurmJob = {
            "id": allocation.id,
            "restart": allocation.restart,
            "partition": allocation.partition,
            "nodes": allocation.nodes,
            "exclusive": not allocation.shared,
            "started": allocation.started,
            "ended": utc_now() if is_over else None,
            "consumed_energy_j": figures["consumed_energy_j"],
            **gaps(missing),
        }
        key = f"{allocation.id}.{allocation.restart}" if allocation.restart else allocation.id
        now = {**host, "slurm_jobs": {key: record}, "nodes": dict(host["nodes"])}
        for node in allocation.nodes[1:]:
            now["nodes"] |= (read_json(self._journal.of_node(node).host_file) or {}).get(
                "nodes", {}
            )
        with contextlib.suppress(OSError):  # On a full disk, the agent has said so.
            write_json(file, merge_host(host, now))
        self._is_recorded = now["nodes"].keys() >= set(allocation.nodes)

    def _before_trial(self, expected_s: float | None) -> None:
        take_strays(self._journal.folder)  # Those of a warm-up.
        if not self._is_recorded:
            self.record_allocation(is_over=False)
        # A job's first trial always starts, since the next job would have no more time for it.
        if self.has_finished_a_trial and not self._fits(expected_s or 0):
            with contextlib.suppress(RigbenchError):
                self._allocation.fate()  # The limit may have been raised.
            if not self._fits(expected_s or 0):
                raise Cancelled

    def _fits(self, seconds: float) -> bool:
        return time.monotonic() + seconds * (1 + _SPARE_SHARE) + _SPARE_S < self._allocation.ends

    def _stop_if_ending(self) -> bool:
        with contextlib.suppress(RigbenchError):
            if self._allocation.fate() != "running":
                signal.raise_signal(signal.SIGTERM)
                return True
        return False

    def _stop(self, number: int, _: object) -> None:
        self._signals.add(number)
        signal.raise_signal(signal.SIGTERM)
