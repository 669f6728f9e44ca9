"""Extra observers that a spec asks for by name, or that the Python API is handed."""

from __future__ import annotations

from rigbench.errors import InputError
from rigbench.monitors.base import Monitor, MonitorResult

__all__ = ["NAMES", "Monitor", "MonitorResult", "create"]

NAMES = ("pcm", "sysstat", "top")


def create(name: str) -> Monitor:
    """Each is imported only when asked for: most trials have none."""
    if name == "pcm":
        from rigbench.monitors.pcm import Pcm

        return Pcm()
    if name == "sysstat":
        from rigbench.monitors.sysstat import Sysstat

        return Sysstat()
    if name == "top":
        from rigbench.monitors.top import Top

        return Top()
    raise InputError(f"there is no monitor {name!r}; choose from {', '.join(NAMES)}")
