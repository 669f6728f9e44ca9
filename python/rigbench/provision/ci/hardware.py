"""What a host can offer to jobs."""

from __future__ import annotations

from contextlib import closing

from rigbench.gpu.discovery import open_driver
from rigbench.linux import programs


def gpu_names() -> tuple[list[str], str | None]:
    """The model of each GPU that the driver shows, and the driver's fault if it has one."""
    with closing(open_driver()) as driver:
        fault = next(iter(driver.lost.values()), None if driver.is_open else driver.problem)
        return ([], str(fault)) if fault else ([gpu.name for gpu in driver.gpus], None)


def has_docker() -> bool:
    return programs.find("dockerd") is not None


def has_gpu_runtime() -> bool:
    """Docker's `--gpus` works through one of the container toolkit's hooks."""
    return any(map(programs.find, ("nvidia-container-runtime-hook", "nvidia-cdi-hook")))
