"""The meters that an inventory names in `rigbench_meters`, with one file for each `type`."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

from rigbench.meters.base import Machine, Meter


def discover(machine: Machine) -> Iterator[Meter]:
    for place, entry in enumerate(machine.named, start=1):
        yield importlib.import_module(f"{__name__}.{entry['type']}").create(entry, place)
