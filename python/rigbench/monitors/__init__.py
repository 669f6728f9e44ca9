"""Extra observers that a spec asks for by name, or that the Python API is handed.

A spec's monitor is a file here with a function `create()`, and is named after that file.
"""

from __future__ import annotations

import importlib
import pkgutil

from rigbench.errors import InputError
from rigbench.monitors.base import Monitor, MonitorResult

__all__ = ["NAMES", "Monitor", "MonitorResult", "create"]

_HELPERS = {"base", "gauge", "poller", "program", "timeline"}
NAMES = tuple(sorted({module.name for module in pkgutil.iter_modules(__path__)} - _HELPERS))


def create(name: str) -> Monitor:
    """Each is imported only when asked for: most trials have none."""
    if name not in NAMES:
        raise InputError(f"there is no monitor {name!r}; choose from {', '.join(NAMES)}")
    monitor: Monitor = importlib.import_module(f"{__name__}.{name}").create()
    return monitor
