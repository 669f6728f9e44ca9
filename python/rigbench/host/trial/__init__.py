"""The measuring core: runs one command, or watches one span of time, and says what it cost."""

from rigbench.host.trial.bench import Bench
from rigbench.host.trial.orphans import end_orphans
from rigbench.host.trial.window import Window

__all__ = ["Bench", "Window", "end_orphans"]
