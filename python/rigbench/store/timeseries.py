"""Reads a trial's samples.csv, or a monitor's table."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterator
from pathlib import Path


def read_rows(path: Path) -> Iterator[dict[str, float | str | None]]:
    """No rows if there is no such file. An empty cell was not read, and is None."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.reader(line.replace("\0", "") for line in file)
            names = next(rows, [])
            for row in rows:
                # A short row is where a write was cut off, perhaps within a number.
                if len(row) == len(names):
                    yield dict(zip(names, map(_value, row)))
    except (FileNotFoundError, csv.Error):
        return


def _value(cell: str) -> float | str | None:
    if not cell:
        return None
    try:
        value = float(cell)
    except ValueError:
        return cell
    return value if math.isfinite(value) else None
