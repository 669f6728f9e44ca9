"""Marks for a test's parameters."""

import pytest


def exhaustive(*values):
    """A further variant of a long test. `make test-slow` runs it, and CI has no time to."""
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.exhaustive])
