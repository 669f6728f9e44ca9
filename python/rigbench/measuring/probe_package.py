"""Copied to a workload's PYTHONPATH as `rigbench/__init__.py`, beside probe.py.

It gives way to a rigbench that is installed there, and otherwise offers `phase` and `metric`.
"""

from __future__ import annotations

import os
import sys


def _load_installed() -> bool:
    here = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    marker = os.path.basename(here)  # Also that of the copies of any trials around this one.
    elsewhere = [entry for entry in sys.path if os.path.basename(entry) != marker]
    for finder in sys.meta_path:
        find = getattr(finder, "find_spec", None)
        searches_path = getattr(finder, "__name__", "") == "PathFinder"
        spec = find and find("rigbench", elsewhere if searches_path else None)
        # A folder that merely has this name has no origin.
        if spec and spec.origin and not spec.origin.startswith(here + os.sep):
            from importlib.util import module_from_spec

            module = sys.modules["rigbench"] = module_from_spec(spec)
            spec.loader.exec_module(module)
            return True
    return False


if not _load_installed():
    # Bytecode left by one trial would make the next start sooner.
    _before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    from rigbench.probe import metric, phase

    sys.dont_write_bytecode = _before
    __all__ = ["metric", "phase"]
