"""Ways to start an agent and to follow it, each a `rigbench.agent.scheduler.Scheduler`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from rigbench.agent import control
from rigbench.agent.journal import Journal
from rigbench.errors import RigbenchError
from rigbench.model.slurm import Settings
from rigbench.schedulers.detached import DetachedScheduler
from rigbench.schedulers.slurm.journal import SlurmJournal


def serve(
    request: control.Request, home: Path, slurm: Settings | None, environment: Mapping[str, str]
) -> control.Reply:
    """`environment` has the variables that the inventory sets."""
    own = Journal.of(home, request.host, request.run)
    shared = SlurmJournal.of(home, request.host, request.run)
    if (own if slurm else shared).invocation_file.exists():
        raise RigbenchError(
            f"this run was started {'without' if slurm else 'with'} rigbench_slurm. Give the "
            "inventory or -e that started it."
        )
    if not slurm:
        return control.serve(request, home, DetachedScheduler())
    from rigbench.schedulers.slurm.scheduler import SlurmScheduler

    is_polling = request.action in ("wait", "watch") and not request.start
    scheduler = SlurmScheduler(shared, slurm, environment, is_polling=is_polling)
    return control.serve(request, home, scheduler, shared)


def has_agent(journal: Journal) -> bool:
    """Queued or at work, whichever scheduler started it."""
    shared = SlurmJournal(journal.folder)
    if not shared.job_ids():
        return DetachedScheduler().is_alive(journal)
    from rigbench.schedulers.slurm.queue import Queue

    return Queue(shared).has_job()
