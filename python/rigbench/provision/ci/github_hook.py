"""GitHub's job-started hook: returns once the job has the host's lock.

No hook runs after a job that is killed. So the lock stays with a child of ours that watches the
job's Runner.Worker process, and frees the host however that ends.
"""

from __future__ import annotations

import os
import select
import sys
from typing import TextIO

from rigbench.errors import RigbenchError
from rigbench.linux.detach import fork_detached
from rigbench.linux.lock import TOKEN_VARIABLE
from rigbench.provision.ci.job_lock import held_for_job

_HELD = "This job holds the host's lock"


def main() -> int:
    worker = os.getppid()
    worker_exit = os.pidfd_open(worker)
    line = ""
    with fork_detached(lambda pipe: _hold(worker, worker_exit, pipe)) as pipe:
        for line in pipe:
            print(line, end="", flush=True)
    return 0 if line.strip() == _HELD else 1


def _hold(worker: int, worker_exit: int, pipe: TextIO) -> None:
    what = f"GitHub job of {os.environ.get('GITHUB_REPOSITORY', 'a repository')}"
    if run := os.environ.get("GITHUB_RUN_ID"):
        what += f", run {run}"
    try:
        with held_for_job(what, worker, lambda text: print(text, file=pipe)) as token:
            # Every later step gets this, in a job container too.
            with open(os.environ["GITHUB_ENV"], "a", encoding="utf-8") as exported:
                print(f"{TOKEN_VARIABLE}={token}", file=exported)
            with pipe:
                print(_HELD, file=pipe)
            select.select([worker_exit], [], [])
    except (RigbenchError, OSError) as error:
        if not pipe.closed:
            print(f"::error::{error}", file=pipe)


if __name__ == "__main__":
    sys.exit(main())
