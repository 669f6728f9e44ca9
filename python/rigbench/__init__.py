"""Measure the time and energy of training and inference."""

from __future__ import annotations

from rigbench._version import __version__

__all__ = ["__version__"]
