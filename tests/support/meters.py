"""Source files for meters, and a fixture that adds them to the package."""

import importlib
import sys

import pytest

from rigbench.meters import sources


def constant_meter(part, watts, *, base="PowerMeter", refresh_s=0.01, covers=()):
    """A source file. `watts` is an expression, which may use `os` and `time`."""
    return f"""
import os, time
from rigbench.meters.power import PowerMeter
from rigbench.meters.slow import SlowPowerMeter

class Constant({base}):
    part, id, most_watts, refresh_s, covers = {part!r}, "only", 5000, {refresh_s}, {covers!r}

    def read_watts(self):
        return {watts}

def discover(machine):
    yield Constant()
"""


@pytest.fixture
def new_sources(tmp_path, monkeypatch):
    """A function that takes the text of each file by its name."""
    folder = tmp_path / "sources"
    folder.mkdir()
    monkeypatch.setattr(sources, "__path__", [*sources.__path__, str(folder)])

    def add(**files):
        for name, text in files.items():
            (folder / f"{name}.py").write_text(text)
        importlib.invalidate_caches()

    yield add
    for file in folder.glob("*.py"):
        sys.modules.pop(f"{sources.__name__}.{file.stem}", None)
