"""Reads a trial's samples.csv, or a monitor's table."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterator
from pathlib import Path


def read_rows(path: Path) -> Iterator[dict[str, float | None]]:
    """No rows if there is no such file. A cell that is not a number was not read: None."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.reader(line.replace("\0", "") for line in file)
            names = next(rows, [])
            for row in rows:
                # A short row is where a write was cut off, perhaps within a number.
                if len(row) == len(names):
                    yield dict(zip(names, map(_number, row)))
    except (FileNotFoundError, csv.Error):
        return


def _number(cell: str) -> float | None:
    try:
        value = float(cell)
    except ValueError:
        return None
    return value if math.isfinite(value) else None
