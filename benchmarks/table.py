"""Runs the parts of a benchmark, and prints their rows as a Markdown table."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

# What is measured, rigbench, the peers, the target, and whether it is met.
Row = tuple[str, str, str, str, bool]


def print_table(parts: Iterable[Callable[[Path], Iterator[Row]]], peers: str) -> bool:
    """Says whether every target was met. Each part gets a folder of its own."""
    print(f"| Measure | rigbench | {peers} | Target | Met |\n|---|---|---|---|---|")
    all_met = True
    for part in parts:
        with tempfile.TemporaryDirectory(prefix="rigbench-bench-") as folder:
            for *cells, met in part(Path(folder)):
                print("|", " | ".join([*cells, "yes" if met else "**no**"]), "|", flush=True)
                all_met = all_met and met
    return all_met
