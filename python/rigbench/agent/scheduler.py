"""The interface of whatever starts agents. rigbench.schedulers has one file for each way."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple, Protocol

from rigbench.agent import BUNDLE
from rigbench.agent.job import Job, Progress
from rigbench.agent.journal import Journal

# With -m, the bundle would have to be on PYTHONPATH, which workloads inherit.
_ENTRY = "import sys; sys.path[0] = sys.argv.pop(1); import {} as m; m.main()"


def bundle_command(module: str, journal: Journal) -> list[str]:
    """Runs the module's `main`, with the journal's folder as its argument."""
    entry = _ENTRY.format(module)
    return [sys.executable, "-X", "utf8", "-c", entry, str(BUNDLE), str(journal.folder)]


def agent_command(journal: Journal) -> list[str]:
    """`python -m rigbench.agent`, from this bundle. It reads its job from stdin."""
    return bundle_command("rigbench.agent.__main__", journal)


class Pause(NamedTuple):
    """The time in which a request packs results. An agent that can do so starts no trial in it."""

    progress: Progress | None  # None if the agent said nothing, so that the journal must tell.
    end: Callable[[int], None]  # Takes the number of bytes that the controller will now fetch.


class Scheduler(Protocol):
    """Each request is served by a new process, so what a scheduler remembers is in the journal."""

    def submit(self, journal: Journal, job: Job) -> None:
        """Have `agent_command` run the job. The agent is alive from the moment this returns."""

    def is_alive(self, journal: Journal) -> bool:
        """Whether the journal has an agent, queued or at work. What it does is in its progress."""

    def wait(self, journal: Journal, patience_s: float | None) -> Pause:
        """Until the agent has news or has ended, or about `patience_s`. None does not wait."""

    def cancel(self, journal: Journal) -> None:
        """Stop the agent, and return when it has ended or cannot be ended."""

    def clean_up(self, journal: Journal) -> None:
        """Undo what a killed agent left, if that can be done from here and now."""
