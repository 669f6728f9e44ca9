"""The detached process that runs a whole plan on a host, and the calls that control it."""

from pathlib import Path

RUNTIME = Path(__file__).parents[2]  # The shipped folder that this code runs from.
