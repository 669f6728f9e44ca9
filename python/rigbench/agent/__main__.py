"""Run a job to its end in the foreground. The job is JSON on stdin, since it may hold secrets."""

from __future__ import annotations

import argparse
import json
import socket
import sys
from pathlib import Path

from rigbench.agent.channel import ControlServer
from rigbench.agent.interruption import Interruption
from rigbench.agent.job import Job
from rigbench.agent.journal import Journal
from rigbench.agent.main import Agent

_EXIT_CODES = {"done": 0, "broken": 1, "cancelled": 130}


def main() -> None:
    parser = argparse.ArgumentParser("python -m rigbench.agent", description=__doc__)
    parser.add_argument("folder", type=Path, help="the journal, where finished trials go")
    parser.add_argument("--listener", type=int, metavar="FD", help="an inherited control socket")
    parser.add_argument(
        "--ancestors", type=int, nargs="*", metavar="PID", help="whose host lock it may enter"
    )
    given = parser.parse_args()
    try:
        job: Job = json.load(sys.stdin)
    except ValueError as error:
        parser.error(f"stdin must have the job, as JSON: {error}")
    if lacking := sorted(Job.__required_keys__ - set(job if isinstance(job, dict) else ())):
        parser.error(f"the job on stdin lacks {', '.join(lacking)}")

    interruption = Interruption()
    interruption.catch_signals()
    server = ControlServer(None if given.listener is None else socket.socket(fileno=given.listener))
    end = Agent(job, Journal(given.folder.absolute()), interruption, server, given.ancestors).run()
    if end["message"]:
        print(end["message"], file=sys.stderr)
    sys.exit(_EXIT_CODES[end["state"]])


if __name__ == "__main__":
    main()
