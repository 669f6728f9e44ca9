"""Measure the time and energy of training and inference."""

from __future__ import annotations

from rigbench._version import __version__

__all__ = ["__version__", "benchmark", "load", "measure", "metric", "phase"]

TYPE_CHECKING = False  # Importing `typing` for this would slow every workload's start.
if TYPE_CHECKING:
    from rigbench.api import benchmark, measure
    from rigbench.probe import metric, phase
    from rigbench.report.loading import load

_HOMES = {
    "benchmark": "rigbench.api",
    "measure": "rigbench.api",
    "metric": "rigbench.probe",
    "phase": "rigbench.probe",
    "load": "rigbench.report.loading",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rigbench' has no attribute {name!r}")
    value = globals()[name] = getattr(__import__(_HOMES[name], fromlist=[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
