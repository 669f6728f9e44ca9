"""Finding the host's GPU driver. A vendor is a file here with a function `open_driver()`."""

from __future__ import annotations

import importlib
import pkgutil

from rigbench import gpu
from rigbench.gpu.base import Driver
from rigbench.linux import pci

_NOT_VENDORS = {"base", "clock", "discovery", "health", "selection", "state", "tuning"}
_PREFERRED = "nvidia"  # Many hosts with its cards have another vendor's integrated GPU too.


def open_driver() -> Driver:
    """That of the first vendor whose GPUs the host has. Close it after use."""
    names = {module.name for module in pkgutil.iter_modules(gpu.__path__)} - _NOT_VENDORS
    names = {name for name in names if "_" not in name}  # VENDOR_TOPIC is a part of a vendor's.
    tried: list[Driver] = []
    for name in sorted(names, key=lambda name: (name != _PREFERRED, name)):
        driver: Driver = importlib.import_module(f"{gpu.__name__}.{name}").open_driver()
        tried.append(driver)
        # A cluster's image may have NVIDIA's library on hosts with none of its cards.
        if not driver.problem or (_has_fault(driver) and (driver.is_open or pci.gpus())):
            break
    else:
        # One that opened knows more, such as that its GPUs are another job's.
        driver = max(tried, key=lambda each: (each.is_open, _has_fault(each)))
    for unused in (each for each in tried if each is not driver):
        unused.close()
    return driver


def _has_fault(driver: Driver) -> bool:
    return driver.problem is not None and driver.problem.code != "no_device"
