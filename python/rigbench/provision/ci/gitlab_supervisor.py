"""Runs gitlab-runner, and holds the host's lock for as long as it has a job.

GitLab has no hook on the host around a job, and `post_build_script` is skipped when a job fails.
The runner's log does tell when it takes and drops one. The job itself waits in a script that
needs only `sh` and a folder that job containers mount read-only.

The log also tells whether GitLab answers the runner's requests for a job, though of an empty answer
only at debug level. That is noted in CONTACT_NAME, and debug lines are not passed on.

Usage: gitlab_supervisor FOLDER COMMAND...
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from typing import Any

from rigbench.errors import RigbenchError
from rigbench.linux.lock import TOKEN_VARIABLE
from rigbench.provision.ci.job_lock import GRACE_S, held_for_job
from rigbench.store.files import write_text

CONTACT_NAME = "contact"
ANSWERED = "answered"
# Registered runners have this command in config.toml, so the names in it must not change.
_WAIT_SCRIPT_NAME = "gate.sh"
WAIT_COMMAND = f'rigbench_gate={{folder}}; . "$rigbench_gate/{_WAIT_SCRIPT_NAME}"'
# A job's file holds one line: `waiting`, `held` or `failed`, and then a message or the token.
_WAIT_SCRIPT = f"""\
rigbench_said='' rigbench_misses=0
while :; do
  rigbench_state='' rigbench_text=''
  if [ -f "$rigbench_gate/$CI_JOB_ID.job" ]; then
    read -r rigbench_state rigbench_text <"$rigbench_gate/$CI_JOB_ID.job" || :
  fi
  if [ "$rigbench_state" = held ]; then break; fi
  if [ "$rigbench_text" != "$rigbench_said" ]; then echo "$rigbench_text"; fi
  rigbench_said=$rigbench_text
  if [ "$rigbench_state" = failed ]; then exit 1; fi
  if [ -z "$rigbench_state" ]; then rigbench_misses=$((rigbench_misses + 1)); fi
  if [ "$rigbench_misses" -gt 30 ]; then
    echo "The runner's service does not know job $CI_JOB_ID, so it cannot have the host's lock."
    exit 1
  fi
  sleep 1
done
export {TOKEN_VARIABLE}="$rigbench_text"
"""


class JobLockHolder(threading.Thread):
    def __init__(self, number: str, folder: Path) -> None:
        super().__init__(daemon=True)
        self._what = f"GitLab job {number}"
        self._file = folder / f"{number}.job"
        self._over = threading.Event()
        self._writing = threading.Lock()
        self.holds = False
        self._write_state("waiting", "")

    def run(self) -> None:
        on_wait = partial(self._write_state, "waiting")
        try:
            with held_for_job(self._what, os.getpid(), on_wait) as token:
                self.holds = True
                self._write_state("held", token)
                self._over.wait()
        except (RigbenchError, OSError) as error:
            self._write_state("failed", str(error))

    def end(self) -> None:
        with self._writing:
            self._over.set()
            self._file.unlink(missing_ok=True)

    def _write_state(self, state: str, text: str) -> None:
        with self._writing:
            if not self._over.is_set():
                write_text(self._file, f"{state} {' '.join(text.split())}\n")


def main(folder: Path, command: list[str]) -> int:
    write_text(folder / _WAIT_SCRIPT_NAME, _WAIT_SCRIPT)
    jobs: dict[str, JobLockHolder] = {}
    noted = ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as runner:
        for forwarded in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(forwarded, lambda number, _: runner.send_signal(number))
        for line in runner.stdout or ():
            entry = _entry(line)
            level, message, number = (str(entry.get(key)) for key in ("level", "msg", "job"))
            if level != "debug":
                sys.stdout.buffer.write(line)
                sys.stdout.flush()
            if message.startswith("Checking for jobs..."):
                failure = f"{message} {entry.get('status', '')}".strip()
                contact = ANSWERED if level in ("debug", "info") else failure
                if contact != noted:
                    write_text(folder / CONTACT_NAME, contact)
                    noted = contact
            elif message == "Added job to processing list" and number.isdecimal():
                jobs[number] = JobLockHolder(number, folder)
                jobs[number].start()
            elif message == "Removed job from processing list" and number in jobs:
                jobs.pop(number).end()
    for job in jobs.values():
        job.end()
        if job.holds:
            job.join(GRACE_S + 5)
    return 0 if runner.returncode == 0 else 1


def _entry(line: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
