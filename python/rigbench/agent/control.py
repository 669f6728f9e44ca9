"""What a module does for the controller: start a runner, wait for it, cancel it, clear up."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any, Literal, TypedDict

from rigbench.agent import RUNTIME, channel, pack_results
from rigbench.agent.job import Job, Progress
from rigbench.agent.journal import Journal, read_json
from rigbench.agent.shipped_files import Uploads
from rigbench.agent.users import user_to_drop_to
from rigbench.errors import RigbenchError
from rigbench.linux.folders import remove_tree

_CANCEL_PATIENCE_S = 120
_START_PATIENCE_S = 30
_ENTRY = "import sys; sys.path[0] = sys.argv[1]; from rigbench.agent.main import main; main()"


class Call(TypedDict):
    """One visit. Its parts happen in this order."""

    run: str
    host: str
    user: str | None
    received: list[str]  # Trials that the controller has verified, and the host may delete.
    fetched: str | None  # The last archive.
    uploads: dict[str, str]  # Archives just sent, by digest.
    start: Job | None  # Ignored while a runner is at work.
    sitting: str  # Starts the runner only once, however often a lost call is repeated.
    then: Literal["leave", "look", "wait", "cancel", "close"]
    patience_s: float
    collect: bool


def serve(call: Call, home: Path) -> dict[str, Any]:
    try:
        return _serve(call, home)
    except OSError as error:
        fix = "Set rigbench_home to a folder that this user can write."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            fix = "Make room there (`rigbench clean`), or set rigbench_home to a larger disk."
        place = error.filename or home
        raise RigbenchError(f"cannot write to {place}: {error.strerror}. {fix}") from error


def _serve(call: Call, home: Path) -> dict[str, Any]:
    journal = Journal.of(home, call["host"], call["run"])
    journal.forget(call["received"])
    if call["fetched"] or call["collect"]:
        pack_results.discard(journal)
    running = channel.is_running(journal)
    if call["then"] == "close":
        if not running and not journal.trial_folders() and not journal.undo_file.exists():
            remove_tree(journal.folder)
        return {}

    started = bool(call["start"]) and not running and journal.sitting() != call["sitting"]
    if call["start"] and started:
        uploads = Uploads(home)
        for digest, archive in call["uploads"].items():
            uploads.add(digest, Path(archive))
        if lacking := uploads.lacking(call["start"]["plan"]):
            return {"needs_uploads": lacking}
        channel.require_controller()  # It may have been cancelled while we copied.
        _start(call["start"], call["sitting"], journal, home)
        if call["then"] == "leave" and not call["start"]["attended"]:
            _await_first_word(journal)
    if call["then"] == "cancel" and running:
        _cancel(journal)

    progress = journal.progress()
    # A controller that has just come back must hear at once whom its runner is waiting for.
    queued = bool(call["start"] and running and progress and progress["state"] == "waiting")
    waits = call["then"] == "wait" and not queued
    waiter = channel.Waiter(journal, call["patience_s"] if waits else None)
    progress = (waiter.news() if waits else None) or _settle(journal)
    parcel = pack_results.pack(journal, user_to_drop_to(call["user"])) if call["collect"] else None
    waiter.leave(parcel["bytes"] if parcel else 0)
    return {"started": started, "progress": progress, "parcel": parcel}


def _settle(journal: Journal) -> Progress | None:
    """How things stand when the runner has not said; None if this host has no such run."""
    running = channel.is_running(journal)
    progress = journal.progress()
    if running or not journal.folder.is_dir():
        return progress
    if journal.undo_file.exists():
        from rigbench.agent.undo import recover
        from rigbench.linux.lock import HostInUse, HostLock

        # Not in the middle of someone else's work; the note stays for the next visit.
        with contextlib.suppress(HostInUse):
            lock = HostLock("recovery").acquire_now()
            recover(journal)
            lock.release()
    if progress and progress["state"] not in ("waiting", "running"):
        return progress
    journal.finished()  # Drops what a power cut tore.
    said = journal.log.read_text(errors="replace")[-1000:].strip() if journal.log.exists() else ""
    reason = said or "it was killed, the host restarted, or its disk is full"
    return _progress("broken", f"the runner stopped before its end: {reason}.", progress)


def _progress(state: Any, message: str | None, last: Progress | None = None) -> Progress:
    done, total = (last["done"], last["total"]) if last else (0, 0)
    return {"state": state, "message": message, "done": done, "total": total, "left_s": None}


def _start(job: Job, sitting: str, journal: Journal, home: Path) -> None:
    import subprocess

    from rigbench.linux.lock import ancestor_pids

    journal.create()
    if user := user_to_drop_to(job["user"]):
        os.chown(journal.folder, 0, user.gid)
    journal.folder.chmod(0o710)  # The user may fetch an archive by its name; others, nothing.
    os.utime(RUNTIME)  # For `rigbench clean`, which goes by last use.
    journal.pid_file.unlink(missing_ok=True)
    journal.sitting_file.write_text(sitting)
    journal.note(_progress("running", None))
    # Inherited, so that a cancel which comes before the runner's handler waits for it.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
    with channel.listen(journal) as listener, journal.log.open("wb") as log:
        runner = subprocess.Popen(
            [sys.executable, "-X", "utf8", "-c", _ENTRY, str(RUNTIME)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        assert runner.stdin
        journal.pid_file.write_text(str(runner.pid))
        start = {
            "job": job,
            "home": str(home),
            "ancestors": ancestor_pids(),
            "listener": listener.fileno(),
        }
        with contextlib.suppress(BrokenPipeError), runner.stdin as pipe:
            pipe.write(json.dumps(start).encode())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTERM, signal.SIGINT))
    runner.returncode = 0  # It outlives us on purpose, so Popen need not warn.


def _await_first_word(journal: Journal) -> None:
    """Nobody will wait for this runner, so one that cannot even begin must be seen now."""
    deadline = time.monotonic() + _START_PATIENCE_S
    while channel.is_running(journal) and time.monotonic() < deadline:
        if (progress := journal.progress()) and progress["total"]:
            return
        time.sleep(0.02)


def _cancel(journal: Journal) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline, sent = time.monotonic() + _CANCEL_PATIENCE_S, False
        while time.monotonic() < deadline:
            if not channel.is_running(journal):
                return
            # A runner that is just being started has no id on record yet.
            if not sent and (pid := read_json(journal.pid_file)):
                sent = True
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
                    os.kill(pid, signal.SIGCONT)
            time.sleep(0.05)
