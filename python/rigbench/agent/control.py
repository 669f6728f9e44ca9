"""The controller's requests to a host, and how the host serves them."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rigbench.agent import BUNDLE, pack_results, shipped_files, tail
from rigbench.agent.channel import require_controller
from rigbench.agent.job import ACTIVE, Job, Progress, Submission
from rigbench.agent.journal import Journal, writing_in
from rigbench.agent.scheduler import Scheduler
from rigbench.agent.users import user_to_drop_to
from rigbench.linux.folders import remove_tree
from rigbench.linux.sysfs import read_text
from rigbench.model.plan import Plan
from rigbench.store.files import read_end

Action = Literal["look", "wait", "watch", "cancel", "close"]

_START_PATIENCE_S = 30
_LOG_TAIL_BYTES = 1000


@dataclass
class Request:
    """Safe to repeat when its reply is lost. Its parts are served in this order."""

    run: str
    host: str
    invocation: str  # A random id. Each starts the agent at most once.
    acknowledged: list[str] = field(default_factory=list)  # Trials that the host may delete.
    discard_archive: bool = False  # Collecting does so too.
    uploads: dict[str, str] = field(default_factory=dict)  # Archives just sent, by digest.
    stage: Plan | None = None  # Have its files sent now, so that a later start is quick.
    start: Submission | None = None  # Ignored while an agent is alive.
    action: Action = "look"
    patience_s: float = 0  # For "wait" and "watch".
    watch: tail.Watch | None = None  # Without it, "watch" asks only for the current step.
    collect: bool = True
    # Under become, the transport adds who connected, and that user's rigbench_home.
    user: str | None = None
    user_home: str | None = None


@dataclass
class Reply:
    progress: Progress | None = None  # None if the host has no such run.
    archive: pack_results.Archive | None = None
    needs_uploads: list[str] = field(default_factory=list)  # Send these, and ask again.
    current: tail.Current | None = None
    output: tail.Tail | None = None  # None if the agent is of a release that cannot be watched.


def serve(
    request: Request, home: Path, scheduler: Scheduler, journal: Journal | None = None
) -> Reply:
    journal = journal or Journal.of(home, request.host, request.run)
    with writing_in(home):
        return _serve(request, home, scheduler, journal)


def _serve(request: Request, home: Path, scheduler: Scheduler, journal: Journal) -> Reply:
    journal.forget(set(request.acknowledged))
    if request.discard_archive or request.collect:
        pack_results.discard(journal)
    if request.action == "watch" and not request.start:
        return _watch(request, journal, scheduler)
    alive = scheduler.is_alive(journal)
    if request.action == "close":
        if not alive and not journal.trial_folders() and not journal.undo_file.exists():
            remove_tree(journal.folder)
        return Reply()

    if request.stage and (lacking := _take_uploads(request, home, request.stage)):
        return Reply(needs_uploads=lacking)
    if request.start and not alive and read_text(journal.invocation_file) != request.invocation:
        if lacking := _take_uploads(request, home, request.start["plan"]):
            return Reply(needs_uploads=lacking)
        require_controller()  # It may have been cancelled while we copied.
        job = Job(**request.start, home=str(home), user=request.user, user_home=request.user_home)
        _prepare(journal, request, job)
        scheduler.submit(journal, job)
        if request.action == "look" and not request.start.get("followed"):
            _await_first_progress(journal, scheduler)
    if request.action == "cancel" and alive:
        scheduler.cancel(journal)
    if request.action == "watch":
        return _watch(request, journal, scheduler)

    progress = journal.progress()
    # Before the agent hears of us, and holds its next trial.
    current = _current(journal, progress) if request.action == "look" and alive else None
    # A controller that has just come back must hear at once whom its agent is waiting for.
    queued = request.start and alive and progress and progress["state"] == "waiting"
    waits = request.action == "wait" and not queued
    pause = scheduler.wait(journal, request.patience_s if waits else None)
    reply = Reply(pause.progress or _stored_progress(journal, scheduler), current=current)
    if request.collect:
        reply.archive = pack_results.pack(journal, user_to_drop_to(request.user))
    pause.end(reply.archive["bytes"] if reply.archive else 0)
    return reply


def _take_uploads(request: Request, home: Path, plan: Plan) -> list[str]:
    """Returns those that the host still lacks."""
    for digest, archive in request.uploads.items():
        shipped_files.add(home, digest, archive)
    return shipped_files.lacking(home, plan)


def _watch(request: Request, journal: Journal, scheduler: Scheduler) -> Reply:
    def is_active() -> bool:
        # Only if in doubt, since asking may get in the way of an agent's start.
        progress = journal.progress()
        return (not progress or progress["state"] in ACTIVE) and scheduler.is_alive(journal)

    output = None
    if not journal.steps.file.exists() and is_active():
        scheduler.wait(journal, None).end(0)  # The only way to have that agent flag its trial.
    elif request.watch:
        output = tail.watch(journal, request.watch, request.patience_s, is_active)
    elif is_active():
        journal.steps.note_watcher(0)
    progress = journal.progress()
    return Reply(
        progress, current=_current(journal, progress) if is_active() else None, output=output
    )


def _current(journal: Journal, progress: Progress | None) -> tail.Current | None:
    return tail.current(journal) if progress and progress["state"] == "running" else None


def _prepare(journal: Journal, request: Request, job: Job) -> None:
    journal.create()
    if journal.trial_folders():
        from rigbench.agent.schedule import read_finished  # Only a resume pays for this import.

        # They may be collected and deleted before a queued agent has read its journal.
        job["finished"] = [*job["finished"], *read_finished(journal.folder)]
    if user := user_to_drop_to(request.user):
        os.chown(journal.folder, 0, user.gid)
    journal.folder.chmod(0o710)  # The user may fetch an archive by its name; others, nothing.
    os.utime(BUNDLE)  # For `rigbench clean`, which goes by last use.
    journal.steps.restart()
    journal.invocation_file.write_text(request.invocation)
    journal.note(Progress(state="running", message=None, done=0, total=0, left_s=None))


def _await_first_progress(journal: Journal, scheduler: Scheduler) -> None:
    """Nobody will follow this agent, so one that cannot even begin must be seen now."""
    deadline = time.monotonic() + _START_PATIENCE_S
    while scheduler.is_alive(journal) and time.monotonic() < deadline:
        if (progress := journal.progress()) and (progress["total"] or progress["message"]):
            return
        time.sleep(0.02)


def _stored_progress(journal: Journal, scheduler: Scheduler) -> Progress | None:
    """What the journal says, or "broken" if the agent died before it could say so."""
    alive = scheduler.is_alive(journal)
    last = journal.progress()
    if alive or not journal.folder.is_dir():
        return last
    if journal.undo_file.exists():
        scheduler.clean_up(journal)
    if last and last["state"] not in ACTIVE:
        return last
    journal.drop_incomplete()
    said = read_end(journal.log, _LOG_TAIL_BYTES).strip().removesuffix(".")
    reason = said or "it was killed, the host restarted, or its disk is full"
    message = f"the agent stopped before its end: {reason}."
    done, total = (last["done"], last["total"]) if last else (0, 0)
    return Progress(state="broken", message=message, done=done, total=total, left_s=None)
