"""Whether a journal's job lives, and why it waits. The journal says all else; sacct is not used."""

from __future__ import annotations

import contextlib
import os
import re
import time

from rigbench.agent.job import ACTIVE, State
from rigbench.errors import RigbenchError
from rigbench.linux.programs import ProgramFailed
from rigbench.schedulers.slurm import commands
from rigbench.schedulers.slurm.commands import Queued
from rigbench.schedulers.slurm.journal import QueueNote, SlurmJournal
from rigbench.schedulers.slurm.order import withdraw_orders
from rigbench.store.files import last_lines, write_json

# Slurm is asked again after half the time for which its answer has stayed the same.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 2.0, 60.0
_VAGUE, _VAGUE_PATIENCE_S = "PartitionConfig", 4.0  # The scheduler's next run names the limit.
_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
)
# Limits on one job, as against those on all of a user's, which free up.
HOPELESS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|DependencyNeverSatisfied|MaxMemPerLimit"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|(QOS|Assoc)Max\w*Per(Job|Node)\w*|QOSMin\w+"
    r"|JobHoldMaxRequeue|launch.failed.requeued.held|Job's (account|QOS) not permitted.*"
)


def describe(job: Queued) -> str:
    reason = "" if job.reason in ("None", "") else f" ({job.reason})"
    return f"Slurm job {job.id} is {job.state}{reason}"


class Queue:
    def __init__(self, journal: SlurmJournal, *, is_polling: bool = False) -> None:
        """While polling, an earlier request's answer may do."""
        self._journal, self._may_reuse = journal, is_polling

    def has_job(self) -> bool:
        """Concludes the journal if its job has ended without doing so, or can never start."""
        journal = self._journal
        ids, stored = journal.job_ids(), journal.stored_progress()
        if not ids or (stored and stored["state"] not in ACTIVE):
            return False
        last = journal.queue_note()
        if last and self._may_reuse and last["ids"] == ids and not self._is_due(last):
            return True
        self._may_reuse = True
        try:
            jobs = self._ask(ids)
        except RigbenchError as error:  # That says nothing of the job.
            is_running = stored and stored["state"] == "running"
            message = None if is_running else f"Slurm does not answer ({error})"
        else:
            if not (alive := [job for job in jobs if job.state not in _ENDED]):
                return self._has_successor(ids, jobs)
            newest = alive[-1]
            if newest.state == "PENDING" and HOPELESS.fullmatch(newest.reason):
                self._give_up(newest)
                return False
            message = None if newest.state in ("RUNNING", "COMPLETING") else describe(newest)
        now = time.time()
        is_same = last and (last["ids"], last["message"]) == (ids, message)
        changed = last["changed"] if last and is_same else now
        note = QueueNote(asked=now, changed=changed, ids=ids, progress=stored, message=message)
        with contextlib.suppress(OSError):
            write_json(journal.queue_file, note)
        return True

    def cancel(self, patience_s: float) -> None:
        """A job that starts all the same finds no order, and ends."""
        journal, cancelled = self._journal, set[str]()
        deadline, pause_s = time.monotonic() + patience_s, 0.25
        while ids := journal.job_ids():
            withdraw_orders(journal.folder)
            try:
                alive = {job.id for job in self._ask(ids) if job.state not in _ENDED}
                if alive - cancelled:
                    commands.run("scancel", "--quiet", *sorted(alive - cancelled))
            except ProgramFailed as error:
                raise RigbenchError(f"cannot cancel Slurm job {ids[-1]}: {error}.") from error
            cancelled |= alive
            if not alive and journal.job_ids() == ids:
                return self._conclude_if_active("cancelled", None)
            if time.monotonic() > deadline:
                raise RigbenchError(f"Slurm job {ids[-1]} was cancelled, and has not ended yet.")
            time.sleep(pause_s)
            pause_s = min(1.5 * pause_s, 5)
        return None

    def _is_due(self, last: QueueNote) -> bool:
        stored = self._journal.stored_progress()
        has_stopped = stored and stored["state"] == "waiting" and stored != last["progress"]
        pause_s = min((last["asked"] - last["changed"]) / 2, _LONGEST_PAUSE_S)
        pause_s = _SHORTEST_PAUSE_S if has_stopped else max(pause_s, _SHORTEST_PAUSE_S)
        return not 0 <= time.time() - last["asked"] < pause_s

    def _ask(self, ids: list[str]) -> list[Queued]:
        """Oldest first."""
        deadline = time.monotonic() + _VAGUE_PATIENCE_S
        while True:
            known = {j.id: j for j in commands.queued(f"--user={os.getuid()}", "--states=all")}
            jobs = [known[each] for each in ids if each in known]
            is_vague = jobs and (jobs[-1].state, jobs[-1].reason) == ("PENDING", _VAGUE)
            if not is_vague or time.monotonic() > deadline:
                return jobs
            time.sleep(1)

    def _has_successor(self, ids: list[str], jobs: list[Queued]) -> bool:
        """For jobs that have all ended. The last may have submitted another as we asked."""
        if self._journal.job_ids() not in (ids, []):
            return True
        state = jobs[-1].state if jobs and jobs[-1].id == ids[-1] else None
        if state == "CANCELLED":
            self._conclude_if_active("cancelled", None)
            return False
        said = last_lines(self._journal.log, 5)
        if state == "FAILED" and not self._journal.log.exists():
            said = f"it wrote no log, so check that the nodes can write {self._journal.folder}"
        ending = f"ended as {state}" if state else "has ended, or was cancelled,"
        message = f"Slurm job {ids[-1]} {ending} before the plan was done"
        self._conclude_if_active("broken", f"{message}: {said}" if said else f"{message}.")
        return False

    def _give_up(self, job: Queued) -> None:
        with contextlib.suppress(ProgramFailed):
            commands.run("scancel", "--quiet", job.id)
        limits = commands.partition_limits(job.partition) if "Partition" in job.reason else ""
        self._conclude_if_active(
            "broken",
            f"Slurm job {job.id} could never start ({job.reason}), so it was cancelled. "
            + (f"The partition {limits}. " if limits else "")
            + "Change `time`, `partition`, `account` or `options` in rigbench_slurm.",
        )

    def _conclude_if_active(self, state: State, message: str | None) -> None:
        stored = self._journal.stored_progress()
        if not stored or stored["state"] in ACTIVE:
            self._journal.conclude(state, message)
        elif self._journal.job_ids():
            self._journal.conclude(stored["state"], stored["message"])
