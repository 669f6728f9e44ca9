"""Ways to start an agent and to follow it, each a `rigbench.agent.scheduler.Scheduler`."""

from rigbench.agent.scheduler import Scheduler
from rigbench.schedulers.detached import DetachedScheduler


def for_this_host() -> Scheduler:
    return DetachedScheduler()
