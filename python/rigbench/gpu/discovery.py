"""Finding the host's GPU driver. A vendor is a file here with a function `open_driver()`."""

from __future__ import annotations

import importlib
import pkgutil

from rigbench import gpu
from rigbench.gpu.base import Driver

_NOT_VENDORS = {"base", "clock", "discovery", "health", "selection", "state", "tuning"}
_PREFERRED = "nvidia"  # Many hosts with its cards have another vendor's integrated GPU too.


def open_driver() -> Driver:
    """That of the first vendor whose GPUs the host has. Close it after use."""
    names = {module.name for module in pkgutil.iter_modules(gpu.__path__)} - _NOT_VENDORS
    names = {name for name in names if "_" not in name}  # VENDOR_TOPIC is a part of a vendor's.
    without_gpus = []
    for name in sorted(names, key=lambda name: (name != _PREFERRED, name)):
        driver: Driver = importlib.import_module(f"{gpu.__name__}.{name}").open_driver()
        if not driver.problem or driver.problem.code != "no_device":
            break
        without_gpus.append(driver)
    else:
        # One that opened knows more, such as that its GPUs are another job's.
        driver = max(without_gpus, key=lambda each: each.is_open)
        without_gpus.remove(driver)
    for unused in without_gpus:
        unused.close()
    return driver
