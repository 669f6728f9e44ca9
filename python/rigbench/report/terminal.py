"""A document as plain text, fit for a terminal, a pipe or Ansible's output."""

from __future__ import annotations

import textwrap
import unicodedata

from rigbench.report.document import Block, Code, Document, Items, Table, Text, one_line, printable

_WIDTH = 100


def render(document: Document) -> str:
    parts = [one_line(f"{document.title}: {document.subtitle}")]
    for section in document.sections:
        body = "\n\n".join(filter(None, map(_block, section.blocks)))
        parts.append(f"{one_line(section.title)}\n{textwrap.indent(body, '  ')}")
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Text):
        return _wrap(block.text)
    if isinstance(block, Items):
        return "\n".join(_wrap(str(item), "- ", "  ") for item in block.shown)
    if isinstance(block, Code):
        quoted = [f"  | {line}" for line in printable(block.text).splitlines()]
        return "\n".join(filter(None, [_wrap(block.caption), *quoted]))
    return _table(block) if isinstance(block, Table) else ""


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        one_line(text),
        _WIDTH - 2,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(table: Table) -> str:
    columns = []
    for column in table.columns:
        cells = [one_line(cell) for cell in (column.title, *column.cells)]
        width = max(map(_width, cells))
        cells.insert(1, "-" * width)
        gaps = [" " * (width - _width(cell)) for cell in cells]
        columns.append([g + c if column.numeric else c + g for g, c in zip(gaps, cells)])
    lines = ["  ".join(row).rstrip() for row in zip(*columns)]
    return "\n".join(filter(None, [one_line(table.title), *lines, _wrap(table.footnote)]))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)
