"""What a host can offer to jobs."""

from __future__ import annotations

import pynvml

from rigbench.linux import programs


def gpu_names() -> tuple[list[str], str | None]:
    """The model of each GPU that the driver shows, and the driver's fault if it has one."""
    try:
        pynvml.nvmlInit()
        try:
            handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
            return [pynvml.nvmlDeviceGetName(handle) for handle in handles], None
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        return [], str(error)


def has_docker() -> bool:
    return programs.find("dockerd") is not None


def has_gpu_runtime() -> bool:
    """Docker's `--gpus` works through one of the container toolkit's hooks."""
    return any(map(programs.find, ("nvidia-container-runtime-hook", "nvidia-cdi-hook")))
