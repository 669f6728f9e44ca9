"""The measuring core: runs one command, or watches one span of time, and says what it cost."""

from rigbench.measuring.bench import Bench
from rigbench.measuring.window import Window

__all__ = ["Bench", "Window"]
