"""Helpers for tests of the meters that an inventory names."""

import contextlib

import psutil
import pytest

from rigbench.model.reason import Unavailable


def why(meter):
    """The reason for which its next reading fails."""
    with pytest.raises(Unavailable) as failure:
        meter.read_watts()
    return failure.value.reason


def command_lines():
    lines = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            lines.append(" ".join(process.cmdline()))
    return lines


def children_named(name, parent=None):
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] if child.name() == name else []
    return found
