"""Reads a trial's samples.csv, or a monitor's table."""

from __future__ import annotations

import contextlib
import csv
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from rigbench.store.samples import TIME

Readings = list[tuple[float, float]]  # Each is a time and a value.
_BATCH_ROWS = 4096
_LARGEST = 1e60  # Beyond it a cell is damaged, and sums would overflow. NaN fails the test too.


def read_rows(path: Path) -> Iterator[dict[str, float | str | None]]:
    """No rows if there is no such file. An empty cell was not read, and is None."""
    rows = _cells(path)
    names = next(rows, [])
    return (dict(zip(names, map(_value, row))) for row in rows)


def read_columns(path: Path, wanted: Collection[str]) -> dict[str, Readings]:
    """The times and values of those `wanted` columns that hold a number."""
    rows = _cells(path)
    names = next(rows, [])
    columns: dict[str, Readings] = {}
    while TIME in names and (batch := list(islice(rows, _BATCH_ROWS))):
        cells = dict(zip(names, zip(*batch)))
        times = _numbers(cells[TIME])
        for name in cells.keys() & wanted:
            pairs = zip(times, _numbers(cells[name]))
            if read := [(t, v) for t, v in pairs if abs(t) + abs(v) < _LARGEST]:
                columns.setdefault(name, []).extend(read)
    return columns


def _cells(path: Path) -> Iterator[list[str]]:
    """The header, and then the whole rows."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.reader(line.replace("\0", "") for line in file)
            yield (names := next(rows, []))
            # A short row is where a write was cut off, perhaps within a number.
            yield from (row for row in rows if len(row) == len(names))
    except (FileNotFoundError, csv.Error):
        return


def _numbers(cells: Sequence[str]) -> list[float]:
    """NaN stands for a cell that holds no number."""
    with contextlib.suppress(ValueError):
        return [float(cell or "nan") for cell in cells]
    return [value if isinstance(value, float) else math.nan for value in map(_value, cells)]


def _value(cell: str) -> float | str | None:
    if not cell:
        return None
    try:
        value = float(cell)
    except ValueError:
        return cell
    return value if math.isfinite(value) else None
