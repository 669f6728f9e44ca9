"""The Markdown table. Each row is written as it comes, so a later hang or kill loses none."""

from __future__ import annotations

import re
import traceback
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, TextIO

PASS, FAIL, SKIP, LEFT_OUT, FIGURE = "pass", "**FAIL**", "skip", "left out", ""


class Row(NamedTuple):
    check: str
    result: str
    outcome: str = FIGURE
    details: str = ""  # Printed below the table.


class CheckError(Exception):
    """A part cannot go on. The first line goes in its row, and the rest below the table."""


def judged(check: str, result: str, is_right: bool) -> Row:
    return Row(check, result, PASS if is_right else FAIL)


def broken(check: str, error: Exception) -> Row:
    if isinstance(error, CheckError):
        what, _, details = str(error).partition("\n")
        return Row(check, what, FAIL, details)
    return Row(check, f"{type(error).__name__}: {error}", FAIL, traceback.format_exc())


class Table:
    def __init__(self, *outputs: TextIO) -> None:
        self._outputs = outputs
        self.rows: list[Row] = []

    def begin(self, title: str) -> None:
        self._write(f"{title}\n\n| Check | Result | Outcome |\n|---|---|---|")

    def add_part(self, name: str, part: Callable[[], Iterable[Row]]) -> None:
        """Whatever goes wrong in it is one more row."""
        try:
            for row in part():
                self._add(row)
        except Exception as error:
            self._add(broken(name, error))

    def end(self, seconds: float) -> bool:
        """Says whether nothing failed."""
        counts = Counter(row.outcome for row in self.rows)
        for row in self.rows:
            if row.details.strip():
                indented = "\n".join(f"    {line}" for line in row.details.strip().splitlines())
                self._write(f"\n{_cell(row.check)}:\n\n{indented}")
        self._write(
            f"\nRows: {counts[PASS]} passed, {counts[FAIL]} failed, {counts[SKIP]} skipped, "
            f"{counts[LEFT_OUT]} left out. It took {seconds:.0f} s."
        )
        return not counts[FAIL]

    def _add(self, row: Row) -> None:
        self.rows.append(row)
        self._write(f"| {_cell(row.check)} | {_cell(row.result)} | {row.outcome} |")

    def _write(self, text: str) -> None:
        for output in self._outputs:
            print(text, file=output, flush=True)


def _cell(text: str) -> str:
    return re.sub(r"[\\|<*]", r"\\\g<0>", " ".join(text.split()))
