"""A document as plain text, fit for a terminal, a pipe or Ansible's output."""

from __future__ import annotations

import textwrap
from functools import partial
from itertools import compress

from rich.cells import cell_len

from rigbench.report.document import (
    ABSENT,
    Block,
    Bullets,
    CodeBlock,
    Column,
    Document,
    Table,
    one_line,
    printable,
)

_WIDTH = 100
_GAP = 2
_fill = partial(textwrap.fill, width=_WIDTH - 2, break_long_words=False, break_on_hyphens=False)


def render(document: Document) -> str:
    parts = [one_line(f"{document.title}: {document.subtitle}")]
    for section in document.sections:
        body = "\n\n".join(filter(None, map(_block, section.blocks)))
        parts.append(f"{one_line(section.title)}\n{textwrap.indent(body, '  ')}")
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, str):
        return _wrap(block)
    if isinstance(block, Bullets):
        return "\n".join(_item(str(item)) for item in block.shown)
    if isinstance(block, CodeBlock):
        quoted = [f"  | {line}" for line in printable(block.text).splitlines()]
        return "\n".join(filter(None, [_wrap(block.caption), *quoted]))
    return _table(block) if isinstance(block, Table) else ""


def _item(text: str) -> str:
    """Lines after its first are not wrapped, as they may hold a command to copy."""
    first, *rest = text.split("\n")
    return "\n  ".join([_wrap(first, "- ", "  "), *filter(None, map(one_line, rest))])


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return _fill(one_line(text), initial_indent=first, subsequent_indent=rest)


def _table(table: Table) -> str:
    parts = _split(table)
    body = "\n\n".join(map(grid, map(_without_empty_rows, parts) if len(parts) > 1 else parts))
    return "\n".join(filter(None, [one_line(table.title), body, _wrap(table.footnote)]))


def _split(table: Table) -> list[list[Column]]:
    """Columns that would not fit go into a further table, if its rows have names to repeat."""
    names = [column for column in table.columns if column.names_row]
    parts = [list(names)]
    # Beside very long names, a table for each column would be harder to read than long lines.
    least = len(names) + (1 if sum(map(_width, names)) <= _WIDTH / 2 else 2)
    for column in (column for column in table.columns if not column.names_row):
        width = sum(_width(one) + _GAP for one in [*parts[-1], column])
        if names and len(parts[-1]) >= least and width > _WIDTH:
            parts.append(list(names))
        parts[-1].append(column)
    return parts


def _without_empty_rows(columns: list[Column]) -> list[Column]:
    """In one part of a split table, where a row's values may all be in the others."""
    values = zip(*(column.cells for column in columns if not column.names_row))
    kept = [any(cell not in ("", ABSENT) for cell in row) for row in values]
    return [column._replace(cells=list(compress(column.cells, kept))) for column in columns]


def grid(columns: list[Column]) -> str:
    """Importing rich.table and its Console would add about 30 ms to `rigbench measure`."""
    return "\n".join((" " * _GAP).join(row).rstrip() for row in zip(*map(_aligned, columns)))


def _aligned(column: Column) -> list[str]:
    width = _width(column)
    cells = map(one_line, [column.title, "-" * width, *column.cells])
    padded = ((cell, " " * (width - cell_len(cell))) for cell in cells)
    return [gap + cell if column.numeric else cell + gap for cell, gap in padded]


def _width(column: Column) -> int:
    return max(cell_len(one_line(cell)) for cell in (column.title, *column.cells))
