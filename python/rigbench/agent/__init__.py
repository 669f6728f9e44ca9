"""The program that runs a whole plan on a host, and the requests that control it."""

from pathlib import Path

BUNDLE = Path(__file__).parents[2]  # The folder of the bundle that this code runs from.
