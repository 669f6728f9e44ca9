"""The writers that ship: a writer is any function that takes a Result."""

from __future__ import annotations

import csv
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rigbench.api.result import Result
from rigbench.results import files, layout
from rigbench.results.cells import text_cell

Writer = Callable[[Result], object]


def write_json(result: Result) -> None:
    files.write_json(Path(f"{result.path}.json"), result.record)


def write_csv(result: Result) -> None:
    """A row for each figure, and the timelines in a folder of the same name."""
    with open(f"{result.path}.csv", "w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["scope", "metric", "value", "missing"])
        for scope, part in _scopes(result.record):
            for name, value in _figures(part).items():
                table.writerow(map(text_cell, [scope, name, value, part["missing"].get(name)]))
    result.path.mkdir()
    if (result.folder / layout.SAMPLES).exists():
        shutil.copyfile(result.folder / layout.SAMPLES, result.path / layout.SAMPLES)
    if (result.folder / layout.MONITORS).exists():
        shutil.copytree(result.folder / layout.MONITORS, result.path / layout.MONITORS)


def write_console(result: Result) -> None:
    """To standard error, which leaves the program's own output as it was."""
    record = result.record
    lines = [f"{record['workload']}: {record['error'] or record['status']}"]
    for scope, part in _scopes(record):
        known = {name: value for name, value in _figures(part).items() if value is not None}
        if known:
            lines.append(f"  {scope}")
            lines += [f"    {name:<34}{_shown(value):>14}" for name, value in known.items()]
    by_reason = defaultdict(list)
    for name, reason in result.missing.items():
        by_reason[reason].append(name)
    lines += [f"  not measured ({', '.join(names)}): {why}" for why, names in by_reason.items()]
    lines += [f"  flagged {flag}: {detail}" for flag, detail in record["flag_details"].items()]
    print("\n".join(lines), file=sys.stderr)


WRITERS: dict[str, Writer] = {"json": write_json, "csv": write_csv, "console": write_console}


def _scopes(record: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "total", record
    if "function" in record:
        yield "function", record["function"]
    yield from ((f"phase {phase['name']}", phase) for phase in record["phases"])
    yield from ((f"device {device['id']}", device) for device in record["devices"])


def _figures(part: dict[str, Any]) -> dict[str, Any]:
    reported = {
        f"reported.{name}": value[-1] if isinstance(value, list) else value
        for name, value in part.get("reported", {}).items()
    }
    return {**part["metrics"], **reported}


def _shown(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
