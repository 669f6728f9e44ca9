"""Runs the agent on this machine, in a session of its own, so that it outlives the connection.

The agent is alive while its control socket is bound, and is signalled by the pid in its journal.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time

from rigbench.agent import channel
from rigbench.agent.job import Job
from rigbench.agent.journal import Journal, read_json
from rigbench.agent.scheduler import Pause, agent_command

_CANCEL_PATIENCE_S = 120


class DetachedScheduler:
    def submit(self, journal: Journal, job: Job) -> None:
        import subprocess

        from rigbench.linux.lock import ancestor_pids

        journal.pid_file.unlink(missing_ok=True)
        # The agent inherits the mask, so a cancel that comes early waits for its handler.
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
        with channel.listen(journal) as listener, journal.log.open("wb") as log:
            options = ["--listener", listener.fileno(), "--ancestors", *ancestor_pids()]
            agent = subprocess.Popen(
                [*agent_command(journal), *map(str, options)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
            assert agent.stdin
            journal.pid_file.write_text(str(agent.pid))
            with contextlib.suppress(BrokenPipeError), agent.stdin as pipe:
                pipe.write(json.dumps(job).encode())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGTERM, signal.SIGINT))
        agent.returncode = 0  # It outlives us on purpose, so Popen need not warn.

    def is_alive(self, journal: Journal) -> bool:
        return channel.is_running(journal)

    def wait(self, journal: Journal, patience_s: float | None) -> Pause:
        return channel.contact(journal, patience_s)

    def cancel(self, journal: Journal) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            deadline, sent = time.monotonic() + _CANCEL_PATIENCE_S, False
            while time.monotonic() < deadline:
                if not self.is_alive(journal):
                    return
                # An agent that is just being started has no pid file yet.
                if not sent and (pid := read_json(journal.pid_file)):
                    sent = True
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, number)
                        os.kill(pid, signal.SIGCONT)
                time.sleep(0.05)

    def clean_up(self, journal: Journal) -> None:
        from rigbench.agent.undo import recover
        from rigbench.linux.lock import HostInUse, HostLock

        # While someone else works here, the undo log stays for a later request.
        with contextlib.suppress(HostInUse):
            lock = HostLock("recovery").acquire_now()
            recover(journal)
            lock.release()
